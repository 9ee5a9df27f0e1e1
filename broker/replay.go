package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// ReplayJob is the kind of job that Replay starts.
const ReplayJob = "replay"

// ReplayRequest says what to copy, and where.
type ReplayRequest struct {
	Filter
	Into string // any queue of the tenant, the same one included
	Rate int    // messages a second; zero: no limit
	Job  string // the job's id; empty: a new one
}

// Replay starts copying messages, oldest first, to the end of a queue, where they are new messages.
// It covers those sent before the call that are still kept when it reaches them.
func (q *Queue) Replay(ctx context.Context, r ReplayRequest) (Job, error) {
	target, err := q.checkReplay(r)
	if err != nil {
		return Job{}, err
	}
	return q.startJob(ctx, Job{ID: r.Job, Kind: ReplayJob, Into: r.Into, Rate: r.Rate}, func(j *Job) {
		s := q.stretchOf(r.Filter)
		j.Total, j.Below = q.count(s), s.below
		j.Replay = &index.Replay{Target: target.ref.ID, Next: s.next, Group: s.group, State: string(s.state)}
	})
}

// CountReplay is how many messages Replay would copy. It reads no body and changes nothing.
func (q *Queue) CountReplay(ctx context.Context, r ReplayRequest) (n int64, err error) {
	if _, err := q.checkReplay(r); err != nil {
		return 0, err
	}
	err = q.do(ctx, func(message.Time, *change) error {
		n = q.count(q.stretchOf(r.Filter))
		return nil
	})
	return n, err
}

func (q *Queue) checkReplay(r ReplayRequest) (target *Queue, err error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	if r.Into == "" {
		return nil, invalid(errors.New("into must name the queue that gets the copies; it may be this one"))
	}
	if target = q.b.destination(q.ref.Tenant, r.Into); target == nil {
		return nil, invalid(fmt.Errorf("into: %w; create it first", NoSuchQueue(r.Into)))
	}
	return target, invalid(queue.CheckCount("rate", r.Rate, 0, maxJobRate))
}

func (q *Queue) replaySome(ctx context.Context, j Job, limit int) (more bool, err error) {
	s := stretch{next: j.Replay.Next, below: j.Below, group: j.Replay.Group, state: queue.State(j.Replay.State)}
	var seqs []message.Seq
	err = q.do(ctx, func(message.Time, *change) error {
		seqs = q.pick(s, OldestFirst, limit+1)
		return nil
	})
	if err != nil || len(seqs) == 0 {
		return false, err
	}
	more, seqs = len(seqs) > limit, seqs[:min(len(seqs), limit)]
	target := q.b.catalog.findID(j.Replay.Target)
	if target == nil {
		return false, refuse(NoQueue, "the queue %q, which was getting the copies, has been deleted", j.Into)
	}
	left, damage, err := q.carry(ctx, seqs, q.replayRoute(j.ID, j.Into, s, target))
	if damage != nil {
		return false, q.stoppedByDamage("the replay", left[0], damage)
	}
	next := seqs[len(seqs)-1] + 1
	if j, _ = q.b.jobs.get(j.ID); err != nil || j.Replay == nil || j.Replay.Next == next {
		return more, err
	}
	// The last numbers were not copied, and must not be picked again.
	return more, q.do(ctx, func(_ message.Time, ch *change) error { return q.advanceReplay(j.ID, ch, next, 0) })
}

func (q *Queue) replayRoute(job, into string, s stretch, target *Queue) route {
	return route{
		room:   budget{bytes: target.commitWithinQuotas(), cost: (*message.Message).Footprint},
		claims: q.keepsLocked,
		rewrite: func(m *message.Message, _ queue.Status) (*Queue, error) {
			if !s.has(m) {
				return nil, nil
			}
			if most := target.settings.Load().MaxMessageBytes; m.Size() > most {
				return nil, &Error{Code: TooLarge, Detail: fmt.Sprintf("message %s has %d bytes of body and attributes; the queue %q takes at most %d",
					message.ID{Queue: q.ref.ID, Seq: m.Seq}, m.Size(), into, most)}
			}
			m.Origin = nil
			return target, nil
		},
		admit: func(bytes int) error {
			if err := q.b.checkRoom(bytes); err != nil {
				return err
			}
			if shard := q.b.config.Shard; shard != nil {
				if err := shard.Elsewhere.CheckBytes(q.ref.Tenant); err != nil {
					return err
				}
			}
			return target.checkByteQuotas(int64(bytes))
		},
		leave: func(seqs []message.Seq, ch *change) error {
			return q.advanceReplay(job, ch, seqs[len(seqs)-1]+1, len(seqs))
		},
	}
}

// commitWithinQuotas is how many bytes to append at once. More than a quota would never be admitted.
func (q *Queue) commitWithinQuotas() int {
	const parts = 8
	bytes := int64(transferBytes)
	for _, quota := range []int64{q.settings.Load().Quota.Bytes, q.b.config.Quotas(q.ref.Tenant).Bytes} {
		if quota > 0 {
			bytes = min(bytes, quota/parts)
		}
	}
	return int(bytes)
}

func (q *Queue) advanceReplay(id string, ch *change, next message.Seq, copied int) error {
	return q.advanceJob(id, ch, func(j *Job) {
		replay := *j.Replay
		replay.Next = next
		j.Replay, j.Done = &replay, j.Done+int64(copied)
		j.Total = max(j.Total, j.Done)
	})
}
