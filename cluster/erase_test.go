package cluster_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster/placement"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/remains"
	"github.com/tierq/tierq/test/s3test"
	"github.com/tierq/tierq/test/servertest"
)

// erasing is a queue in every shard and its dead-letter queue, with victims planted among neighbours.
type erasing struct {
	*rig
	engines *shared
	q, dead native.Queue

	group      string
	victims    []string
	markers    map[string][]byte // what must go, by description
	neighbours [][]byte
}

func newErasing(t *testing.T, engines *shared, suffix string) *erasing {
	e := &erasing{rig: newRig(t, engines, 3), engines: engines, group: rand.Text(), markers: map[string][]byte{}}
	e.dead = e.queue("dead"+suffix, native.Fields{"tiers": native.ManualMoves(), "partitions": 2})
	e.q = e.queue("q"+suffix, native.Fields{
		"tiers": native.ManualMoves(), "partitions": 4, "dead_letter": native.Fields{"queue": e.dead.Name, "max_receives": 1},
	})
	e.settled()
	return e
}

func randomBody() []byte {
	body := make([]byte, 600)
	rand.Read(body)
	return body
}

// plant sends n victims and n neighbours. Their deduplication ids spread them over a standard queue's partitions.
func (e *erasing) plant(what string, n int) {
	var batch []native.Outgoing
	for i := range n {
		victim, neighbour := randomBody(), randomBody()
		e.markers[fmt.Sprint(what, " ", i)], e.neighbours = victim, append(e.neighbours, neighbour)
		batch = append(batch,
			native.Outgoing{Content: native.Content{Binary: victim, Group: e.group}, DedupID: fmt.Sprint(what, "-victim-", i)},
			native.Outgoing{Content: native.Content{Binary: neighbour, Group: fmt.Sprint("other", i)}, DedupID: fmt.Sprint(what, "-neighbour-", i)})
	}
	ids, err := e.q.Send(e.t.Context(), batch...)
	require.NoError(e.t, err)
	for i := 0; i < len(ids); i += 2 {
		e.victims = append(e.victims, ids[i])
	}
}

// kill makes dead letters of all that is ready.
func (e *erasing) kill() {
	var receipts []string
	for {
		got, err := e.q.Receive(e.t.Context(), native.Fields{"max": 100})
		require.NoError(e.t, err)
		if len(got.Messages) == 0 {
			break
		}
		receipts = append(receipts, native.Receipts(got.Messages)...)
	}
	failed, err := e.q.Answer(e.t.Context(), "nack", receipts, nil)
	require.NoError(e.t, err)
	require.Empty(e.t, failed)
}

// plantEverywhere leaves dead letters and ready messages in each tier.
func (e *erasing) plantEverywhere() {
	for _, q := range []native.Queue{e.dead, e.q} {
		for _, tier := range []string{"cold", "warm", "hot"} {
			if e.plant(q.Name+"-"+tier, 4); q.Name == e.dead.Name {
				e.kill()
				daemontest.Await(e.t, "the dead letters to arrive", func() bool { return e.moving() == 0 })
			}
			if tier != "hot" {
				require.NoError(e.t, q.Move(e.t.Context(), tier))
			}
		}
	}
	require.Equal(e.t, [2]int{24, 24}, [2]int{e.counts(e.q).Ready, e.counts(e.dead).Ready})
}

func (e *erasing) moving() (n int64) {
	for _, shard := range e.status().Shards {
		n += shard.Moving
	}
	return n
}

// stores is all that the cluster has stored, by node, Redis server and bucket.
func (e *erasing) stores() map[string]remains.Remains {
	stores := map[string]remains.Remains{"bucket": {}}
	for i, n := range e.nodes {
		stores[clustertest.NodeName(i)] = remains.Read(e.t, n.Config.DataDir)
		stores[fmt.Sprint("redis", i)] = remains.Read(e.t, filepath.Join(n.Config.DataDir, "hot"))
	}
	for _, key := range e.engines.Bucket.Keys(e.t, e.config.Etcd.Cluster+"/") {
		object, err := e.engines.Bucket.Client.GetObject(e.t.Context(), s3test.Bucket, key, minio.GetObjectOptions{})
		require.NoError(e.t, err)
		data, err := io.ReadAll(object)
		if minio.ToErrorResponse(err).Code != minio.NoSuchKey { // the nodes are running
			require.NoError(e.t, err)
		}
		stores["bucket"].Add(e.t, key, data)
	}
	return stores
}

