package cluster_test

import (
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/internal/timespec"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/servertest"
)

func testKeysHoldOnEveryNodeAtOnce(t *testing.T, engines *shared) {
	r, ctx := newRig(t, engines, 2), t.Context()
	operator := r.at(0, clustertest.Token)
	var key struct{ ID, Token string }
	require.NoError(t, operator.Call(ctx, http.MethodPost, "/v1/keys", native.Fields{"tenant": "acme", "scopes": []string{"admin"}}, &key))
	require.NoError(t, operator.Call(ctx, http.MethodPut, "/v1/tenants/acme", native.Fields{"quota": native.Fields{"queues": 1, "bytes": 1000}}, nil))
	user := r.at(1, key.Token)
	q := user.Queue("own")
	require.NoError(t, q.Put(ctx, native.Fields{}))
	assert.Equal(t, "over_quota", native.Code(r.at(0, key.Token).Queue("second").Put(ctx, native.Fields{})))
	daemontest.Await(t, "the quota of bytes", func() bool {
		_, err := q.Send(ctx, native.Outgoing{Content: native.Content{Body: "x"}})
		return native.Code(err) == "over_quota"
	})
	marker, err := q.Receive(ctx, native.Fields{"max": 1})
	require.NoError(t, err)
	require.Len(t, marker.Messages, 1)
	require.NoError(t, q.Act(ctx, "pause"))

	assert.Equal(t, "forbidden", native.Code(user.Call(ctx, http.MethodGet, "/v1/cluster", nil, nil)))
	for _, client := range []native.Client{user, operator} {
		assert.Equal(t, "not_found", native.Code(client.Call(ctx, http.MethodPost, wire.PeerPath+"survey", nil, nil)))
	}
	var shown wire.Queue
	require.NoError(t, q.Call(ctx, http.MethodGet, "", nil, &shown))
	assert.Empty(t, shown.Placement, "a tenant learns nothing of the nodes")

	requireUsesAreShared(t, r)

	polled := make(chan error)
	go func() {
		_, err := q.Receive(ctx, native.Fields{"wait_seconds": 60, "ack": native.Receipts(marker.Messages)})
		polled <- err
	}()
	r.awaitRidingAck(q)
	require.NoError(t, operator.Call(ctx, http.MethodDelete, "/v1/keys/"+key.ID, nil, nil))
	_, err = q.Stats(ctx)
	assert.Equal(t, "unknown_key", native.Code(err))
	assert.Equal(t, "unknown_key", native.Code(<-polled))
}

// requireUsesAreShared uses a key on one node, and asks the other.
func requireUsesAreShared(t *testing.T, r *rig) {
	key, err := r.nodes[0].Auth.CreateKey(auth.Key{Tenant: "acme", Scopes: []auth.Scope{auth.Metrics}, CreatedBy: auth.OperatorID})
	require.NoError(t, err)
	id := key.Key.ID
	lastUse := func(node int) int64 {
		uses, err := r.nodes[node].Auth.LastUses(t.Context())
		require.NoError(t, err)
		return int64(uses[id])
	}
	r.nodes[0].Auth.ByID(id).NoteUse(time.Unix(5, 0))
	r.nodes[1].Auth.ByID(id).NoteUse(time.Unix(9, 0))
	require.EqualValues(t, 9000, lastUse(0), "before it is saved")
	require.NoError(t, r.nodes[1].Auth.SaveUses(t.Context()))
	require.NoError(t, r.nodes[0].Auth.SaveUses(t.Context()))
	require.EqualValues(t, 9000, r.nodes[0].Cluster.SavedUses()[id], "an earlier time does not replace a later one")
	require.NoError(t, r.nodes[0].Auth.Revoke("", id))
	require.NoError(t, r.nodes[0].Auth.SaveUses(t.Context()))
	require.Zero(t, lastUse(0))
}

// testAStaleChangeOfKeysIsRefused has a second writer that the node's registry has not heard from.
func testAStaleChangeOfKeysIsRefused(t *testing.T, engines *shared) {
	r := newRig(t, engines, 1)
	config := r.config
	config.Dir, config.Now, config.Log = t.TempDir(), r.clock.Now, slog.New(slog.DiscardHandler)
	config.Node, config.Secrets, config.SaveRecord = "deaf", []string{clustertest.Token}, func(cluster.NodeRecord) error { return nil }
	config.Redis = redisproc.Options{Dir: t.TempDir(), Program: daemontest.ReplicableRedis(t), Log: config.Log}
	r.listen(&config)
	_, err := cluster.Open(t.Context(), config)
	require.ErrorContains(t, err, "needs a data folder")
	config.DataDir = t.TempDir()
	deaf, err := cluster.Open(t.Context(), config)
	require.NoError(t, err)
	defer deaf.Close()
	store := deaf.AccessStore()
	_, err = store.Load()
	require.NoError(t, err)
	require.NoError(t, deaf.Join(t.Context(), func() error { return nil }))
	_, err = r.nodes[0].Auth.PutTenant("acme", func(q *auth.Quota) { q.Queues = 1 })
	require.NoError(t, err)
	assert.ErrorContains(t, store.Write(auth.Records{"tenant/acme": nil}), "another node has just changed")
	_, err = store.Load()
	require.NoError(t, err)
	assert.NoError(t, store.Write(auth.Records{"tenant/acme": nil}))
}

