package cluster_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/internal/relay"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/s3test"
	"github.com/tierq/tierq/test/servertest"
)

// shared is what all rigs use. Their nodes use an outside etcd, and cmd/tierq tests the nodes' own.
type shared struct {
	Etcd   *clustertest.Etcd
	Bucket *s3test.Server
}

func startEngines(t testing.TB) *shared {
	for _, variable := range s3test.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	logging.Disable() // of each failed dial
	e := &shared{Bucket: s3test.Launch(t, daemontest.Loopback), Etcd: clustertest.StartEtcd(t, daemontest.Loopback)}
	e.Bucket.AwaitReady(t)
	return e
}

// rig is a cluster whose nodes run in the test's process, on one clock that stands still.
type rig struct {
	t        *testing.T
	config   cluster.Config
	clock    servertest.Clock
	calls    atomic.Uint64
	cycles   int
	warnings warnings
	editNode func(*server.Config) // if set, it changes the settings of each node that is added

	mu    sync.RWMutex // held by whoever changes nodes
	nodes []*servertest.Server
}

// warnings keeps the lines that the nodes log.
type warnings struct {
	mu    sync.Mutex
	lines []string
}

func (w *warnings) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines = append(w.lines, string(line))
	return len(line), nil
}

func (r *rig) awaitWarning(what, cause string) {
	r.t.Helper()
	daemontest.Await(r.t, "the warning that "+what, func() bool {
		r.warnings.mu.Lock()
		defer r.warnings.mu.Unlock()
		return slices.ContainsFunc(r.warnings.lines, func(line string) bool {
			return strings.Contains(line, what) && strings.Contains(line, cause)
		})
	})
}

// awaitRidingAck returns once a long poll has begun, if it acknowledges the queue's only leased message.
func (r *rig) awaitRidingAck(q native.Queue) {
	r.t.Helper()
	daemontest.Await(r.t, "the poll to begin", func() bool { return r.counts(q).InFlight == 0 })
}

func newRig(t *testing.T, e *shared, nodes int, edits ...func(*cluster.Config)) *rig {
	t.Helper()
	name := "test-" + strings.ToLower(rand.Text()[:10])
	location, err := bucket.Parse(e.Bucket.URL(name))
	require.NoError(t, err)
	r := &rig{t: t, config: cluster.Config{Engines: cluster.Engines{
		Etcd: directory.Options{Endpoints: e.Etcd.Endpoints(), Cluster: name}, Bucket: location, Shards: 4,
	}}}
	for _, edit := range edits {
		edit(&r.config)
	}
	r.clock.Set(time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC))
	for range nodes {
		r.add()
	}
	return r
}

func (r *rig) nodeConfig(name string) server.Config {
	config := r.config
	config.Node = name
	log := slog.New(slog.NewTextHandler(io.MultiWriter(r.t.Output(), &r.warnings), &slog.HandlerOptions{Level: slog.LevelWarn})).With("node", name)
	return server.Config{
		Cluster: &config, RootToken: clustertest.Token, Now: r.clock.Now, Log: log,
		RedisProgram: daemontest.ReplicableRedis(r.t),
	}
}

func (r *rig) add() {
	config := r.nodeConfig(clustertest.NodeName(len(r.nodes)))
	if r.editNode != nil {
		r.editNode(&config)
	}
	started := servertest.Start(r.t, config)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.nodes, r.config.Peers = append(r.nodes, started), started.Config.Cluster.Peers
}

// listen gives a node that serves no clients a port.
func (r *rig) listen(config *cluster.Config) {
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r.t, err)
	port := link.Share(tcp)
	r.t.Cleanup(func() { _ = port.Close() })
	config.URL, config.Port = "http://"+tcp.Addr().String(), port
}

