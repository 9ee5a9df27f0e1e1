package message

import "slices"

// Lineage records the queues that a message has been in. Copies of a Message share it, so replace it and never edit it.
type Lineage struct {
	// FormerIDs has the id under which the message was first stored in each queue that it has left, except its Identity.
	FormerIDs []ID `cbor:"1,keyasint,omitempty"`
	// CopyOf has every id of the messages of which this one is a replayed copy, directly or not.
	CopyOf   []ID `cbor:"2,keyasint,omitempty"`
	Redrives int  `cbor:"3,keyasint,omitempty"`
	// ExpiresAt is when the TTL that the message was sent with ends. It takes the place of TTL, since SentAt changes with each move.
	ExpiresAt Time `cbor:"4,keyasint,omitempty"`
	// Past is the message's story as far as the arrival before its Origin, if it has one, or else as far as its arrival here.
	// It is empty if that is just its send. The time of the last event is set only once the message has moved on.
	Past []Event `cbor:"5,keyasint,omitempty"`
}

// GetLineage returns the message's lineage, which is empty for one that has never left its queue.
func (m *Message) GetLineage() Lineage {
	if m.Lineage == nil {
		return Lineage{}
	}
	return *m.Lineage
}

// SetLineage replaces the lineage. An empty one is stored as nil.
func (m *Message) SetLineage(l Lineage) {
	if m.Lineage = nil; !l.Equal(Lineage{}) {
		m.Lineage = new(l)
	}
}

// Equal compares two lineages.
func (l Lineage) Equal(other Lineage) bool {
	return l.Redrives == other.Redrives && l.ExpiresAt == other.ExpiresAt &&
		slices.Equal(l.FormerIDs, other.FormerIDs) && slices.Equal(l.CopyOf, other.CopyOf) && slices.Equal(l.Past, other.Past)
}

// HasMoved reports whether the message has fields that only a move or a replay gives it.
func (m *Message) HasMoved() bool { return m.Identity != ID{} || m.Lineage != nil }

// SentID is the id that the message's send or replay gave it. That is its ID, unless it is a dead letter with no Identity.
func (m *Message) SentID(holder QueueID) ID {
	if m.Identity == (ID{}) && m.Origin != nil {
		return m.Origin.ID
	}
	return m.ID(holder)
}

// OwnIDs lists the ids that name this message, and not a copy or an original of it. One may be there twice.
func (m *Message) OwnIDs(holder QueueID) []ID {
	return append([]ID{m.SentID(holder), {Queue: holder, Seq: m.Seq}}, m.GetLineage().FormerIDs...)
}

// PrepareMove changes a message of the queue holder so that another queue can append it as the same message.
func (m *Message) PrepareMove(holder QueueID) {
	l := m.GetLineage()
	m.Identity = m.SentID(holder)
	// One id for each queue is enough, so a message that goes back and forth does not grow.
	if m.Identity.Queue != holder && !slices.ContainsFunc(l.FormerIDs, func(id ID) bool { return id.Queue == holder }) {
		l.FormerIDs = append(slices.Clone(l.FormerIDs), ID{Queue: holder, Seq: m.Seq})
	}
	if m.Origin != nil || len(l.Past) > 0 {
		l.Past = shorten(m.Story(""))
	}
	l.ExpiresAt = m.Deadline()
	m.Delay, m.DeliverAt, m.TTL, m.Origin = 0, 0, 0, nil
	m.SetLineage(l)
}

// CountRedrive counts a redrive of a message, after PrepareMove.
func (m *Message) CountRedrive() {
	l := m.GetLineage()
	l.Redrives++
	l.Past = shorten(append(m.Story(""), Event{Kind: Redriven, Count: l.Redrives}))
	m.SetLineage(l)
}

// MarkAsCopy turns a message, after PrepareMove, into a new one that records what it is a copy of.
func (m *Message) MarkAsCopy() { m.becomeCopy([]Event{m.Story("")[0], {Kind: Replayed}}) }

// MarkAsForwarded is MarkAsCopy for the copy that a topic sends to a queue, whose story starts there.
func (m *Message) MarkAsForwarded() { m.becomeCopy(nil) }

func (m *Message) becomeCopy(past []Event) {
	l := m.GetLineage()
	m.SetLineage(Lineage{CopyOf: slices.Concat(l.CopyOf, []ID{m.Identity}, l.FormerIDs), ExpiresAt: l.ExpiresAt, Past: past})
	m.Identity = ID{}
}

// Sequence numbers stay below 2^54 for centuries, even after a restore, so the bits above them can tell variants of one id apart.
const (
	redriveShift = 54
	redriveMarks = 1<<8 - 1
)

// AfterRedrives is a variant of an id that differs after each of 255 redrives in a row, as SQS's MessageId must.
func (id ID) AfterRedrives(n int) ID {
	if n > 0 {
		id.Seq |= Seq((n-1)%redriveMarks+1) << redriveShift
	}
	return id
}

// WithoutRedrives undoes AfterRedrives.
func (id ID) WithoutRedrives() ID {
	id.Seq &^= redriveMarks << redriveShift
	return id
}

// FromFIFOTopic starts the DedupID of the copy that a standard queue gets of a FIFO topic's message. SQS must not show that copy's
// group, but the copy keeps it so that an erasure by group finds the copy. The published message's id follows, or a native
// consumer would take all such copies but the first for duplicates.
const FromFIFOTopic = "AWS.SNS.FIFO:"