// traces lists where the markers are, by store.
func (e *erasing) traces(stores map[string]remains.Remains) map[string][]string {
	traces := map[string][]string{}
	for name, store := range stores {
		for what, marker := range e.markers {
			if places := store.Holding(marker); len(places) > 0 {
				traces[name] = append(traces[name], fmt.Sprint(what, " in ", places))
			}
		}
	}
	return traces
}

// requireFound is the control: the search finds every marker, and some in each kind of store. It returns a node that has some.
func (e *erasing) requireFound() int {
	traces := e.traces(e.stores())
	for what := range e.markers {
		require.Contains(e.t, fmt.Sprint(traces), what+" in ", "the search misses it")
	}
	for _, store := range []string{"bucket", "redis0", "redis1", "redis2"} {
		require.Contains(e.t, traces, store)
	}
	holder := slices.IndexFunc(e.nodes, func(n *servertest.Server) bool { return traces[n.Config.Cluster.Node] != nil })
	require.NotEqual(e.t, -1, holder)
	return holder
}

func (e *erasing) erase(q native.Queue, request native.Fields) (job string, err error) {
	var reply struct{ Job string }
	err = q.Call(e.t.Context(), http.MethodPost, "/erasures", request, &reply)
	return reply.Job, err
}

func (e *erasing) requireDone(c native.Client, id string) native.Job {
	job, err := c.AwaitJob(e.t.Context(), id)
	require.NoError(e.t, err)
	require.Equal(e.t, "done", job.State, job.Error)
	return job
}

func (e *erasing) requireOnlyNeighbours() {
	var bodies [][]byte
	for _, q := range []native.Queue{e.q, e.dead} {
		messages, err := q.Export(e.t.Context(), nil)
		require.NoError(e.t, err)
		for _, m := range messages {
			bodies = append(bodies, m.Binary)
		}
	}
	require.ElementsMatch(e.t, e.neighbours, bodies)
}

func testErasureByID(t *testing.T, engines *shared) {
	e := newErasing(t, engines, "")
	e.plantEverywhere()
	// A full sync leaves such a snapshot on a replica.
	replica := clustertest.DialRedis(t, e.nodes[1].Config.DataDir)
	daemontest.Await(t, "a snapshot", func() bool { return replica.Save(t.Context()).Err() == nil })

	unissued, err := message.ParseID(e.victims[0])
	require.NoError(t, err)
	unissued.Seq += 1000
	for _, stranger := range []message.ID{unissued, {Queue: message.NewQueueID(), Seq: 1}} {
		_, err = e.erase(e.q, native.Fields{"ids": append(slices.Clone(e.victims), stranger.String())})
		require.Equal(t, "message_not_found", native.Code(err))
	}
	require.Equal(t, 24, e.counts(e.q).Ready)
	e.requireFound()

	job, err := e.erase(e.q, native.Fields{"ids": e.victims})
	require.NoError(t, err)
	e.requireOnlyNeighbours()
	require.Equal(t, len(e.victims), e.requireDone(e.client(), job).Done)
	require.Empty(t, e.traces(e.stores()))
	e.requireOnlyNeighbours()
}

func testErasureOfATopic(t *testing.T, engines *shared) {
	e := newErasing(t, engines, "")
	ctx, fed := t.Context(), e.q
	topic := fed.Client.Topic("t")
	require.NoError(t, topic.Put(ctx, native.Fields{"tiers": native.ManualMoves(), "partitions": 3}))
	require.NoError(t, topic.Subscribe(ctx, "idle", native.Fields{}))
	require.NoError(t, topic.Subscribe(ctx, "failing", native.Fields{"dead_letter": native.Fields{"queue": e.dead.Name, "max_receives": 1}}))
	e.nodes[0].Forward(t, topic.Name, fed.Name, "")
	e.q = topic
	for _, tier := range []string{"cold", "warm", "hot"} {
		if e.plant(tier, 4); tier != "hot" {
			require.NoError(t, topic.Move(ctx, tier))
		}
	}
	e.q = fed.Client.Queue("failing")
	e.kill()
	daemontest.Await(t, "the copies", func() bool { return e.counts(e.dead).Ready+e.counts(fed).Ready == 48 })
	e.requireFound()

	job, err := e.erase(topic, native.Fields{"group": e.group})
	require.NoError(t, err)
	require.Equal(t, 3*len(e.victims), e.requireDone(e.client(), job).Done, "in the topic, the dead-letter queue and the fed queue")
	require.Empty(t, e.traces(e.stores()))
	for _, q := range []native.Queue{fed, e.dead, fed.Client.Queue("idle")} {
		require.Equal(t, len(e.neighbours), e.counts(q).Ready, q.Name)
	}
}

