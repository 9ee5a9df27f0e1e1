package broker

import (
	"context"

	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// Router connects a broker to all the queues of its server, some of which other brokers may have.
// It decides where dead letters, redrives and replays go, and which stores an erasure visits.
type Router interface {
	jobs.Router
	// Destination returns where to append messages for the named queue: that queue, or the queue of an Outbox bound for it.
	// It returns nil if there is no such queue. It never waits, since the caller may have a queue locked.
	Destination(tenant, name string) *Queue
	// Forward tries for a short while to empty an outbox.
	Forward(ctx context.Context, o *Outbox) error
	// Stats describes the whole of the queue or topic with a stored name. They are zero if there is none.
	Stats(ctx context.Context, tenant, name string) (Stats, error)
	// Run does the router's background work until ctx ends.
	Run(ctx context.Context)
}

// localRouter is the Router of a broker that has every queue, and so needs no outbox.
type localRouter struct{ b *Broker }

func (r localRouter) Destination(tenant, name string) *Queue {
	if message.KindOf(name) != message.KindQueue {
		return nil
	}
	return r.b.catalog.find(tenant, name)
}

func (r localRouter) Settings(tenant, name string) *queue.Settings {
	if q := r.b.catalog.find(tenant, name); q != nil {
		return q.settings.Load()
	}
	return nil
}

func (r localRouter) Stats(ctx context.Context, tenant, name string) (Stats, error) {
	q := r.b.catalog.find(tenant, name)
	if q == nil {
		return Stats{}, nil
	}
	info, err := q.Info(ctx)
	return info.Stats, err
}

func (r localRouter) Stores(context.Context, jobs.Job) ([]jobs.Store, error) {
	return []jobs.Store{r.b.jobs.Store}, nil
}

func (localRouter) FlushOutboxes(context.Context, string, string) error { return nil }
func (localRouter) Forward(context.Context, *Outbox) error              { return nil }
func (localRouter) Run(context.Context)                                 {}
