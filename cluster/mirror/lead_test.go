package mirror

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/rocks"
)

// withoutBodies returns an owner that has taken over these blocks, all in one pack.
func (r *rig) withoutBodies(pairs ...string) *node {
	first := r.lead(r.fresh())
	require.NoError(r.t, first.put(rocks.Blocks, pairs...))
	require.NoError(r.t, first.Close())
	next := r.lead(r.fresh())
	next.settle(r.t)
	return next
}

func firstBlock(db *rocks.DB) (found string, err error) {
	err = db.Scan(rocks.Blocks, nil, nil, func(_, value []byte) bool {
		found = string(value)
		return false
	})
	return found, err
}

func TestOutageIsNotDamage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	n := r.withoutBodies("a", "absent")
	require.NoError(t, n.put(rocks.Blocks, "b", "local"))
	requireUnreadable := func(cause error) {
		_, err := n.db.Get(rocks.Blocks, []byte("a"))
		require.ErrorIs(t, err, cause)
		found, err := firstBlock(n.db)
		require.ErrorIs(t, err, cause)
		require.Equal(t, cause != errOutage, rocks.IsDamage(err)) //nolint:errorlint // the very value passed in
		require.Empty(t, found)
	}
	n.down.Store(true)
	requireUnreadable(errOutage)
	n.down.Store(false)

	pack := r.names(packFolder)[0]
	require.NoError(t, r.objects.Remove(t.Context(), pack))
	requireUnreadable(errMissing)
	require.NoError(t, n.upload(t.Context(), pack, encodeEnvelope(pack, []byte("abseNt"))))
	requireUnreadable(errChecksum)
}

func TestBlockReplacedDuringAFetch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	n := r.withoutBodies("b", "old")
	require.NoError(t, n.put(rocks.Blocks, "c", "later"))
	n.atNextOpen(func(context.Context, string) error {
		var b rocks.Batch
		b.Delete(rocks.Blocks, []byte("b"))
		b.Put(rocks.Blocks, []byte("a"), []byte("new"))
		require.NoError(t, n.db.Write(&b))
		n.settle(t)
		return nil
	})
	found, err := firstBlock(n.db)
	require.NoError(t, err)
	require.Equal(t, "new", found)
}

func TestPackDeletedByTheNextOwnerIsNotDamage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	former := r.withoutBodies("a", "body")
	require.NoError(t, r.lead(r.fresh()).delete(rocks.Blocks, "a"))
	require.Eventually(t, func() bool { return len(r.names(packFolder)) == 0 }, time.Minute, time.Millisecond)
	_, err := former.db.Get(rocks.Blocks, []byte("a"))
	require.Error(t, err)
	require.False(t, rocks.IsDamage(err))
}

func TestAbandonEndsCallsInProgress(t *testing.T) {
	t.Parallel()
	n := newRig(t).withoutBodies("a", "body")
	n.unsureSwaps.Store(math.MaxInt64)
	results, fetching := make(chan error), make(chan struct{})
	n.atNextOpen(func(ctx context.Context, _ string) error {
		close(fetching)
		<-ctx.Done()
		return ctx.Err()
	})
	go func() { results <- n.put(rocks.Index, "k", "v") }()
	go func() { _, err := firstBlock(n.db); results <- err }()
	<-fetching
	require.Eventually(t, func() bool { return n.unsureSwaps.Load() < math.MaxInt64-1 }, time.Minute, time.Millisecond)
	require.NoError(t, n.Err())
	n.Abandon()
	require.ErrorIs(t, <-results, ErrAbandoned)
	require.ErrorIs(t, <-results, ErrAbandoned)
	<-n.lifetime.Done()
	n.unsureSwaps.Store(0)
	require.ErrorIs(t, n.put(rocks.Index, "k", "v"), ErrAbandoned)
}

func TestRolledBackPointerEndsTheLead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	n := r.withoutBodies("a", "body")
	r.register.mu.Lock()
	r.register.number = 0
	r.register.mu.Unlock()
	require.ErrorIs(t, n.put(rocks.Index, "k", "v"), hot.ErrBehind)
	require.ErrorIs(t, n.Err(), hot.ErrBehind)
}

func TestLocalFailureAfterTheSwap(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	n := r.withoutBodies("a", "body")
	require.NoError(t, n.db.Close())
	require.Error(t, n.put(rocks.Index, "k", "v"))
	require.ErrorContains(t, n.Err(), "could not take")
	require.Equal(t, "v", read(t, r.lead(r.fresh()).db)[rocks.Index]["k"])
}

func TestBadBatchNeverReachesTheLog(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	n := r.lead(r.fresh())
	var b rocks.Batch
	b.DeleteRange(rocks.Blocks, []byte("z"), []byte("a"))
	require.ErrorContains(t, n.db.Write(&b), "ends before it starts")
	require.ErrorContains(t, n.put(rocks.Index, string(stateKey), "x"), "keeps for itself")
	require.Empty(t, r.names("mirror"))
	require.NoError(t, n.put(rocks.Index, "k", "v"))
}

