package directory

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
)

// rig is one cluster's records, in an etcd that other rigs may share.
type rig struct {
	*testing.T
	options Options
}

func newRig(t *testing.T, etcd *clustertest.Etcd) rig {
	return rig{t, Options{
		Endpoints: etcd.Endpoints(), Cluster: strings.ReplaceAll(t.Name(), "/", "-"),
		Initial: Identity{Shards: 4, Bucket: "s3://first"},
		Seed:    func(context.Context) (map[string][]byte, error) { return map[string][]byte{}, nil }, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}}
}

// open connects one more node.
func (r rig) open() *Directory {
	r.Helper()
	d, err := Open(r.Context(), r.options)
	require.NoError(r, err)
	r.Cleanup(func() { require.NoError(r, d.Close()) })
	return d
}

func (r rig) update(d *Directory, edit func(*Change)) int64 {
	r.Helper()
	revision, err := d.Update(r.Context(), func(c *Change) error {
		edit(c)
		return nil
	})
	require.NoError(r, err)
	return revision
}

func (r rig) join(d *Directory, name string) *Session {
	r.Helper()
	s := d.NewSession(Member{Name: name, URL: "http://" + name}, func() error { return nil })
	require.NoError(r, s.Join(r.Context()))
	r.Cleanup(s.Close)
	return s
}

// stopWatching freezes a node's view until the function that it returns is called.
func stopWatching(d *Directory) (resume func()) {
	d.stop()
	d.watcher.Wait()
	return func() {
		var ctx context.Context
		ctx, d.stop = context.WithCancel(context.Background())
		d.watcher.Go(func() { d.keepWatching(ctx) })
	}
}

func newQueue(tenant, name string) *Queue {
	return &Queue{Tenant: tenant, Name: name, Parts: []Part{{message.NewQueueID(), "s0"}, {message.NewQueueID(), "s1"}}}
}

func namesOf(queues []*Queue) (names []string) {
	for _, q := range queues {
		names = append(names, q.Name)
	}
	return names
}

// The subtests share one etcd, and run one at a time because a compaction reaches all of them.
func TestDirectory(t *testing.T) {
	t.Parallel()
	etcd := clustertest.StartEtcd(t, daemontest.Loopback)
	for name, test := range map[string]func(rig){
		"the first node sets the identity":        testIdentity,
		"a newer format is refused":               testNewerFormat,
		"a stale plan is made again":              testStalePlan,
		"concurrent updates lose nothing":         testConcurrentUpdates,
		"a failed or empty plan changes nothing":  testFailedPlan,
		"other nodes follow the catalog":          testCatalog,
		"a topic goes with its subscriptions":     testTopicDeletion,
		"a new node loads every page":             testPages,
		"a view behind a compaction is reloaded":  testCompaction,
		"a shard is owned as long as a lease":     testOwnership,
		"a session whose lease ends joins again":  testRejoin,
		"a failed refresh keeps a session unheld": testFailedRefresh,
		"a suspect has no shards":                 testSuspect,
		"calls leave a silent member of etcd":     testSilentMember,
	} {
		t.Run(name, func(t *testing.T) { test(newRig(t, etcd)) })
	}
}

func testIdentity(r rig) {
	first := r.open().Identity()
	require.NotEmpty(r, first.Secret)
	require.Equal(r, Identity{Format: Format, Secret: first.Secret, Shards: 4, Bucket: "s3://first"}, first)

	r.options.Initial = Identity{Shards: 9, Bucket: "s3://second"}
	require.Equal(r, first, r.open().Identity())

	r.options.Cluster += "2"
	other := r.open().Identity()
	require.Equal(r, 9, other.Shards)
	require.NotEqual(r, first.Secret, other.Secret)
}

func testNewerFormat(r rig) {
	d, newer := r.open(), stored.Encode(Identity{Format: Format + 1, Secret: "secret"})
	_, err := d.client.Put(r.Context(), d.prefix+identityKey, string(newer))
	require.NoError(r, err)

	_, err = Open(r.Context(), r.options)
	require.ErrorIs(r, err, message.ErrNewerFormat)
	reply, err := d.client.Get(r.Context(), d.prefix+identityKey)
	require.NoError(r, err)
	require.Equal(r, newer, reply.Kvs[0].Value)
	require.ErrorIs(r, d.apply([]entry{{key: identityKey, value: newer}}), message.ErrNewerFormat, "a node that is running stops too")
}

