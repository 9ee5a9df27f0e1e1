package broker

import (
	"context"
	"iter"

	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

func (b *Broker) newJobManager() *jobs.Manager {
	return jobs.New(b.running, jobs.Config{
		Catalog: jobCatalog{b}, Journal: b.journal, Router: b.router, Backfill: &b.backfill,
		CheckRoom: b.checkRoom, Now: b.clock.now, Draining: b.draining, Log: b.log,
		Hot: b.config.Hot, DB: b.config.DB, Mover: b.mover, EvictCache: b.cache.Forget, AsideDirs: b.config.AsideDirs,
	})
}

// JobManager has the broker's jobs. A Queue's own methods start them.
func (b *Broker) JobManager() *jobs.Manager { return b.jobs }

// jobCatalog implements jobs.Catalog.
type jobCatalog struct{ b *Broker }

func (c jobCatalog) ByID(id message.QueueID) jobs.Queue { return accessTo(c.b.catalog.findID(id)) }

func (c jobCatalog) Destination(tenant, name string) jobs.Queue {
	return accessTo(c.b.router.Destination(tenant, name))
}

func (c jobCatalog) OfTenant(tenant, after string) iter.Seq[jobs.Queue] {
	return func(yield func(jobs.Queue) bool) {
		c.b.queuesOf(tenant, "", after)(func(q *Queue) bool { return yield(access{q}) })
	}
}

// access gives the packages jobs, scan and alias the primitives that need a queue's lock. jobs.Queue documents each method.
type access struct{ q *Queue }

func accessTo(q *Queue) jobs.Queue {
	if q == nil {
		return nil
	}
	return access{q}
}

func (a access) Ref() message.QueueRef    { return a.q.ref }
func (a access) LogID() message.QueueID   { return a.q.LogID() }
func (a access) Settings() queue.Settings { return a.q.Settings() }
func (a access) IsOutbox() bool           { return a.q.outbox != nil }
func (a access) SaveJob(j jobs.Job)       { a.q.jobs = append(a.q.jobs, j) }

func (a access) Do(ctx context.Context, op scan.Op) error {
	return a.q.do(ctx, func(now message.Time, _ *journal.Change) error { return op(now, a.q.state) })
}

func (a access) Begin(ctx context.Context, op scan.Op) (wait func() error, err error) {
	commit, err := a.q.begin(ctx, func(now message.Time, _ *journal.Change) error { return op(now, a.q.state) })
	return func() error { return a.q.b.journal.Wait(ctx, commit) }, err
}

func (a access) Peek(read func(*queue.Queue)) {
	a.q.mu.Lock()
	defer a.q.mu.Unlock()
	read(a.q.state)
}

func (a access) ReleaseHolds(seqs []message.Seq) { a.q.undo(func() { a.q.state.ReleaseHolds(seqs) }) }

func (a access) ReadBlock(ctx context.Context, seq message.Seq, horizon message.Horizon, hint mover.ReadHint) (message.Block, error) {
	if cached := a.q.b.cache.Peek(a.q.LogID(), seq); cached != nil {
		return cached.Block, nil
	}
	block, err := a.q.load(ctx, seq, horizon, allowance{}, hint)
	if err != nil {
		err = a.q.explainMiss(seq, err)
	}
	return block, err
}

func (a access) Read(ctx context.Context, seqs []message.Seq) ([]*message.Message, damage, error) {
	return a.q.readMany(ctx, seqs, message.Horizon{}, budget{bytes: transferBytes})
}

func (a access) Partner(role, name string) (jobs.Queue, error) {
	partner, err := a.q.partner(role, name)
	return accessTo(partner), err
}
