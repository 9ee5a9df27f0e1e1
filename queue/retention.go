package queue

import (
	"time"

	"github.com/tierq/tierq/message"
)

// deferredRetention is the messages whose delays take nine tenths of the queue's retention or more. They would expire
// unseen, so their retention counts from the end of the delay instead of from the send.
type deferredRetention struct {
	Seqs  *message.Set `cbor:"1,keyasint"`
	Since message.Time `cbor:"2,keyasint"` // none of them was sent before this
	Ready timers       `cbor:"3,keyasint"` // those whose delays have ended, by the time they ended
}

// retention is the shorter of a subscription's own and its topic's. A topic leaves expiry to its subscriptions.
func (s *subscription) retention() time.Duration {
	switch own := s.settings.Retention; {
	case s.settings.Topic:
		return 0
	case s.topicRetention == 0 || own != 0 && own < s.topicRetention:
		return own
	}
	return s.topicRetention
}

func (s *subscription) deferRetention(seq message.Seq) {
	if s.deferred == nil {
		s.deferred = &deferredRetention{Seqs: new(message.Set), Since: s.liveSince, Ready: timers{Table: s.tables.create()}}
	}
	s.deferred.Seqs.Add(seq)
}

func (s *subscription) isDeferred(seq message.Seq) bool {
	return s.deferred != nil && s.deferred.Seqs.Has(seq)
}

func (s *subscription) dropDeferred() {
	if s.deferred != nil {
		s.tables.Drop(s.deferred.Ready.Table)
		s.deferred = nil
	}
}

// startDeferredRetention starts a message's retention at due, when its delay ended, if that delay was long enough to defer it.
func (s *subscription) startDeferredRetention(seq message.Seq, due message.Time) {
	most := s.retention() - s.retention()/10
	mayBeLong := most > 0 && s.liveSince.Add(most) <= due && s.log.upgraded()
	if !mayBeLong && s.deferred == nil || s.retried.Has(seq) {
		return
	}
	if s.isDeferred(seq) || mayBeLong && s.log.sendOf(seq).At.Add(most) <= due {
		s.deferRetention(seq)
		s.deferred.Ready.set(s.tables, due, span{First: seq, Count: 1})
	}
}

// oldestSendBound is a time before which no live message was sent.
func (s *subscription) oldestSendBound() message.Time {
	if s.deferred != nil {
		return min(s.liveSince, s.deferred.Since)
	}
	return s.liveSince
}

// retentionDue is the earliest time at which a live message could reach its retention, or zero for never.
func (s *subscription) retentionDue() (due message.Time) {
	if s.retention() == 0 || s.live.Empty() {
		return 0
	}
	if s.deferred == nil || s.live.Max() >= s.sweptBelow {
		due = s.liveSince.Add(s.retention())
	}
	if s.deferred != nil && s.deferred.Ready.due() != 0 {
		due = message.Earliest(due, s.deferred.Ready.due().Add(s.retention()))
	}
	return due
}

// applyRetention calls expire for a bounded share of the messages that have reached their retention.
func (s *subscription) applyRetention(now message.Time, expire func(message.Seq)) {
	retention := s.retention()
	if retention == 0 {
		if s.settings.History > 0 && !s.live.Empty() {
			s.liveSince = s.log.sendOf(s.live.Min()).At // or every ack would seem due to leave the history
		}
		return
	}
	if s.log.upgraded() && reached(s.delays.due(), now) {
		return // until the delays have caught up, it is not known whose retention to defer
	}
	if s.deferred != nil {
		s.deferred.Ready.fire(s.tables, now.Add(-retention), tickSize(s.log), func(seq message.Seq, _ message.Time) { expire(seq) })
	}
	sweep(s.log, &s.live, &s.sweptBelow, &s.liveSince, now, retention, func(seq message.Seq) {
		switch {
		case s.isDeferred(seq):
		case s.log.upgraded() && !s.retried.Has(seq) && s.stateOf(seq) == Delayed:
			s.deferRetention(seq)
		default:
			expire(seq)
		}
	})
}

// sweep calls drop for a bounded share of the members of set that have reached age, oldest first.
// It keeps its place in from, a sequence number, and in since, the send time that it has reached.
func sweep(l logReader, set *message.Set, from *message.Seq, since *message.Time, now message.Time, age time.Duration, drop func(message.Seq)) {
	for left := tickSize(l); left > 0 && since.Add(age) <= now; {
		first := set.Next(*from)
		if first == 0 {
			return
		}
		run := l.sendOf(first)
		if *since = run.At; since.Add(age) > now {
			return
		}
		for _, seq := range set.Slice(first, run.Last, left) {
			drop(seq)
			*from = seq + 1
			left--
		}
	}
}
