package broker

import (
	"container/list"
	"context"
	"time"

	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// wakeWaiters wakes the oldest long poll if it could get a message. That poll's
// own operation wakes the next, so a send never wakes more polls than it can feed.
func (q *Queue) wakeWaiters() {
	if q.sub != nil { // before the look at behind, so that a publish sees the poll or the poll sees the publish
		q.sub.polled.Store(q.waiters.Len() > 0)
	}
	for q.waiters.Len() > 0 && (q.deleted || q.state.Deliverable() && q.leaseRoom() > 0 || q.sub != nil && q.sub.behind.Load()) {
		woken, _ := q.waiters.Remove(q.waiters.Front()).(chan struct{})
		close(woken)
		if !q.deleted {
			break
		}
	}
	q.setAlarm()
}

func (q *Queue) wake() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.wakeWaiters()
}

// setAlarm keeps a timer only while a poll is waiting and a lease or delay is to end.
func (q *Queue) setAlarm() {
	due := q.state.Due(true)
	if q.waiters.Len() == 0 {
		due = 0
	}
	if due == q.alarmAt {
		return
	}
	if q.alarm != nil {
		q.alarm.Stop()
	}
	q.alarm, q.alarmAt = nil, due
	if due != 0 {
		q.alarm = time.AfterFunc(due.Sub(q.b.clock.now()), q.onAlarm)
	}
}

func (q *Queue) onAlarm() {
	q.mu.Lock()
	q.alarmAt = 0
	q.mu.Unlock()
	// An empty operation wakes a poll if it can, and otherwise sets the alarm again. After a failure, expiryLoop tries again.
	_, _ = q.beginWith(q.b.running, queue.CatchUpLeases, func(message.Time, *journal.Change) error { return nil })
}

// await blocks a long poll that is among the waiters, and reports whether it was woken before its timeout.
func (q *Queue) await(ctx context.Context, place *list.Element, woken <-chan struct{}, timeout time.Duration) bool {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-woken:
		if ctx.Err() == nil {
			return true
		}
	case <-timer.C:
	case <-ctx.Done():
	case <-q.b.draining:
	}
	q.leave(place)
	return false
}

// leave removes a poll from the waiters. If that poll was woken, the next one is woken in its place.
func (q *Queue) leave(place *list.Element) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiters.Remove(place)
	q.wakeWaiters()
}
