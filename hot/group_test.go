package hot_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/hottest"
	"github.com/tierq/tierq/hot/redisconn"
	"github.com/tierq/tierq/hot/redisgroup"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/test/daemontest"
)

var allServers = []string{"a", "b", "c"}

// rig is three real servers with their Keepers. It stands in for the cluster, and keeps the roster in memory.
type rig struct {
	t    testing.TB
	dirs map[string]string

	mu      sync.Mutex
	roster  redisgroup.Roster
	changed chan struct{}
	keepers map[string]*redisgroup.Keeper // of the live nodes
}

func startRig(t testing.TB) *rig {
	r := &rig{
		t: t, dirs: map[string]string{}, keepers: map[string]*redisgroup.Keeper{}, changed: make(chan struct{}),
		roster: redisgroup.Roster{Name: "g", ID: "id", Servers: allServers},
	}
	for _, node := range allServers {
		r.dirs[node] = t.TempDir()
		r.start(node)
		t.Cleanup(func() { r.stop(node) })
	}
	r.awaitMembers(allServers...)
	return r
}

func (r *rig) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *rig) Rosters() ([]redisgroup.Roster, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return []redisgroup.Roster{r.roster}, r.changed
}

func (r *rig) SwapRoster(_ context.Context, changed redisgroup.Roster) (err error) {
	r.change(func() {
		if err = redisgroup.ErrRosterChanged; changed.Revision == r.roster.Revision {
			changed.Revision++
			r.roster, err = changed, nil
		}
	})
	return err
}

func (r *rig) keeper(node string) *redisgroup.Keeper {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.keepers[node]
}

func (r *rig) IsLive(node string) bool { return r.keeper(node) != nil }

func (r *rig) DialRedis(ctx context.Context, node string) (net.Conn, error) {
	if k := r.keeper(node); k != nil {
		return new(net.Dialer).DialContext(ctx, "unix", k.Redis.Socket())
	}
	return nil, errors.New("its node is down")
}

func (r *rig) start(node string) {
	k, err := redisgroup.Keep(context.Background(), redisgroup.KeeperOptions{Node: node, Nodes: r, Least: 2, Process: redisproc.Options{
		Dir: r.dirs[node], Program: daemontest.ReplicableRedis(r.t), Log: slog.New(slog.NewTextHandler(r.t.Output(), nil)).With("node", node),
	}})
	require.NoError(r.t, err)
	r.change(func() { r.keepers[node] = k })
}

// stop ends several nodes at one instant.
func (r *rig) stop(nodes ...string) {
	var stopping []*redisgroup.Keeper
	r.change(func() {
		for _, node := range nodes {
			if k := r.keepers[node]; k != nil {
				stopping = append(stopping, k)
				_ = syscall.Kill(k.Redis.PID(), syscall.SIGKILL) // it may be restarting
			}
			delete(r.keepers, node)
		}
	})
	for _, k := range stopping {
		require.NoError(r.t, k.Close())
	}
}

func (r *rig) signal(node string, s syscall.Signal) {
	require.NoError(r.t, syscall.Kill(r.keeper(node).Redis.PID(), s))
}

// wipe deletes a server's data. If it runs, it loses that at its next start.
func (r *rig) wipe(node string) { require.NoError(r.t, os.RemoveAll(r.dirs[node]+"/appendonlydir")) }

func (r *rig) open() *redisgroup.Group {
	group := redisgroup.Open("g", r)
	r.t.Cleanup(group.Close)
	return group
}

func (r *rig) current() redisgroup.Roster {
	rosters, _ := r.Rosters()
	return rosters[0]
}

// roles returns the primary and the two others.
func (r *rig) roles() (primary, second, third string) {
	primary = r.current().Primary
	others := slices.DeleteFunc(slices.Clone(allServers), func(node string) bool { return node == primary })
	return primary, others[0], others[1]
}