func testErasureOfAGroupWhileANodeIsDown(t *testing.T, engines *shared) {
	e := newErasing(t, engines, "")
	e.plantEverywhere()
	e.markers["group"] = []byte(e.group)
	down := e.requireFound()
	e.nodes[down].Stop()
	up, other := e.at((down+1)%3, clustertest.Token), e.nodes[(down+2)%3]

	job, err := e.erase(up.Queue(e.q.Name), native.Fields{"group": e.group})
	require.NoError(t, err)
	other.Restart()
	ended, err := up.AwaitJob(t.Context(), job)
	require.NoError(t, err)
	require.Equal(t, "failed", ended.State)
	require.Contains(t, ended.Error, clustertest.NodeName(down))
	traces := e.traces(e.stores())
	require.NotEmpty(t, traces[clustertest.NodeName(down)])
	require.Len(t, traces, 2, "its folder and its Redis: %v", traces)

	forget := func(node string) error {
		return up.Call(t.Context(), http.MethodDelete, "/v1/cluster/nodes/"+node, nil, nil)
	}
	require.Equal(t, "conflict", native.Code(forget(other.Config.Cluster.Node)))
	require.Equal(t, "invalid_request", native.Code(forget("stranger")))
	require.NoError(t, forget(clustertest.NodeName(down)))
	job, err = e.erase(up.Queue(e.q.Name), native.Fields{"ids": e.victims[:1]})
	require.NoError(t, err)
	e.requireDone(up, job)

	e.nodes[down].Restart()
	daemontest.Await(t, "the node to clean its copies", func() bool {
		return len(e.traces(map[string]remains.Remains{"": remains.Read(t, e.nodes[down].Config.DataDir)})) == 0
	})
	e.settled()
	require.Empty(t, e.traces(e.stores()))
	e.requireOnlyNeighbours()
}

// holdDeliveries keeps outboxes from reaching other nodes, until the flag is cleared.
func (e *erasing) holdDeliveries() *atomic.Bool {
	held := new(atomic.Bool)
	held.Store(true)
	for _, n := range e.nodes {
		n.Config.WrapPeers = func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if held.Load() && strings.HasSuffix(r.URL.Path, wire.PeerPath+"take") {
					http.Error(w, "held", http.StatusBadGateway)
					return
				}
				next.ServeHTTP(w, r)
			})
		}
		n.Restart()
	}
	e.settled()
	return held
}

func testAnErasureWaitsForDeadLettersOnTheirWay(t *testing.T, engines *shared) {
	e := newErasing(t, engines, ".fifo")
	held := e.holdDeliveries()
	// The victims' partition must be on another node than their dead letters', which depends on the group.
	owners := e.settled()
	for i := 0; ; i++ {
		e.group = fmt.Sprint(i, "-6KQ2ZJ7XWM4TBN5RVHC3YD")
		if owners[shardOfGroup(e.q.Name, 4, e.group)] != owners[shardOfGroup(e.dead.Name, 2, e.group)] {
			break
		}
		require.Less(t, i, 100)
	}
	e.plant("moving", 3)
	e.kill()
	e.markers["group"] = []byte(e.group)
	require.GreaterOrEqual(t, e.moving(), int64(3))
	require.Contains(t, e.traces(e.stores()), "redis0")

	source := slices.IndexFunc(e.nodes, func(n *servertest.Server) bool {
		return n.Config.Cluster.Node == owners[shardOfGroup(e.q.Name, 4, e.group)]
	})
	var request errgroup.Group
	request.Go(func() error {
		_, err := e.erase(e.at((source+1)%3, clustertest.Token).Queue(e.q.Name), native.Fields{"group": e.group})
		return err
	})
	var list struct{ Jobs []struct{ ID string } }
	daemontest.Await(t, "the job to start", func() bool {
		require.NoError(t, e.client().Call(t.Context(), http.MethodGet, "/v1/jobs", nil, &list))
		return len(list.Jobs) > 0
	})
	_, err := e.dead.RunJob(t.Context(), "redrives", native.Fields{})
	require.Equal(t, "conflict", native.Code(err))
	for _, q := range []native.Queue{e.q, e.dead} {
		require.Equal(t, "conflict", native.Code(q.Delete(t.Context())))
	}
	e.nodes[source].Restart()
	held.Store(false)
	require.NoError(t, request.Wait())
	require.Equal(t, 3, e.requireDone(e.client(), list.Jobs[0].ID).Done)
	require.Empty(t, e.traces(e.stores()))
	e.requireOnlyNeighbours()
}

func shardOfGroup(queue string, partitions int, group string) string {
	return placement.Shards(broker.DefaultTenant, queue, partitions, 4)[placement.Bucket(group, partitions)]
}
