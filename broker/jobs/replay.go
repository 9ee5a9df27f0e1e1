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
	Into   string          // any queue of the tenant, the same one included
	IntoID message.QueueID // only recorded, to tell that queue from a later one of its name
	Rate   int             // messages a second; zero: no limit
	Job    string          // the job's id; empty: a new one
}

// Replay starts copying messages, oldest first, to the end of a queue, where they are new messages. It covers those
// that were sent before the call and are still kept when it reaches them. The job skips and lists those that it cannot copy.
func (r Runner) Replay(ctx context.Context, request ReplayRequest) (Job, error) {
	target, err := r.replayTarget(request)
	if err != nil {
		return Job{}, err
	}
	j := Job{ID: request.Job, Kind: KindReplay, Into: request.Into, IntoID: request.IntoID, Rate: request.Rate, Replay: &index.Replay{Target: target.Ref().ID}}
	return r.startSelected(ctx, j, request.Filter)
}

// CountReplay is a whole Count of what Replay would copy, with Replay's checks.
func (r Runner) CountReplay(ctx context.Context, request ReplayRequest) (int64, error) {
	_, err := r.replayTarget(request)
	var counted Counted
	for more := true; more && err == nil; more = !counted.Tallies.Ended() {
		counted, err = r.Count(ctx, CountRequest{Filter: request.Filter, Kind: KindReplay, Cursor: counted.Tallies})
	}
	return counted.Tallies.Count(), err
}

func (r Runner) replayTarget(request ReplayRequest) (Queue, error) {
	if err := request.Check(); err != nil {
		return nil, err
	}
	if request.Into == "" {
		return nil, fault.New(fault.Invalid, "into must name the queue that gets the copies; it may be this one")
	}
	target := r.m.config.Catalog.Destination(r.q.Ref().Tenant, request.Into)
	if target == nil {
		return nil, fault.New(fault.Invalid, "into: %v; create it first", fault.NoSuchQueue(request.Into))
	}
	return target, checkRate(request.Rate)
}

func (r Runner) replayStep(ctx context.Context, j Job, limit int) (more bool, err error) {
	seqs, next, err := r.nextSelected(ctx, j, limit)
	if err != nil || len(seqs) == 0 && next >= j.Below {
		return false, err
	}
	target := r.m.config.Catalog.ByID(j.Replay.Target)
	if target == nil {
		return false, fault.New(fault.NoQueue, "the queue %q, which was getting the copies, has been deleted", j.Into)
	}
	batch := &replayBatch{Runner: r}
	rest, damage, err := r.q.Copy(ctx, seqs, target, batch.route(j, remainingOf(j), target))
	if err != nil {
		return false, err
	}
	if damage != nil {
		next = batch.skipDamaged(rest, damage)
	}
	more = next < j.Below
	if j, _ = r.m.Registry.get(j.ID); j.State != Running || j.From == next {
		return more, nil
	}
	// The last messages of the batch were not copied, and must not be selected again.
	return more, r.update(ctx, j.ID, func(j *Job) { advance(j, next, batch.skips) })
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
			return b.updateLocked(j.ID, func(j *Job) {
				b.skips = advance(j, seqs[len(seqs)-1]+1, b.skips)
				addDone(j, len(seqs))
			})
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
