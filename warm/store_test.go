package warm

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

type rig struct {
	*Store
	t   testing.TB
	dir string
}

func newRig(t testing.TB, blocks ...message.Block) rig {
	t.Helper()
	dir := t.TempDir()
	db, err := rocks.Open(dir, rocks.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	r := rig{Store: New(db), t: t, dir: dir}
	r.change(func(batch *rocks.Batch) {
		for _, b := range blocks {
			r.Put(batch, b.Queue, b.Last(), Encode(b, nil))
		}
	})
	return r
}

func (r rig) change(fill func(*rocks.Batch)) {
	var batch rocks.Batch
	fill(&batch)
	require.NoError(r.t, r.db.Write(&batch))
}

// lasts reads, one after another, the blocks that overlap from through through, and lists where each ends.
func (r rig) lasts(queue message.QueueID, from, through message.Seq) (lasts []message.Seq, err error) {
	for from <= through {
		b, err := r.Read(queue, from, message.Horizon{})
		if errors.Is(err, ErrNotFound) || err == nil && b.First() > through {
			break
		} else if err != nil {
			return lasts, err
		}
		lasts, from = append(lasts, b.Last()), b.Last()+1
	}
	return lasts, nil
}

func deleteQueue(batch *rocks.Batch, queue message.QueueID) {
	all := SpanFrom(queue, 0)
	batch.DeleteRange(all.Family, all.From, all.Below)
}

func (r rig) wantBlocks(queue message.QueueID, from, through message.Seq, want ...message.Seq) {
	r.t.Helper()
	lasts, err := r.lasts(queue, from, through)
	require.NoError(r.t, err)
	require.Equal(r.t, want, lasts)
}

func (r rig) blobFiles() []string {
	paths, err := filepath.Glob(filepath.Join(r.dir, "*.blob"))
	require.NoError(r.t, err)
	return paths
}

// blockOf has 1 KiB bodies that do not compress, and send times equal to the numbers.
func blockOf(queue message.QueueID, first, last message.Seq) message.Block {
	b := message.Block{Queue: queue}
	random := rand.NewChaCha8([32]byte{byte(queue), byte(first)})
	for seq := first; seq <= last; seq++ {
		body := make([]byte, 1024)
		_, _ = random.Read(body)
		b.Messages = append(b.Messages, message.Message{Seq: seq, SentAt: message.Time(seq), Body: body})
	}
	return b
}

func wantDamage(t *testing.T, err error, firstAndLast [2]message.Seq) {
	t.Helper()
	var damage *message.DamageError
	require.ErrorAs(t, err, &damage)
	require.Equal(t, firstAndLast, [2]message.Seq{damage.First, damage.Last})
}

func TestReadFindsTheFirstBlockEndingAtOrAfter(t *testing.T) {
	early, late := blockOf(2, 1, 5), blockOf(2, 255, 257)
	r := newRig(t, blockOf(1, 1, 9), early, late, blockOf(3, 300, 301))
	for seq, want := range map[message.Seq]message.Block{1: early, 5: early, 6: late, 257: late} {
		got, err := r.Read(2, seq, message.Horizon{})
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := r.Read(2, 258, message.Horizon{})
	require.ErrorIs(t, err, ErrNotFound)

	got, err := r.Get(2, 5)
	require.NoError(t, err)
	require.Equal(t, early, got)
	_, err = r.Get(2, 4)
	require.ErrorIs(t, err, ErrNotFound)
}

func TestSuccessiveReadsVisitOverlappingBlocks(t *testing.T) {
	r := newRig(t, blockOf(1, 1, 3), blockOf(1, 4, 6), blockOf(1, 10, 12), blockOf(2, 1, 20))
	r.wantBlocks(1, 0, maxSeq, 3, 6, 12)
	r.wantBlocks(1, 3, 4, 3, 6)
	r.wantBlocks(1, 5, 9, 6)
	r.wantBlocks(1, 7, 9)
	r.wantBlocks(1, 6, 5)
}

func TestDeletesSpareNeighboursAndCompactFreesFiles(t *testing.T) {
	const topQueue = ^message.QueueID(0)
	r := newRig(t, blockOf(1, 1, 3), blockOf(1, 4, 6), blockOf(topQueue-1, 1, 3), blockOf(topQueue, 1, 3))
	r.change(func(batch *rocks.Batch) {
		r.Delete(batch, 1, 3)
		deleteQueue(batch, topQueue-1)
	})
	require.NoError(t, r.Compact(1, 1, 3))
	r.wantBlocks(1, 0, maxSeq, 6)
	r.wantBlocks(topQueue-1, 0, maxSeq)
	r.wantBlocks(topQueue, 0, maxSeq, 3)
	require.NotEmpty(t, r.blobFiles())

	for _, queue := range []message.QueueID{1, topQueue} {
		r.change(func(batch *rocks.Batch) { deleteQueue(batch, queue) })
		require.NoError(t, r.Compact(queue, 0, maxSeq))
	}
	require.Empty(t, r.blobFiles())
}

func TestBlockExpiresWithItsLastMessage(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		ttls    [2]time.Duration // of messages sent at 1 and 2
		horizon message.Horizon
		want    error
	}{
		"no horizon":          {[2]time.Duration{ms, ms}, message.Horizon{}, nil},
		"one in retention":    {horizon: message.Horizon{SentBy: 1}},
		"both past retention": {horizon: message.Horizon{SentBy: 2}, want: ErrExpired},
		"one within its TTL":  {[2]time.Duration{99 * ms, ms}, message.Horizon{DeadlineBy: 99}, nil},
		"both past their TTL": {[2]time.Duration{99 * ms, ms}, message.Horizon{DeadlineBy: 100}, ErrExpired},
		"one has no TTL":      {[2]time.Duration{0, ms}, message.Horizon{DeadlineBy: 100}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			b := blockOf(1, 1, 2)
			b.Messages[0].TTL, b.Messages[1].TTL = c.ttls[0], c.ttls[1]
			_, err := newRig(t, b).Read(1, 1, c.horizon)
			require.ErrorIs(t, err, c.want)
		})
	}
}