func eightShards(c *cluster.Config) { c.Shards = 8 }

func testPlacement(t *testing.T, engines *shared) {
	r, ctx := newRig(t, engines, 2, eightShards), t.Context()
	q := r.queue("wide", native.Fields{"partitions": 8})
	ids := r.fill(q, 40, 0)
	require.NoError(t, q.Move(ctx, "warm"))
	before := r.settled()

	r.add()
	after := r.settled()
	require.Equal(t, []int{2, 3, 3}, shardCounts(after))
	for shard, owner := range after {
		assert.Contains(t, []string{before[shard], "n2"}, owner, "only the new node gains shards")
	}

	drain := func(method, node string) error {
		return r.client().Call(ctx, method, "/v1/cluster/drains/"+node, nil, nil)
	}
	require.NoError(t, drain(http.MethodPut, "n0"))
	require.NoError(t, drain(http.MethodPut, "n1"))
	assert.Equal(t, "conflict", native.Code(drain(http.MethodPut, "n2")))
	assert.Equal(t, "invalid_request", native.Code(drain(http.MethodPut, "nobody")))
	r.nodes[0].Restart()
	assert.Equal(t, []string{"n2"}, slices.Compact(slices.Collect(maps.Values(r.settled()))))
	require.NoError(t, drain(http.MethodDelete, "n0"))
	require.NoError(t, drain(http.MethodDelete, "n1"))
	assert.Equal(t, []int{2, 3, 3}, shardCounts(r.settled()))

	testPins(t, r)
	assert.ElementsMatch(t, ids, idsOf(r.drain(q)))
}

// shardCounts is how many shards each node owns, in ascending order.
func shardCounts(owners map[string]string) []int {
	counts := map[string]int{}
	for _, node := range owners {
		counts[node]++
	}
	return slices.Sorted(maps.Values(counts))
}

func testPins(t *testing.T, r *rig) {
	pin := func(request wire.PinRequest) error {
		request.Tenant = "default"
		return r.client().Call(t.Context(), http.MethodPost, "/v1/cluster/pins", request, nil)
	}
	ownersOf := func(q native.Queue) (owners []string) {
		r.settled()
		var shown wire.Queue
		require.NoError(t, q.Call(t.Context(), http.MethodGet, "", nil, &shown))
		for _, p := range shown.Placement {
			owners = append(owners, p.Owner)
		}
		return owners
	}
	require.NoError(t, pin(wire.PinRequest{Queue: "later", Node: "n1"}))
	later := r.queue("later", native.Fields{"partitions": 2})
	assert.Equal(t, []string{"n1", "n1"}, ownersOf(later))
	require.NoError(t, pin(wire.PinRequest{Queue: "later", Node: "n0"}))
	assert.Equal(t, []string{"n0", "n0"}, ownersOf(later))

	require.NoError(t, pin(wire.PinRequest{Queue: "reader", Node: "n2"}))
	reader := r.subscribe(r.topic("later", native.Fields{"partitions": 2}), "reader", native.Fields{})
	assert.Equal(t, []string{"n0", "n0"}, ownersOf(reader), "a subscription follows its topic's pin")
	assert.ErrorContains(t, pin(wire.PinRequest{Queue: "reader", Node: "n1"}), `pin "later"`)
	require.NoError(t, pin(wire.PinRequest{Queue: "later", Node: "n1"}))
	assert.Equal(t, []string{"n1", "n1"}, ownersOf(reader))

	earlier := r.queue("earlier", native.Fields{})
	home := ownersOf(earlier)
	away := map[bool]string{true: "n1", false: "n0"}[home[0] == "n0"]
	assert.ErrorContains(t, pin(wire.PinRequest{Queue: "earlier", Node: away}), "with_neighbours")
	require.NoError(t, pin(wire.PinRequest{Queue: "earlier", Node: away, WithNeighbours: true}))
	assert.Equal(t, []string{away}, ownersOf(earlier))
	assert.ErrorContains(t, pin(wire.PinRequest{Queue: "wide", Node: "n2", WithNeighbours: true}), "remove that pin first")
	require.NoError(t, pin(wire.PinRequest{Queue: "earlier"}))
	assert.Len(t, r.status().Pins, 2)
	assert.Equal(t, []int{3, 3, 4}, shardCounts(r.settled()))
}

// watchedWindow counts the looks at it. An owner takes one whenever it considers giving a shard away.
type watchedWindow struct {
	cron.Schedule
	looks atomic.Int64
}

