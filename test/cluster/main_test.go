//go:build faults

package cluster

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tierq/tierq/test/daemontest"
)

var (
	seed       = flag.Uint64("seed", rand.Uint64(), "decides the faults and the load, though not how they interleave")
	sizes      = flag.String("nodes", "3,5", "the sizes of the clusters, which are tested one after another")
	maxPeers   = flag.Int("peers", 5, "how many of the nodes, at most, are peers")
	chosen     = flag.String("faults", strings.Join(slices.Sorted(maps.Keys(faults)), ",")+",pair,pair,pair", "the faults, which strike in turn, in a random order")
	strikes    = flag.Int("strikes", 0, "how many faults strike each cluster, with a pair counted as one (default: each of -faults once)")
	checkEvery = flag.Int("check-every", 25, "how many faults strike between two drains and checks")
	hurry      = flag.Bool("hurry", false, "strike again while shards are still moving back; the pauses then include those moves")
	flaw       = flag.String("flaw", "", "run a binary with this flaw, so that the suite fails; see TestControls")
)

func TestMain(m *testing.M) {
	flag.Parse()
	own, _ := os.Readlink("/proc/self/ns/net")
	if parents, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", os.Getppid())); own == parents || parents == "" {
		fmt.Fprintln(os.Stderr, `these tests need a network namespace of their own: run "make test-cluster" as root`)
		os.Exit(1)
	}
	os.Setenv("NO_PROXY", subnet+"0/24") // Go exempts only loopback by itself
	fmt.Printf("cluster: -seed=%d\n", *seed)
	daemontest.Main(m)
}
