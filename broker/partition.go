package broker

import (
	"container/list"
	"context"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// In a cluster, a broker's queues are partitions of the cluster's queues. The cluster names, validates and configures them
// through the methods in this file.

// Commits is the number of the last commit that Redis has confirmed.
func (b *Broker) Commits() uint64 { return b.journal.LastCommit() }

// Confirm returns nil once every change so far is durable, if no other broker has claimed the store.
func (b *Broker) Confirm(ctx context.Context) error {
	if err := b.journal.Flush(ctx); err != nil {
		return err
	}
	return b.config.Hot.Confirm(ctx)
}

// Partitions lists every queue but the outboxes.
func (b *Broker) Partitions() (queues []*Queue) {
	for _, q := range b.catalog.all() {
		if q.outbox == nil {
			queues = append(queues, q)
		}
	}
	return queues
}

// Partition finds a queue by id, or returns nil.
func (b *Broker) Partition(id message.QueueID) *Queue { return b.catalog.findID(id) }

// Install gives a partition its settings, and creates it if need be. Later calls on it wait for that to be durable.
// A subscription's topic must have been installed before it.
func (b *Broker) Install(ctx context.Context, ref message.QueueRef, settings queue.Settings) (*Queue, error) {
	if err := b.prepareKey(ctx, settings.Encrypted); err != nil {
		return nil, err
	}
	b.catalog.creating.Lock()
	q := b.catalog.find(ref.Tenant, ref.Name)
	if q == nil {
		defer b.catalog.creating.Unlock()
		if err := b.Ready(); err != nil {
			return nil, err
		}
		topic, err := b.topicFor(ref.Tenant, &settings)
		if err != nil {
			return nil, err
		}
		return b.add(ref, settings, topic), nil
	}
	b.catalog.creating.Unlock()
	if q.ref.ID != ref.ID {
		return nil, fault.New(fault.Conflict, "the store holds an earlier queue named %q, which the catalog does not know", ref.Name)
	}
	_, err := q.begin(ctx, func(now message.Time, ch *journal.Change) error {
		q.configure(now, settings, ch)
		q.schedules.release()
		return nil
	})
	return q, err
}

// Uninstall deletes a partition, if the broker has it. Unlike Delete it ends even an erasure, since the cluster has already
// deleted the queue.
func (b *Broker) Uninstall(ctx context.Context, id message.QueueID) error {
	if q := b.catalog.findID(id); q != nil {
		return q.delete(ctx, true)
	}
	return nil
}

// Await waits until a receive is worth trying, and reports whether it is. It leases nothing,
// so a long poll can wait on many partitions and then receive from only one.
func (q *Queue) Await(ctx context.Context, wait time.Duration) (worth bool, err error) {
	var place *list.Element
	woken := make(chan struct{})
	err = q.doWith(ctx, queue.CatchUpExpiry, func(message.Time, *journal.Change) error {
		if worth = q.state.Deliverable() && q.leaseRoom() > 0; !worth {
			place = q.waiters.PushBack(woken)
		}
		return nil
	})
	switch {
	case place == nil:
		return worth, err
	case err != nil:
		q.leave(place)
		return false, err
	}
	return q.await(ctx, place, woken, wait), nil
}