func testStalePlan(r rig) {
	a, b := r.open(), r.open()
	var seen []uint64
	r.update(a, func(c *Change) {
		seen = append(seen, a.Shard("s0").Seen)
		if len(seen) == 1 {
			c.SetDrained("from the stale plan", true)
			r.update(b, func(c *Change) { c.PutShard(Shard{Name: "s0", Seen: 10}) })
		}
		c.PutShard(Shard{Name: "s0", Seen: seen[len(seen)-1] + 1})
	})
	require.Equal(r, []uint64{0, 10}, seen)
	require.EqualValues(r, 11, a.Shard("s0").Seen)
	require.Empty(r, a.Drained())
}

func testConcurrentUpdates(r rig) {
	const updates = 30
	nodes := []*Directory{r.open(), r.open(), r.open()}
	var group errgroup.Group
	for i := range updates {
		d := nodes[i%len(nodes)]
		group.Go(func() error {
			_, err := d.Update(r.Context(), func(c *Change) error {
				c.PutShard(Shard{Name: "s0", Seen: d.Shard("s0").Seen + 1})
				return nil
			})
			return err
		})
	}
	require.NoError(r, group.Wait())
	for _, d := range nodes {
		require.NoError(r, d.Sync(r.Context()))
		require.EqualValues(r, updates, d.Shard("s0").Seen)
	}
}

func testFailedPlan(r rig) {
	d, refusal := r.open(), errors.New("refused")
	before := r.update(d, func(c *Change) { c.SetDrained("a", true) })
	_, err := d.Update(r.Context(), func(c *Change) error {
		c.SetDrained("b", true)
		return refusal
	})
	require.ErrorIs(r, err, refusal)
	require.Equal(r, before, r.update(d, func(*Change) {}))
	require.Equal(r, []string{"a"}, r.open().Drained())
}

func testCatalog(r rig) {
	writer, follower := r.open(), r.open()
	follow := func(edit func(*Change)) int64 {
		revision := r.update(writer, edit)
		require.NoError(r, follower.AwaitRevision(r.Context(), revision))
		return revision
	}
	placement, doomed := follower.PlacementChanged(), newQueue("t", "b1")
	revision := follow(func(c *Change) {
		for _, q := range []*Queue{newQueue("t", "b2"), doomed, newQueue("t", "a"), newQueue("t", "c"), newQueue("t2", "b3")} {
			c.PutQueue(q)
		}
		c.PutAccess("key", []byte("secret"))
	})
	require.False(r, await.Closed(placement), "queues and keys do not move shards")
	require.Equal(r, revision, follower.Queue("t", "b1").Revision)
	require.Equal(r, map[string][]byte{"key": []byte("secret")}, follower.Access())
	require.Equal(r, []string{"a", "b1", "b2", "c"}, namesOf(follower.Queues("t", "", "", 10)))
	require.Equal(r, []string{"b1", "b2"}, namesOf(follower.Queues("t", "b", "", 10)))
	require.Equal(r, []string{"b2"}, namesOf(follower.Queues("t", "", "b1", 1)))

	accessVersion := follower.AccessVersion()
	follow(func(c *Change) {
		c.PutQueue(newQueue("t", "a"))
		c.DeleteQueue(doomed)
		c.PutAccess("key", nil)
	})
	require.True(r, await.Closed(placement), "a tombstone is work for its shard")
	for _, d := range []*Directory{follower, r.open()} {
		require.Nil(r, d.Queue("t", "b1"))
		require.Equal(r, 3, d.QueueCount("t"))
		require.Equal(r, 4, d.AllQueueCount())
		require.Equal(r, doomed.Parts[1:], d.Tombstones("s1"))
		require.Empty(r, d.Access())
		require.Greater(r, d.AccessVersion(), accessVersion)
	}

	follow(func(c *Change) { c.DeleteTombstone(doomed.Parts[1]) })
	require.Empty(r, follower.Tombstones("s1"))
	require.Equal(r, doomed.Parts[:1], follower.Tombstones("s0"))
}

func testPages(r rig) {
	const changes = pageSize/MaxChanges + 1
	d := r.open()
	for i := range changes {
		r.update(d, func(c *Change) {
			for j := range MaxChanges {
				c.PutAccess(fmt.Sprint(i, "-", j), []byte{1})
			}
		})
	}
	require.Equal(r, changes*MaxChanges, len(r.open().Access()))
}

func testCompaction(r rig) {
	writer, follower := r.open(), r.open()
	require.NoError(r, follower.AwaitRevision(r.Context(), r.update(writer, func(c *Change) { c.SetDrained("old", true) })))
	resume := stopWatching(follower)
	r.update(writer, func(c *Change) { c.SetDrained("old", false) })
	revision := r.update(writer, func(c *Change) { c.SetDrained("new", true) })
	_, err := writer.client.Compact(r.Context(), revision)
	require.NoError(r, err)
	require.Equal(r, []string{"old"}, follower.Drained())

	resume()
	require.NoError(r, follower.Sync(r.Context()))
	require.Equal(r, []string{"new"}, follower.Drained())
}

