package scan

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// TalliedAtOnce is the most messages that one step of a count finds by their content.
const TalliedAtOnce = 32 << 10

// MaxExceptions is the most runs of messages that the tallies of one count leave out. A job stores them again at each step.
const MaxExceptions = 8 << 10

// A Tally is what a count has found in one partition so far. The caller holds it, so neither a restart nor a failover affects it.
type Tally struct {
	_           struct{} `cbor:",toarray"`
	Queue       message.QueueID
	Next, Below message.Seq // what is left to count
	Last        message.Seq // the newest message that was counted
	Count       int64
	Except      message.Runs // the messages that were in another state when the count began
	Selection   uint64       // a hash of the filter
}

// Tallies has a Tally for each partition of a queue. It is both the cursor of a count, and what keeps an action to that count.
// Its text is URL-safe base64 of its CBOR.
type Tallies []Tally

// ParseTallies reads what String wrote of a count of this filter. An empty text gives nil.
func (f Filter) ParseTallies(text string) (Tallies, error) {
	const maxText = 8<<10 + 24*MaxExceptions // enough for the most partitions
	if text == "" {
		return nil, nil
	}
	bad := errors.New("is not one that a count gave: pass it on unchanged")
	data, err := base64.RawURLEncoding.DecodeString(text[:min(len(text), maxText)])
	if err != nil || len(text) > maxText {
		return nil, bad
	}
	tallies, err := stored.Decode[Tallies](data)
	if err != nil || len(tallies) == 0 || slices.ContainsFunc(tallies, func(t Tally) bool { return t.Count < 0 }) {
		return nil, bad
	}
	if tallies[0].Selection != f.hash() {
		return nil, errors.New("belongs to a count of another selection: give the same selection as the count had")
	}
	return tallies, nil
}

func (f Filter) hash() uint64 {
	f.Through = nil
	return xxhash.Sum64(stored.Encode(f))
}

func (ts Tallies) String() string { return base64.RawURLEncoding.EncodeToString(stored.Encode(ts)) }

// Ended reports whether every partition has been counted to its end.
func (ts Tallies) Ended() bool {
	return !slices.ContainsFunc(ts, func(t Tally) bool { return t.Next < t.Below })
}

// Count is how many messages have been found in all.
func (ts Tallies) Count() (n int64) {
	for _, t := range ts {
		n += t.Count
	}
	return n
}

// Of returns a partition's Tally. Its error calls the tallies by the name of the field that had them.
func (ts Tallies) Of(q Queue, field string) (Tally, error) {
	i := slices.IndexFunc(ts, func(t Tally) bool { return t.Queue == q.Ref().ID })
	if i < 0 {
		return Tally{}, fault.New(fault.Invalid, "%s belongs to a count of another queue", field)
	}
	return ts[i], nil
}

// SelectsAll reports whether the filter is the zero value.
func (f Filter) SelectsAll() bool {
	return f.From == 0 && f.To == 0 && f.Group == "" && f.State == "" && !f.Searches() && f.Through == nil
}

// keepToCount narrows the range to the messages that were counted. Only its state can make another message come to match.
func (r *Range) keepToCount(q Queue, through Tallies) error {
	if through == nil {
		return nil
	}
	t, err := through.Of(q, "through")
	r.Below, r.Except = min(r.Below, t.Last+1), t.Except
	return err
}

// NewTally starts a count of the range that f has given. It notes the messages that may come to match, unless they make more than maxRuns runs.
func (r Range) NewTally(q Queue, f Filter, maxRuns int) Tally {
	t := Tally{Queue: q.Ref().ID, Next: r.Next, Below: r.Below, Selection: f.hash()}
	if r.State != "" && r.State != queue.Live && !r.Ended() {
		var others *message.Set
		q.Peek(func(state *queue.Queue) { others = state.MayEnter(r.selection(OldestFirst)) })
		t.Except, _ = others.Runs(maxRuns)
	}
	return t
}

// Tally takes a count one bounded step further. If the indexes alone can answer, that step is the only one.
func (r Range) Tally(ctx context.Context, q Queue, horizon message.Horizon, t Tally) (Tally, error) {
	r.Next, r.Below, r.Except = max(r.Next, t.Next), min(r.Below, t.Below), t.Except
	if r.Ended() {
		t.Next = t.Below
		return t, nil
	}
	if r.Pattern().Empty() {
		return r.tallyIndexes(ctx, q, t)
	}
	hits, err := r.Search(ctx, q, horizon, OldestFirst, TalliedAtOnce)
	if t.Next = hits.Rest.Next; len(hits.Seqs) > 0 {
		t.Last, t.Count = hits.Seqs[len(hits.Seqs)-1], t.Count+int64(len(hits.Seqs))
	}
	return t, err
}

func (r Range) tallyIndexes(ctx context.Context, q Queue, t Tally) (Tally, error) {
	newest, err := r.Select(ctx, q, NewestFirst, 1, nil)
	if t.Next = t.Below; err != nil || len(newest) == 0 {
		return t, err
	}
	t.Last, r.Below = newest[0], newest[0]+1
	n, err := r.Count(ctx, q)
	t.Count += n
	return t, err
}
