//go:build faults

package cluster

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/diskimage"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/s3test"
	"github.com/tierq/tierq/test/workload"
)

const (
	port      = 9324
	groupSize = 3
	// pace keeps the load light, so that several runs can share a small machine.
	pace = 100 * time.Millisecond
)

// rig is a cluster as the workload's target. Node i runs on host i and disk i.
type rig struct {
	*site
	*clustertest.Cluster
	disks  []*diskimage.Image
	random *rand.Rand
	load   *workload.Load
	probes []probe
	pauses map[string][]time.Duration // by the kind of death
	killed map[int]bool               // the nodes that need not run

	logsRead time.Time

	shunned atomic.Uint64 // a bit for each node that gets no calls, as if a load balancer had dropped it
	turn    atomic.Int64
	witness atomic.Pointer[witness]
}

// newRig starts nodes whose own policies move messages too, besides the moves that the load asks for.
func newRig(t *testing.T, nodes int, tlsArgs []string) *rig {
	t.Helper()
	r := &rig{site: newSite(t, nodes), random: rand.New(rand.NewPCG(*seed, uint64(nodes))), pauses: map[string][]time.Duration{}, killed: map[int]bool{}}
	bucket := s3test.Launch(t, r.bucketHost)
	r.Cluster = clustertest.New(t, bucket, daemontest.Options{Program: flawedProgram(t), Args: append([]string{
		fmt.Sprint("--cluster-shards=", r.shardCount()), "--memory=384MiB", "--rebalance-every=50ms",
		"--hot-age=2s", "--warm-age=4s", "--archive-schedule=@every 2s",
	}, tlsArgs...)})
	for i := range nodes {
		if r.disks = append(r.disks, diskimage.New(t, 4<<30)); i < *maxPeers {
			r.Peers = append(r.Peers, r.urlOf(i))
		}
	}
	bucket.AwaitReady(t)
	for i, host := range r.hosts {
		o := r.Options(host, port)
		o.DataDir = filepath.Join(r.disks[i].Dir, "data")
		r.Nodes = append(r.Nodes, daemontest.Launch(t, o))
	}
	t.Cleanup(r.Kill)
	r.AwaitServing()
	r.awaitBalance()
	r.openProbes()
	return r
}

func (r *rig) shardCount() int { return len(r.hosts) + 3 }

func (r *rig) urlOf(node int) string { return "https://" + r.hosts[node].Address(port) }

// URL spreads calls over the nodes.
func (r *rig) URL() string {
	for {
		if i := int(r.turn.Add(1)) % len(r.hosts); r.shunned.Load()&(1<<i) == 0 {
			return r.urlOf(i)
		}
	}
}

func (r *rig) shun(node int) { r.shunned.Or(1 << node) }

// clientOf calls one node alone.
func (r *rig) clientOf(node int) native.Client {
	return native.Client{URL: func() string { return r.urlOf(node) }, Token: clustertest.Token}
}

func (r *rig) startLoad() {
	r.load = workload.Start(r.t, r, workload.Config{
		Seed: r.random.Uint64(), Interval: pace, Token: clustertest.Token, Partitions: 3,
		Observe: func(o native.Outcome) {
			if w := r.witness.Load(); w != nil {
				w.observe(o)
			}
		},
		Settle: func() {
			r.awaitStatus("nothing to be moving", 0, func(s status) bool {
				return r.isBalanced(s) && !slices.ContainsFunc(s.Shards, func(s shard) bool { return s.Moving > 0 })
			})
		},
	})
	r.awaitWhole()
}

func (r *rig) awaitProgress() { r.load.AwaitProgress(r.supervise) }

// awaitWhole returns once nothing of a fault is left, and the load succeeds.
func (r *rig) awaitWhole() {
	r.shunned.Store(0)
	r.awaitOnAll(r.canTakeAFault)
	r.awaitProgress()
}

// supervise fails the test if a node has exited, or has logged a loss. A shard then refuses calls, which any wait would take for a stall.
func (r *rig) supervise() {
	for i, node := range r.Nodes {
		require.True(r.t, node.Running() || r.killed[i], "broken promise: node %d exited", i)
	}
	if time.Since(r.logsRead) < time.Second {
		return
	}
	r.logsRead = time.Now()
	for i, node := range r.Nodes {
		log := node.Log()
		if j := slices.IndexFunc(signsOfLoss, func(sign string) bool { return strings.Contains(log, sign) }); j >= 0 {
			r.t.Fatalf("broken promise: node %d has lost data: its log says %q", i, signsOfLoss[j])
		}
	}
}

// linger lets a random time pass, so that faults land at every point of the work.
func (r *rig) linger(longest time.Duration) {
	time.Sleep(time.Duration(r.random.Int64N(int64(longest))))
}

// anyBut picks a node at random.
func (r *rig) anyBut(excluded ...int) int { return r.oneOf(r.random.Perm(len(r.hosts)), excluded...) }

func (r *rig) oneOf(nodes []int, excluded ...int) int {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(i int) bool { return slices.Contains(excluded, i) })
	return nodes[r.random.IntN(len(nodes))]
}

var (
	blockKey      = regexp.MustCompile(`\}:(blocks$|large:|staged:)`)
	messageObject = regexp.MustCompile(`/(archives|mirror/pack)/`)
)

// Leftovers looks for blocks in Redis, and for segments and the mirror's packs in the bucket.
// Nothing can stop the upload of an owner that wakes after its shard has moved, so it allows files that a later owner has set aside.
func (r *rig) Leftovers() (left []string) {
	for _, g := range r.awaitBalance().Groups {
		client := redis.NewClient(&redis.Options{Network: "unix", Addr: filepath.Join(r.Nodes[r.indexOf(g.Primary)].DataDir, "hot", "redis.sock")})
		keys, err := client.Keys(r.t.Context(), "*").Result()
		require.NoError(r.t, client.Close())
		require.NoError(r.t, err)
		require.NotEmpty(r.t, keys, "this is not the cluster's Redis")
		for _, key := range keys {
			if blockKey.MatchString(key) {
				left = append(left, fmt.Sprintf("Redis key %q", key))
			}
		}
	}
	objects := r.Bucket.Keys(r.t, r.Name+"/")
	require.NotEmpty(r.t, objects, "this is not the cluster's folder of the bucket")
	return append(left, slices.DeleteFunc(objects, func(name string) bool {
		return !messageObject.MatchString(name) || strings.Contains(name, "/set-aside/")
	})...)
}
