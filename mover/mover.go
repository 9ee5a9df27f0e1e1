package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/warm"
)

var (
	// ErrFull means the hot tier had no room for a send in time.
	ErrFull = errors.New("the hot tier is full")
	// ErrGone means that no tier holds the message.
	ErrGone = errors.New("no tier holds the message")
	// ErrNoRoom means that a move was not begun, because its copy would have filled the disk further.
	ErrNoRoom = errors.New("too little free disk")
)

// FreeSpaceFunc says how many bytes are free on a tier's disk, and whether that is too few to store more.
type FreeSpaceFunc func(message.Tier) (free int64, low bool)

// Config is what a Mover works with.
type Config struct {
	Hot     *hot.Store
	DB      *rocks.DB
	Archive *cold.Archive
	// Policy holds the server's defaults; a zero field takes DefaultPolicy's.
	// HotBytes and WarmBytes are budgets for all queues together.
	Policy    message.TierPolicy
	Now       func() time.Time // nil: the real clock
	Log       *slog.Logger     // nil: silent
	FreeSpace FreeSpaceFunc    // nil: the disks are never low
	Load      *Load            // shared by the movers of one node; nil: this mover is the only one
	// Hook, if set, is called at each Step. An error abandons the move there, as a crash would.
	Hook func(Step) error
}

// Owner is whoever decides which messages are still wanted.
type Owner interface {
	// Checkpoint makes the queues' state durable, and passes fresh Views to Observe before it returns.
	Checkpoint(ctx context.Context) error
	// Damaged reports wanted messages that a move could not read. It must not block.
	Damaged(*message.DamageError)
}

// Mover owns the location of every stored message. Its methods may be called
// concurrently once Recover has returned.
type Mover struct {
	hot       *hot.Store
	db        *rocks.DB
	warm      *warm.Store
	archive   *cold.Archive
	index     *index.Ranges
	policy    policy
	clock     func() time.Time
	log       *slog.Logger
	hook      func(Step) error
	freeSpace FreeSpaceFunc
	owner     Owner
	inherited []string // the files that had intents at the start

	// Locks, in the order in which they are taken. Nobody holds both hotLock and maintenanceLock.
	pinLock         ctxLock    // held while archive files must not be deleted
	hotLock         ctxLock    // held to take blocks out of Redis
	maintenanceLock ctxLock    // held to change or delete warm and cold ranges
	commitMu        sync.Mutex // held from an index write until memory agrees with it

	mu        sync.Mutex // guards the fields below; never held across I/O
	queues    map[message.QueueID]*queueState
	warmBytes int64
	nextDue   *dueTimes // cached by earliestDue; nil after any change to what a queue has in hot or warm, or to its policy
	deletions int64     // queues deleted since the start

	budget          *budget
	hotWork         *worklist
	maintenanceWork *worklist
	recompressWork  *worklist // queues that may have verbatim blocks, each due when its oldest reaches verbatimAge
	load            *Load
	moveLog         *moveLog
	deleted         deletedSpace
	filesPinned     atomic.Bool // WithFilesPinned is running
	intentsPending  atomic.Bool // the index may hold intents of abandoned moves
}

// New returns a Mover. Call Recover before anything else.
func New(c Config) *Mover {
	m := &Mover{
		hot: c.Hot, db: c.DB, warm: warm.New(c.DB), archive: c.Archive, index: index.NewRanges(c.DB),
		policy: serverPolicy(c.Policy), clock: c.Now, hook: c.Hook, freeSpace: c.FreeSpace,
		log:     cmp.Or(c.Log, slog.New(slog.DiscardHandler)),
		pinLock: newCtxLock(), hotLock: newCtxLock(), maintenanceLock: newCtxLock(),
		queues:  map[message.QueueID]*queueState{},
		hotWork: newWorklist(), maintenanceWork: newWorklist(), recompressWork: newWorklist(), moveLog: newMoveLog(),
		load: cmp.Or(c.Load, new(Load)),
	}
	if m.freeSpace == nil {
		m.freeSpace = func(message.Tier) (int64, bool) { return math.MaxInt64, false }
	}
	if m.clock == nil {
		m.clock = time.Now
	}
	m.budget = &budget{limit: m.policy.HotBytes, onPressure: m.hotWork.wake}
	return m
}

