package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/ordered"
	"github.com/tierq/tierq/message"
)

// expirySchedule says when expiryLoop must next tick each queue, so that idle queues cost it nothing.
type expirySchedule struct {
	wake chan struct{} // has expiryLoop run at once

	mu     sync.Mutex // guards the rest
	ticks  ordered.Tree[tick]
	cached map[*Queue]struct{} // the queues that have group caches to give back
}

type tick struct {
	at    message.Time
	queue *Queue
}

func (t *expirySchedule) init() {
	t.wake, t.cached = make(chan struct{}, 1), map[*Queue]struct{}{}
	t.ticks = ordered.New(func(a, b tick) bool { return a.at < b.at || a.at == b.at && a.queue.ref.ID < b.queue.ref.ID })
}

// move sets the time of a locked queue's tick. A time of zero cancels the tick.
func (t *expirySchedule) move(q *Queue, at message.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ticks.Delete(tick{q.tickAt, q})
	if q.tickAt = at; at != 0 {
		t.ticks.Set(tick{at, q})
	}
}

func (t *expirySchedule) due(now message.Time) (queues []*Queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ticks.Scan(func(v tick) bool {
		if v.at <= now {
			queues = append(queues, v.queue)
		}
		return v.at <= now
	})
	return queues
}

func (t *expirySchedule) noteCache(q *Queue, has bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if has {
		t.cached[q] = struct{}{}
	} else {
		delete(t.cached, q)
	}
}

func (t *expirySchedule) withCaches() []*Queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.cached))
}

// atOnce is the time of a tick that is due now.
const atOnce message.Time = 1

// nextTick is when a locked queue next needs the background, or zero for never.
func (q *Queue) nextTick() message.Time {
	switch {
	case q.deleted:
		return 0
	case q.state.HasDeadLetters():
		return atOnce
	case q.waiters.Len() > 0 && q.state.Deliverable():
		return atOnce // the polls may lack only memory for leases, which another queue can free without waking them
	case q.sub != nil && q.sub.behind.Load() && q.tickAt == atOnce:
		return atOnce // the tick that was to pull has not got through
	}
	due := message.Earliest(q.state.Due(false), q.schedules.due())
	if q.topic != nil {
		return message.Earliest(due, q.topic.idlePullAt)
	}
	return message.Earliest(due, q.forwardDue())
}

// scheduleTick only ever brings a tick forward, so that most operations leave the schedule alone. Each tick schedules the next.
func (q *Queue) scheduleTick() {
	if at := q.nextTick(); q.deleted || at != 0 && (q.tickAt == 0 || at < q.tickAt) {
		q.b.expiry.move(q, at)
	}
	pending := q.state.HasDeadLetters()
	if pending && !q.moves.announced {
		await.Signal(q.b.expiry.wake)
	}
	q.moves.announced = pending
}

// expiryLoop ends the leases, delays and messages of queues that nobody is calling, and moves their dead letters.
// It also sets aside the damage that the mover finds, and takes back idle caches.
func (b *Broker) expiryLoop() {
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
			continue
		case <-ticker.C:
			b.reclaimCaches()
			b.rescheduleIfClockWentBack()
		case <-b.expiry.wake:
		}
		for _, q := range b.expiry.due(b.clock.now()) {
			q.tick()
		}
	}
}

// tick brings the queue up to the present. If that takes longer than its turn, the queue stays due.
func (q *Queue) tick() {
	const turn = 50 * time.Millisecond
	ctx, cancel := context.WithTimeout(q.b.running, turn)
	defer cancel()
	if q.topic != nil {
		q.pullIdle()
	}
	if err := q.catchUp(ctx); errors.Is(err, context.DeadlineExceeded) {
		await.Signal(q.b.expiry.wake) // it goes on once the other queues have had their turns
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.startDeadLetterMove()
	q.startForwarding()
	q.startSchedules()
	q.b.expiry.move(q, q.nextTick())
}

// reclaimCaches has the queues that nobody is receiving from make room for those that are in use.
func (b *Broker) reclaimCaches() {
	const idle = time.Second
	b.cache.Trim()
	tight := func() bool { return b.memory.Used(memory.Groups) > b.memory.Limit(memory.Groups)/2 }
	if !tight() {
		return
	}
	now := b.clock.now()
	for _, q := range b.expiry.withCaches() {
		if !tight() || b.memory.Room(memory.Rows) < 0 {
			return
		}
		q.undo(func() {
			if now.Sub(q.lastReceive) >= idle {
				q.state.Shrink()
			}
		})
	}
}
