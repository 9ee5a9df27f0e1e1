package queue

import (
	"time"

	"github.com/tierq/tierq/message"
)

// tickSize bounds the work of one tick, for each kind of event. Recovery must use the bound that the record was made under.
func tickSize(l logReader) int {
	if !l.upgraded() {
		return 4096
	}
	return 1024
}

// Instant is a reading of the clock.
type Instant struct {
	Now message.Time
	// KeepExpired is set while the clock is in doubt: nothing is then deleted for its age.
	KeepExpired bool
}

// Advance does a bounded share of the work that has fallen due, and reports whether there was any.
// Before an operation, call it for as long as Behind reports true.
func (q *Queue) Advance(at Instant) bool {
	if !reached(q.Due(at.KeepExpired), at.Now) {
		return false
	}
	q.record(Record{Kind: ticked, At: at.Now, KeepExpired: at.KeepExpired})
	return true
}

// CatchUp says how much of the work that has fallen due must be done before an operation gives a right answer.
type CatchUp uint8

// The levels of catching up. Each includes those before it.
const (
	CatchUpNone   CatchUp = iota // enough for a send
	CatchUpLeases                // leases have ended on time: enough for an ack
	CatchUpExpiry                // no expired message is ready, and some message is ready if any is due: enough for a receive
	CatchUpAll                   // every count is exact
)

// Behind reports whether Advance has work to do before an operation with the given need.
func (q *Queue) Behind(at Instant, need CatchUp) bool {
	switch {
	case need == CatchUpNone:
		return false
	case need == CatchUpAll || need == CatchUpExpiry && !q.Deliverable():
		return reached(q.Due(at.KeepExpired), at.Now)
	case need == CatchUpExpiry && !at.KeepExpired && reached(message.Earliest(q.deadlines.due(), q.retentionDue()), at.Now):
		return true
	}
	return reached(q.leases.due(), at.Now)
}

// Due is the earliest time at which Advance could have work, or zero for never.
func (q *Queue) Due(keepExpired bool) message.Time {
	due := message.Earliest(q.reservation.Ends, message.Earliest(q.leases.due(), q.delays.due()))
	if keepExpired {
		return due
	}
	return message.Earliest(message.Earliest(due, q.expiryDue()), message.Earliest(q.deadlines.due(), q.retentionDue()))
}

// Horizon returns times such that every message that was sent by the one, or whose TTL ended by the other, is gone.
func (q *Queue) Horizon(now message.Time) message.Horizon {
	if q.topic != nil { // only the subscriptions know what has expired
		return message.Horizon{}
	}
	if !q.history.Empty() {
		return message.Horizon{SentBy: min(q.oldestSendBound(), q.historySince) - 1}
	}
	return message.Horizon{SentBy: q.oldestSendBound() - 1, DeadlineBy: message.Earliest(now, q.deadlines.due()) - 1}
}

func (q *Queue) applyTick(now message.Time, keepExpired bool) {
	q.endWaits(now)
	if keepExpired {
		return
	}
	q.deadlines.fire(&q.tables, now, tickSize(&q.log), func(seq message.Seq, _ message.Time) { q.expire(seq) })
	q.applyRetention(now, q.expire)
	q.applyExpiry(now)
}

// endWaits ends the reservation if it is due, and a bounded share of the leases and delays that are.
func (s *subscription) endWaits(now message.Time) {
	if reached(s.reservation.Ends, now) {
		s.reservation = Reservation{}
	}
	for range tickSize(s.log) {
		l, ok := s.leases.first()
		if !ok || l.Until > now {
			break
		}
		var delay *time.Duration
		if s.settings.DeadLetter.exhausted(int(l.Receives)) {
			delay = new(time.Duration) // a dead letter has no retry to wait for
		}
		s.requeue(l, l.Until, delay, "")
	}
	s.delays.fire(s.tables, now, tickSize(s.log), func(seq message.Seq, due message.Time) {
		if s.live.Has(seq) {
			s.startDeferredRetention(seq, due)
			if s.settings.DeadLetter.MaxReceives > 0 { // the limit may have fallen during the wait
				s.markIfExhausted(seq, s.triesOf(seq).Receives)
			}
			s.makeReady(seq, due)
		}
	})
}

// RetryStranded must be called before Advance. When a message's last delivery lapses, Advance skips the back-off, since the
// message is about to be dead-lettered. If stranded reports that there is no dead-letter queue to move to, RetryStranded
// returns a bounded share of those messages as ordinary retries, with their back-off, and reports whether there were any.
func (s *subscription) RetryStranded(now message.Time, stranded func() bool) (retried bool) {
	if s.settings.DeadLetter.MaxReceives == 0 || s.settings.Backoff.Initial == 0 {
		return false
	}
	if !reached(s.leases.due(), now) || !stranded() {
		return false
	}
	for _, l := range s.leases.lapsed(now, tickSize(s.log)) {
		if s.settings.DeadLetter.exhausted(int(l.Receives)) && !l.Presumed {
			s.record(Record{Kind: returned, At: l.Until, Seqs: []message.Seq{l.Seq}})
			retried = true
		}
	}
	return retried
}