func testOwnership(r rig) {
	d := r.open()
	a, b := r.join(r.open(), "a"), r.join(d, "b")
	require.Equal(r, []Member{a.Self(), b.Self()}, d.Members())
	require.ErrorIs(r, d.NewSession(Member{Name: "a"}, nil).register(r.Context()), errNameInUse)

	granted := r.update(d, func(c *Change) { c.Grant("s0", a.Self()) })
	require.Equal(r, Owner{Node: "a", Lease: a.Self().Lease, Grant: granted}, d.Owner("s0"))

	require.NoError(r, a.Leave(r.Context()))
	require.NoError(r, d.Sync(r.Context()))
	require.True(r, d.Member("a").Leaving)
	require.Equal(r, granted, d.Owner("s0").Grant, "a node that is leaving keeps its shards until it hands them over")

	a.Close()
	require.False(r, a.Held())
	require.NoError(r, d.Sync(r.Context()))
	require.Zero(r, d.Owner("s0"))
	require.Equal(r, []Member{b.Self()}, d.Members())
	require.Equal(r, []string{"a", "b"}, d.Nodes(), "a node that has left may still have copies")

	r.update(d, func(c *Change) {
		c.Grant("s0", b.Self())
		c.RemoveNode("a")
	})
	require.Greater(r, d.Owner("s0").Grant, granted)
	require.Equal(r, []string{"b"}, d.Nodes())
}

func testRejoin(r rig) {
	d := r.open()
	s := r.join(d, "a")
	former := s.Self()
	r.update(d, func(c *Change) { c.Grant("s0", former) })
	_, err := d.client.Revoke(r.Context(), clientv3.LeaseID(former.Lease))
	require.NoError(r, err)

	daemontest.Await(r, "the node to join again", func() bool { return s.Self().Lease != former.Lease && s.Held() })
	require.Equal(r, s.Self(), d.Member("a"))
	require.Zero(r, d.Owner("s0"))
}

func testFailedRefresh(r rig) {
	ctx, giveUp := context.WithCancel(r.Context())
	defer giveUp()
	failure := errors.New("the keys were not reloaded")
	s := r.open().NewSession(Member{Name: "a"}, func() error {
		giveUp()
		return failure
	})
	defer s.Close()
	require.ErrorIs(r, s.Join(ctx), failure)
	require.False(r, s.Held())
}

func testSuspect(r rig) {
	d := r.open()
	s := r.join(d, "a")
	s.stop()
	s.renewer.Wait()
	first := s.Self()
	r.update(d, func(c *Change) { c.Grant("s0", first) })
	r.update(d, func(c *Change) { c.Suspect(first) })
	require.Zero(r, d.Owner("s0"))
	require.Empty(r, d.Members())
	require.Len(r, d.LeaseHolders(), 1)

	require.NoError(r, s.renew(r.Context()))
	require.NotEqual(r, first.Lease, s.Self().Lease)
	require.Equal(r, []Member{s.Self()}, d.Members())
	require.Zero(r, d.Owner("s0"))
}

func testSilentMember(r rig) {
	silent, err := new(net.ListenConfig).Listen(r.Context(), "tcp", "127.0.0.1:0")
	require.NoError(r, err)
	defer silent.Close()
	d := r.open()
	d.mu.Lock()
	d.endpoints = append([]string{"http://" + silent.Addr().String()}, d.endpoints...)
	d.client.SetEndpoints(d.endpoints[0])
	d.mu.Unlock()

	daemontest.Await(r, "a call to fail on the silent member", func() bool {
		require.NoError(r, d.Sync(r.Context()))
		d.mu.Lock()
		defer d.mu.Unlock()
		return d.switches > 0
	})
	r.update(d, func(c *Change) { c.SetDrained("a", true) })
	require.Equal(r, []string{"a"}, d.Drained())
}

func TestANodeStopsServingWhileEtcdIsSilent(t *testing.T) {
	t.Parallel()
	etcd := clustertest.StartEtcd(t, daemontest.Loopback)
	r := newRig(t, etcd)
	d := r.open()
	s := r.join(d, "a")

	etcd.Members[0].Freeze()
	daemontest.Await(t, "the session to lapse", func() bool { return !s.Held() })
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := d.Update(ctx, func(*Change) error { return errors.New("planned on a view that may be stale") })
	require.ErrorIs(t, err, ErrUnreachable)
	require.Equal(t, []Member{s.Self()}, d.Members(), "the view still answers")

	etcd.Members[0].Thaw()
	daemontest.Await(t, "the session to be held again", s.Held)
}
