// Package model is a queue simple enough to be checked by eye: a slice of
// messages and a clock in whole seconds. A topic feeds such queues. Its test compares the server with both.
//
// Invariant: it shares no code with the server. Where the rules leave a choice,
// as between groups, it checks the server's choice instead of predicting it.
package model

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tierq/tierq/test/native"
)

// The states of a message, as a look-up names them.
const (
	Ready        = "ready"
	InFlight     = "in_flight"
	Delayed      = "delayed"
	Acknowledged = "acknowledged"
	Gone         = "gone"
)

// Settings are a queue's settings, with times in seconds.
type Settings struct {
	FIFO, Paused                                       bool
	Visibility, Retention, History, Delay, DedupWindow int
	Backoff, MaxBackoff                                int // doubles at each receive; the server's jitter stays within the second before
	MaxReceives, GroupCap                              int
	PausedGroups                                       []string
}

// Message is one message and all that has happened to it.
type Message struct {
	native.Outgoing
	ID       string
	State    string
	Tier     int // index into native.Tiers
	SentAt   int
	Receives int
	until    int // when it stops being in flight or delayed

	readyAt          int
	leases, lastFail int  // how many leases it has had, and which of them last failed
	late             bool // it was not ready from its send
	retainedFrom     int  // its send or, if its delay outlasted the retention, the end of that

	copies []*Message // of a published message, in the subscriptions
}

// DueAt is when a delayed message becomes ready.
func (m *Message) DueAt() int { return m.until }

// Receipt names one delivery.
type Receipt struct {
	Message *Message
	Lease   int
}

type original struct {
	message *Message
	until   int
}

// Queue is the model. After any change, call Tick.
type Queue struct {
	Settings
	Now         int
	Messages    []*Message // that are not gone, oldest first
	DeadLetters []*Message
	originals   map[string]original // by deduplication id
	topic       *Queue              // the log of a subscription's topic
}

// retention is the shorter of a subscription's own and its topic's.
func (q *Queue) retention() int {
	if q.topic == nil || q.topic.Retention == 0 || q.Retention > 0 && q.Retention < q.topic.Retention {
		return q.Retention
	}
	return q.topic.Retention
}

// Tick applies the clock.
func (q *Queue) Tick() {
	retention := q.retention()
	for _, m := range q.Messages {
		if m.State == InFlight && m.until <= q.Now {
			q.giveBack(m, m.until, q.backoff(m))
		}
		if end := m.SentAt + retention; m.State == Delayed && m.Receives == 0 && retention > 0 && end <= min(m.until, q.Now) {
			m.retainedFrom = m.until
		}
		if m.State == Delayed && m.until <= q.Now {
			m.State, m.readyAt = Ready, m.until
		}
		age := q.Now - m.SentAt
		expired := (m.TTL > 0 && age >= m.TTL) || (retention > 0 && q.Now-m.retainedFrom >= retention)
		if (m.live() && expired) || (m.State == Acknowledged && age >= q.History) {
			m.State = Gone
		}
	}
	q.dropGone()
}

func (q *Queue) dropGone() {
	q.Messages = slices.DeleteFunc(q.Messages, func(m *Message) bool { return m.State == Gone })
}

func (m *Message) live() bool { return m.State != Gone && m.State != Acknowledged }

func (q *Queue) backoff(m *Message) int {
	const doublings = 20 // past any maximum
	return min(q.Backoff<<min(m.Receives-1, doublings), q.MaxBackoff)
}

func (q *Queue) giveBack(m *Message, at, wait int) {
	m.State, m.until, m.lastFail, m.late = Delayed, at+wait, m.leases, true
	if q.Exhausted(m) {
		m.until = at
	}
}

// Exhausted reports whether the message has used its receives.
func (q *Queue) Exhausted(m *Message) bool { return q.MaxReceives > 0 && m.Receives >= q.MaxReceives }

// Send returns the new message, which has no ID yet, or else the one that it duplicates.
func (q *Queue) Send(out native.Outgoing) *Message {
	if first := q.originals[out.DedupID]; first.until > q.Now {
		return first.message
	}
	m := &Message{Outgoing: out, State: Delayed, SentAt: q.Now, retainedFrom: q.Now, until: q.Now + q.Delay}
	if out.Delay != nil {
		m.until = q.Now + *out.Delay
	}
	m.late = m.until > q.Now
	if q.originals == nil {
		q.originals = map[string]original{}
	}
	if out.DedupID != "" {
		q.originals[out.DedupID] = original{m, q.Now + q.DedupWindow}
	}
	q.Messages = append(q.Messages, m)
	return m
}

// Deliverable says why m may not come next in a reply that holds batch so far, or nil if it may.
func (q *Queue) Deliverable(m *Message, batch []*Message) error {
	if err := q.allowed(m, batch); err != nil {
		return err
	}
	for _, other := range q.Messages {
		if other.Priority > m.Priority && q.allowed(other, batch) == nil {
			return fmt.Errorf("%s has the higher priority %d", other.ID, other.Priority)
		}
	}
	return nil
}

