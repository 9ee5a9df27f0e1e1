package client

import (
	"time"

	"github.com/tierq/tierq/internal/wire"
)

type (
	// Settings are those of a queue, a topic or a subscription. In a request, a nil field stays as it is.
	Settings = wire.Settings
	// Removable is a setting that changes if Given, and is removed if its Value is then nil.
	Removable[T Backoff | DeadLetter] = wire.Removable[T]
	// Backoff is how long a message waits before each retry: Initial, times Factor each time, up to Max.
	Backoff = wire.Backoff
	// DeadLetter names the Queue that gets a message after MaxReceives.
	DeadLetter = wire.DeadLetter
	// TierPolicy says when messages leave each tier.
	TierPolicy = wire.TierPolicy
	// QueueQuota limits a queue's Bytes and Rate.
	QueueQuota = wire.QueueQuota
	// QueueInfo is a queue's Name, Settings and Stats.
	QueueInfo = wire.Queue
	// Stats are a queue's exact counts.
	Stats = wire.Stats
	// TopicInfo is a topic's Name, Settings and Stats. The stats lack the list of subscriptions.
	TopicInfo = wire.Topic
	// TopicStats are a topic's exact counts, and its Subscriptions.
	TopicStats = wire.TopicStats
	// SubscriptionStats say how far behind its topic a subscription is.
	SubscriptionStats = wire.SubscriptionStats
	// Forward describes the deliveries of an SNS subscription into its Queue.
	Forward = wire.Forward
	// Totals count what has happened since the queue was created.
	Totals = wire.Totals
	// Tiers says where a queue's messages are.
	Tiers = wire.Tiers
	// PriorityDepths is how many live messages have each priority. It is all zero unless one has a priority above zero.
	PriorityDepths = wire.PriorityDepths
	// TierStats is the Messages and Bytes of a queue in one tier.
	TierStats = wire.TierStats
	// Usage is what counts against a tenant's quota.
	Usage = wire.Usage
	// Job describes a redrive, a replay or an erasure, and its progress.
	Job = wire.Job
	// Left describes the messages that a redrive or a replay has skipped.
	Left = wire.Left
	// LeftReason describes the messages that were skipped for one reason.
	LeftReason = wire.LeftReason
	// Attribute is a Name and a Value beside the body. Its Type is empty, or an SQS type such as "Number".
	Attribute = wire.Attribute
	// Origin says where a dead letter came from, and why.
	Origin = wire.Origin
	// Event is one step of a message's story.
	Event = wire.Event
	// Failure is a Receipt that was refused, with a Code such as "stale_receipt".
	Failure = wire.Failure
	// Seconds is a length of time in settings and stats.
	Seconds = wire.Seconds
	// Time is milliseconds since the Unix epoch, or zero for never. Its UTC method converts it.
	Time = wire.Time
)

// MaxBatch is the most messages or receipts in one call.
const MaxBatch = wire.MaxItems

// MaxPriority is the priority of the most urgent messages.
const MaxPriority = wire.MaxPriority

// Outgoing is a message to send.
type Outgoing struct {
	Body       []byte
	Attributes []Attribute
	Group      string         // the unit of order in a FIFO queue, and of fair shares in a standard one
	DedupID    string         // a repeat within the queue's window is not stored
	Delay      *time.Duration // nil: the queue's
	TTL        time.Duration  // zero: none
	DeliverAt  time.Time      // in place of Delay; a time in the past means now
	Priority   int            // from 0 to MaxPriority; a standard queue delivers the higher first
	// Traceparent and Tracestate are the values of W3C Trace Context's headers. They come back with the message.
	Traceparent, Tracestate string
	AWSTraceHeader          string // only an SQS consumer gets it
}

func (m *Outgoing) pack(buf []byte) []byte {
	out := m.toWire(wire.MessagePack{}.Body(m.Body, nil))
	return out.Pack(buf)
}

func (m *Outgoing) toWire(body wire.Body) wire.Outgoing {
	out := wire.Outgoing{
		Body: body, Attributes: m.Attributes,
		Group: m.Group, DedupID: m.DedupID, Delay: optionalSeconds(m.Delay), TTL: Seconds(m.TTL.Seconds()),
		Priority: m.Priority, Traceparent: m.Traceparent, Tracestate: m.Tracestate, AWSTrace: m.AWSTraceHeader,
	}
	if !m.DeliverAt.IsZero() {
		out.DeliverAt = m.DeliverAt.UTC().Format(time.RFC3339Nano)
	}
	return out
}

func optionalSeconds(d *time.Duration) *Seconds {
	if d == nil {
		return nil
	}
	return new(Seconds(d.Seconds()))
}

// Message is a stored message.
type Message struct {
	ID      string
	Receipt string // empty in a look-up
	// Body is the caller's to keep. It shares an allocation with its batch, so clone one that is kept for long.
	Body            []byte
	Attributes      []Attribute
	Group, DedupID  string
	SentAt          time.Time
	ExpiresAt       time.Time // zero: never
	FirstReceivedAt time.Time
	ReceiveCount    int
	Origin          *Origin // set for a dead letter
	Priority        int

	Traceparent, Tracestate string
}

// Attribute returns the value of the named attribute, or "".
func (m *Message) Attribute(name string) string {
	for _, a := range m.Attributes {
		if a.Name == name {
			return a.Value
		}
	}
	return ""
}

func messageOf(m *wire.Message) Message {
	body := m.Bytes
	if m.Text != nil {
		body = []byte(*m.Text)
	}
	return Message{
		ID: m.ID, Receipt: m.Receipt, Body: body, Attributes: m.Attributes, Group: m.Group, DedupID: m.DedupID,
		SentAt: timeOf(m.SentAt), ExpiresAt: timeOf(m.ExpiresAt), FirstReceivedAt: timeOf(m.FirstReceivedAt),
		ReceiveCount: m.ReceiveCount, Origin: m.Origin, Priority: m.Priority, Traceparent: m.Traceparent, Tracestate: m.Tracestate,
	}
}

func timeOf(t Time) time.Time {
	if t == 0 {
		return time.Time{}
	}
	return t.UTC()
}

// Found is a message that was looked up.
type Found struct {
	Message
	Queue       string // the queue that holds the message now
	Tier, State string
	DueAt       time.Time // when a delayed message becomes ready
	LastError   string    // the error of the message's latest nack
	Story       []Event   // what has happened to it, oldest first
}

func foundOf(m *wire.Message) Found {
	return Found{Message: messageOf(m), Queue: m.Queue, Tier: m.Tier, State: m.State, DueAt: timeOf(m.DueAt), LastError: m.LastError, Story: m.Story}
}
