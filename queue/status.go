package queue

import (
	"slices"

	"github.com/tierq/tierq/message"
)

// State is where a kept message stands.
type State string

// The states of a kept message.
const (
	Ready        State = "ready"
	InFlight     State = "in_flight"
	Delayed      State = "delayed"
	Acknowledged State = "acknowledged"
	Damaged      State = "damaged"
)

// Live selects the messages of every state but Acknowledged. No message is said to have it.
const Live State = "live"

// Known reports whether s is a state, or empty.
func (s State) Known() bool {
	return slices.Contains([]State{"", Ready, InFlight, Delayed, Acknowledged, Damaged}, s)
}

// Totals counts what has happened over a queue's life.
type Totals struct {
	_                                                   struct{} `cbor:",toarray"`
	Sent, Received, Acknowledged, Expired, DeadLettered int64
}

// Totals returns the counts so far.
func (s *subscription) Totals() Totals { return s.totals }

// Counts is how many messages are in each state.
// In a topic, Ready is the messages that some subscription has yet to finish with.
type Counts struct{ Ready, InFlight, Delayed, Damaged, History int64 }

// Counts is exact as of the last Advance.
func (q *Queue) Counts() Counts {
	c := Counts{Ready: q.ready.Len(), InFlight: int64(q.InFlight()), Damaged: q.damaged.Len(), History: q.history.Len()}
	if q.topic == nil {
		c.Delayed = q.live.Len() - c.Ready - c.InFlight - c.Damaged
	}
	return c
}

// Dropped is how many of a topic's messages were taken by no subscription while it had no history to keep them.
func (q *Queue) Dropped() int64 {
	if q.topic == nil {
		return 0
	}
	return q.topic.Dropped
}

// HasLive reports whether any message is live.
func (s *subscription) HasLive() bool { return !s.live.Empty() }

// CountLive is how many messages from first through last are live. A topic counts those that are ready.
func (s *subscription) CountLive(first, last message.Seq) int64 {
	if s.settings.Topic {
		return s.ready.Count(first, last)
	}
	return s.live.Count(first, last)
}

// ReadyCount is how many messages are ready.
func (s *subscription) ReadyCount() int64 { return s.ready.Len() }

// IsReady reports whether a message is ready. Unlike Status, it reads no table.
func (s *subscription) IsReady(seq message.Seq) bool { return s.ready.Has(seq) }

// Forwardable lists at most limit of the oldest ready messages, and none above last.
// A FIFO forwarder does not sort messages by group, so all of them wait behind a damaged one.
func (s *subscription) Forwardable(last message.Seq, limit int) []message.Seq {
	if damaged := s.damaged.Next(0); damaged != 0 && s.settings.FIFO {
		last = min(last, damaged)
	}
	return s.ready.Slice(0, last, limit)
}

// InFlight is how many messages are leased.
func (s *subscription) InFlight() int { return len(s.leases.bySeq) }

// LeasedAt is when a message's lease began, or zero if it is not in flight.
func (s *subscription) LeasedAt(seq message.Seq) message.Time { return s.leases.bySeq[seq].Since }

// Status describes one kept message.
type Status struct {
	State State
	Tries
}

// DueAt is when m, the message that s describes, becomes ready. It is zero unless the message is delayed.
// It is also zero for a back-off that began in format 1, which did not store the time.
func (s Status) DueAt(m *message.Message) message.Time {
	switch {
	case s.State != Delayed:
		return 0
	case s.Receives > 0:
		return s.dueAt
	}
	return m.SentAt.Add(m.DelayFrom(m.SentAt))
}

// Status describes a message. It reports false if the message is gone or was never sent.
func (q *Queue) Status(seq message.Seq) (Status, bool) {
	status := Status{q.stateOf(seq), q.triesOf(seq)}
	if status.State == Acknowledged && q.history.Has(seq) {
		status.Tries = q.finishedTries(seq)
	}
	if l, ok := q.leases.bySeq[seq]; ok {
		status.Receives, status.FirstReceivedAt = int(l.Receives), l.FirstAt
	}
	return status, status.State != Acknowledged || q.history.Has(seq)
}

// stateOf returns Acknowledged for every message that is not live.
func (s *subscription) stateOf(seq message.Seq) State {
	switch _, leased := s.leases.bySeq[seq]; {
	case leased:
		return InFlight
	case s.ready.Has(seq):
		return Ready
	case s.damaged.Has(seq):
		return Damaged
	case s.live.Has(seq) && !s.settings.Topic:
		return Delayed
	}
	return Acknowledged
}
