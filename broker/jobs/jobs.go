// Package jobs does the long work on a queue: redrive, replay, deletion, erasure, encryption and export.
//
// Invariant: a job's progress is in the same commit as its effects, so after a restart the job resumes without
// repeating or missing a message. A job's record changes only while its queue is locked, and a queue runs one job at
// a time. An export is the exception: it changes nothing, and lasts only as long as its caller's request.
package jobs

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync"

	"github.com/tierq/tierq/broker/alias"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

// Queue is what a job needs of a queue.
type Queue interface {
	scan.Queue
	Settings() queue.Settings
	// IsOutbox reports whether the queue only holds messages that are on their way to another.
	IsOutbox() bool
	// Subscriptions lists a topic's subscriptions and forwarders. Any other queue has none.
	Subscriptions() []Queue
	// Withdraw ends messages in a subscription, whether or not it has pulled them, and returns those that it had.
	// A dry run ends none. It does not wait for its commit.
	Withdraw(ctx context.Context, seqs []message.Seq, dryRun bool) (had []message.Seq, err error)
	// SaveJob adds a job's record to the commit of the Op or Route.Commit that calls it.
	SaveJob(j Job)
	// RewriteErrors has the next checkpoint store the errors of nacks again, and so encrypt them.
	RewriteErrors(ctx context.Context) error
	// ReleaseHolds gives held messages back. It works even while commits are stalled.
	ReleaseHolds(seqs []message.Seq)
	// Read returns a prefix of seqs that fits in a few megabytes, with nil for a message that has ended. It stops at damage.
	Read(ctx context.Context, seqs []message.Seq) ([]*message.Message, *message.DamageError, error)
	// Partner returns where to append messages that move to the named queue. The error calls that queue by its role.
	Partner(role, name string) (Queue, error)
	// Transfer moves held messages in order. A message that is not moved stays held, unless it is damaged.
	Transfer(ctx context.Context, seqs []message.Seq, r Route) error
	// Copy appends kept messages to target, within its quotas. At damage it stops, and returns the rest of seqs.
	Copy(ctx context.Context, seqs []message.Seq, target Queue, r Route) ([]message.Seq, *message.DamageError, error)
}

// Route says how messages go to other queues. Both functions run while the source queue is locked.
type Route struct {
	// Rewrite turns a copy of a message into the one to append, and returns its target. A nil target skips the message.
	Rewrite func(m *message.Message) (Queue, error)
	// Commit changes the source in the same commit that appends the messages. An error cancels the append.
	Commit func(state *queue.Queue, seqs []message.Seq) error
}

// Catalog finds the broker's queues. A queue that does not exist is nil.
type Catalog interface {
	ByID(id message.QueueID) Queue
	// OfTenant yields the queues and outboxes whose names sort after the given one, in order.
	OfTenant(tenant, after string) iter.Seq[Queue]
	// Destination returns where to append messages for the named queue: that queue, or an outbox bound for it.
	Destination(tenant, name string) Queue
}

// Router reaches all the queues of the server, which in a cluster has many brokers.
type Router interface {
	// Settings returns those of the named queue, or nil if there is no such queue. It never waits.
	Settings(tenant, name string) *queue.Settings
	// FlushOutboxes returns once the messages on their way to the named queue have arrived. An empty name means any queue.
	FlushOutboxes(ctx context.Context, tenant, name string) error
	// Stores lists every store that an erasure must visit, starting with those of the job's own queue.
	Stores(ctx context.Context, j Job) ([]Store, error)
}

// Config is what the jobs need of their broker.
type Config struct {
	Catalog   Catalog
	Journal   *journal.Journal
	Router    Router
	Backfill  *alias.Backfill
	CheckRoom func(bytes int) error // refuses to add to the backlog while the disk is nearly full
	Now       func() message.Time
	Draining  <-chan struct{} // closing it ends every export
	Log       *slog.Logger

	// An erasure clears these.
	Hot        *hot.Store
	DB         *rocks.DB
	Mover      *mover.Mover
	EvictCache func(message.QueueID)
	AsideDirs  []string // folders that may hold old copies of messages, which no store tracks
}

// Manager has the jobs of one broker.
type Manager struct {
	Registry Registry
	Store    *LocalStore

	config  Config
	running context.Context // ends when the broker closes
	exports exportLimit

	starting sync.Mutex // held from finding a job's queues free until the job is recorded
	mu       sync.Mutex // guards closed
	closed   bool
	workers  sync.WaitGroup
}

// New returns a Manager whose jobs run until ctx ends.
func New(ctx context.Context, config Config) *Manager {
	return &Manager{Store: &LocalStore{config: config, fences: map[fenceKey]*fence{}}, config: config, running: ctx}
}

// Resume restarts the jobs that were running when the broker last stopped.
func (m *Manager) Resume() {
	for _, j := range m.Registry.list(func(j Job) bool { return j.State == Running }) {
		if q := m.config.Catalog.ByID(j.QueueID); q != nil {
			m.launch(q, j)
		}
	}
}

func (m *Manager) launch(q Queue, j Job) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.workers.Go(func() { m.Runner(q).run(m.running, j) })
	}
}

// Wait returns once every job's goroutine has seen the end of the Manager's context. No job is launched afterwards.
func (m *Manager) Wait() {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	m.workers.Wait()
}

// Job returns one of a tenant's jobs.
func (m *Manager) Job(ctx context.Context, tenant, id string) (Job, error) {
	j, ok := m.Registry.get(id)
	if !ok || j.Tenant != tenant {
		return Job{}, NotFound(id)
	}
	return m.Registry.report(j), m.config.Journal.Flush(ctx)
}

// Jobs lists a tenant's jobs, newest first.
func (m *Manager) Jobs(ctx context.Context, tenant string) ([]Job, error) {
	list := m.Registry.list(func(j Job) bool { return j.Tenant == tenant })
	for i, j := range list {
		list[i] = m.Registry.report(j)
	}
	return list, m.config.Journal.Flush(ctx)
}

// ForgetJobs drops a tenant's finished jobs, so that a later tenant of the same name sees none of them.
func (m *Manager) ForgetJobs(ctx context.Context, tenant string) error {
	m.Registry.prune(tenant, 0)
	return m.config.Journal.Checkpoint(ctx)
}

// CancelJob stops a job if it is running. What the job has done stays done.
func (m *Manager) CancelJob(ctx context.Context, tenant, id string) (Job, error) {
	j, err := m.Job(ctx, tenant, id)
	if err != nil {
		return j, err
	}
	if j.Erasure != nil || j.Kind == KindEncrypt && j.State == Running {
		return j, ErasureMustFinish(j)
	}
	if q := m.config.Catalog.ByID(j.QueueID); q != nil {
		if err := m.Runner(q).end(ctx, id, context.Canceled); err != nil && !errors.Is(err, fault.ErrDeleted) {
			return j, err
		}
	}
	return m.Job(ctx, tenant, id)
}
