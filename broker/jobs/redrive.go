package jobs

import (
	"context"
	"errors"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// RedriveRequest says where messages go, and how fast.
type RedriveRequest struct {
	Into string // empty: each goes to the queue that it was dead-lettered from
	Rate int    // messages a second; zero: no limit
	Job  string // the job's id; empty: a new one
}

// Redrive starts moving the messages that are ready now to another queue. The job skips and lists those that cannot move.
func (r Runner) Redrive(ctx context.Context, request RedriveRequest) (Job, error) {
	if request.Into != "" {
		if _, err := r.q.Partner("into", request.Into); err != nil {
			return Job{}, err
		}
	}
	j := Job{ID: request.Job, Kind: KindRedrive, Into: request.Into, Rate: request.Rate}
	return r.start(ctx, j, func(j *Job, state *queue.Queue) { j.Total = state.ReadyCount() + state.Counts().Damaged })
}

func (r Runner) redriveStep(ctx context.Context, j Job, limit int) (more bool, err error) {
	if err := r.m.config.CheckRoom(0); err != nil {
		return false, err
	}
	var held []message.Seq
	defer func() { r.q.ReleaseHolds(held) }()
	err = r.q.Do(ctx, func(now message.Time, state *queue.Queue) error {
		if current, _ := r.m.Registry.get(j.ID); current.State != Running {
			return errJobEnded
		}
		if j.From >= j.Below {
			return nil
		}
		if held = state.HoldForMove(now, limit, j.From, j.Below); len(held) == 0 {
			return r.updateLocked(j.ID, func(j *Job) { r.finishRedrive(j, state) })
		}
		return nil
	})
	if err != nil || len(held) == 0 {
		return false, err
	}
	var skips []skip
	err = r.q.Transfer(ctx, held, r.redriveRoute(j, &skips))
	if errors.Is(err, fault.ErrDeleted) {
		return true, nil // the next step finds out which queue was deleted
	}
	if err != nil || len(skips) == 0 {
		return true, err
	}
	return true, r.update(ctx, j.ID, func(j *Job) {
		for _, s := range skips {
			j.Left, j.From = addLeft(j.Left, s.Left), s.seq+1
		}
	})
}

// finishRedrive lists the messages that were set aside as damaged, before the job or during it.
func (r Runner) finishRedrive(j *Job, state *queue.Queue) {
	j.From = j.Below
	seqs := state.InState(queue.Damaged)
	damaged := Left{Reason: index.LeftDamaged, Count: seqs.Count(0, j.Below-1)}
	for _, seq := range seqs.Slice(0, j.Below-1, maxLeftIDs) {
		damaged.IDs = append(damaged.IDs, message.ID{Queue: r.q.LogID(), Seq: seq})
	}
	if damaged.Count > 0 {
		j.Left = addLeft(j.Left, damaged)
	}
}

func (r Runner) redriveRoute(j Job, skips *[]skip) Route {
	return Route{
		Rewrite: func(m *message.Message) (Queue, error) {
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
