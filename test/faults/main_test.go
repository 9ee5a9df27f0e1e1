//go:build faults

package faults

import (
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tierq/tierq/test/daemontest"
)

var (
	seed     = flag.Uint64("seed", rand.Uint64(), "decides the faults and the load, though not how they interleave")
	crashes  = flag.Int("crashes", 100, "how many kills")
	cuts     = flag.Int("cuts", 30, "how many power cuts")
	repeats  = flag.Int("repeats", 3, "how many times each other fault strikes")
	damages  = flag.Int("damages", 30, "how many files are damaged; 30 covers each kind in each way")
	soak     = flag.Duration("soak", time.Minute, "how long the soak lasts")
	encrypt  = flag.Bool("encrypt", false, "encrypt every queue under every fault, and not only under half of the kills")
	sabotage = flag.String("sabotage", "", "run a binary with this flaw, so that the suite fails; see TestControls")
)

func TestMain(m *testing.M) {
	flag.Parse()
	fmt.Printf("faults: -seed=%d\n", *seed)
	daemontest.Main(m)
}

// randomFor gives each test a stream of its own, so that a seed means the same when the test runs alone.
func randomFor(t *testing.T) *rand.Rand {
	name := fnv.New64a()
	name.Write([]byte(t.Name()))
	return rand.New(rand.NewPCG(*seed, name.Sum64()))
}
