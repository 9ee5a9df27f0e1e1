package broker

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// maxUnwritten is how many changed table rows a queue may hold in memory before it waits for a checkpoint.
const maxUnwritten = 150_000

// Queue is one queue. It stays the same queue if another later takes its name.
type Queue struct {
	b        *Broker
	ref      message.QueueRef
	tenant   *tenant
	outbox   *outbox                        // nil for an ordinary queue
	pace     atomic.Pointer[rate.Limiter]   // nil without a rate quota
	settings atomic.Pointer[queue.Settings] // a copy to read without the lock
	due      atomic.Int64                   // when keepHouse should next visit, or zero

	mu          sync.Mutex // guards the rest; never held while waiting for a commit or a body
	state       *queue.Queue
	tables      *index.Tables
	pending     <-chan struct{} // the commit with the latest change
	deleted     bool
	counted     int // its share of Broker.leases
	lastReceive message.Time
	waiters     list.List // of chan struct{}: the long polls, oldest first
	alarm       *time.Timer
	alarmAt     message.Time
	surveyed    surveyed
}

func (b *Broker) newQueue(ref message.QueueRef) *Queue {
	tables := b.index.Tables(ref.ID)
	return &Queue{b: b, ref: ref, outbox: outboxOf(ref), tables: tables, state: queue.New(tables)}
}

// Ref is the queue's identity.
func (q *Queue) Ref() message.QueueRef { return q.ref }

// Settings returns the current settings. Their maps must not be changed.
func (q *Queue) Settings() queue.Settings { return *q.settings.Load() }

func (q *Queue) publishSettings() {
	settings := q.state.Settings
	q.settings.Store(&settings)
	q.setRate(settings.Quota)
}

// operation reads or changes a locked queue. One that fails must have changed nothing.
type operation func(now message.Time, ch *change) error

// do runs op and returns once all that it saw and did is durable.
func (q *Queue) do(ctx context.Context, op operation) error {
	done, err := q.begin(ctx, op)
	if waitErr := q.b.journal.wait(ctx, done); waitErr != nil {
		return waitErr
	}
	return err
}

// begin runs op, with the state brought up to the present, and returns the commit to wait on.
func (q *Queue) begin(ctx context.Context, op operation) (<-chan struct{}, error) {
	for {
		if err := q.b.Ready(); err != nil {
			return nil, err
		}
		q.mu.Lock()
		if at := q.b.clock.instant(); q.deleted || q.advance(at) {
			defer q.mu.Unlock()
			if q.deleted {
				return q.pending, q.gone()
			}
			var ch change
			err := op(at.Now, &ch)
			q.b.commit(&ch, q)
			return q.pending, err
		}
		q.b.commit(new(change), q)
		crowded := q.tables.Unwritten() >= maxUnwritten
		q.mu.Unlock()
		if !crowded {
			continue
		}
		if err := q.b.checkpoint(ctx); err != nil {
			return nil, &Error{Code: Unavailable, Detail: "storage is not keeping up; nothing was changed", RetryAfter: time.Second, Err: err}
		}
	}
}

// advance applies the clock. It stops early to let a checkpoint in, when a great deal falls due at once.
func (q *Queue) advance(at queue.Instant) (finished bool) {
	const ticksPerLock = 16
	for i := 0; i < ticksPerLock && q.tables.Unwritten() < maxUnwritten; i++ {
		if q.tables.Err() != nil || !q.state.RetryStranded(at.Now, q.lacksDeadLetterQueue) && !q.state.Advance(at) {
			return true
		}
	}
	return false
}

// undo runs a change that only gives messages back, so it is taken even while commits are stalled.
func (q *Queue) undo(op func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.deleted {
		op()
		q.b.commit(new(change), q)
	}
}

func (q *Queue) catchUp(ctx context.Context) error {
	_, err := q.begin(ctx, func(message.Time, *change) error { return nil })
	return err
}

func (q *Queue) gone() error {
	err := NoSuchQueue(q.ref.Name)
	err.Err = errDeleted
	return err
}

// commit adds ch, with what the locked queues have recorded, to the open commit.
func (b *Broker) commit(ch *change, queues ...*Queue) {
	for _, q := range queues {
		if records := q.state.TakeChanges(); len(records) > 0 {
			ch.queues = append(ch.queues, q)
			ch.add(entry{Queue: q.ref.ID, Applied: q.state.Applied, Records: records})
		}
		if err := q.tables.Err(); err != nil {
			// The records may rest on a row that was not read. They never reach the journal.
			b.fail(err)
			q.pending = make(chan struct{})
			return
		}
	}
	var done <-chan struct{}
	if ch.job != nil {
		done = b.jobs.commit(ch, b.journal)
	} else if len(ch.records) > 0 {
		done = b.journal.add(ch)
	}
	for _, q := range queues {
		if done != nil {
			q.pending = done
		}
		q.afterChange()
	}
}

func (q *Queue) afterChange() {
	inFlight := q.state.InFlight()
	if q.deleted {
		inFlight = 0
		q.bookFlow()
		q.b.catalog.remove(q, q.pending)
	}
	if inFlight != q.counted {
		q.b.leases.Add(int64(inFlight - q.counted))
		q.counted = inFlight
	}
	q.wakeWaiters()
	due := q.state.Due(false)
	if q.waiters.Len() > 0 && q.state.Deliverable() {
		due = q.b.clock.now() // the polls may lack only leases, which another queue frees without telling them
	}
	q.due.Store(int64(due))
}

// keepHouse applies the clock to queues that nobody is calling, so that expiry frees their space.
func (b *Broker) keepHouse() {
	const every = 250 * time.Millisecond
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-b.running.Done():
			return
		case damage := <-b.damage:
			if q := b.catalog.findID(damage.Queue); q != nil {
				q.setAside(damage)
			}
		case <-ticker.C:
			now := int64(b.clock.now())
			for _, q := range b.catalog.all() {
				if due := q.due.Load(); due != 0 && due <= now {
					_ = q.catchUp(b.running) // what failed is still due next time
				}
			}
		}
	}
}
