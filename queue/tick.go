package queue

import (
	"time"

	"github.com/tierq/tierq/message"
)

// tickMessages bounds the work of one tick, for each kind of event.
const tickMessages = 4096

// Instant is a reading of the clock.
type Instant struct {
	Now message.Time
	// KeepExpired is set while the clock is in doubt: nothing is then deleted for its age.
	KeepExpired bool
}

// Advance does a bounded share of what has fallen due, and reports whether
// there was any. Call it until it says no before any other operation.
func (q *Queue) Advance(at Instant) bool {
	due := q.Due(at.KeepExpired)
	if due == 0 || due > at.Now {
		return false
	}
	q.record(Record{Kind: ticked, At: at.Now, KeepExpired: at.KeepExpired})
	return true
}

// RetryStranded goes before Advance, which takes a last delivery that lapses for a dead letter and so skips
// the back-off. If stranded says that dead letters have nowhere to go, it gives a bounded share of those
// messages back as ordinary retries, and reports whether there were any.
func (q *Queue) RetryStranded(now message.Time, stranded func() bool) (retried bool) {
	if q.Settings.DeadLetter.MaxReceives == 0 || q.Settings.Backoff.Initial == 0 {
		return false
	}
	if due := q.leases.due(); due == 0 || due > now || !stranded() {
		return false
	}
	for _, l := range q.leases.lapsed(now, tickMessages) {
		if q.Settings.DeadLetter.exhausted(l.Receives) {
			q.record(Record{Kind: returned, At: l.Until, Seqs: []message.Seq{l.Seq}})
			retried = true
		}
	}
	return retried
}

// Due is the earliest time at which Advance could have work, or zero for never.
func (q *Queue) Due(keepExpired bool) message.Time {
	due := earliest(q.leases.due(), q.Delays.due())
	if keepExpired {
		return due
	}
	due = earliest(due, q.Deadlines.due())
	if q.Settings.Retention > 0 && !q.Live.Empty() {
		due = earliest(due, q.LiveSince.Add(q.Settings.Retention))
	}
	if !q.History.Empty() {
		due = earliest(due, q.HistorySince.Add(q.Settings.History))
	}
	for _, g := range q.Dedup {
		due = earliest(due, g.Until)
	}
	return due
}

// Horizon is a bound that no kept message is behind.
func (q *Queue) Horizon(now message.Time) message.Horizon {
	if !q.History.Empty() {
		return message.Horizon{SentBy: min(q.LiveSince, q.HistorySince) - 1}
	}
	return message.Horizon{SentBy: q.LiveSince - 1, DeadlineBy: earliest(now, q.Deadlines.due()) - 1}
}

func earliest(a, b message.Time) message.Time {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

func (q *Queue) applyTick(now message.Time, keepExpired bool) {
	for range tickMessages {
		l, ok := q.leases.first()
		if !ok || l.Until > now {
			break
		}
		var delay *time.Duration
		if q.Settings.DeadLetter.exhausted(l.Receives) {
			delay = new(time.Duration) // a dead letter has no retry to wait for
		}
		q.giveBack(l, l.Until, delay, "")
	}
	q.Delays.fire(q.tables, now, func(seq message.Seq) {
		if q.Live.Has(seq) {
			q.makeReady(seq)
		}
	})
	if keepExpired {
		return
	}
	q.Deadlines.fire(q.tables, now, q.expire)
	if q.Settings.Retention > 0 {
		q.sweep(q.Live, &q.LiveSince, now, q.Settings.Retention, q.expire)
	} else if q.Settings.History > 0 && !q.Live.Empty() {
		q.LiveSince = q.sendOf(q.Live.Min()).At // or every ack would seem due to leave history
	}
	q.sweep(q.History, &q.HistorySince, now, q.Settings.History, q.forget)
	q.forgetLapsedIDs(now)
}

// sweep calls drop for the oldest members of set that have reached age, and moves since up behind them.
func (q *Queue) sweep(set *message.Set, since *message.Time, now message.Time, age time.Duration, drop func(message.Seq)) {
	for left := tickMessages; left > 0 && !set.Empty() && since.Add(age) <= now; {
		run := q.sendOf(set.Min())
		if *since = run.At; since.Add(age) > now {
			return
		}
		for _, seq := range set.Slice(0, run.Last, left) {
			drop(seq)
			left--
		}
	}
}

func (q *Queue) expire(seq message.Seq) {
	if q.finish(seq) {
		q.Retired.Add(seq)
		q.Totals.Expired++
	}
}

// forget takes a message out of history.
func (q *Queue) forget(seq message.Seq) {
	q.History.Remove(seq)
	q.Retired.Add(seq)
}
