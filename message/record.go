package message

import (
	"encoding/binary"
	"errors"
	"time"
)

// A record is one message in a block's payload. Numbers are unsigned varints and
// text is a length then bytes. A step is the difference from the previous record.
//
//	flags (one byte), sequence number step, time step, body,
//	then, for each flag set, in this order:
//	  attributes  count, then name, type and value of each
//	  group       text
//	  dedup       text
//	  timing      delay (ms), TTL (ms)
//	  source      sender, trace
//	  origin      queue id, sequence number, queue name, sent at, first received at, receives, error
//	  lineage     identity, redrives, expires at, then the count and the ids of former ids and of originals,
//	              then the count of past events, and the kind, queue, error, time and count of each
//	  delivery    priority, deliver at, trace context
const (
	hasAttributes = 1 << iota
	hasGroup
	hasDedup
	hasTiming
	hasSource
	hasOrigin
	hasLineage  // from version 2 on
	hasDelivery // likewise

	minRecordSize = 4
)

var errBadRecord = errors.New("block holds a malformed record")

func appendRecords(b []byte, messages []Message) []byte {
	previous := &messages[0]
	for i := range messages {
		b = appendRecord(b, &messages[i], previous)
		previous = &messages[i]
	}
	return b
}

func appendRecord(b []byte, m, previous *Message) []byte {
	flags := len(b)
	b = appendNumbers(b, 0, uint64(m.Seq-previous.Seq), uint64(m.SentAt-previous.SentAt), uint64(len(m.Body)))
	b = append(b, m.Body...)
	if len(m.Attributes) > 0 {
		b[flags] |= hasAttributes
		b = appendNumbers(b, uint64(len(m.Attributes)))
		for _, a := range m.Attributes {
			b = appendTexts(b, a.Name, a.Type, a.Value)
		}
	}
	if m.Group != "" {
		b[flags] |= hasGroup
		b = appendTexts(b, m.Group)
	}
	if m.DedupID != "" {
		b[flags] |= hasDedup
		b = appendTexts(b, m.DedupID)
	}
	if m.Delay != 0 || m.TTL != 0 {
		b[flags] |= hasTiming
		b = appendNumbers(b, uint64(m.Delay.Milliseconds()), uint64(m.TTL.Milliseconds()))
	}
	if m.Sender != "" || m.Trace != "" {
		b[flags] |= hasSource
		b = appendTexts(b, m.Sender, m.Trace)
	}
	if o := m.Origin; o != nil {
		b[flags] |= hasOrigin
		b = appendNumbers(b, uint64(o.ID.Queue), uint64(o.ID.Seq))
		b = appendTexts(b, o.Queue)
		b = appendNumbers(b, uint64(o.SentAt), uint64(o.FirstReceivedAt), uint64(o.Receives))
		b = appendTexts(b, o.Error)
	}
	if m.HasMoved() {
		b[flags] |= hasLineage
		l := m.GetLineage()
		b = appendNumbers(b, uint64(m.Identity.Queue), uint64(m.Identity.Seq), uint64(l.Redrives), uint64(l.ExpiresAt))
		b = appendIDs(appendIDs(b, l.FormerIDs), l.CopyOf)
		b = appendNumbers(b, uint64(len(l.Past)))
		for _, e := range l.Past {
			b = appendNumbers(appendTexts(b, string(e.Kind), e.Queue, e.Error), uint64(e.At), uint64(e.Count))
		}
	}
	if m.hasDelivery() {
		b[flags] |= hasDelivery
		b = appendTexts(appendNumbers(b, uint64(m.Priority), uint64(m.DeliverAt)), string(m.TraceContext))
	}
	return b
}

func appendIDs(b []byte, ids []ID) []byte {
	b = appendNumbers(b, uint64(len(ids)))
	for _, id := range ids {
		b = appendNumbers(b, uint64(id.Queue), uint64(id.Seq))
	}
	return b
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func appendTexts(b []byte, texts ...string) []byte {
	for _, s := range texts {
		b = append(binary.AppendUvarint(b, uint64(len(s))), s...)
	}
	return b
}

// readRecords decodes one record into each of messages. The bodies refer to raw.
func readRecords(raw []byte, messages []Message, seq Seq, sentAt Time) error {
	r := recordReader{rest: raw}
	for i := range messages {
		flags, next := r.flags(), seq+Seq(r.number())
		if i > 0 && next <= seq {
			return errBadRecord
		}
		seq, sentAt = next, sentAt+Time(r.number())
		m := &messages[i]
		m.Seq, m.SentAt, m.Body = seq, sentAt, r.bytes()
		r.readOptional(m, flags)
	}
	if r.failed || len(r.rest) > 0 {
		return errBadRecord
	}
	return nil
}

// recordReader yields zero values once it has failed, so callers check once.
type recordReader struct {
	rest   []byte
	failed bool
}

func (r *recordReader) readOptional(m *Message, flags uint64) {
	if flags&hasAttributes != 0 {
		m.Attributes = make([]Attribute, r.length())
		for i := range m.Attributes {
			m.Attributes[i] = Attribute{Name: r.text(), Type: r.text(), Value: r.text()}
		}
	}
	if flags&hasGroup != 0 {
		m.Group = r.text()
	}
	if flags&hasDedup != 0 {
		m.DedupID = r.text()
	}
	if flags&hasTiming != 0 {
		m.Delay = time.Duration(r.number()) * time.Millisecond
		m.TTL = time.Duration(r.number()) * time.Millisecond
	}
	if flags&hasSource != 0 {
		m.Sender, m.Trace = r.text(), r.text()
	}
	if flags&hasOrigin != 0 {
		m.Origin = &Origin{
			ID:              r.id(),
			Queue:           r.text(),
			SentAt:          Time(r.number()),
			FirstReceivedAt: Time(r.number()),
			Receives:        int(r.number()),
			Error:           r.text(),
		}
	}
	if flags&hasLineage != 0 {
		m.Identity = r.id()
		m.SetLineage(Lineage{Redrives: int(r.number()), ExpiresAt: Time(r.number()), FormerIDs: r.ids(), CopyOf: r.ids(), Past: r.events()})
	}
	if flags&hasDelivery != 0 {
		priority := r.number()
		m.Priority, m.DeliverAt, m.TraceContext = Priority(priority), Time(r.number()), TraceContext(r.text())
		r.failed = r.failed || priority > MaxPriority
	}
}

func (r *recordReader) flags() uint64 {
	if len(r.rest) == 0 {
		r.failed = true
		return 0
	}
	flags := r.rest[0]
	r.rest = r.rest[1:]
	return uint64(flags)
}

func (r *recordReader) id() ID { return ID{Queue: QueueID(r.number()), Seq: Seq(r.number())} }

func (r *recordReader) ids() (ids []ID) {
	for range r.length() {
		ids = append(ids, r.id())
	}
	return ids
}

func (r *recordReader) events() (events []Event) {
	for n := r.length(); n > 0 && !r.failed; n-- {
		events = append(events, Event{Kind: EventKind(r.text()), Queue: r.text(), Error: r.text(), At: Time(r.number()), Count: int(r.number())})
	}
	return events
}

func (r *recordReader) number() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 { // nearly all are one byte
		v := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// length reads a number that cannot exceed the bytes that remain.
func (r *recordReader) length() int {
	n := r.number()
	if n > uint64(len(r.rest)) {
		r.rest, r.failed = nil, true
		return 0
	}
	return int(n)
}

func (r *recordReader) bytes() []byte {
	n := r.length()
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *recordReader) text() string { return string(r.bytes()) }
