package scan

import (
	"context"
	"slices"
	"time"

	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

const (
	// searchTime is about how long one Search goes on reading.
	searchTime = 250 * time.Millisecond
	// A search's steps grow from the one size to the other, so that a page which fills at once costs little.
	firstStepBytes, maxStepBytes = 32 << 10, 8 << 20
)

// Hits is the result of one Search.
type Hits struct {
	// Seqs are the messages that match, in the search's order. Those that cannot be read are among them, since they may match.
	Seqs []message.Seq
	Rest Range // what is left to search
}

// Search finds up to limit messages from one end of the range, with bounded work, so it may find none before the range has ended.
// A caller that reads the messages must confirm each with Matches.
func (r Range) Search(ctx context.Context, q Queue, horizon message.Horizon, order Order, limit int) (Hits, error) {
	if r.Pattern().Empty() {
		return r.SearchAndInspect(ctx, q, horizon, order, limit, nil)
	}
	sieve := message.Sieve{Pattern: r.Pattern(), Wanted: new(message.Set), Backward: order == NewestFirst, Bytes: firstStepBytes}
	hits := Hits{Rest: r}
	err := r.eachWindow(ctx, q, order, func(state *queue.Queue, window queue.Selection) bool {
		if sieve.Wanted = state.Matching(window); sieve.Backward {
			hits.Rest = r.past(order, window.First)
		} else {
			hits.Rest = r.past(order, window.Last)
		}
		return false
	})
	for began := time.Now(); err == nil && !sieve.Wanted.Empty(); sieve.Bytes = min(4*sieve.Bytes, maxStepBytes) {
		var step message.Sifted
		if step, err = sift(ctx, q, horizon, sieve); err != nil {
			break
		}
		rest := r.past(order, step.Through)
		sieve.Wanted.Clip(rest.Next, rest.Below-1)
		if hits.Seqs = append(hits.Seqs, step.Hits...); len(hits.Seqs) > limit {
			return Hits{hits.Seqs[:limit], r.past(order, hits.Seqs[limit-1])}, nil
		}
		if !sieve.Wanted.Empty() && (len(hits.Seqs) == limit || time.Since(began) > searchTime) {
			return Hits{hits.Seqs, rest}, nil
		}
	}
	return hits, err
}

// SearchAndInspect is Search, which also calls inspect for each hit, in order, while the queue is locked and the hit is in the
// range's state. It may be called for one more message.
func (r Range) SearchAndInspect(ctx context.Context, q Queue, horizon message.Horizon, order Order, limit int,
	inspect func(*queue.Queue, message.Seq),
) (hits Hits, err error) {
	if r.Pattern().Empty() {
		if hits.Seqs, err = r.Select(ctx, q, order, limit+1, inspect); len(hits.Seqs) > limit {
			return Hits{hits.Seqs[:limit], r.past(order, hits.Seqs[limit-1])}, err
		}
		r.Next = r.Below
		return Hits{hits.Seqs, r}, err
	}
	if hits, err = r.Search(ctx, q, horizon, order, limit); err == nil && len(hits.Seqs) > 0 {
		found := Range{Next: r.Next, Below: r.Below, State: r.State, Seqs: slices.Sorted(slices.Values(hits.Seqs))}
		hits.Seqs, err = found.Select(ctx, q, order, limit, inspect)
	}
	return hits, err
}

// past returns the part of the range that comes after seq in the given order.
func (r Range) past(order Order, seq message.Seq) Range {
	return r.After(Cursor{order, message.ID{Seq: seq}})
}

// sift takes one step of a search, which covers at least the first wanted message.
func sift(ctx context.Context, q Queue, horizon message.Horizon, sieve message.Sieve) (message.Sifted, error) {
	start := sieve.Start()
	end, err := q.BeginSearch(ctx, start)
	if err != nil {
		return message.Sifted{}, err
	}
	defer end()
	step, err := q.Sift(ctx, sieve)
	if err != nil || step.Through != 0 {
		return step, err
	}
	f := fetch{seq: start, hint: mover.ReadOne}
	if next := sieve.After(start, start); next != 0 {
		f.hint = hintFor([]message.Seq{start, next}, defaultSpan)
	}
	if f.run(ctx, q, horizon); f.err != nil {
		return step, f.err
	}
	return f.sift(sieve), nil
}

// sift covers the wanted messages that f has the answer for, from f's own on.
func (f *fetch) sift(sieve message.Sieve) (step message.Sifted) {
	first, last := f.seq, f.seq
	if f.damage != nil {
		first, last = min(first, f.damage.First), max(last, f.damage.Last)
	} else if len(f.block.Messages) > 0 {
		first, last = min(first, f.block.First()), max(last, f.block.Last())
	}
	seqs := sieve.Wanted.Slice(first, last, -1)
	if sieve.Backward {
		slices.Reverse(seqs)
	}
	for _, seq := range seqs {
		if !f.covers(seq) {
			break // its own read will tell whether it has ended or is missing
		}
		if m := f.block.Find(seq); f.damage != nil || m != nil && sieve.Matches(m) {
			step.Hits = append(step.Hits, seq)
		}
		step.Through = seq
	}
	return step
}

// Progress says how far a search has come, in the messages that its times, state and ids allow.
type Progress struct{ Scanned, Total int64 }

// Unindexed returns the range without its group and content, so that it can be counted or selected from bitmaps alone.
func (r Range) Unindexed() Range {
	r.Group, r.Contains, r.Attributes = "", "", nil
	return r
}

// Progress compares what is left of a search with the whole range. It reads no body and no table.
func (r Range) Progress(ctx context.Context, q Queue, rest Range) (Progress, error) {
	r, rest = r.Unindexed(), rest.Unindexed()
	total, err := r.Count(ctx, q)
	if err != nil {
		return Progress{}, err
	}
	left, err := rest.Count(ctx, q)
	return Progress{Scanned: max(0, total-left), Total: total}, err
}
