package jobs

import (
	"context"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// DeletionRequest says what to delete, and how fast.
type DeletionRequest struct {
	scan.Filter
	Rate int    // messages a second; zero: no limit
	Job  string // the job's id; empty: a new one
}

// RemoveSelected starts deleting the messages that a filter selects, leased or not. Unless it names their state, it leaves the history.
func (r Runner) RemoveSelected(ctx context.Context, request DeletionRequest) (Job, error) {
	if request.SelectsAll() {
		return Job{}, fault.New(fault.Invalid, "nothing says which messages to delete: give a selection, or purge the queue")
	}
	return r.startSelected(ctx, Job{ID: request.Job, Kind: KindDeletion, Rate: request.Rate}, request.Filter)
}

func (r Runner) deletionStep(ctx context.Context, j Job, limit int) (more bool, err error) {
	seqs, next, err := r.nextSelected(ctx, j, limit)
	if err != nil {
		return false, err
	}
	remaining := remainingOf(j)
	seqs, skips, err := r.confirm(ctx, remaining, seqs)
	if err != nil {
		return false, err
	}
	return next < j.Below, r.q.Do(ctx, func(_ message.Time, state *queue.Queue) error {
		if len(seqs) > 0 { // some may have left the state while the queue was unlocked
			seqs = state.Select(queue.Selection{First: seqs[0], Last: seqs[len(seqs)-1], Among: seqs, State: remaining.State})
		}
		err := r.updateLocked(j.ID, func(j *Job) {
			advance(j, next, skips)
			addDone(j, len(seqs))
		})
		if err == nil {
			state.Remove(seqs)
		}
		return err
	})
}

// confirm keeps the messages that are sure to match. It skips a damaged one if only its content could tell.
func (r Runner) confirm(ctx context.Context, selected scan.Range, seqs []message.Seq) (sure []message.Seq, skips []skip, err error) {
	if selected.Group == "" && selected.Pattern().Empty() {
		return seqs, nil, nil
	}
	var lastDamage *message.DamageError
	for reader := (scan.Reader{Queue: r.q}); len(seqs) > 0; seqs = seqs[1:] {
		switch m, damage, err := reader.Read(ctx, seqs); {
		case err != nil:
			return nil, nil, err
		case damage != nil:
			skips, lastDamage = append(skips, r.skip(&message.Message{Seq: seqs[0]}, index.LeftDamaged, "")), damage
		case selected.Matches(m):
			sure = append(sure, seqs[0])
		}
	}
	if lastDamage != nil {
		r.m.config.Log.Error("a deletion has left damaged messages", "queue", r.q.Ref().String(), "error", lastDamage)
	}
	return sure, skips, nil
}