func TestBadValueIsReportedWithItsNumbers(t *testing.T) {
	flipped := func(offset int) []byte {
		value := Encode(blockOf(1, 4, 6), nil)
		value[offset] ^= 4
		return value
	}
	for name, c := range map[string]struct {
		value []byte
		first message.Seq
	}{
		"body":          {flipped(100), 4},
		"send time":     {flipped(9), 5},
		"empty":         {nil, 5},
		"another queue": {Encode(blockOf(2, 4, 6), nil), 5},
		"other numbers": {Encode(blockOf(1, 7, 9), nil), 5},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.change(func(batch *rocks.Batch) { r.Put(batch, 1, 6, c.value) })
			_, err := r.Read(1, 5, message.Horizon{SentBy: 3})
			wantDamage(t, err, [2]message.Seq{c.first, 6})
		})
	}
}

func TestNewerFormatIsNotDamage(t *testing.T) {
	r := newRig(t)
	r.change(func(batch *rocks.Batch) { r.Put(batch, 1, 2, withNextVersion(Encode(blockOf(1, 1, 2), nil))) })
	_, err := r.Read(1, 1, message.Horizon{})
	require.ErrorIs(t, err, message.ErrNewerFormat)
	var damage *message.DamageError
	require.NotErrorAs(t, err, &damage)
}

func TestDamageOnDiskCostsOneBlock(t *testing.T) {
	victim := blockOf(1, 4, 6)
	r := newRig(t, blockOf(1, 1, 3), victim, blockOf(1, 7, 9))
	require.NoError(t, r.Compact(1, 0, maxSeq))
	path := r.blobFiles()[0]
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[bytes.Index(data, victim.Messages[1].Body)] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))

	_, err = r.Read(1, 4, message.Horizon{})
	wantDamage(t, err, [2]message.Seq{4, 6})
	_, err = r.Get(1, 6)
	wantDamage(t, err, [2]message.Seq{6, 6})
	lasts, err := r.lasts(1, 1, 9)
	wantDamage(t, err, [2]message.Seq{4, 6})
	require.Equal(t, []message.Seq{3}, lasts)
	r.wantBlocks(1, 1, 3, 3)
	r.wantBlocks(1, 7, 9, 9)
}

// The time to read the head of a queue should not depend on how much was deleted before it.
func BenchmarkReadBehindDeletedBlocks(b *testing.B) {
	for _, deleted := range []message.Seq{0, 1000, 100_000} {
		b.Run(fmt.Sprint(deleted), func(b *testing.B) {
			r := newRig(b, blockOf(1, deleted+1, deleted+40))
			r.change(func(batch *rocks.Batch) {
				for last := range deleted {
					r.Put(batch, 1, last+1, nil)
					r.Delete(batch, 1, last+1)
				}
			})
			for b.Loop() {
				if _, err := r.Read(1, deleted+1, message.Horizon{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