func (w *watchedWindow) Next(after time.Time) time.Time {
	w.looks.Add(1)
	return w.Schedule.Next(after)
}

func testRebalancingWaitsForItsWindow(t *testing.T, engines *shared) {
	schedule, err := timespec.ParseSchedule("* 13 * * *")
	require.NoError(t, err)
	window := &watchedWindow{Schedule: schedule}
	r := newRig(t, engines, 1, eightShards, func(c *cluster.Config) { c.RebalanceWindow, c.RebalanceEvery = window, time.Hour })
	r.queue("wide", native.Fields{"partitions": 8})
	r.settled()
	r.add()
	stays := func(moves int) {
		enough := window.looks.Load() + 3*8
		daemontest.Await(t, "three chances to move for each shard", func() bool { return window.looks.Load() >= enough })
		assert.Equal(t, moves, r.status().MovesLeft)
	}
	daemontest.Await(t, "the new node to be wanted", func() bool { return r.status().MovesLeft > 1 })
	status := r.status()
	assert.True(t, status.Held)
	stays(status.MovesLeft)

	r.clock.Advance(time.Hour)
	daemontest.Await(t, "the one move that the throttle allows", func() bool { return r.status().MovesLeft == status.MovesLeft-1 })
	stays(status.MovesLeft - 1)
}

func testALostRedisIsNotTakenForANewShard(t *testing.T, engines *shared) {
	r := newRig(t, engines, 1)
	q := r.queue("precious", native.Fields{})
	ids := r.fill(q, 3, 0)
	require.NoError(t, q.Move(t.Context(), "warm"))

	redis := clustertest.DialRedis(t, r.nodes[0].Config.DataDir)
	keys, err := redis.Keys(t.Context(), "tierq:{"+r.config.Etcd.Cluster+"*").Result()
	require.NoError(t, err)
	require.NotEmpty(t, keys)
	for _, key := range keys {
		require.NoError(t, redis.Rename(t.Context(), key, "lost:"+key).Err())
	}
	r.nodes[0].Restart()
	daemontest.Await(t, "the loss to be reported", func() bool { return strings.Contains(r.status().Shards[0].Error, "has lost it") })
	assert.False(t, r.status().Shards[0].Serving)
	var overview wire.Overview
	require.NoError(t, r.client().Call(t.Context(), http.MethodGet, "/v1/overview", nil, &overview))
	assert.True(t, overview.Queues[0].Stale, "the queue must not pass for empty")

	for _, key := range keys {
		require.NoError(t, redis.Rename(t.Context(), "lost:"+key, key).Err())
	}
	r.settled()
	assert.Equal(t, ids, idsOf(r.drain(q)))
}

func testStartRefusals(t *testing.T, engines *shared) {
	r := newRig(t, engines, 1)
	single := servertest.Start(t, server.Config{})
	single.Stop()
	later := r.peerThatSays(`{"needs": 1000}`)
	for cause, edit := range map[string]func(*server.Config){
		"needs root-token":           func(c *server.Config) { c.RootToken = "" },
		"tierq cluster import":       func(c *server.Config) { c.DataDir = single.Config.DataDir },
		"belongs to another cluster": func(c *server.Config) { c.Cluster.Bucket.Prefix = "elsewhere" },
		"another root-token":         func(c *server.Config) { c.RootToken = "the-token-of-another-cluster" },
		"not a node of a cluster":    func(c *server.Config) { c.Cluster.Peers = []string{single.URL} },
		"it runs a later release":    func(c *server.Config) { c.Cluster.Peers = []string{later} },
		"Redis 7.2 or later":         func(c *server.Config) { c.RedisProgram = "true" },
		"set memory to 320MiB":       func(c *server.Config) { c.Memory = 256 << 20 },
		"live node has that name":    func(c *server.Config) { c.Cluster.Node = "n0" },
	} {
		assert.ErrorContains(t, r.refusal(edit), cause)
	}
}

func testShardsSpreadOverRedisGroups(t *testing.T, engines *shared) {
	r := newRig(t, engines, 6, func(c *cluster.Config) { c.Shards = 4 })
	q := r.queue("wide", native.Fields{"partitions": 4})
	ids := r.fill(q, 30, 0)
	r.settled()
	groups := map[string]int{}
	for _, shard := range r.status().Shards {
		groups[shard.RedisGroup]++
	}
	require.Equal(t, map[string]int{"g0": 2, "g1": 2}, groups)
	heads, err := clustertest.DialRedis(t, r.nodes[5].Config.DataDir).Keys(t.Context(), "tierq:*:head").Result()
	require.NoError(t, err)
	assert.Len(t, heads, groups["g1"])
	assert.ElementsMatch(t, ids, idsOf(r.drain(q)))
	for _, i := range []int{5, 4, 2, 1, 3} { // each group keeps a server for as long as shards can be handed over
		r.nodes[i].Stop()
	}
}
