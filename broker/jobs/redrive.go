package jobs

import (
	"context"
	"errors"
	"slices"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// RedriveRequest says which messages go where, and how fast.
type RedriveRequest struct {
	scan.Filter
	Into   string          // empty: each goes to the queue that it was dead-lettered from
	IntoID message.QueueID // only recorded, to tell that queue from a later one of its name
	Rate   int             // messages a second; zero: no limit
	Job    string          // the job's id; empty: a new one
}

// Redrive starts moving the selected messages that are ready to another queue. The job skips and lists those that cannot move.
func (r Runner) Redrive(ctx context.Context, request RedriveRequest) (Job, error) {
	if request.Into != "" {
		if _, err := r.q.Partner("into", request.Into); err != nil {
			return Job{}, err
		}
	}
	j := Job{ID: request.Job, Kind: KindRedrive, Into: request.Into, IntoID: request.IntoID, Rate: request.Rate}
	if !request.SelectsAll() {
		return r.startSelected(ctx, j, request.Filter)
	}
	return r.start(ctx, j, func(j *Job, state *queue.Queue) { j.Total = state.ReadyCount() + state.Counts().Damaged })
}

func (r Runner) redriveStep(ctx context.Context, j Job, limit int) (more bool, err error) {
	if err := r.m.config.CheckRoom(0); err != nil || j.From >= j.Below {
		return false, err
	}
	held, next, err := r.holdForRedrive(ctx, j, limit)
	defer r.q.ReleaseHolds(held)
	var skips []skip
	if err == nil && len(held) > 0 {
		if err = r.q.Transfer(ctx, held, r.redriveRoute(j, &skips)); errors.Is(err, fault.ErrDeleted) {
			return true, nil // the next step finds out which queue was deleted
		}
	}
	if len(skips) > 0 {
		next = max(next, skips[len(skips)-1].seq+1)
	}
	if err != nil || next == j.From {
		return true, err
	}
	return true, r.q.Do(ctx, func(_ message.Time, state *queue.Queue) error {
		if i := slices.IndexFunc(held, state.IsReady); i >= 0 { // damage before it has ended the transfer
			next = min(next, held[i])
		}
		return r.updateLocked(j.ID, func(j *Job) {
			if advance(j, next, skips); next >= j.Below {
				r.listDamaged(j, state)
			}
		})
	})
}

// holdForRedrive holds the next messages to move, and returns where the job goes on once they have moved. Without a selection
// that is where it began, which costs no commit and finds the messages that have become ready again.
func (r Runner) holdForRedrive(ctx context.Context, j Job, limit int) (held []message.Seq, next message.Seq, err error) {
	var selected []message.Seq
	if next = j.From; j.Selection != nil {
		if selected, next, err = r.nextSelected(ctx, j, limit); err != nil {
			return nil, next, err
		}
	}
	err = r.q.Do(ctx, func(now message.Time, state *queue.Queue) error {
		if current, _ := r.m.Registry.get(j.ID); current.State != Running {
			return errJobEnded
		}
		if j.Selection != nil {
			held = state.HoldReady(now, selected)
		} else if held = state.HoldForMove(now, limit, j.From, j.Below); len(held) == 0 {
			next = j.Below
		}
		return nil
	})
	return held, next, err
}

// listDamaged ends a redrive by listing the messages that it may have selected but that were set aside, before the job or during it.
func (r Runner) listDamaged(j *Job, state *queue.Queue) {
	among := queue.Selection{Last: j.Below - 1, State: queue.Damaged, Limit: maxLeftIDs}
	if s := j.Selection; s != nil {
		among.First, among.Group, among.Among = s.First, s.Group, s.Seqs
	}
	damaged := Left{Reason: index.LeftDamaged}
	for _, seq := range state.Select(among) {
		damaged.IDs = append(damaged.IDs, message.ID{Queue: r.q.LogID(), Seq: seq})
	}
	if damaged.Count = state.Count(among); damaged.Count > 0 {
		j.Left = addLeft(j.Left, damaged)
	}
}

func (r Runner) redriveRoute(j Job, skips *[]skip) Route {
	remaining := remainingOf(j)
	return Route{
		Rewrite: func(m *message.Message) (Queue, error) {
			if !remaining.Matches(m) {
				return nil, nil
			}
			target, why := r.redriveTarget(m, j.Into)
			switch {
			case target != nil:
				m.PrepareMove(r.q.LogID())
				m.CountRedrive()
			case j.Into != "" && why.Reason == index.LeftNoQueue: // no other message can move either
				return nil, fault.NoSuchQueue(j.Into)
			default:
				*skips = append(*skips, why)
			}
			return target, nil
		},
		Commit: func(state *queue.Queue, seqs []message.Seq) error {
			err := r.updateLocked(j.ID, func(j *Job) { addDone(j, len(seqs)) })
			if err == nil {
				state.Remove(seqs)
			}
			return err
		},
	}
}

// redriveTarget returns either the queue to append a message to, or why the message must stay.
func (r Runner) redriveTarget(m *message.Message, into string) (Queue, skip) {
	if into == "" {
		if m.Origin == nil {
			return nil, r.skip(m, index.LeftNotDeadLetter, "")
		}
		into = m.Origin.Queue
	}
	target, err := r.q.Partner("the destination", into)
	switch {
	case err != nil && r.m.config.Router.Settings(r.q.Ref().Tenant, into) == nil:
		return nil, r.skip(m, index.LeftNoQueue, into)
	case err != nil:
		return nil, r.skip(m, index.LeftUnsuitable, into)
	}
	if why, must := r.mustSkip(m, target, into); must {
		return nil, why
	}
	return target, skip{}
}
