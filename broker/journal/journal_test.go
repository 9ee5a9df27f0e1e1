package journal_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/hottest"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// stores is a real Redis and a real RocksDB, on which a test can open one journal after another.
type stores struct {
	t     *testing.T
	redis *redisproc.Server
	db    *rocks.DB
}

func newStores(t *testing.T) stores {
	db, err := rocks.Open(t.TempDir(), rocks.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return stores{t, hottest.Start(t), db}
}

// owner is a journal whose changes are numbers, carried in Entry.Applied.
type owner struct {
	*journal.Journal
	hot       *hot.Store
	memory    *memory.Account
	recovered []uint64
	stored    func(...hot.Ref)
}

func (s stores) claim() (*owner, error) {
	o := &owner{hot: hottest.Open(s.t, s.redis, ""), memory: memory.New(0, 1<<20).Open()}
	o.Journal = journal.New(journal.Config{
		Hot: o.hot, Index: index.NewState(s.db), Memory: o.memory, Log: slog.New(slog.DiscardHandler),
		Snapshot: func(*index.Checkpoint) func(bool) { return nil },
		Stored:   func(refs ...hot.Ref) { o.stored(refs...) },
		Now:      func() message.Time { return 1 },
	})
	s.t.Cleanup(func() { _ = o.Close() }) // some tests have closed it, or RocksDB under it
	return o, o.Claim(s.t.Context(), nil)
}

func (s stores) open() *owner {
	o, err := s.claim()
	require.NoError(s.t, err)
	require.NoError(s.t, o.Recover(s.t.Context(), func(e journal.Entry) error {
		o.recovered = append(o.recovered, e.Applied)
		return nil
	}))
	return o
}

func change(numbers ...uint64) *journal.Change {
	c := new(journal.Change)
	for _, n := range numbers {
		c.Add(journal.Entry{Applied: n})
	}
	return c
}

func (o *owner) commit(t *testing.T, numbers ...uint64) {
	require.NoError(t, o.Wait(t.Context(), o.Append(change(numbers...))))
}

// pause commits a block, and keeps the committer from confirming it or sending more until resume is called.
func (o *owner) pause(c *journal.Change) (paused journal.Commit, resume func()) {
	reached, resumed := make(chan struct{}), make(chan struct{})
	o.stored = func(...hot.Ref) {
		close(reached)
		<-resumed
	}
	c.Blocks = []hot.Block{{Ref: hot.Ref{Queue: 1, First: 1, Count: 1, Size: 1}, Data: []byte{0}}}
	paused = o.Append(c)
	<-reached
	return paused, func() { close(resumed) }
}

func TestChangesThatArriveDuringACommitShareTheNext(t *testing.T) {
	s := newStores(t)
	o := s.open()
	first, released := change(1), false
	first.Release = func() { released = true }
	paused, resume := o.pause(first)
	require.False(t, await.Closed(paused), "a block must be tracked before its sender is answered")
	second, third := o.Append(change(2, 3)), o.Append(change(4))
	require.Equal(t, second, third)
	resume()

	require.NoError(t, o.Wait(t.Context(), third))
	require.True(t, await.Closed(paused))
	require.True(t, released)
	require.EqualValues(t, 2, o.LastCommit())
	require.Equal(t, []uint64{1, 2, 3, 4}, s.open().recovered)
}

func TestALazyChangeIsCommittedThoughNobodyWaits(t *testing.T) {
	s := newStores(t)
	lazy := change(1)
	lazy.Lazy = true
	<-s.open().Append(lazy)
	require.Equal(t, []uint64{1}, s.open().recovered)
}

func TestACallerThatGivesUpHearsOfAnUnknownOutcome(t *testing.T) {
	s := newStores(t)
	o := s.open()
	paused, resume := o.pause(change(1))
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	require.Equal(t, fault.UnknownOutcome, fault.CodeOf(o.Wait(gone, paused)))
	resume()
	require.Equal(t, []uint64{1}, s.open().recovered)
}

func TestACommitIsResentUntilRedisTakesIt(t *testing.T) {
	s := newStores(t)
	o := s.open()
	o.commit(t, 1)
	redis := hottest.Client(t, s.redis)
	require.NoError(t, redis.ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
	commit := o.Append(change(2))
	require.Eventually(t, func() bool {
		return redis.InfoMap(t.Context(), "errorstats").Item("Errorstats", "errorstat_NOREPLICAS") != ""
	}, time.Minute, 10*time.Millisecond)
	require.False(t, await.Closed(commit))
	require.NoError(t, redis.ConfigSet(t.Context(), "min-replicas-to-write", "0").Err())
	<-commit
	require.Equal(t, []uint64{1, 2}, s.open().recovered)
}

func TestAFencedJournalFails(t *testing.T) {
	s := newStores(t)
	old := s.open()
	s.open()
	require.Equal(t, fault.UnknownOutcome, fault.CodeOf(old.Wait(t.Context(), old.Append(change(1)))))
	require.ErrorIs(t, old.Err(), hot.ErrFenced)
	require.Equal(t, fault.Unavailable, fault.CodeOf(old.Ready()))
	require.Empty(t, s.open().recovered)
}

func TestACheckpointTrimsWhatItCovers(t *testing.T) {
	s := newStores(t)
	o := s.open()
	o.commit(t, 1)
	require.Positive(t, o.memory.Held(memory.Journal))
	require.NoError(t, o.Checkpoint(t.Context()))
	require.Zero(t, o.memory.Held(memory.Journal))
	head, err := o.hot.Head(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 1, head.Trimmed)

	o.commit(t, 2)
	require.Equal(t, []uint64{2}, s.open().recovered)
}

func TestACheckpointWaitsForTheChangesInItsSnapshot(t *testing.T) {
	s := newStores(t)
	o := s.open()
	o.commit(t, 1)
	require.NoError(t, o.CheckpointAndHold(t.Context(), func(*index.Checkpoint) func(bool) {
		lazy := change(2)
		lazy.Lazy = true
		commit := o.Append(lazy)
		return func(durable bool) { require.True(t, durable && await.Closed(commit)) }
	}, func(meta index.Meta) error {
		require.Equal(t, [2]uint64{1, 2}, [2]uint64{meta.Through, meta.Seen})
		return nil
	}))
	require.Equal(t, []uint64{2}, s.open().recovered, "the snapshot need not have had the later change")
}

func TestAFailedCheckpointTrimsNothing(t *testing.T) {
	s := newStores(t)
	o := s.open()
	o.commit(t, 1)
	require.NoError(t, s.db.Close())
	var outcomes []bool
	err := o.CheckpointAndHold(t.Context(),
		func(*index.Checkpoint) func(bool) { return func(durable bool) { outcomes = append(outcomes, durable) } },
		func(index.Meta) error { return errors.New("it ran after a failed checkpoint") })
	require.ErrorIs(t, err, rocks.ErrClosed)
	require.Equal(t, []bool{false}, outcomes)
	require.ErrorContains(t, o.AwaitCheckpoint(t.Context(), time.Now().Add(time.Minute)), "cannot write checkpoints")
	through, err := journal.Read(t.Context(), o.hot, nil, 0, func(journal.Entry) error { return nil })
	require.NoError(t, err)
	require.EqualValues(t, 1, through)
}

func TestStoresThatAreOutOfStepAreRefused(t *testing.T) {
	s := newStores(t)
	o := s.open()
	o.commit(t, 1)
	require.NoError(t, o.Checkpoint(t.Context()))

	other := newStores(t)
	other.redis = s.redis
	_, err := other.claim()
	require.ErrorContains(t, err, "another data folder")

	require.NoError(t, hottest.Client(t, s.redis).FlushAll(t.Context()).Err())
	_, err = s.claim()
	require.ErrorIs(t, err, journal.ErrOutOfStep)
}
