package hot_test

import (
	"context"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/redisgroup"
	"github.com/tierq/tierq/test/daemontest"
)

// writer commits to one namespace without a pause.
type writer struct {
	confirmed atomic.Uint64
	failed    atomic.Bool
	longest   time.Duration
	err       error
}

func (w *writer) run(ctx context.Context, store *hot.Store, stop *atomic.Bool) {
	for number := uint64(1); !stop.Load() && w.err == nil; number++ {
		start := time.Now()
		if w.err = insist(func() error { return store.Commit(ctx, numbered(number)) }); w.err == nil {
			w.confirmed.Store(number)
		}
		w.longest = max(w.longest, time.Since(start))
	}
	w.failed.Store(w.err != nil)
}

func TestGroupLosesNothing(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup // they mostly wait, so all run at once
	defer cases.Wait()
	for name, harm := range map[string]func(r *rig, primary, second, third string){
		"the primary's node dies":    func(r *rig, primary, _, _ string) { r.stop(primary) },
		"a replica's node dies":      func(r *rig, _, second, _ string) { r.stop(second) },
		"the primary restarts empty": func(r *rig, primary, _, _ string) { r.wipe(primary); r.signal(primary, syscall.SIGKILL) },
		"the primary freezes, and then a replica": func(r *rig, primary, second, third string) {
			r.signal(primary, syscall.SIGSTOP)
			r.awaitMembers(second, third)
			r.signal(primary, syscall.SIGCONT)
			r.awaitMembers(allServers...)
			primary, second, third = r.roles()
			r.signal(third, syscall.SIGSTOP)
			r.awaitMembers(primary, second)
		},
		"all stop, and only a replica keeps its disk": func(r *rig, primary, second, third string) {
			r.stop(allServers...)
			r.wipe(primary)
			r.wipe(second)
			for _, node := range []string{primary, second, third} {
				r.start(node)
			}
		},
	} {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				checkNoLoss(t, func(r *rig) {
					primary, second, third := r.roles()
					harm(r, primary, second, third)
				})
			})
		})
	}
}

func checkNoLoss(t *testing.T, harm func(*rig)) {
	r := startRig(t)
	nodes, writers := []*redisgroup.Group{r.open(), r.open()}, make([]writer, 2)
	var stop atomic.Bool
	var writing sync.WaitGroup
	finish := func() { stop.Store(true); writing.Wait() }
	defer finish()
	for i := range writers {
		store := takeOver(t, nodes[i%2], strconv.Itoa(i), 1)
		writing.Go(func() { writers[i].run(t.Context(), store, &stop) })
	}
	awaitProgress := func() {
		for i := range writers {
			goal := writers[i].confirmed.Load() + 10
			daemontest.Await(t, "commits", func() bool { return writers[i].confirmed.Load() >= goal || writers[i].failed.Load() })
		}
	}
	awaitProgress()
	harm(r)
	awaitProgress()
	finish()
	var longest time.Duration
	for i := range writers {
		require.NoError(t, writers[i].err)
		longest = max(longest, writers[i].longest)
		var want []hot.Block
		for number := range writers[i].confirmed.Load() {
			want = append(want, numbered(number+1).Blocks...)
		}
		successor := takeOver(t, nodes[(i+1)%2], strconv.Itoa(i), 2)
		requireBlocks(t, successor, want...)
		records, err := journal(t, successor, 0)
		require.NoError(t, err)
		require.Len(t, records, len(want))
	}
	t.Log("longest commit:", longest)
}

