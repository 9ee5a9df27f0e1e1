package scan

import (
	"context"

	"github.com/tierq/tierq/message"
)

// Hits is the result of one step of a search.
type Hits struct {
	// Seqs are the messages that match, in the search's order. Those that cannot be read are among them, since they may match.
	Seqs []message.Seq
	Rest Range // what is left to search
}

// Search finds up to limit messages from one end of the range, with bounded work, so it may find none before the range has ended.
// A caller that reads the messages must confirm each with Matches.
func (r Range) Search(ctx context.Context, q Queue, horizon message.Horizon, order Order, limit int) (Hits, error) {
	seqs, err := r.Select(ctx, q, order, limit+1, nil)
	hits := Hits{Rest: r}
	if len(seqs) > limit {
		seqs = seqs[:limit]
		hits.Rest = r.After(Cursor{order, message.ID{Seq: seqs[limit-1]}})
	} else {
		hits.Rest.Next = r.Below
	}
	if r.Pattern().Empty() {
		hits.Seqs = seqs
		return hits, err
	}
	for reader := (Reader{Queue: q, Horizon: horizon}); err == nil && len(seqs) > 0; seqs = seqs[1:] {
		m, damage, readErr := reader.Read(ctx, seqs)
		if err = readErr; damage != nil || r.Matches(m) {
			hits.Seqs = append(hits.Seqs, seqs[0])
		}
	}
	return hits, err
}

// Progress says how far a search has come, in the messages that its times, state and ids allow.
type Progress struct{ Scanned, Total int64 }

// Progress compares what is left of a search with the whole range. It reads no body and no table.
func (r Range) Progress(ctx context.Context, q Queue, rest Range) (Progress, error) {
	r.Group, rest.Group = "", ""
	total, err := r.Count(ctx, q)
	if err != nil {
		return Progress{}, err
	}
	left, err := rest.Count(ctx, q)
	return Progress{Scanned: max(0, total-left), Total: total}, err
}
