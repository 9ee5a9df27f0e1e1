package broker

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// Queue is one queue, topic or subscription. It stays the same queue if another later takes its name.
type Queue struct {
	jobs.Runner // provides the jobs, Count and Export

	b        *Broker
	ref      message.QueueRef
	tenant   *tenant
	log      *Queue                         // the queue that stores the messages and gives them their ids: this one, or a subscription's topic
	topic    *topic                         // nil unless it is a topic
	sub      *subscription                  // nil unless it is a subscription
	outbox   *Outbox                        // nil for an ordinary queue
	limiter  atomic.Pointer[rate.Limiter]   // nil without a rate quota
	settings atomic.Pointer[queue.Settings] // a copy to read without the lock
	lastSize atomic.Int64                   // the replySize of a recent message

	mu          queueLock // guards the rest; never held while waiting for a commit or a body
	state       *queue.Queue
	tables      *index.Tables
	pending     journal.Commit // the commit with the latest change
	jobs        []jobs.Job     // jobs' new records, which commit takes along with the state's records
	deleted     bool
	removed     bool // from the catalog, after its deletion
	dirty       bool // it is among the broker's dirty queues
	charged     charges
	tickAt      message.Time // its time in the broker's expiry schedule, or zero
	lastReceive message.Time
	waiters     list.List // of chan struct{}: the long polls, oldest first
	alarm       *time.Timer
	alarmAt     message.Time
	moves       deadLetterMoves
	reserved    reservations
	yield       yielding
	surveyed    surveyed
	schedules   *schedules // nil until it has one
}

func (b *Broker) newQueue(ref message.QueueRef) *Queue {
	tables := b.index.Tables(ref.ID)
	q := &Queue{b: b, ref: ref, tables: tables, state: queue.New(tables)}
	q.log, q.mu.owner, q.outbox, q.Runner = q, q, outboxOf(q), b.jobs.Runner(access{q})
	if ref.Kind() == message.KindTopic {
		q.topic = new(topic)
	}
	return q
}

// queueLock is a mutex that stops the broker if its holder panics. The queue's state may then be
// half changed, with no record to say how, and only recovery from the journal can put it right.
type queueLock struct {
	sync.Mutex
	owner *Queue
}

// Unlock sees a panic only if it is itself the deferred call, as in "defer q.mu.Unlock()".
func (l *queueLock) Unlock() {
	if cause := recover(); cause != nil {
		l.owner.halt(fmt.Errorf("queue %s: panic: %v\n%s", l.owner.ref, cause, debug.Stack()))
		l.Mutex.Unlock()
		panic(cause)
	}
	l.Mutex.Unlock()
}

// halt stops the broker. It makes the locked queue wait for a commit that never comes, so that no caller sees its state.
func (q *Queue) halt(cause error) {
	q.b.journal.Fail(cause)
	q.pending = make(chan struct{})
}

// Ref is the queue's identity.
func (q *Queue) Ref() message.QueueRef { return q.ref }

// LogID is the id that the ids of the queue's messages start with. For a subscription it is that of the topic.
func (q *Queue) LogID() message.QueueID { return q.log.ref.ID }

// Settings returns the current settings. Their maps must not be changed.
func (q *Queue) Settings() queue.Settings { return *q.settings.Load() }

func (q *Queue) publishSettings() {
	settings := q.state.Settings()
	q.settings.Store(&settings)
	q.setRate(settings.Quota)
	q.followSchedules(&settings)
	q.charged.state = max(q.charged.state, settingsBytes(&settings))
}

// operation reads or changes a locked queue. One that fails must have changed nothing.
type operation func(now message.Time, ch *journal.Change) error

// do runs op on the locked queue, after ending every lease, delay and message that is due. It returns once all that op saw and did is durable.
func (q *Queue) do(ctx context.Context, op operation) error {
	return q.doWith(ctx, queue.CatchUpAll, op)
}

// doWith is do for an operation whose answer depends on only some of the timers that are due.
func (q *Queue) doWith(ctx context.Context, need queue.CatchUp, op operation) error {
	done, err := q.beginWith(ctx, need, op)
	if waitErr := q.b.journal.Wait(ctx, done); waitErr != nil {
		return waitErr
	}
	return err
}

// begin is do without the wait: it returns the commit to wait on.
func (q *Queue) begin(ctx context.Context, op operation) (journal.Commit, error) {
	return q.beginWith(ctx, queue.CatchUpAll, op)
}

// beginWith is doWith without the wait. If many timers are due, it first fires them in steps, and unlocks the queue between steps.
func (q *Queue) beginWith(ctx context.Context, need queue.CatchUp, op operation) (journal.Commit, error) {
	if q.topic != nil && need == queue.CatchUpAll {
		q.retireFinished()
	}
	for congestedSince := (time.Time{}); ; {
		if err := q.b.Ready(); err != nil {
			return nil, err
		}
		done, outcome, err := q.try(op, need)
		switch outcome {
		case ran:
			return done, err
		case behind:
			congestedSince, err = time.Time{}, ctx.Err()
		case backfilling:
			q.sub.backfill.awaitHeadStart(ctx)
			err = ctx.Err()
		case congested:
			if congestedSince.IsZero() {
				congestedSince = time.Now()
			}
			err = q.b.journal.AwaitCheckpoint(ctx, congestedSince.Add(journal.Timeout))
		}
		if err != nil {
			return nil, err
		}
	}
}

