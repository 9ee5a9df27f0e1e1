package message

import (
	"cmp"
	"slices"
)

// EventKind is something that can happen to a message. The values are stored.
type EventKind string

// The kinds of events.
const (
	Sent         EventKind = "sent"
	Received     EventKind = "received"
	Failed       EventKind = "failed"
	DeadLettered EventKind = "dead_lettered"
	Redriven     EventKind = "redriven"
	Replayed     EventKind = "replayed"
	Acknowledged EventKind = "acknowledged"
)

// maxPast bounds the events that a message carries, however often it goes back and forth.
const maxPast = 9

// Event is one step of a message's story. A field that is not known, or does not apply, is zero.
type Event struct {
	Kind  EventKind `cbor:"1,keyasint"`
	At    Time      `cbor:"2,keyasint,omitempty"` // of the first receive, if there were several
	Queue string    `cbor:"3,keyasint,omitempty"` // that it entered, was received from, or left as a dead letter
	Count int       `cbor:"4,keyasint,omitempty"` // of the receives in that queue, or of the redrives so far
	Error string    `cbor:"5,keyasint,omitempty"`
}

// Story lists what happened to a message up to its arrival in the queue that holds it, which has the given name.
func (m *Message) Story(holder string) []Event {
	events := slices.Clone(m.GetLineage().Past)
	if len(events) == 0 {
		events = []Event{{Kind: Sent}}
	}
	arrival, o := &events[len(events)-1], m.Origin
	if o == nil {
		arrival.At, arrival.Queue = m.SentAt, cmp.Or(arrival.Queue, holder)
		return events
	}
	arrival.At, arrival.Queue = o.SentAt, cmp.Or(arrival.Queue, o.Queue)
	events = AppendTries(events, o.Queue, o.FirstReceivedAt, o.Receives, o.Error)
	return append(events, Event{Kind: DeadLettered, At: m.SentAt, Queue: o.Queue})
}

// AppendTries adds a message's deliveries from one queue to its story.
func AppendTries(events []Event, queue string, firstAt Time, receives int, lastError string) []Event {
	if receives > 0 {
		events = append(events, Event{Kind: Received, At: firstAt, Queue: queue, Count: receives})
	}
	if lastError != "" {
		events = append(events, Event{Kind: Failed, Error: lastError})
	}
	return events
}

// shorten keeps the first event and the latest ones.
func shorten(events []Event) []Event {
	return slices.Delete(events, 1, 1+max(0, len(events)-maxPast))
}
