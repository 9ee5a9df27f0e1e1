// Package message holds what every tier agrees on: a message, its id, sets of
// sequence numbers, and the block in which messages are stored.
//
// Invariant: a message never changes once it has a sequence number. Whatever happens to
// it afterwards is delivery state, which package queue keeps.
package message

import "time"

// Seq is a message's sequence number in its queue. They start at 1 and are never reused.
type Seq uint64

// Time is an instant in milliseconds since the Unix epoch. Zero means "never set".
type Time int64

// TimeOf rounds t down to a millisecond.
func TimeOf(t time.Time) Time { return Time(t.UnixMilli()) }

// UTC converts t to a standard time.
func (t Time) UTC() time.Time { return time.UnixMilli(int64(t)).UTC() }

// Add returns t+d, with d rounded down to a millisecond.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t-u) * time.Millisecond }

// Earliest returns the earlier of two times, where zero is never.
func Earliest(a, b Time) Time {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// Message is one immutable entry of a queue. Its tags are for calls between nodes; blocks have a codec of their own.
type Message struct {
	Seq        Seq           `cbor:"1,keyasint,omitempty"`
	SentAt     Time          `cbor:"2,keyasint,omitempty"`
	Body       []byte        `cbor:"3,keyasint,omitempty"`
	Attributes []Attribute   `cbor:"4,keyasint,omitempty"` // sorted by name
	Group      string        `cbor:"5,keyasint,omitempty"`
	DedupID    string        `cbor:"6,keyasint,omitempty"`
	Delay      time.Duration `cbor:"7,keyasint,omitempty"`  // from SentAt; whole milliseconds
	TTL        time.Duration `cbor:"8,keyasint,omitempty"`  // from SentAt; whole milliseconds; zero means none
	Sender     string        `cbor:"9,keyasint,omitempty"`  // id of the key that sent it, if recorded
	Trace      string        `cbor:"10,keyasint,omitempty"` // Amazon's tracing header, carried apart from the attributes
	Origin     *Origin       `cbor:"11,keyasint,omitempty"` // set on dead letters
	Identity   ID            `cbor:"12,keyasint,omitzero"`  // the id that its send returned, once it has left that queue
	Lineage    *Lineage      `cbor:"13,keyasint,omitempty"`
	DeliverAt  Time          `cbor:"14,keyasint,omitempty"` // in place of Delay
	Priority   Priority      `cbor:"15,keyasint,omitempty"`

	TraceContext TraceContext `cbor:"16,keyasint,omitempty"`
	// Encrypted keeps the message encrypted in every tier and queue that it goes to. No record has it: it is true of
	// whatever is read from an encrypted block or segment, and it makes any block or segment that it is put in one.
	Encrypted bool `cbor:"17,keyasint,omitempty"`
}

// AnyEncrypted reports whether the messages may be stored together only if they are encrypted.
func AnyEncrypted(messages []Message) bool {
	for i := range messages {
		if messages[i].Encrypted {
			return true
		}
	}
	return false
}

// MarkEncrypted has the messages encrypted wherever they are stored from now on.
func MarkEncrypted(messages []Message) {
	for i := range messages {
		messages[i].Encrypted = true
	}
}

// Priority orders the messages of a standard queue. A higher one is delivered first.
type Priority uint8

// Priorities run from zero, the default, through MaxPriority.
const (
	MaxPriority = 9
	Priorities  = MaxPriority + 1
)

// DelayFrom is how long the message waits if it is sent at the given time.
func (m *Message) DelayFrom(sentAt Time) time.Duration {
	if m.DeliverAt != 0 {
		return max(m.DeliverAt, sentAt).Sub(sentAt)
	}
	return m.Delay
}

// NeedsFormat2 reports whether the message has fields that version 1 of the stored formats lacks.
func (m *Message) NeedsFormat2() bool { return m.HasMoved() || m.hasDelivery() }

func (m *Message) hasDelivery() bool {
	return m.Priority != 0 || m.DeliverAt != 0 || m.TraceContext != ""
}

// ID is the id by which users know the message, given the queue that holds it.
func (m *Message) ID(holder QueueID) ID {
	if m.Identity != (ID{}) {
		return m.Identity
	}
	return ID{Queue: holder, Seq: m.Seq}
}

// The attributes that tierq itself gives a meaning.
const (
	// SubjectAttribute holds the subject of a message that was published through SNS, which reserves such names.
	SubjectAttribute = "AWS.SNS.Subject"
	// BodyEncodingAttribute is "base64" on a delivery through SQS or SNS whose body is not text, which those APIs cannot carry.
	BodyEncodingAttribute = "tierq.body-encoding"
	// PriorityAttribute and DeliverAtAttribute set those fields of a message that is sent through SQS or SNS.
	PriorityAttribute  = "tierq.priority"
	DeliverAtAttribute = "tierq.deliver-at"
	// ScheduleAttribute and ScheduledAtAttribute hold the name of the schedule that sent a message, and its tick in RFC 3339.
	ScheduleAttribute    = "tierq.schedule"
	ScheduledAtAttribute = "tierq.scheduled-at"
)

// Attribute is a named value beside the body.
type Attribute struct {
	Name  string
	Type  string // an SQS data type such as "Number" or "Binary.png"; empty means "String"
	Value string // raw bytes if the type is binary, otherwise UTF-8
}

// Origin says where a dead letter came from, and why.
type Origin struct {
	ID              ID
	Queue           string
	SentAt          Time
	FirstReceivedAt Time
	Receives        int
	Error           string
}

// Size is what counts against the size limit: the body and the attributes.
func (m *Message) Size() int {
	n := len(m.Body)
	for _, a := range m.Attributes {
		n += len(a.Name) + len(a.Type) + len(a.Value)
	}
	return n
}

// Footprint estimates the memory that the decoded message occupies.
func (m *Message) Footprint() int {
	const perMessage, perAttribute, perID, perEvent = 216, 48, 16, 80
	n := perMessage + perAttribute*len(m.Attributes) + m.Size() + len(m.Group) + len(m.DedupID) + len(m.Sender) + len(m.Trace) + len(m.TraceContext)
	if m.Origin != nil {
		n += perMessage + len(m.Origin.Error)
	}
	if l := m.Lineage; l != nil {
		n += perMessage + perID*(len(l.FormerIDs)+len(l.CopyOf))
		for _, e := range l.Past {
			n += perEvent + len(e.Queue) + len(e.Error)
		}
	}
	return n
}

// Deadline is when the TTL that the message was sent with ends, or zero if it has none.
func (m *Message) Deadline() Time {
	if m.TTL == 0 {
		return m.GetLineage().ExpiresAt
	}
	return m.SentAt.Add(m.TTL)
}
