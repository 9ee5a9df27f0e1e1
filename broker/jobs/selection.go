package jobs

import (
	"cmp"
	"context"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// maxSelectedAttribute is low because a job's record has its selection, and is written again at each step.
const maxSelectedAttribute = 1024

// resolve returns the messages that a kind of job would take of those that a filter selects.
func (r Runner) resolve(ctx context.Context, kind string, f scan.Filter) (scan.Range, message.Horizon, error) {
	if err := cmp.Or(f.Check(), checkSelection(kind, f)); err != nil {
		return scan.Range{}, message.Horizon{}, err
	}
	selected, horizon, err := f.Resolve(ctx, r.q)
	switch kind {
	case KindRedrive:
		selected.State = queue.Ready
	case KindDeletion: // like a purge, it takes the history only if asked to
		selected.State = cmp.Or(f.State, queue.Live)
	}
	return selected, horizon, err
}

func checkSelection(kind string, f scan.Filter) error {
	if kind == KindRedrive && f.State != "" && f.State != queue.Ready {
		return fault.New(fault.Invalid, "a redrive moves only ready messages, so state cannot be %s", f.State)
	}
	for _, a := range f.Attributes {
		if kind != "" && len(a.Name)+len(a.Value) > maxSelectedAttribute {
			return fault.New(fault.Invalid, "attribute must be at most %d bytes in a %s", maxSelectedAttribute, kind)
		}
	}
	return nil
}

// startSelected starts a job on the messages that a filter selects. If they have been counted, the job takes no more than that count.
func (r Runner) startSelected(ctx context.Context, j Job, f scan.Filter) (Job, error) {
	selected, _, err := r.resolve(ctx, j.Kind, f)
	if err != nil {
		return Job{}, err
	}
	if f.Through == nil {
		j.Total, err = selected.Count(ctx, r.q)
	} else {
		var counted scan.Tally
		counted, err = f.Through.Of(r.q, "through")
		j.Total = counted.Count
	}
	if err != nil {
		return Job{}, err
	}
	j.Selection = &index.Selection{
		First: selected.Next, Group: selected.Group, State: string(selected.State),
		Contains: selected.Contains, Seqs: selected.Seqs, Except: selected.Except, Counted: f.Through != nil,
	}
	for _, a := range selected.Attributes {
		j.Selection.Attributes = append(j.Selection.Attributes, [2]string{a.Name, a.Value})
	}
	return r.start(ctx, j, func(j *Job, _ *queue.Queue) { j.From, j.Below = selected.Next, selected.Below })
}

// remainingOf is the range that a job has yet to deal with.
func remainingOf(j Job) scan.Range {
	remaining := scan.Range{Next: j.From, Below: j.Below}
	if s := j.Selection; s != nil {
		remaining.Group, remaining.State, remaining.Contains, remaining.Seqs = s.Group, queue.State(s.State), s.Contains, s.Seqs
		remaining.Except = s.Except
		for _, a := range s.Attributes {
			remaining.Attributes = append(remaining.Attributes, message.Attribute{Name: a[0], Value: a[1]})
		}
	} else if old := j.Replay; old != nil {
		remaining.Next, remaining.Group, remaining.State = max(j.From, old.Next), old.Group, queue.State(old.State)
	}
	return remaining
}

// nextSelected finds up to limit of the messages that a job has yet to deal with, and where its next step starts.
// It may find none before the job's end. The caller must confirm each message that it reads with Matches.
func (r Runner) nextSelected(ctx context.Context, j Job, limit int) (seqs []message.Seq, next message.Seq, err error) {
	if j.Selection != nil && j.Selection.Counted {
		limit = int(min(int64(limit), j.Total-handled(j)))
	}
	remaining := remainingOf(j)
	if limit <= 0 || remaining.Ended() {
		return nil, j.Below, nil
	}
	hits, err := remaining.Search(ctx, r.q, message.Horizon{}, scan.OldestFirst, limit)
	return hits.Seqs, hits.Rest.Next, err
}

// handled is how many messages a job has either taken or left.
func handled(j Job) int64 {
	n := j.Done
	for _, l := range j.Left {
		n += l.Count
	}
	return n
}

// advance records in j that every message below next has been dealt with. It returns the skips that are yet to be recorded.
func advance(j *Job, next message.Seq, skips []skip) []skip {
	for ; len(skips) > 0 && skips[0].seq < next; skips = skips[1:] {
		j.Left = addLeft(j.Left, skips[0].Left)
	}
	j.From = next
	return skips
}
