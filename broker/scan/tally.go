package scan

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// TalliedAtOnce is the most messages that one step of a count finds by their content.
const TalliedAtOnce = 32 << 10

// A Tally is what a count has found in one partition so far. The caller holds it, so neither a restart nor a failover affects it.
type Tally struct {
	_           struct{} `cbor:",toarray"`
	Queue       message.QueueID
	Next, Below message.Seq // what is left to count
	Last        message.Seq // the newest message that was counted
	Count       int64
}

// Tallies has a Tally for each partition of a queue. It is both the cursor of a count, and what keeps an action to that count.
// Its text is URL-safe base64 of its CBOR.
type Tallies []Tally

// ParseTallies reads what String wrote. An empty text gives nil.
func ParseTallies(text string) (Tallies, error) {
	const maxText = 4 << 10 // enough for the most partitions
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
	return tallies, nil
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

// keepToCount ends the range at the last message that was counted.
func (r *Range) keepToCount(q Queue, through Tallies) error {
	if through == nil {
		return nil
	}
	t, err := through.Of(q, "through")
	r.Below = min(r.Below, t.Last+1)
	return err
}

// NewTally starts a count of the range.
func (r Range) NewTally(q Queue) Tally { return Tally{Queue: q.Ref().ID, Next: r.Next, Below: r.Below} }

// Tally takes a count one bounded step further. If the indexes alone can answer, that step is the only one.
func (r Range) Tally(ctx context.Context, q Queue, horizon message.Horizon, t Tally) (Tally, error) {
	r.Next, r.Below = max(r.Next, t.Next), min(r.Below, t.Below)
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
