package jobs

import (
	"context"

	"github.com/tierq/tierq/broker/scan"
)

// CountRequest asks how many messages a filter selects.
type CountRequest struct {
	scan.Filter
	Kind   string       // count only those that this kind of job would take; empty: all
	Cursor scan.Tallies // from the previous call
}

// Counted is how far a count has got, over all its calls.
type Counted struct {
	Tallies  scan.Tallies
	Progress scan.Progress
}

// Count does a bounded part of a count. It covers the messages that were sent before its first call, and changes nothing.
func (r Runner) Count(ctx context.Context, request CountRequest) (Counted, error) {
	selected, horizon, err := r.resolve(ctx, request.Kind, request.Filter)
	var tally scan.Tally
	if err == nil && request.Cursor != nil {
		tally, err = request.Cursor.Of(r.q, "cursor")
	} else if err == nil {
		tally = selected.NewTally(r.q, request.Filter, maxExceptions(request.Kind)/r.q.Settings().PartitionCount())
	}
	if err == nil {
		tally, err = selected.Tally(ctx, r.q, horizon, tally)
	}
	if err != nil {
		return Counted{}, err
	}
	selected.Below = min(selected.Below, tally.Below)
	rest := selected
	rest.Next = tally.Next
	progress, err := selected.Progress(ctx, r.q, rest)
	return Counted{scan.Tallies{tally}, progress}, err
}

// maxExceptions is low for an export, which takes its count in a URL.
func maxExceptions(kind string) int {
	if kind == "" {
		return 128
	}
	return scan.MaxExceptions
}