// allowed is Deliverable without regard to the messages of higher priorities.
func (q *Queue) allowed(m *Message, batch []*Message) error {
	if q.Paused || slices.Contains(q.PausedGroups, m.Group) {
		return errors.New("the queue or its group is paused")
	}
	if m.State != Ready {
		return fmt.Errorf("it is %s", m.State)
	}
	earlier, inFlight := true, 0
	for _, other := range q.Messages {
		earlier = earlier && other != m
		if other.Group != m.Group || !other.live() {
			continue
		}
		// In a standard queue, retries and what a cap has held back have turns of their own.
		ahead := other.State == Ready && other.Priority == m.Priority && !other.late && !m.late && q.GroupCap == 0
		if earlier && (ahead || q.FIFO && !slices.Contains(batch, other)) {
			return fmt.Errorf("%s, earlier in its group, is %s", other.ID, other.State)
		}
		if other.State == InFlight {
			inFlight++
		}
	}
	if q.GroupCap > 0 && m.Group != "" && inFlight >= q.GroupCap {
		return errors.New("its group is at its cap")
	}
	return nil
}

// Lease puts a message in flight.
func (q *Queue) Lease(m *Message, visibility int) Receipt {
	m.State, m.until = InFlight, q.Now+visibility
	m.Receives++
	m.leases++
	return Receipt{m, m.leases}
}

// DeadLetter moves a message to the dead-letter queue.
func (q *Queue) DeadLetter(m *Message) {
	m.State = Gone
	q.DeadLetters = append(q.DeadLetters, m)
}

// Redrive takes a dead letter back as a new message with the same ID, unless its TTL has ended.
func (q *Queue) Redrive(dead *Message) {
	m := &Message{Outgoing: native.Outgoing{Content: dead.Content}, ID: dead.ID, State: Ready, SentAt: q.Now, retainedFrom: q.Now, readyAt: q.Now}
	if dead.TTL > 0 {
		if m.TTL = dead.SentAt + dead.TTL - q.Now; m.TTL <= 0 {
			return
		}
	}
	q.DeadLetters = slices.DeleteFunc(q.DeadLetters, func(other *Message) bool { return other == dead })
	q.Messages = append(q.Messages, m)
}

// refusal says why the receipt does not name a delivery in flight, or "" if it does.
func (r Receipt) refusal() string {
	switch m := r.Message; {
	case !m.live():
		return "message_gone"
	case r.Lease < m.lastFail || m.State == InFlight && r.Lease != m.leases:
		return "stale_receipt"
	case m.State != InFlight:
		return "not_in_flight"
	}
	return ""
}

// Ack returns the code of the refusal, or "". So do Nack, Release and Extend.
func (q *Queue) Ack(r Receipt) string {
	if refusal := r.refusal(); refusal == "stale_receipt" {
		return refusal
	}
	if r.Message.live() {
		r.Message.State = Acknowledged
	}
	return ""
}

// Nack gives a message back after delay or, if that is nil, the back-off.
func (q *Queue) Nack(r Receipt, delay *int) string {
	refusal, m := r.refusal(), r.Message
	switch {
	case refusal != "":
	case q.Exhausted(m):
		q.DeadLetter(m)
	case delay != nil:
		q.giveBack(m, q.Now, *delay)
	default:
		q.giveBack(m, q.Now, q.backoff(m))
	}
	return refusal
}

// Release takes a delivery back.
func (q *Queue) Release(r Receipt) string {
	refusal := r.refusal()
	if refusal == "" {
		r.Message.State = Ready
		r.Message.Receives--
	}
	return refusal
}

// Extend sets a new end to a lease.
func (q *Queue) Extend(r Receipt, visibility int) string {
	refusal := r.refusal()
	if refusal == "" {
		r.Message.until = q.Now + visibility
	}
	return refusal
}

// Purge ends every live message and forgets deduplication ids.
func (q *Queue) Purge() {
	for _, m := range q.Messages {
		if m.live() {
			m.State = Gone
		}
	}
	q.originals = nil
}

// Move makes every message at least as cold as the tier.
func (q *Queue) Move(tier int) {
	for _, m := range q.Messages {
		m.Tier = max(m.Tier, tier)
	}
}

// Stats are the numbers that the server must report.
type Stats struct {
	native.Counts
	OldestReady int
	Tiers       [3]int  // live messages; history is not counted
	ByPriority  [10]int // live messages
}

// Stats counts the messages.
func (q *Queue) Stats() Stats {
	var s Stats
	for _, m := range q.Messages {
		if m.live() {
			s.Tiers[m.Tier]++
			s.ByPriority[m.Priority]++
		}
		switch m.State {
		case Ready:
			s.Ready++
			s.OldestReady = max(s.OldestReady, q.Now-m.readyAt)
		case InFlight:
			s.InFlight++
		case Delayed:
			s.Delayed++
		}
	}
	return s
}
