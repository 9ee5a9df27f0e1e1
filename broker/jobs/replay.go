package jobs

import (
	"context"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// ReplayRequest says what to copy, and where.
type ReplayRequest struct {
	scan.Filter
	Into string // any queue of the tenant, the same one included
	Rate int    // messages a second; zero: no limit
	Job  string // the job's id; empty: a new one
}

// Replay starts copying messages, oldest first, to the end of a queue, where they are new messages. It covers those
// that were sent before the call and are still kept when it reaches them. The job skips and lists those that it cannot copy.
func (r Runner) Replay(ctx context.Context, request ReplayRequest) (Job, error) {
	target, seqs, total, err := r.planReplay(ctx, request)
	if err != nil {
		return Job{}, err
	}
	return r.start(ctx, Job{ID: request.Job, Kind: KindReplay, Into: request.Into, Rate: request.Rate}, func(j *Job, _ *queue.Queue) {
		j.Total, j.Below = total, seqs.Below
		j.Replay = &index.Replay{Target: target.Ref().ID, Next: seqs.Next, Group: seqs.Group, State: string(seqs.State)}
	})
}

// CountReplay returns how many messages Replay would copy. It reads no body and changes nothing.
func (r Runner) CountReplay(ctx context.Context, request ReplayRequest) (int64, error) {
	_, _, total, err := r.planReplay(ctx, request)
	return total, err
}

func (r Runner) planReplay(ctx context.Context, request ReplayRequest) (target Queue, seqs scan.Range, total int64, err error) {
	if err := request.Check(); err != nil {
		return nil, seqs, 0, err
	}
	if request.Into == "" {
		return nil, seqs, 0, fault.New(fault.Invalid, "into must name the queue that gets the copies; it may be this one")
	}
	if target = r.m.config.Catalog.Destination(r.q.Ref().Tenant, request.Into); target == nil {
		return nil, seqs, 0, fault.New(fault.Invalid, "into: %v; create it first", fault.NoSuchQueue(request.Into))
	}
	if err = checkRate(request.Rate); err == nil {
		seqs, _, err = request.Resolve(ctx, r.q)
	}
	if err == nil {
		total, err = seqs.Count(ctx, r.q)
	}
	return target, seqs, total, err
}

func (r Runner) replayStep(ctx context.Context, j Job, limit int) (more bool, err error) {
	remaining := scan.Range{Next: j.Replay.Next, Below: j.Below, Group: j.Replay.Group, State: queue.State(j.Replay.State)}
	seqs, err := remaining.Select(ctx, r.q, scan.OldestFirst, limit+1, nil)
	if err != nil || len(seqs) == 0 {
		return false, err
	}
	more, seqs = len(seqs) > limit, seqs[:min(len(seqs), limit)]
	target := r.m.config.Catalog.ByID(j.Replay.Target)
	if target == nil {
		return false, fault.New(fault.NoQueue, "the queue %q, which was getting the copies, has been deleted", j.Into)
	}
	batch := &replayBatch{Runner: r}
	rest, damage, err := r.q.Copy(ctx, seqs, target, batch.route(j, remaining, target))
	if err != nil {
		return false, err
	}
	next := seqs[len(seqs)-1] + 1
	if damage != nil {
		more, next = true, batch.skipDamaged(rest, damage)
	}
	if j, _ = r.m.Registry.get(j.ID); j.Replay == nil || j.Replay.Next == next {
		return more, nil
	}
	// The last messages of the batch were not copied, and must not be selected again.
	return more, r.update(ctx, j.ID, func(j *Job) { batch.advance(j, next, 0) })
}

// replayBatch is the state of one step of a replay.
type replayBatch struct {
	Runner
	skips []skip // not yet in the job's record, in ascending order
}

func (b *replayBatch) route(j Job, remaining scan.Range, target Queue) Route {
	return Route{
		Rewrite: func(m *message.Message) (Queue, error) {
			if !remaining.Matches(m) {
				return nil, nil
			}
			if why, must := b.mustSkip(m, target, j.Into); must {
				b.skips = append(b.skips, why)
				return nil, nil
			}
			m.PrepareMove(b.q.LogID())
			m.MarkAsCopy()
			return target, nil
		},
		Commit: func(_ *queue.Queue, seqs []message.Seq) error {
			return b.updateLocked(j.ID, func(j *Job) { b.advance(j, seqs[len(seqs)-1]+1, len(seqs)) })
		},
	}
}

// skipDamaged skips seqs[0] and any others that the damage covers, and returns the sequence number after them.
func (b *replayBatch) skipDamaged(seqs []message.Seq, damage *message.DamageError) (next message.Seq) {
	b.m.config.Log.Error("a replay has left damaged messages out", "queue", b.q.Ref().String(), "error", damage)
	for i := 0; i < len(seqs) && (i == 0 || seqs[i] <= damage.Last); i++ {
		b.skips, next = append(b.skips, b.skip(&message.Message{Seq: seqs[i]}, index.LeftDamaged, "")), seqs[i]+1
	}
	return next
}

// advance records in j that every message below next has been copied or skipped.
func (b *replayBatch) advance(j *Job, next message.Seq, copied int) {
	for ; len(b.skips) > 0 && b.skips[0].seq < next; b.skips = b.skips[1:] {
		j.Left = addLeft(j.Left, b.skips[0].Left)
	}
	replay := *j.Replay
	replay.Next, j.Replay = next, &replay
	addDone(j, copied)
}