// An outcome says whether an operation has run, or why not.
type outcome int

const (
	ran         outcome = iota
	behind              // more timers are due than one step could fire
	backfilling         // a subscription has only just begun to filter the messages that are older than it
	congested           // too much memory is waiting for a checkpoint to free it
)

// try locks the queue and runs op, unless it must first catch up or wait. It returns the commit to wait on.
func (q *Queue) try(op operation, need queue.CatchUp) (journal.Commit, outcome, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.b.Err() != nil:
		return nil, ran, q.b.Ready()
	case q.deleted:
		return q.pending, ran, q.gone()
	case q.congested(need):
		return nil, congested, nil
	}
	var ch journal.Change
	at, result := q.b.clock.instant(), behind
	switch more := need >= queue.CatchUpExpiry && q.pull(); {
	case !q.advance(at, need) || more:
	case q.sub != nil && need >= queue.CatchUpExpiry && q.sub.backfill.hasHeadStart():
		result = backfilling
	default:
		err := op(at.Now, &ch)
		if q.b.commit(&ch, q); q.tables.Err() != nil {
			err = q.b.Ready()
		}
		return q.pending, ran, err
	}
	q.b.commit(&ch, q)
	return nil, result, nil
}

// advance fires one step of the timers that are due, and reports whether the operation can now run.
func (q *Queue) advance(at queue.Instant, need queue.CatchUp) (enough bool) {
	if !q.state.RetryStranded(at.Now, q.lacksDeadLetterQueue) && !q.state.Advance(at) {
		return true
	}
	return !q.state.Behind(at, need)
}

// undo runs a change that only gives messages or memory back. It does not wait for the commit, and runs even while Redis is not answering.
func (q *Queue) undo(op func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.deleted && q.b.Err() == nil {
		op()
		q.b.commit(new(journal.Change), q)
	}
}

// changeTogether runs op with several queues locked, and commits what it did to them as one change. It returns the commit to wait on.
func (b *Broker) changeTogether(queues []*Queue, op operation) (done journal.Commit, err error) {
	b.lockTogether(queues, func(locked []*Queue) {
		var ch journal.Change
		err = op(b.clock.now(), &ch)
		b.commit(&ch, locked...)
		done = b.journal.Newest()
		if b.Err() != nil {
			done = queues[0].pending
		}
	})
	return done, err
}

// lockTogether runs use with the queues locked, and also the topics of those that are subscriptions.
func (b *Broker) lockTogether(queues []*Queue, use func(locked []*Queue)) {
	all := slices.Clone(queues)
	for _, q := range queues {
		all = append(all, q.log)
	}
	slices.SortFunc(all, lockOrder)
	all = slices.Compact(all)
	for _, q := range all {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.sub != nil {
			q.sub.topicLocked = true
			defer func() { q.sub.topicLocked = false }()
		}
	}
	use(all)
}

// lockOrder puts topics last, since a locked subscription locks its topic.
func lockOrder(p, q *Queue) int {
	if (p.topic == nil) != (q.topic == nil) {
		if p.topic == nil {
			return -1
		}
		return 1
	}
	return cmp.Compare(p.ref.ID, q.ref.ID)
}

func (q *Queue) catchUp(ctx context.Context) error {
	_, err := q.begin(ctx, func(message.Time, *journal.Change) error { return nil })
	return err
}

func (q *Queue) gone() error {
	err := fault.NoSuchQueue(q.ref.Name)
	err.Err = fault.ErrDeleted
	return err
}

// commit appends ch to the journal, with what the locked queues have recorded. It does not wait: each queue's pending says when
// the change is durable.
func (b *Broker) commit(ch *journal.Change, queues ...*Queue) {
	var changedJobs []jobs.Job
	madeDeliverable := false
	for _, q := range queues {
		changedJobs, q.jobs = append(changedJobs, q.jobs...), nil
		if records := q.state.TakeChanges(); len(records) > 0 {
			madeDeliverable = madeDeliverable || q.state.LeasesDependOn(records)
			q.markDirty()
			ch.Add(journal.Entry{Queue: q.ref.ID, Applied: q.state.Applied(), Records: records})
		}
		// After a failed read of a table, or a panic, the records may be wrong, so they must not reach the journal.
		if err := cmp.Or(q.tables.Err(), b.Err()); err != nil {
			for _, q := range queues {
				q.halt(err)
			}
			return
		}
	}
	var done journal.Commit
	if len(changedJobs) > 0 {
		for i := range changedJobs {
			ch.Add(journal.Entry{Job: &changedJobs[i]})
		}
		done = b.appendWithJobs(ch, changedJobs)
	} else if !ch.Empty() {
		done = b.journal.Append(ch)
	}
	for _, q := range queues {
		if done != nil {
			q.pending = done
			q.noteCommit(done, madeDeliverable)
		}
		q.afterChange()
	}
}

func (b *Broker) appendWithJobs(ch *journal.Change, changed []jobs.Job) (done journal.Commit) {
	b.jobs.Registry.Put(func() { done = b.journal.Append(ch) }, changed...)
	return done
}

func (q *Queue) afterChange() {
	if q.deleted && !q.removed {
		q.removed = true
		q.recordFlow()
		q.tables.Release()
		q.b.catalog.remove(q, q.pending)
	}
	q.keepWithinMemory()
	q.wakeWaiters()
	q.scheduleTick()
}