// Recover learns what the tiers hold, without reading any message. There must be a View for every queue that exists: whatever is
// stored for any other queue is deleted.
func (m *Mover) Recover(ctx context.Context, owner Owner, views []View) error {
	if err := ValidatePolicy(m.policy.TierPolicy); err != nil {
		return err
	}
	layouts, err := m.index.Layouts()
	if err != nil {
		return err
	}
	refs, err := m.hot.Refs(ctx)
	if err != nil {
		return fmt.Errorf("list hot blocks: %w", err)
	}
	if m.inherited, err = m.index.Intents(intentsPage); err != nil {
		return err
	}
	m.owner = owner
	m.loadArchiveRun()
	m.load.note(m.now(), busyBytes) // start out busy, since clients have probably been waiting
	m.intentsPending.Store(true)
	m.Observe(views...)
	m.TrackHotBlocks(refs...)
	m.restore(layouts, views)
	return m.hotLock.hold(ctx, func() error { return m.dropFinished(ctx, m.allQueues()) })
}

// restore takes in the stored layouts, and treats the queues that have no View as deleted.
func (m *Mover) restore(layouts map[message.QueueID]index.Layout, views []View) {
	live := make(map[message.QueueID]bool, len(views))
	for _, v := range views {
		live[v.Queue.ID] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, layout := range layouts {
		q := m.ensureQueue(id)
		q.stored, q.scanAll, q.mergeDue = layout, true, true
		m.warmBytes, m.nextDue = m.warmBytes+layout.WarmBytes, nil
		m.maintenanceWork.addNow(q)
		if layout.WarmBytes > 0 {
			m.recompressWork.add(q, m.now().Add(verbatimAge))
		}
	}
	for id, q := range m.queues {
		if !live[id] {
			m.observe(q, View{Queue: message.QueueRef{ID: id}, Deleted: true})
		}
	}
}

// Run does the background work. It returns once ctx has ended and the workers have stopped.
func (m *Mover) Run(ctx context.Context) {
	var workers sync.WaitGroup
	workers.Go(func() { m.runHot(ctx) })
	workers.Go(func() { m.runMaintenance(ctx) })
	workers.Go(func() { m.runCompaction(ctx) })
	workers.Wait()
}

// Move returns once everything sent to a queue before the call is in the given tier or a colder one.
func (m *Mover) Move(ctx context.Context, id message.QueueID, to message.Tier) error {
	if to == message.Hot {
		return nil
	}
	if err := m.checkpoint(ctx); err != nil {
		return err
	}
	q := m.queue(id)
	if q == nil {
		return nil
	}
	below := m.snapshot(q).view.Next
	err := m.demoteChosen(ctx, []*queueState{q}, func(s snapshot) demotion {
		return demotion{from: s, blocks: s.refs[:refsBelow(s.refs, below)]}
	})
	if err != nil || to == message.Warm {
		return err
	}
	return m.maintainFully(ctx, q, maintenanceOptions{archiveBelow: below})
}

// CatchUp does all reclaiming and every move that is due, without the pauses and delays of the background workers.
func (m *Mover) CatchUp(ctx context.Context) error {
	if err := m.checkpoint(ctx); err != nil {
		return err
	}
	errs := []error{m.demoteDue(ctx, m.allQueues(), true), m.enforceHotBudget(ctx), m.resolveIntents(ctx)}
	for _, q := range m.allQueues() {
		if err := ctx.Err(); err != nil {
			return err
		}
		errs = append(errs, m.maintainFully(ctx, q, maintenanceOptions{rewriteNow: true}))
	}
	for more := true; more; {
		more = m.enforceWarmBudget(func(q *queueState, o maintenanceOptions) bool {
			moved, err := m.maintainOnce(ctx, q, o)
			errs = append(errs, err)
			return moved && err == nil
		})
	}
	return errors.Join(append(errs, m.recompressAll(ctx), m.setAsideOrphans(ctx), m.compactAllDeleted(ctx))...)
}

func (m *Mover) checkpoint(ctx context.Context) error {
	if err := m.owner.Checkpoint(ctx); err != nil {
		return fmt.Errorf("checkpoint before moving: %w", err)
	}
	return nil
}

func (m *Mover) now() message.Time { return message.TimeOf(m.clock()) }

func (m *Mover) allQueues() []*queueState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.queues))
}

// largestFirst lists the queues that have bytes in a tier, starting with the one that has most.
func (m *Mover) largestFirst(tier message.Tier) []*queueState {
	type sized struct {
		queue *queueState
		bytes int64
	}
	var all []sized
	m.mu.Lock()
	for _, q := range m.queues {
		if bytes := q.layout().Bytes[tier]; bytes > 0 {
			all = append(all, sized{q, bytes})
		}
	}
	m.mu.Unlock()
	slices.SortFunc(all, func(a, b sized) int { return cmp.Compare(b.bytes, a.bytes) })
	queues := make([]*queueState, len(all))
	for i, s := range all {
		queues[i] = s.queue
	}
	return queues
}

// A ctxLock is a lock that is granted in order of arrival. A caller stops waiting for it when its context ends.
type ctxLock chan struct{}

func newCtxLock() ctxLock { return make(ctxLock, 1) }

func (l ctxLock) hold(ctx context.Context, work func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}
