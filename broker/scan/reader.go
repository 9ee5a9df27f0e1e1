package scan

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
)

const (
	// A Reader reads up to parallelReads blocks at a time. It holds up to maxFetches
	// results, and reads no further ahead once their messages take readAheadBytes.
	parallelReads  = 4
	maxFetches     = 64
	readAheadBytes = 1 << 20
	// defaultSpan is more sequence numbers than most blocks cover.
	defaultSpan = 4096
)

// A Reader reads selected messages, with read-ahead. It keeps its own blocks, so a long scan evicts none of the consumers'.
type Reader struct {
	Queue   Queue
	Horizon message.Horizon

	fetches []fetch
	span    message.Seq // how many sequence numbers the latest block covered
}

// A fetch is the result of reading one sequence number: its block, damage, an error, or nothing if the message has ended.
type fetch struct {
	seq    message.Seq
	hint   mover.ReadHint
	block  message.Block
	damage *message.DamageError
	err    error
}

func (f *fetch) run(ctx context.Context, q Queue, horizon message.Horizon) {
	f.block, f.err = q.ReadBlock(ctx, f.seq, horizon, f.hint)
	if damage, ok := errors.AsType[*message.DamageError](f.err); ok {
		f.damage, f.err = damage, nil
	}
}

func (f *fetch) covers(seq message.Seq) bool {
	return seq == f.seq || f.block.Find(seq) != nil || f.damage != nil && f.damage.First <= seq && seq <= f.damage.Last
}

func (f *fetch) footprint() (bytes int64) {
	for i := range f.block.Messages {
		bytes += int64(f.block.Messages[i].Footprint())
	}
	return bytes
}

// Read returns the message at seqs[0], or nil if it has ended since it was selected.
// The rest of seqs, in ascending or descending order, are those that the caller will ask for next.
func (r *Reader) Read(ctx context.Context, seqs []message.Seq) (*message.Message, *message.DamageError, error) {
	f := r.covering(seqs[0])
	if f == nil {
		r.refill(ctx, seqs)
		f = r.covering(seqs[0])
	}
	if f.err != nil {
		r.Release()
	}
	return f.block.Find(seqs[0]), f.damage, f.err
}

// Release drops the blocks that the reader holds. It can still be used.
func (r *Reader) Release() { r.fetches = nil }

func (r *Reader) covering(seq message.Seq) *fetch {
	for i := range r.fetches {
		if r.fetches[i].covers(seq) {
			return &r.fetches[i]
		}
	}
	return nil
}

// refill fetches seqs[0], and in parallel those later ones that are far enough apart to be in other blocks.
func (r *Reader) refill(ctx context.Context, seqs []message.Seq) {
	low, high := min(seqs[0], seqs[len(seqs)-1]), max(seqs[0], seqs[len(seqs)-1])
	r.fetches = slices.DeleteFunc(r.fetches, func(f fetch) bool { return f.seq < low || f.seq > high })
	r.fetches = r.fetches[:min(len(r.fetches), maxFetches-1)]
	held, span := len(r.fetches), cmp.Or(r.span, defaultSpan)
	for i, wholeBlocks := 0, 0; i < len(seqs) && len(r.fetches) < maxFetches && wholeBlocks < parallelReads; i++ {
		near := func(f fetch) bool { return distance(f.seq, seqs[i]) < span || f.covers(seqs[i]) }
		if i > 0 && slices.ContainsFunc(r.fetches, near) {
			continue
		}
		hint := hintFor(seqs[i:], span)
		if r.fetches = append(r.fetches, fetch{seq: seqs[i], hint: hint}); hint != mover.ReadOne {
			wholeBlocks++
		}
	}
	r.fetches = r.fetches[:r.runFetches(ctx, held)]
	if first := &r.fetches[held]; first.hint != mover.ReadOne && len(first.block.Messages) > 0 {
		r.span = first.block.Last() - first.block.First() + 1
	}
}

// runFetches runs the fetch at index first, and later ones while readAheadBytes allows. It returns the index where it stopped.
func (r *Reader) runFetches(ctx context.Context, first int) int {
	var next, bytes atomic.Int64
	next.Store(int64(first + 1))
	for i := range first {
		bytes.Add(r.fetches[i].footprint())
	}
	run := func(f *fetch) {
		f.run(ctx, r.Queue, r.Horizon)
		if bytes.Add(f.footprint()); f.err != nil {
			bytes.Add(readAheadBytes) // stops the read-ahead, since each later fetch would wait only to fail too
		}
	}
	runRest := func() {
		for bytes.Load() < readAheadBytes {
			i := int(next.Add(1) - 1)
			if i >= len(r.fetches) {
				return
			}
			run(&r.fetches[i])
		}
	}
	var readers sync.WaitGroup
	for range min(parallelReads, len(r.fetches)-first) - 1 {
		readers.Go(runRest)
	}
	run(&r.fetches[first])
	runRest()
	readers.Wait()
	return min(int(next.Load()), len(r.fetches))
}

// hintFor tells the mover how much of the block of seqs[0] to decode: that message alone, or all on one side of it.
func hintFor(seqs []message.Seq, span message.Seq) mover.ReadHint {
	switch {
	case len(seqs) == 1 || distance(seqs[0], seqs[1]) > span:
		return mover.ReadOne
	case seqs[1] < seqs[0]:
		return mover.ReadBackward
	}
	return mover.ReadForward
}

func distance(a, b message.Seq) message.Seq { return max(a, b) - min(a, b) }
