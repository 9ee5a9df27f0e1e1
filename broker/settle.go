package broker

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// Failure is the refusal of one receipt in a list.
type Failure = queue.Failure

// Ack ends messages for good. Repeating it is harmless.
func (q *Queue) Ack(ctx context.Context, receipts []string, mode queue.AckMode) (failures []Failure, err error) {
	if err := CheckBatch("receipts", len(receipts), 0); err != nil {
		return nil, err
	}
	decrypted := q.decryptReceipts(receipts)
	err = q.doWith(ctx, queue.CatchUpLeases, func(now message.Time, _ *journal.Change) error {
		q.noteAck(now, decrypted)
		failures = q.state.Ack(decrypted, mode)
		return nil
	})
	return failures, err
}

// Nack gives messages back, to be delivered after delay or, if that is nil, the
// queue's back-off. Those that have used their receives go to the dead-letter
// queue. A long reason is cut short, since refusing it would strand the messages.
func (q *Queue) Nack(ctx context.Context, receipts []string, delay *time.Duration, reason string) (failures []Failure, err error) {
	err = cmp.Or(CheckBatch("receipts", len(receipts), 0),
		fault.Check(queue.CheckDuration("delay_seconds", *cmp.Or(delay, new(time.Duration)), 0, queue.MaxDelay)))
	if err != nil {
		return nil, err
	}
	reason = strings.ToValidUTF8(reason[:min(len(reason), MaxReason)], "")
	var dead deadLetterBatch
	decrypted := q.decryptReceipts(receipts)
	err = q.doWith(ctx, queue.CatchUpLeases, func(now message.Time, _ *journal.Change) error {
		var exhausted []message.Seq
		target := q.deadLetterQueue()
		failures, exhausted = q.state.Nack(now, decrypted, delay, reason, target != nil)
		dead = q.batchDeadLetters(exhausted, target)
		return nil
	})
	if q.moveDeadLetters(dead, err); err != nil {
		return nil, err
	}
	return failures, nil
}

// ReleaseReceipts is a durable Release for a consumer that has not handled its messages.
// A receipt names one lease, so repeating the call is harmless.
func (q *Queue) ReleaseReceipts(ctx context.Context, receipts []string) (failures []Failure, err error) {
	if err := CheckBatch("receipts", len(receipts), 0); err != nil {
		return nil, err
	}
	decrypted := q.decryptReceipts(receipts)
	err = q.doWith(ctx, queue.CatchUpLeases, func(message.Time, *journal.Change) error {
		failures = q.state.Release(decrypted)
		return nil
	})
	return failures, err
}

// Extend makes leases end after visibility, counted from now.
func (q *Queue) Extend(ctx context.Context, receipts []string, visibility time.Duration, mode queue.AckMode) (failures []Failure, err error) {
	err = cmp.Or(CheckBatch("receipts", len(receipts), 0),
		fault.Check(queue.CheckDuration("visibility_seconds", visibility, 0, queue.MaxVisibility)))
	if err != nil {
		return nil, err
	}
	decrypted := q.decryptReceipts(receipts)
	err = q.doWith(ctx, queue.CatchUpLeases, func(now message.Time, _ *journal.Change) error {
		failures = q.state.Extend(now, decrypted, visibility, mode)
		return nil
	})
	return failures, err
}

// Remove deletes one message, whatever its state.
func (q *Queue) Remove(ctx context.Context, id message.ID) error {
	return q.do(ctx, func(message.Time, *journal.Change) error {
		if _, err := q.status(id); err != nil {
			return err
		}
		q.state.Remove([]message.Seq{id.Seq})
		return nil
	})
}

// Purge deletes every live message and returns how many there were.
func (q *Queue) Purge(ctx context.Context) (n int64, err error) {
	err = q.doWith(ctx, queue.CatchUpLeases, func(message.Time, *journal.Change) error {
		if q.sub != nil {
			q.withLog(func() { q.state.PullAll(q.ref.ID, q.log.state) })
		}
		n = q.state.Purge()
		return nil
	})
	return n, err
}
