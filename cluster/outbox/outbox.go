// Package outbox carries dead letters, redrives, replays and forwarders' messages from one shard to queues on any shard.
//
// Invariant: a message reaches its target exactly once. No commit spans two shards, so that takes three steps:
//
//  1. One commit moves the messages to a broker.Outbox, a hidden queue of this shard that is bound for the target.
//  2. The target takes them in order, and in the same commit records the last sequence number taken from that outbox.
//  3. The outbox removes them.
//
// After any failure steps 2 and 3 are repeated, and the target's record keeps it from taking a message twice.
package outbox

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

const (
	// forwardTimeout is how long a caller waits for its messages to arrive. After that they follow in the background.
	forwardTimeout = 2 * time.Second
	// drainingTimeout applies during a handover, which waits for the caller and may be why the target does not answer.
	drainingTimeout = 500 * time.Millisecond
	retryInterval   = 250 * time.Millisecond
)

// Cluster reaches the queues of every shard.
type Cluster interface {
	// Find takes a stored name of any kind, and returns nil settings if nothing has it. It never waits.
	Find(tenant, name string) (message.QueueID, *queue.Settings)
	// Deliver has the partitions of a queue Take the messages. It fails with NoQueue if that queue has been deleted.
	Deliver(ctx context.Context, to message.QueueRef, from message.QueueID, messages []message.Message) error
	// Stats and Stores are those of broker.Router.
	Stats(ctx context.Context, tenant, name string) (broker.Stats, error)
	Stores(ctx context.Context, j jobs.Job) ([]jobs.Store, error)
}

// Router is the broker.Router of one shard. It sends every message through an outbox, even to a queue of the same shard.
type Router struct {
	Cluster
	Broker *broker.Broker
	Log    *slog.Logger

	senders sync.Map // of an outbox's message.QueueID to *sender
}

type sender struct {
	busy    chan struct{} // has a value while the outbox is being emptied, which keeps the messages in order
	warning rate.Sometimes
}

func (r *Router) senderOf(o *broker.Outbox) *sender {
	s, _ := r.senders.LoadOrStore(o.ID, &sender{busy: make(chan struct{}, 1), warning: rate.Sometimes{Interval: time.Minute}})
	return s.(*sender)
}

// Settings implements broker.Router.
func (r *Router) Settings(tenant, name string) *queue.Settings {
	_, settings := r.Find(tenant, name)
	return settings
}

// Destination implements broker.Router.
func (r *Router) Destination(tenant, name string) *broker.Queue {
	id, settings := r.Find(tenant, name)
	if settings == nil || message.KindOf(name) != message.KindQueue {
		return nil
	}
	return r.Broker.OutboxFor(message.QueueRef{ID: id, Tenant: tenant, Name: name}, settings)
}

// Forward implements broker.Router.
func (r *Router) Forward(ctx context.Context, o *broker.Outbox) error {
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	go func() {
		select {
		case <-r.Broker.Draining():
			time.AfterFunc(drainingTimeout, cancel)
		case <-ctx.Done():
		}
	}()
	return r.empty(ctx, o)
}

// FlushOutboxes implements broker.Router.
func (r *Router) FlushOutboxes(ctx context.Context, tenant, name string) error {
	for _, o := range r.Broker.Outboxes() {
		if o.Target.Tenant != tenant || name != "" && o.Target.Name != name {
			continue
		}
		if err := r.empty(ctx, o); err != nil {
			return fault.Transient(fault.Unavailable, "messages are still on their way", err)
		}
	}
	return nil
}

// Run empties the outboxes that their callers did not.
func (r *Router) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for running := true; running; running = await.Pause(ctx, retryInterval, nil) {
		for _, o := range r.Broker.Outboxes() {
			if (o.Len() > 0 || r.targetDeleted(o)) && len(r.senderOf(o).busy) == 0 {
				workers.Go(func() { _ = r.empty(ctx, o) }) // empty logs its own failure
			}
		}
	}
}

func (r *Router) targetDeleted(o *broker.Outbox) bool {
	id, _ := r.Find(o.Target.Tenant, o.Target.Name)
	return id != o.Target.ID
}

// empty forwards all the messages of an outbox, or deletes the outbox if its target has been deleted.
func (r *Router) empty(ctx context.Context, o *broker.Outbox) (err error) {
	s := r.senderOf(o)
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for more := true; more && err == nil; {
		if !r.targetDeleted(o) {
			more, err = o.Pop(ctx, func(messages []message.Message) error { return r.Deliver(ctx, o.Target, o.ID, messages) })
		} else if err = o.Delete(ctx); err == nil {
			err = fault.ErrDeleted
		}
	}
	if errors.Is(err, fault.ErrDeleted) {
		r.senders.Delete(o.ID)
		return nil
	}
	if err != nil && ctx.Err() == nil {
		s.warning.Do(func() { r.Log.Warn("messages wait to go to another queue", "queue", o.Target.String(), "error", err) })
	}
	return err
}

// Pending counts the messages in a broker's outboxes.
func Pending(b *broker.Broker) (n int64) {
	for _, o := range b.Outboxes() {
		n += o.Len()
	}
	return n
}