// The stale server is the only live one with data, and still must not lead.
func TestOnlyAMemberWithItsDataBecomesThePrimary(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	group := r.open()
	store := takeOver(t, group, "s", 1)
	primary, second, stale := r.roles()
	mustCommit(t, store, 1)
	r.stop(stale)
	mustCommit(t, store, 2)
	r.stop(primary, second)
	r.wipe(primary)
	r.start(primary)
	r.start(stale)
	require.ErrorContains(t, store.Commit(briefly(t), numbered(3)), "known to have every confirmed write")
	for _, node := range []string{primary, stale} {
		require.ErrorContains(t, r.dial(node).Set(t.Context(), "key", "value", 0).Err(), "READONLY")
	}

	r.start(second)
	mustCommit(t, store, 3)
	requireBlocks(t, takeOver(t, group, "s", 2), numbered(1).Blocks[0], numbered(2).Blocks[0], numbered(3).Blocks[0])
}

func TestASpareRevivesAGroupWhoseReplicasDiedTogether(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	store := takeOver(t, r.open(), "s", 1)
	primary, second, third := r.roles()
	mustCommit(t, store, 1)
	r.stop(second, third)
	daemontest.Await(t, "a place for a spare", func() bool { return len(r.current().Awaited()) == 2 })
	require.Error(t, store.Commit(briefly(t), numbered(2)))

	r.dirs["spare"] = t.TempDir()
	r.start("spare")
	t.Cleanup(func() { r.stop("spare") })
	r.change(func() { r.roster.Servers, r.roster.Revision = append(r.roster.Awaited(), "spare"), r.roster.Revision+1 })
	mustCommit(t, store, 2)
	r.awaitMembers(primary, "spare")
}

func TestAfterAnAcceptedLossTheMostRecentServerLeads(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	store := takeOver(t, r.open(), "s", 1)
	primary, second, stale := r.roles()
	mustCommit(t, store, 1)
	r.stop(stale)
	mustCommit(t, store, 2)
	r.stop(primary, second)
	r.wipe(primary)
	r.wipe(second)
	r.change(func() { r.roster = redisgroup.Roster{Name: "g", ID: "id", Servers: allServers, Revision: 1000} })
	for _, node := range []string{primary, second, stale} {
		r.start(node)
	}
	r.awaitMembers(allServers...)
	require.ErrorIs(t, store.Commit(t.Context(), numbered(3)), hot.ErrBehind)
	requireBlocks(t, takeOver(t, r.open(), "s", 2), numbered(1).Blocks[0])
}

// A server that is rewriting its log for the first time acknowledges writes that it has not stored.
func TestGroupConfirmsNothingThatAMemberHasNotSynced(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	store := takeOver(t, r.open(), "s", 1)
	primary, second, _ := r.roles()
	for i, node := range []string{primary, second} {
		client := r.dial(node)
		slowRewrites(t, client)
		restartLog(t, client)
		require.Error(t, store.Commit(briefly(t), numbered(uint64(i+1))))
		finishRewrite(t, client)
		mustCommit(t, store, uint64(i+1))
	}
}

func TestAMemberThatCannotRewriteItsLogAfterAFullSyncLeaves(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	store := takeOver(t, r.open(), "s", 1)
	primary, second, third := r.roles()
	client := r.dial(third)
	slowRewrites(t, client)
	require.NoError(t, client.Do(t.Context(), "REPLICAOF", "NO", "ONE").Err()) // its Keeper undoes that, which takes a full sync
	mustCommit(t, store, 1)
	r.awaitMembers(primary, second)

	finishRewrite(t, client)
	r.awaitMembers(allServers...)
}

func TestOnlyTheNodesOwnRedisIsJoinedToThePrimary(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	_, second, _ := r.roles()
	settings := r.dial(second).ConfigGet(t.Context(), "replicaof").Val()
	conn, err := net.Dial("tcp", strings.Replace(settings["replicaof"], " ", ":", 1))
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "*1\r\n$4\r\nPING\r\n*2\r\n$4\r\nAUTH\r\n$26\r\n"+strings.Repeat("A", 26)+"\r\nINFO\r\n")
	require.NoError(t, err)
	reply, _ := io.ReadAll(conn) // the connection may end with a reset
	require.Contains(t, "+PONG\r\n", string(reply))
}
