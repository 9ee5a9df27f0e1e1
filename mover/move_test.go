package mover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

var (
	errCrash = errors.New("crash")
	defaults message.TierPolicy
)

// everyKindOfMove reaches every Step, and stops at the first error.
func everyKindOfMove(r *rig, q message.QueueID) error {
	stages := []func() error{
		func() error { r.send(q, 300); return r.Move(r.ctx, q, message.Warm) },
		func() error { r.ack(q, 2, 100); return r.CatchUp(r.ctx) },
		func() error { return r.Move(r.ctx, q, message.Cold) },
		func() error { r.send(q, 200); return r.Move(r.ctx, q, message.Cold) },
		func() error { r.ack(q, 101, 450); return r.CatchUp(r.ctx) },
		func() error { r.advance(24 * time.Hour); r.send(q, 9); return r.Move(r.ctx, q, message.Cold) },
		func() error { r.ack(q, 1, 500); return r.CatchUp(r.ctx) },
		func() error { r.send(q, 10); r.send(q, 10); return r.demoteUrgently(q) },
		func() error { return r.CatchUp(r.ctx) },
	}
	for _, stage := range stages {
		if err := stage(); err != nil {
			return err
		}
	}
	return nil
}

func TestStepsAreExactlyThoseThatMovesReach(t *testing.T) {
	t.Parallel()
	r := newRig(t, defaults)
	reached := map[Step]bool{}
	r.hookWith(func(s Step) error { reached[s] = true; return nil })
	require.NoError(t, everyKindOfMove(r, r.create(defaults)))
	require.ElementsMatch(t, Steps, slices.Collect(maps.Keys(reached)))
	r.audit()
}

func TestInterruptionAtEveryStep(t *testing.T) {
	t.Parallel()
	afterwards := map[string]func(*rig, message.QueueID){
		"restart":        func(r *rig, _ message.QueueID) { r.restart() },
		"carry on":       func(r *rig, _ message.QueueID) { r.onStep.Store(nil) },
		"delete at once": func(r *rig, q message.QueueID) { r.drop(q); r.restart() },
	}
	for name, recovery := range afterwards {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, defaults)
			for _, step := range Steps {
				t.Log(step)
				q := r.create(defaults)
				r.hookWith(func(s Step) error {
					if s == step {
						return errCrash
					}
					return nil
				})
				require.ErrorIs(t, everyKindOfMove(r, q), errCrash)
				recovery(r, q)
				for q := range r.views {
					r.wantReadable(q, 1, 1000)
				}
				r.catchUp()
				r.audit()
				require.NoDirExists(t, filepath.Join(r.dir, "set-aside"))
				if r.views[q] != nil {
					r.drop(q)
					r.catchUp()
				}
			}
		})
	}
}

func TestEveryMessageReadsAtEveryStep(t *testing.T) {
	t.Parallel()
	r := newRig(t, defaults)
	q := r.create(defaults)
	r.hookWith(func(Step) error { r.wantReadable(q, 1, 1000); return nil })
	require.NoError(t, everyKindOfMove(r, q))
}

func TestPurgeOrDeletionDuringAMoveWins(t *testing.T) {
	t.Parallel()
	r := newRig(t, defaults)
	for _, step := range Steps {
		for _, end := range []func(message.QueueID){r.drop, func(q message.QueueID) { r.ack(q, 1, 1000) }} {
			q := r.create(defaults)
			ended := false
			r.hookWith(func(s Step) error {
				if s == step && !ended {
					ended = true
					end(q)
					r.publish()
				}
				if ended && s == step && r.viewOf(q).Deleted {
					return errCrash // no sends to a deleted queue
				}
				return nil
			})
			if err := everyKindOfMove(r, q); err != nil {
				require.ErrorIs(t, err, errCrash)
			}
			_, err := r.read(q, 1)
			require.ErrorIs(t, err, ErrGone, step)
			r.onStep.Store(nil)
			r.catchUp()
			r.audit()
			r.drop(q)
			r.restart()
		}
	}
}

func TestAcknowledgementsDuringACopyAreReclaimed(t *testing.T) {
	t.Parallel()
	for _, step := range []Step{"demote.copied", "archive.copied"} {
		r := newRig(t, defaults)
		q := r.create(defaults)
		r.send(q, 300)
		r.hookWith(func(s Step) error {
			if s == step {
				r.ack(q, 1, 300)
				r.publish()
			}
			return nil
		})
		r.move(q, message.Cold)
		require.Zero(t, r.Layout(q).Bytes)
		r.audit()
	}
}

func TestBlocksAreMergedSplitAndFiltered(t *testing.T) {
	t.Parallel()
	r := newRig(t, defaults)
	q := r.create(defaults)
	for range 40 {
		r.send(q, 2)
	}
	merged, err := r.read(q, 11)
	require.NoError(t, err)
	require.Equal(t, message.Seq(11), merged.First())
	require.Greater(t, len(merged.Messages), 20)

	r.send(q, 920)
	r.advance(24 * time.Hour)
	r.send(q, 1)
	r.ack(q, 5, 14)
	r.move(q, message.Warm)
	var counts []int64
	for _, x := range r.rangesOf(q, message.Warm) {
		counts = append(counts, x.Count)
	}
	require.Equal(t, []int64{127, 127, 127, 127, 127, 127, 127, 101, 1}, counts)
	for _, seq := range []message.Seq{5, 1002} {
		_, err = r.read(q, seq)
		require.ErrorIs(t, err, ErrGone)
	}
	_, err = r.Read(r.ctx, message.ID{Queue: q, Seq: 1}, message.Horizon{SentBy: message.TimeOf(morning)}, ReadForward)
	require.ErrorIs(t, err, ErrGone)
	r.audit()

	r.move(q, message.Cold)
	segments := r.rangesOf(q, message.Cold)
	require.Len(t, segments, 2)
	require.Contains(t, segments[0].File, "archives/2030/03/04/t/q/")
	require.Contains(t, segments[1].File, "archives/2030/03/05/t/q/")
	r.audit()
}