// peerThatSays returns the URL of a peer that only answers greetings.
func (r *rig) peerThatSays(hello string) string {
	keys, err := link.NewKeys(clustertest.Token)
	require.NoError(r.t, err)
	var config cluster.Config
	r.listen(&config)
	r.t.Cleanup(relay.Serve(config.Port.Listen(keys, link.Hello), func(_ context.Context, conn net.Conn) { _, _ = io.WriteString(conn, hello) }))
	return config.URL
}

// refusal is why one more node does not start.
func (r *rig) refusal(edit func(*server.Config)) error {
	config := r.nodeConfig("newcomer")
	config.DataDir = r.t.TempDir()
	r.listen(config.Cluster)
	edit(&config)
	_, err := server.Open(r.t.Context(), config)
	return err
}

// URL is each node's in turn, so that every call finds out what another node did.
func (r *rig) URL() string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.nodes[r.calls.Add(1)%uint64(len(r.nodes))].URL
}

func (r *rig) Advance(d time.Duration) { r.clock.Advance(d) }

// Settle waits for the dead letters that are still in an outbox. A call waits for them only briefly, least of all in a handover.
func (r *rig) Settle() {
	daemontest.Await(r.t, "the outboxes to empty", func() bool {
		return !slices.ContainsFunc(r.status().Shards, func(s wire.Shard) bool { return s.Moving > 0 || s.Partitions > 0 && !s.Serving })
	})
}

// Restart restarts one node, and the next time another.
func (r *rig) Restart() {
	r.cycles++
	r.nodes[r.cycles%len(r.nodes)].Restart()
}

func (r *rig) client() native.Client { return native.Client{URL: r.URL, Token: clustertest.Token} }

// at is a client of one node alone.
func (r *rig) at(i int, token string) native.Client {
	return native.Client{URL: func() string { return r.nodes[i].URL }, Token: token}
}

func (r *rig) queue(name string, settings native.Fields) native.Queue {
	r.t.Helper()
	q := r.client().Queue(name)
	require.NoError(r.t, q.Put(r.t.Context(), settings))
	return q
}

func (r *rig) status() (status wire.Cluster) {
	r.t.Helper()
	require.NoError(r.t, r.client().Call(r.t.Context(), http.MethodGet, "/v1/cluster", nil, &status))
	return status
}

// settled waits until every shard is served where it is wanted, and gives each one's owner.
func (r *rig) settled() map[string]string {
	r.t.Helper()
	owners := map[string]string{}
	daemontest.Await(r.t, "the shards to settle", func() bool {
		status := r.status()
		for _, shard := range status.Shards {
			owners[shard.Name] = shard.Owner
		}
		return status.MovesLeft == 0
	})
	return owners
}

// fill sends n messages, one call and one millisecond each, with the bodies 0, 1 and so on. It returns their ids.
func (r *rig) fill(q native.Queue, n, groups int) (ids []string) {
	r.t.Helper()
	for i := range n {
		m := native.Outgoing{Content: native.Content{Body: fmt.Sprint(i)}}
		if groups > 0 {
			m.Group = fmt.Sprint("g", i%groups)
		}
		sent, err := q.Send(r.t.Context(), m)
		require.NoError(r.t, err)
		ids = append(ids, sent...)
		r.clock.Advance(time.Millisecond)
	}
	return ids
}

// drain receives until nothing is left, with each acknowledgement riding on the next receive.
func (r *rig) drain(q native.Queue) (all []native.Message) {
	r.t.Helper()
	for acks := []string{}; ; {
		got, err := q.Receive(r.t.Context(), native.Fields{"max": 7, "ack": acks})
		require.NoError(r.t, err)
		require.Empty(r.t, got.Failed)
		if len(got.Messages) == 0 {
			return all
		}
		all, acks = append(all, got.Messages...), native.Receipts(got.Messages)
	}
}

func (r *rig) counts(q native.Queue) native.Counts {
	r.t.Helper()
	stats, err := q.Stats(r.t.Context())
	require.NoError(r.t, err)
	return stats.Counts
}

func idsOf(messages []native.Message) (ids []string) {
	for _, m := range messages {
		ids = append(ids, m.ID)
	}
	return ids
}
