package broker

import (
	"context"
	"fmt"

	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

// recover rebuilds the state from the last checkpoint and the journal after it. It reads no message body.
func (b *Broker) recover(ctx context.Context) (err error) {
	if err := b.journal.Claim(ctx, b.config.Claimed); err != nil {
		return err
	}
	meta := b.journal.Meta()
	b.clock.resume(meta.At)
	if b.receipts, err = newReceiptCodec(meta.ReceiptKey); err != nil {
		return err
	}
	r, err := b.loadCheckpoint()
	if err != nil {
		return fmt.Errorf("read the last checkpoint: %w", err)
	}
	if err := b.journal.Recover(ctx, r.apply); err != nil {
		return err
	}
	r.listSubscribers()
	for _, q := range r.queues {
		if !q.deleted {
			b.catalog.join(q)
			q.resume()
			b.catalog.add(q)
		}
	}
	if err := b.journal.Checkpoint(ctx); err != nil {
		return err
	}
	var views []mover.View
	for _, q := range b.catalog.all() {
		if q.sub == nil {
			views = append(views, q.view())
		}
	}
	b.recovered = true
	return b.mover.Recover(ctx, moverOwner{b}, views)
}

// recovery is the queues of a store while they are being rebuilt, before any of them is in the catalog.
type recovery struct {
	b      *Broker
	queues map[message.QueueID]*Queue
}

func (b *Broker) loadCheckpoint() (recovery, error) {
	r := recovery{b, map[message.QueueID]*Queue{}}
	err := b.index.Snapshots(func(s index.Snapshot) (err error) {
		q := b.newQueue(s.Queue)
		r.queues[s.Queue.ID], q.charged.state = q, stateCopies*int64(len(s.State))
		if q.state, err = queue.Load(s.State, q.tables); err != nil {
			return fmt.Errorf("queue %s: %w", s.Queue, err)
		}
		return nil
	})
	if err != nil {
		return r, err
	}
	for _, q := range r.queues {
		if r.attach(q); q.sub != nil {
			q.sub.saved = q.state.Progress()
		}
	}
	return r, b.index.Jobs(func(j jobs.Job) error {
		b.jobs.Registry.Put(nil, j)
		return nil
	})
}

func (r recovery) apply(e journal.Entry) error {
	if e.Job != nil {
		r.b.jobs.Registry.Put(nil, *e.Job)
	}
	if e.Created != nil && r.queues[e.Queue] == nil {
		r.queues[e.Queue] = r.b.newQueue(*e.Created)
	}
	// A queue is unknown here if the checkpoint already has its deletion.
	if q := r.queues[e.Queue]; q != nil {
		if err := q.apply(e); err != nil {
			return fmt.Errorf("queue %s: %w", q.ref, err)
		}
		r.attach(q)
	}
	return nil
}

// attach links a subscription to its topic, if that is still to do. If the topic's deletion is stored, the subscription goes too.
func (r recovery) attach(q *Queue) {
	id := q.state.TopicID()
	switch topic := r.queues[id]; {
	case id == 0 || q.sub != nil:
	case topic == nil:
		q.deleted = true
		q.markDirty()
	default:
		q.attach(topic)
	}
}

// listSubscribers gives each topic its list of subscriptions. A checkpoint can have half of a subscription's creation or
// deletion, and the journal has the rest. If the journal has been lost, the subscription is dropped on both sides.
func (r recovery) listSubscribers() {
	listed := map[*Queue]bool{}
	for _, topic := range r.queues {
		if topic.topic == nil || topic.deleted {
			continue
		}
		for _, id := range topic.state.Subscribers() {
			if s := r.queues[id]; s != nil && !s.deleted {
				topic.setSubscriber(s)
				listed[s] = true
			} else {
				topic.state.Unsubscribe(id)
			}
		}
	}
	for _, q := range r.queues {
		if q.sub != nil && !listed[q] {
			q.deleted = true
			q.markDirty()
		}
	}
}

// apply skips an entry that the queue's snapshot already has.
func (q *Queue) apply(e journal.Entry) error {
	q.markDirty()
	q.deleted = q.deleted || e.Deleted
	if e.Applied <= q.state.Applied() {
		return nil
	}
	if from := e.Applied - uint64(len(e.Records)); from != q.state.Applied() {
		return fmt.Errorf("%w: the journal resumes after record %d, the checkpoint ends at %d", journal.ErrOutOfStep, from, q.state.Applied())
	}
	for i := range e.Records {
		if err := q.state.Apply(&e.Records[i]); err != nil {
			return err
		}
	}
	return q.tables.Err()
}

// resume ends what depended on the last run, such as its reservations and the messages that it was moving.
func (q *Queue) resume() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.surveyed.atOpen = q.lifetimeFlow()
	q.state.PresumeLeased(q.b.clock.now())
	q.state.Upgrade()
	q.state.ReleaseAllHolds()
	q.state.RetryDamaged()
	if q.state.NeedsMaintenance() || q.topic != nil {
		q.markDirty()
	}
	if q.sub != nil {
		q.b.expiry.move(q, atOnce)
	}
	q.publishSettings()
	q.b.commit(new(journal.Change), q)
}