func TestMergingStaysNearLinear(t *testing.T) {
	t.Parallel()
	const batches = 64
	r := newRig(t, defaults)
	q := r.create(defaults)
	var copied int64
	r.hookWith(func(s Step) error {
		if s == "merge.committed" {
			segments := r.rangesOf(q, message.Cold)
			copied += segments[len(segments)-1].Count
		}
		return nil
	})
	for range batches {
		r.send(q, 1)
		r.move(q, message.Cold)
		require.LessOrEqual(t, len(r.files()), 7)
	}
	require.LessOrEqual(t, copied, int64(batches*6))
	r.audit()
}

func TestUnknownFilesAreSetAside(t *testing.T) {
	t.Parallel()
	r := newRig(t, defaults)
	q := r.create(defaults)
	r.send(q, 5)
	r.move(q, message.Cold)
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, "archives", "mine.jsonl.gz"), []byte("mine"), 0o600))
	r.restart()
	r.run()
	r.eventually(func() bool {
		found, _ := filepath.Glob(filepath.Join(r.dir, "set-aside", "*", "mine.jsonl.gz"))
		return len(found) == 1
	})
	r.stop()
	r.audit()
}

func TestAFormerOwnersLateFileIsRemoved(t *testing.T) {
	t.Parallel()
	r := newRig(t, defaults)
	q := r.create(defaults)
	r.send(q, 5)
	r.hookWith(func(step Step) error { return map[Step]error{"archive.copied": io.ErrClosedPipe}[step] })
	require.ErrorIs(t, r.Move(r.ctx, q, message.Cold), io.ErrClosedPipe)
	files := slices.Collect(maps.Keys(r.files()))
	require.Len(t, files, 1)
	r.restart()
	r.catchUp()
	require.Empty(t, r.files())
	finishUpload := func() {
		require.NoError(t, r.objects.Put(r.ctx, files[0], func(io.Writer) error { return nil }))
	}

	finishUpload()
	r.catchUp()
	require.Empty(t, r.files())
	require.NoDirExists(t, filepath.Join(r.dir, "set-aside"))

	finishUpload()
	var checking sync.WaitGroup
	defer checking.Wait()
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	checking.Go(func() { r.removeLateFiles(ctx, time.Millisecond) })
	r.eventually(func() bool {
		_, err := os.Stat(filepath.Join(r.dir, files[0]))
		return os.IsNotExist(err)
	})
}

func TestRandomOperationsWithConcurrentReaders(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			r := newRig(t, message.TierPolicy{HotBytes: 1 << 20, WarmBytes: 1 << 20})
			queues := []message.QueueID{r.create(defaults), r.create(message.TierPolicy{HotBytes: 64 << 10, WarmAge: time.Hour})}
			for range 4 {
				r.run()
				stopReading := readConcurrently(r, queues)
				for range 40 {
					randomOperation(r, random, queues[random.IntN(len(queues))])
				}
				stopReading()
				if i := random.IntN(6); i < len(queues) {
					r.drop(queues[i])
					queues[i] = r.create(defaults)
				}
				r.stop()
				if random.IntN(2) == 0 {
					r.restart()
				}
				r.catchUp()
				r.audit()
			}
		})
	}
}

func randomOperation(r *rig, random *rand.Rand, q message.QueueID) {
	switch n := random.IntN(20); {
	case n < 8:
		r.send(q, 1+random.IntN(200))
	case n < 13:
		first := message.Seq(random.Uint64N(uint64(r.viewOf(q).Next)))
		r.ack(q, first, first+message.Seq(random.IntN(400)))
	case n < 15:
		r.advance(time.Duration(random.Int64N(int64(9 * time.Hour))))
	case n < 17:
		r.move(q, message.Tier(random.IntN(message.Tiers)))
	case n < 18:
		r.catchUp()
	default:
		r.publish()
	}
}

// readConcurrently checks that a message is never unreadable while it is kept.
func readConcurrently(r *rig, queues []message.QueueID) (stop func()) {
	done := make(chan struct{})
	var readers sync.WaitGroup
	for _, q := range queues {
		readers.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(100 * time.Microsecond): //nolint:forbidigo // This paces the loop.
				}
				v := r.viewOf(q)
				seq := v.Keep.Next(message.Seq(rand.Uint64N(uint64(v.Next))))
				if block, err := r.read(q, seq); err == nil {
					assert.Equal(r.t, bodyOf(q, seq), block.Find(seq).Body)
				} else {
					assert.ErrorIs(r.t, err, ErrGone)
					assert.False(r.t, r.viewOf(q).Keep.Has(seq), "message %d is kept", seq)
				}
			}
		})
	}
	return func() {
		close(done)
		readers.Wait()
	}
}
