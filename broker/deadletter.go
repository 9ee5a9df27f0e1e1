package broker

import (
	"context"
	"time"

	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// A message that has used up its receives is held, and then moved to the dead-letter queue by whoever meets it first:
// the nack, a receive, or the background once its last lease has expired.

const (
	// A receive waits for a background move, so that its caller finds the dead letters in their queue. It waits until
	// moveHeadStart after the move began, or until movePatience after it if the receive has nothing to deliver.
	moveHeadStart, movePatience = 100 * time.Millisecond, time.Second
	// failedMoveBackoff keeps the whole backlog from being held for a target or a tier that is down.
	failedMoveBackoff = 10 * time.Second
)

// deadLetterMoves is the moves that a queue has under way. Each channel is closed when its move ends.
type deadLetterMoves struct {
	newest     chan struct{} // in a FIFO queue, the move that the next one must wait for
	background chan struct{} // nil unless the background is moving a batch
	began      time.Time     // when the latest background move began
	failed     bool          // whether that move failed
	announced  bool          // the background has been told of the present dead letters
}

// A deadLetterBatch is held messages that have yet to be moved. The zero value has none.
type deadLetterBatch struct {
	seqs        []message.Seq
	target      *Queue
	after, done chan struct{}
}

// batchDeadLetters puts a batch in line behind the locked queue's other moves. The caller must pass it to moveDeadLetters.
func (q *Queue) batchDeadLetters(seqs []message.Seq, target *Queue) deadLetterBatch {
	batch := deadLetterBatch{seqs: seqs, target: target}
	if len(seqs) > 0 && q.state.Settings().FIFO {
		batch.after, batch.done = q.moves.newest, make(chan struct{})
		q.moves.newest = batch.done
	}
	return batch
}

// moveDeadLetters moves a batch. If err, the result of the operation that held the batch, is not nil, it releases the batch.
func (q *Queue) moveDeadLetters(batch deadLetterBatch, err error) (moved bool) {
	if len(batch.seqs) == 0 {
		return false
	}
	if batch.done != nil {
		defer close(batch.done)
	}
	if err != nil {
		q.undo(func() { q.state.ReleaseHolds(batch.seqs) })
		return false
	}
	if batch.after != nil {
		<-batch.after // each move has a timeout of its own
	}
	return q.deadLetter(batch.seqs, batch.target)
}

// startDeadLetterMove has the background move one batch of a locked queue's dead letters, if there are any.
func (q *Queue) startDeadLetterMove() {
	if q.deleted || q.moves.background != nil || !q.state.HasDeadLetters() || q.lacksDeadLetterQueue() {
		return
	}
	if q.leaseRoom() < leaseFloor || q.moves.failed && time.Since(q.moves.began) < failedMoveBackoff {
		return
	}
	if !q.b.backgroundMoves.TryAcquire(1) {
		return // when a running move ends, it wakes the background to try again
	}
	ended := make(chan struct{})
	q.moves.background, q.moves.began = ended, time.Now()
	q.b.workers.Go(func() {
		var batch deadLetterBatch
		progress := false
		err := q.doWith(q.b.running, queue.CatchUpLeases, func(now message.Time, _ *journal.Change) error {
			if target := q.deadLetterQueue(); target != nil && q.state.HasDeadLetters() {
				batch, progress = q.batchDeadLetters(q.state.HoldDeadLetters(now), target), true
			}
			return nil
		})
		moved := q.moveDeadLetters(batch, err)
		q.mu.Lock()
		defer q.mu.Unlock()
		q.moves.background, q.moves.failed = nil, len(batch.seqs) > 0 && !moved
		close(ended)
		if q.b.backgroundMoves.Release(1); progress && err == nil {
			await.Signal(q.b.expiry.wake)
		}
	})
}

// A runningMove is the background's move, for a receive to wait on. The zero value is none.
type runningMove struct {
	ended <-chan struct{}
	until time.Time
}

// runningMove returns the locked queue's background move, unless that began more than maxAge ago.
func (q *Queue) runningMove(maxAge time.Duration) runningMove {
	if q.moves.background == nil || time.Since(q.moves.began) >= maxAge {
		return runningMove{}
	}
	return runningMove{q.moves.background, q.moves.began.Add(maxAge)}
}

// deadLetterQueue returns where dead letters go. If that is nil, messages are delivered again rather than lost.
func (q *Queue) deadLetterQueue() *Queue {
	name := q.state.Settings().DeadLetter.Queue
	if name == "" {
		return nil
	}
	target, _ := q.partner("", name)
	return target
}

// lacksDeadLetterQueue reports whether deadLetterQueue would return nil. Unlike that, it never creates an outbox.
func (q *Queue) lacksDeadLetterQueue() bool {
	s := q.state.Settings()
	return q.b.siblings(q.ref.Tenant).checkPartner("", q.ref.Name, s.DeadLetter.Queue, s.FIFO) != nil
}

// deadLetterQueueIsMissing reports whether the settings name a dead-letter queue that cannot take dead letters.
func (q *Queue) deadLetterQueueIsMissing() bool {
	s := q.state.Settings()
	if name := s.Subscription.Forward.DeadLetters; name != "" {
		return q.b.router.Settings(q.ref.Tenant, name) == nil
	}
	return s.DeadLetter.Queue != "" && q.lacksDeadLetterQueue()
}

// deadLetter moves held messages to target. If it cannot, they stay held for a
// while, out of the way of the rest, and a later receive tries again.
func (q *Queue) deadLetter(seqs []message.Seq, target *Queue) (moved bool) {
	// The move is the server's work: it goes on if the caller hangs up. It ends with the broker, or it would delay a handover.
	ctx, cancel := context.WithTimeout(q.b.running, 2*journal.Timeout)
	defer cancel()
	err := access{q}.Transfer(ctx, seqs, jobs.Route{
		Rewrite: func(m *message.Message) (jobs.Queue, error) {
			status, _ := q.state.Status(m.Seq)
			m.PrepareMove(q.LogID())
			m.Origin = &message.Origin{
				ID: m.Identity, Queue: q.ref.Name, SentAt: m.SentAt,
				FirstReceivedAt: status.FirstReceivedAt, Receives: status.Receives, Error: status.LastError,
			}
			return access{target}, nil
		},
		Commit: func(state *queue.Queue, seqs []message.Seq) error {
			state.DeadLettered(seqs)
			return nil
		},
	})
	if err != nil && q.b.running.Err() == nil {
		q.b.log.Warn("dead letters wait for another try", "queue", q.ref.String(), "error", err)
	}
	return err == nil
}
