//go:build faults

package cluster

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/workload"
)

// nobody is the index of no node.
const nobody = -1

// rig is a cluster as the workload's target. Node i runs on host i.
type rig struct {
	*site
	*clustertest.Cluster
	random *rand.Rand
	load   *workload.Load

	shunned atomic.Int64 // the node that gets no calls, as if a load balancer had dropped it
	turn    atomic.Int64
	witness atomic.Pointer[witness]
}

// newRig starts nodes whose own policies move messages too, besides the moves that the load asks for.
func newRig(t *testing.T) *rig {
	t.Helper()
	o := daemontest.Options{Args: []string{
		"--cluster-shards=8", "--rebalance-every=200ms", "--hot-age=1s", "--warm-age=2s", "--archive-schedule=@every 1s",
	}}
	if *unfenced {
		o.Program = buildUnfenced(t)
	}
	r := &rig{site: newSite(t), random: rand.New(rand.NewPCG(*seed, 0))}
	r.shunned.Store(nobody)
	r.Cluster = r.Engines.Nodes(t, 0, o)
	for _, host := range r.hosts {
		r.Add(host)
	}
	return r
}

// URL spreads calls over the nodes.
func (r *rig) URL() string {
	for {
		if i := r.turn.Add(1) % int64(len(r.hosts)); i != r.shunned.Load() {
			return r.node(int(i)).URL()
		}
	}
}

func (r *rig) node(i int) *daemontest.Daemon { return r.Nodes[i] }

func (r *rig) shun(i int) { r.shunned.Store(int64(i)) }

// clientOf calls one node alone.
func (r *rig) clientOf(i int) native.Client {
	return native.Client{URL: r.node(i).URL, Token: clustertest.Token}
}

func (r *rig) startLoad() {
	r.load = workload.Start(r.t, r, workload.Config{
		Seed: r.random.Uint64(), Interval: 25 * time.Millisecond, Token: clustertest.Token, Partitions: 3,
		Observe: func(o native.Outcome) {
			if w := r.witness.Load(); w != nil {
				w.observe(o)
			}
		},
		Settle: func() {
			r.awaitStatus("nothing to be moving", 0, func(s status) bool {
				return s.balanced(len(r.hosts)) && !slices.ContainsFunc(s.Shards, func(s shard) bool { return s.Moving > 0 })
			})
		},
	})
	r.awaitWhole()
}

func (r *rig) awaitProgress() { r.load.AwaitProgress(r.supervise) }

func (r *rig) supervise() {
	for i := range r.hosts {
		require.True(r.t, r.node(i).Running() || int64(i) == r.shunned.Load(), "broken promise: node %d exited", i)
	}
}

// linger lets a random time pass, so that faults land at every point of the work.
func (r *rig) linger(longest time.Duration) {
	time.Sleep(time.Duration(r.random.Int64N(int64(longest))))
}

// status is the answer to GET /v1/cluster.
type status struct {
	Nodes     []member `json:"nodes"`
	Shards    []shard  `json:"shards"`
	MovesLeft int      `json:"moves_left"`
}

type member struct {
	Name     string `json:"name"`
	Draining bool   `json:"draining"`
	Down     bool   `json:"down"`
}

type shard struct {
	Name       string `json:"name"`
	Owner      string `json:"owner"`
	Serving    bool   `json:"serving"`
	Partitions int    `json:"partitions"`
	Moving     int    `json:"moving"`
	Error      string `json:"error"`
}

// servesWithout reports whether nodes other than one serve every shard in use.
func (s status) servesWithout(node int) bool {
	return !slices.ContainsFunc(s.Shards, func(s shard) bool {
		return s.Partitions > 0 && (!s.Serving || s.Owner == clustertest.NodeName(node))
	})
}

func (s status) balanced(nodes int) bool {
	return len(s.Nodes) == nodes && !slices.ContainsFunc(s.Nodes, func(m member) bool { return m.Draining || m.Down }) &&
		s.MovesLeft == 0 && s.servesWithout(nobody)
}

// awaitStatus asks one node until its answer is as wanted.
func (r *rig) awaitStatus(what string, asked int, wanted func(status) bool) (s status) {
	r.t.Helper()
	var err error
	reached := false
	defer func() {
		if !reached {
			r.t.Logf("node %d last said: %+v, error %v", asked, s, err)
		}
	}()
	daemontest.Await(r.t, what, func() bool {
		time.Sleep(50 * time.Millisecond) // each answer costs a call to every node
		r.supervise()
		s = status{}
		err = r.clientOf(asked).Call(r.t.Context(), http.MethodGet, "/v1/cluster", nil, &s)
		reached = err == nil && wanted(s)
		return reached
	})
	return s
}

// awaitBalance returns once every node sees all the others, and every shard served where it belongs.
func (r *rig) awaitBalance() (s status) {
	for i := range r.hosts {
		s = r.awaitStatus("every shard to be served where it belongs", i, func(s status) bool { return s.balanced(len(r.hosts)) })
	}
	return s
}

// awaitWhole returns once nothing of a fault is left, and the load succeeds.
func (r *rig) awaitWhole() {
	r.shun(nobody)
	r.awaitEngines()
	r.awaitBalance()
	r.awaitProgress()
}

// victim picks a node that has something to lose.
func (r *rig) victim() int {
	shards := r.awaitBalance().Shards
	for _, i := range r.random.Perm(len(r.hosts)) {
		if slices.ContainsFunc(shards, func(s shard) bool { return s.Partitions > 0 && s.Owner == clustertest.NodeName(i) }) {
			r.t.Logf("the victim is node %d", i)
			return i
		}
	}
	require.FailNow(r.t, "no node owns a shard in use", "%+v", shards)
	return nobody
}

// awaitTakeover returns once the other nodes serve every queue, and logs how long after the harm that was.
func (r *rig) awaitTakeover(victim int, harmed time.Time) {
	other := (victim + 1) % len(r.hosts)
	r.awaitStatus("the other nodes to take over", other, func(s status) bool { return s.servesWithout(victim) })
	for _, name := range r.load.QueueNames() {
		daemontest.Await(r.t, "queue "+name+" to serve again", func() bool {
			_, err := r.clientOf(other).Queue(name).Stats(r.t.Context())
			return err == nil
		})
	}
	r.t.Logf("every queue served again after %s", time.Since(harmed).Round(10*time.Millisecond))
}

var (
	blockKey      = regexp.MustCompile(`\}:(blocks$|large:|staged:)`)
	messageObject = regexp.MustCompile(`/(archives|mirror/pack)/`)
)

// Leftovers looks for blocks in Redis, and for segments and the mirror's packs in the bucket.
func (r *rig) Leftovers() (left []string) {
	client := clustertest.Dial(r.t, r.Redis.Primary(r.t))
	defer client.Close()
	keys, err := client.Keys(r.t.Context(), "*").Result()
	require.NoError(r.t, err)
	objects := r.Bucket.Keys(r.t, r.Name+"/")
	require.NotEmpty(r.t, keys, "this is not the cluster's Redis")
	require.NotEmpty(r.t, objects, "this is not the cluster's folder of the bucket")
	for _, key := range keys {
		if blockKey.MatchString(key) {
			left = append(left, fmt.Sprintf("Redis key %q", key))
		}
	}
	return append(left, slices.DeleteFunc(objects, func(name string) bool { return !messageObject.MatchString(name) })...)
}

// killNodes spares a failed test the wait for nodes that cannot hand over.
func (r *rig) killNodes() {
	for i := range r.hosts {
		r.node(i).Kill()
	}
}