func (r *rig) awaitMembers(nodes ...string) {
	r.t.Helper()
	daemontest.Await(r.t, "the roster", func() bool {
		now := r.current()
		return now.Floor == now.Generation && slices.Equal(slices.Sorted(slices.Values(now.Members)), slices.Sorted(slices.Values(nodes)))
	})
}

func (r *rig) dial(node string) *redis.Client {
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: r.keeper(node).Redis.Socket()})
	r.t.Cleanup(func() { _ = client.Close() })
	return client
}

func isFinal(err error) bool {
	return errors.Is(err, hot.ErrFenced) || errors.Is(err, hot.ErrBehind) || errors.Is(err, hot.ErrDamaged)
}

// insist repeats a call as callers do, until its outcome is known.
func insist(call func() error) error {
	for deadline := time.Now().Add(daemontest.Timeout); ; time.Sleep(10 * time.Millisecond) {
		if err := call(); err == nil || isFinal(err) || time.Now().After(deadline) {
			return err
		}
	}
}

func takeOver(t *testing.T, group *redisgroup.Group, namespace string, grant int64) *hot.Store {
	t.Helper()
	store := hot.NewStore(group, namespace)
	require.NoError(t, insist(func() error { _, err := store.TakeOver(t.Context(), "store", grant); return err }))
	return store
}

// numbered is a commit of one block, every fourth of them large.
func numbered(number uint64) hot.Commit {
	if number%4 == 0 {
		return commit(number, block(message.Seq(number), large))
	}
	return commit(number, block(message.Seq(number), small))
}

func mustCommit(t *testing.T, store *hot.Store, number uint64) {
	t.Helper()
	require.NoError(t, insist(func() error { return store.Commit(t.Context(), numbered(number)) }))
}

func requireUnsafe(t *testing.T, err error, want string) {
	t.Helper()
	require.ErrorAs(t, err, new(*redisconn.UnsafeError))
	require.ErrorContains(t, err, want)
}

func TestGroupOwnershipAndErasure(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	group, primary := r.open(), r.dial(r.current().Primary)
	checkGrants(t, func() *hot.Store { return hot.NewStore(group, "grants") })
	checkManifests(t, func() *hot.Store { return hot.NewStore(group, "manifests") })

	store := takeOver(t, group, "erased", 1)
	require.NoError(t, primary.ConfigSet(t.Context(), "maxmemory", "1").Err())
	mustCommit(t, store, 1)
	require.NoError(t, store.Commit(t.Context(), commit(2, block(2, large))))
	require.NoError(t, store.Drop(t.Context(), numbered(1).Blocks[0].Ref))
	requireBlocks(t, store, block(2, large))

	rewrites := func() (counts []string) {
		for _, node := range allServers {
			counts = append(counts, r.dial(node).InfoMap(t.Context(), "persistence").Item("Persistence", "aof_rewrites"))
		}
		return counts
	}
	before := rewrites()
	require.NoError(t, store.EraseDeleted(t.Context()))
	for i, count := range rewrites() {
		require.NotEqual(t, before[i], count)
	}

	require.NoError(t, primary.FlushAll(t.Context()).Err())
	requireUnsafe(t, store.Commit(briefly(t), numbered(3)), "flushed")
	_, err := store.Manifest(briefly(t))
	requireUnsafe(t, err, "flushed")
}

// briefly ends a call that is expected to keep failing, once it has had time for a few tries.
func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(time.Second, cancel)
	return ctx
}

func BenchmarkGroupCommit(b *testing.B) {
	stores := map[string]*hot.Store{"group": hot.NewStore(startRig(b).open(), ""), "single": hottest.Open(b, hottest.Start(b), "")}
	for name, store := range stores {
		_, err := store.Claim(b.Context(), "store", 0)
		require.NoError(b, err)
		number := uint64(0)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				number++
				require.NoError(b, store.Commit(b.Context(), commit(number, block(message.Seq(number), small))))
			}
		})
	}
}