func TestDamagedFilesAreReplacedFromTheBucket(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	n, body := r.lead(r.fresh()), strings.Repeat("body", 1000)
	require.NoError(t, n.put(rocks.Blocks, "a", body))
	require.NoError(t, n.put(rocks.Index, "k", "v"))
	require.NoError(t, n.db.Compact(rocks.Blocks, nil, nil))
	reopenSpoiled := func(pattern string, offset int) {
		require.NoError(t, n.Close())
		paths, _ := filepath.Glob(filepath.Join(n.Dir, pattern))
		require.NotEmpty(t, paths)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			data[offset]++
			require.NoError(t, os.WriteFile(path, data, 0o600))
		}
		n = r.lead(r.open(n.Dir))
	}
	reopenSpoiled("*.blob", 500)
	n.opens.Store(0)
	value, err := n.db.Get(rocks.Blocks, []byte("a"))
	require.NoError(t, err)
	require.Equal(t, body, string(value))
	require.EqualValues(t, 1, n.opens.Load())

	n.settle(t) // the state's newest value is now apart from the damage
	reopenSpoiled("*.sst", 5)
	_, err = n.db.Get(rocks.Index, []byte("k"))
	require.ErrorContains(t, err, "must be restored")
	require.False(t, rocks.IsDamage(err))
	require.NoError(t, n.Close())
	require.Equal(t, contents{{"k": "v"}, {"a": body}}, read(t, r.lead(r.open(n.Dir)).db))
}

func TestLogStaysBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	n := r.lead(r.fresh())
	for range 60 {
		require.NoError(t, n.put(rocks.Index, "k", "v"))
	}
	bounded := func() bool { return len(r.names(logFolder)) <= r.limits.logCount+r.limits.keptLog+1 }
	require.Eventually(t, bounded, time.Minute, time.Millisecond)
	r.requireNoGarbage(n)
}

func TestALateUploadOfAFormerOwnerIsSweptSoon(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	former := r.lead(r.fresh())
	require.NoError(t, former.put(rocks.Index, "k", "v"))
	former.settle(t)
	r.limits.firstSweep = 50 * time.Millisecond
	r.lead(r.fresh()).settle(t)
	require.Error(t, former.put(rocks.Blocks, "late", "body"))
	require.Eventually(t, func() bool { return len(r.names(packFolder)) == 0 }, time.Minute, time.Millisecond)
}

func TestMostlyDeadPackIsRewritten(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	n := r.withoutBodies("fast", strings.Repeat("f", 1000), "slow", "body")
	require.NoError(t, n.delete(rocks.Blocks, "fast"))
	require.NoError(t, n.leader.maintain(true))
	packs := r.names(packFolder)
	require.Len(t, packs, 1)
	size, err := r.objects.Size(t.Context(), packs[0])
	require.NoError(t, err)
	require.Less(t, size, int64(100))
	require.Equal(t, contents{{}, {"slow": "body"}}, read(t, r.lead(r.fresh()).db))
}

func TestEraseReachesTheBucketAndTheStandby(t *testing.T) {
	t.Parallel()
	const secret = "q8Zk3Vw7Lp"
	r := newRig(t)
	standby := r.lead(r.fresh())
	require.NoError(t, standby.put(rocks.Blocks, "a", secret, "b", "stays"))
	require.NoError(t, standby.put(rocks.Index, "k", secret))
	standby.snapshot(t)
	require.NoError(t, standby.Close())
	standby = r.open(standby.Dir)
	n := r.lead(r.fresh())
	require.NoError(t, n.delete(rocks.Blocks, "a"))
	require.NoError(t, n.delete(rocks.Index, "k"))
	require.NoError(t, standby.Follow(t.Context()))

	holders := func() (objects, files int) {
		n.leader.maintenance.Lock()
		defer n.leader.maintenance.Unlock()
		for _, name := range r.names("mirror") {
			data, err := n.download(t.Context(), name, 0, 1<<20)
			require.NoError(t, err)
			objects += strings.Count(string(data), secret)
		}
		paths, _ := filepath.Glob(filepath.Join(standby.Dir, "*"))
		for _, path := range paths {
			data, _ := os.ReadFile(path) // RocksDB may have just removed it
			files += strings.Count(string(data), secret)
		}
		return objects, files
	}
	objects, files := holders()
	require.Equal(t, 3, objects, "a pack, a log object and a snapshot")
	require.Positive(t, files)

	all := func(f rocks.Family) rocks.Span { return rocks.Span{Family: f, From: []byte("a"), Below: []byte("z")} }
	require.NoError(t, n.db.EraseDeleted(t.Context(), all(rocks.Index), all(rocks.Blocks)))
	require.NoError(t, standby.Follow(t.Context()))
	objects, files = holders()
	require.Zero(t, objects)
	require.Zero(t, files)
	require.Equal(t, contents{{}, {"b": "stays"}}, read(t, r.lead(standby).db))
}

func TestCheckpointStandsAlone(t *testing.T) {
	t.Parallel()
	n := newRig(t).withoutBodies("a", "absent")
	require.NoError(t, n.put(rocks.Blocks, "b", "local"))
	require.NoError(t, n.put(rocks.Index, "k", "v"))
	dir := filepath.Join(t.TempDir(), "checkpoint")
	n.down.Store(true)
	require.ErrorIs(t, n.db.Checkpoint(dir), errOutage)
	n.down.Store(false)
	require.NoError(t, n.db.Checkpoint(dir))
	db, err := rocks.Open(dir, rocks.Options{})
	require.NoError(t, err)
	defer db.Close()
	require.Equal(t, contents{{"k": "v"}, {"a": "absent", "b": "local"}}, read(t, db))
}
