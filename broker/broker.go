// Package broker carries out every operation on queues, once for all the APIs.
//
// Invariant: a caller learns of a change only after the commit that holds it is durable. An operation locks
// its queue, applies its change in memory, appends the change's records to the journal, unlocks, and waits
// for that commit. A read waits for the queue's latest commit too. The one exception is a lease that a durable
// reservation covers: see reserve.go. The mover learns what it may reclaim only from a durable checkpoint.
//
// Start with queue.go, which has the steps that every operation takes, and then send.go, receive.go and settle.go.
// Package queue decides what an operation does, journal makes it durable, and blockcache and mover supply the bodies.
//
// Locks are taken in this order: the start of a job or schedules.sending, the journal's checkpoint, catalog.creating,
// queues by id, topics by id, catalog.outboxing, the registry of jobs, then any one of the rest.
package broker

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tierq/tierq/broker/alias"
	"github.com/tierq/tierq/broker/blockcache"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

// The limits of one call.
const (
	MaxBatch        = queue.MaxBatch
	MaxMessageBytes = queue.MaxMessageBytes
	MaxBatchBytes   = 16 << 20
	MaxWait         = queue.MaxWait
)

// DefaultTenant owns the queues of a server that has no credentials.
const DefaultTenant = "default"

// Config is what a broker needs. It does not own the stores.
type Config struct {
	Hot       *hot.Store
	DB        *rocks.DB
	Mover     *mover.Mover
	Defaults  queue.Settings            // of a new queue
	Memory    *memory.Accountant        // shared by the brokers of a node; nil: one of its own
	Quotas    func(tenant string) Quota // called for every send
	Ledger    Ledger                    // if set, counts the bytes of tenants and of partitioned queues, which other brokers also hold
	Admit     func(bytes int) bool      // whether the disk has room for a send; nil: always
	AsideDirs []string                  // where old copies of messages lie that no store tracks
	Committed func(took time.Duration)  // if set, is told of each commit
	NewRouter func(*Broker) Router      // nil: this broker has all the queues of the server
	Claimed   *journal.Claimed          // nil: Open claims the hot store itself
	Now       func() time.Time
	Log       *slog.Logger

	// HoldSchedules keeps a recovered queue from sending ticks until Install, since its schedules may have changed meanwhile.
	HoldSchedules bool
}

// Broker serves the queues of one store.
type Broker struct {
	config           Config
	log              *slog.Logger
	index            *index.State
	mover            *mover.Mover
	clock            *clock
	journal          *journal.Journal
	dirty            dirtyQueues
	recovered        bool // set before the mover, or any other goroutine, can ask for a checkpoint
	catalog          catalog
	router           Router
	jobs             *jobs.Manager
	backfill         alias.Backfill
	cache            *blockcache.Cache
	receipts         receiptCodec
	memory           *memory.Account
	expiry           expirySchedule
	scheduleWorkers  scheduleWorkers
	failingSchedules sync.Map // a health.Finding for each *Queue that has one
	damage           chan damage
	transfers        *semaphore.Weighted
	backgroundMoves  *semaphore.Weighted // of dead letters, and of what forwarders have waiting
	backfills        *semaphore.Weighted
	ledger           ledger

	running   context.Context // ends with Close
	stop      context.CancelFunc
	workers   sync.WaitGroup
	draining  chan struct{}
	drainOnce sync.Once
}

// Open recovers the queues and starts the background work.
func Open(ctx context.Context, config Config) (*Broker, error) {
	b, err := OpenIdle(ctx, config)
	if err != nil {
		return nil, err
	}
	b.workers.Go(b.expiryLoop)
	b.workers.Go(func() { b.router.Run(b.running) })
	b.jobs.Resume()
	return b, nil
}

// OpenIdle is Open for a store that is being put together. It runs no job or schedule, and passes no message on unless it is told to.
func OpenIdle(ctx context.Context, config Config) (*Broker, error) {
	b := newBroker(config)
	if err := b.recover(ctx); err != nil {
		b.stop()
		err = errors.Join(err, b.journal.Close())
		b.memory.Close()
		return nil, err
	}
	b.workers.Go(func() { b.journal.CheckpointLoop(b.running) })
	b.workers.Go(func() { b.mover.Run(b.running) })
	return b, nil
}

func newBroker(config Config) *Broker {
	config = config.withDefaults()
	account := config.Memory.Open()
	b := &Broker{
		config: config, log: config.Log, memory: account, index: index.NewStateWithin(config.DB, account), mover: config.Mover,
		clock: newClock(config.Now, config.Log), cache: blockcache.New(account, maxBlockBytes),
		damage: make(chan damage, damageBacklog), draining: make(chan struct{}), backfills: semaphore.NewWeighted(maxBackfills),
		transfers: semaphore.NewWeighted(maxTransfers), backgroundMoves: semaphore.NewWeighted(maxTransfers / 2),
	}
	b.running, b.stop = context.WithCancel(context.Background())
	b.catalog.init()
	b.expiry.init()
	b.journal = journal.New(journal.Config{
		Hot: config.Hot, Index: b.index, Memory: account, Snapshot: b.snapshot, Stored: b.mover.TrackHotBlocks,
		Committed: config.Committed, Now: b.clock.now, Log: b.log,
	})
	b.router = config.NewRouter(b)
	b.jobs = b.newJobManager()
	return b
}

func (c Config) withDefaults() Config {
	const defaultPool, defaultJournal = 96 << 20, 16 << 20
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Quotas == nil {
		c.Quotas = func(string) Quota { return Quota{} }
	}
	if c.NewRouter == nil {
		c.NewRouter = func(b *Broker) Router { return localRouter{b} }
	}
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	if c.Memory == nil {
		c.Memory = memory.New(defaultPool, defaultJournal)
	}
	if c.Defaults.MaxMessageBytes == 0 {
		c.Defaults = queue.DefaultSettings()
	}
	return c
}

// Drain ends every long poll and export, and keeps later ones from waiting. All other calls go on working.
func (b *Broker) Drain() { b.drainOnce.Do(func() { close(b.draining) }) }

// Draining is closed once Drain has been called.
func (b *Broker) Draining() <-chan struct{} { return b.draining }

// Close stops the background work and writes a last checkpoint, which only makes the next start quicker.
func (b *Broker) Close() (err error) {
	const patience = 10 * time.Second
	b.Drain()
	b.stop()
	b.jobs.Wait()
	b.workers.Wait()
	b.cache.Close()
	defer b.memory.Close()
	if b.Err() == nil && b.journal.Committing() == nil {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		b.unreserveAll()
		err = b.journal.Checkpoint(ctx)
	}
	return errors.Join(err, b.journal.Close())
}

// Ready says why calls are being refused, or returns nil.
func (b *Broker) Ready() error { return b.journal.Ready() }

// Findings reports what is wrong with commits, checkpoints and schedules. It never waits.
func (b *Broker) Findings() []health.Finding {
	return slices.Concat(b.journal.Findings(), b.scheduleFindings())
}

// Failed is closed after a storage fault that the broker cannot carry on from.
func (b *Broker) Failed() <-chan struct{} { return b.journal.Failed() }

// Err is the storage fault that closed Failed, or nil.
func (b *Broker) Err() error { return b.journal.Err() }

// RunPending does at once all the background work that is due, for a test that has moved the clock.
func (b *Broker) RunPending(ctx context.Context) error {
	for _, q := range b.catalog.all() {
		q.sendDueTicks(ctx)
		if err := q.catchUp(ctx); err != nil && !errors.Is(err, fault.ErrDeleted) {
			return err
		}
	}
	return b.mover.CatchUp(ctx)
}
