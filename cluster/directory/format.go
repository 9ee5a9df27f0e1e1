package directory

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// A node of format 1 ignores fields and keys that it does not know, so it would silently drop what format 2 adds. A cluster stays
// at format 1 until it first uses such a feature, which is refused while an older node is a member. From then on, none can start.

const format2 = 2

// ErrOlderNode is how Update refuses a Change that some member could not read.
var ErrOlderNode = errors.New("need every node of the cluster to be upgraded")

// RequireFormat2 makes the Change shut out older nodes. feature is a plural for the error, such as "topics", or empty for none.
func (c *Change) RequireFormat2(feature string) { c.needs = cmp.Or(c.needs, feature) }

// HasFormat2 reports whether older nodes are shut out: none can start, and none is a member.
func (v *View) HasFormat2() bool {
	return read(v, func() bool { return v.format >= format2 && v.olderMember() == "" })
}

// olderMember names a member that reads only format 1, if there is one. A node that was paused can rejoin without starting.
func (s *state) olderMember() string {
	for name, m := range s.members {
		if m.Format < format2 {
			return name
		}
	}
	return ""
}

func (s *state) putFormat(e entry) error {
	if e.deleted {
		return nil
	}
	identity, err := stored.Decode[Identity](e.value)
	s.format = identity.Format
	return err
}

// raiseFormat adds to a planned Change what keeps older nodes from starting, if it needs that.
func (d *Directory) raiseFormat(c *Change) error {
	if c.needs == "" || d.HasFormat2() {
		return nil
	}
	if older := read(d.View, func() string { return d.olderMember() }); older != "" {
		return fmt.Errorf("%s %w, and %s is not", c.needs, ErrOlderNode, older)
	}
	identity := d.identity
	identity.Format = format2
	c.put(identityKey, stored.Encode(identity))
	return nil
}

// format2Feature names what the record has that format 1 lacks, or is empty.
func (q *Queue) format2Feature() string {
	switch {
	case q.isTopic() || q.IsSubscription():
		return "topics"
	case q.Settings.RequireTLS:
		return "queues that require TLS"
	case q.Settings.Encrypted:
		return encryptedQueues
	case len(q.Settings.Schedules) > 0:
		return "schedules"
	case len(q.Settings.PausedGroups) > 0:
		return "paused groups"
	}
	return ""
}

// guardedRecord is the stored form of a queue that needs format 2. A node of format 1 cannot decode an array. So one that comes back
// from a pause stops serving, instead of taking the record for a plain queue's.
type guardedRecord struct {
	_      struct{} `cbor:",toarray"`
	Format int
	Queue  *Queue
}

func (q *Queue) encode() []byte {
	if q.format2Feature() == "" || q.IsSubscription() { // an older node does not read the keys of subscriptions
		return stored.Encode(q)
	}
	return stored.Encode(guardedRecord{Format: format2, Queue: q})
}

func decodeQueue(e entry) (*Queue, error) {
	const cborArray = 4 // the major type, in the top three bits
	q := &Queue{Revision: e.revision}
	if len(e.value) == 0 || e.value[0]>>5 != cborArray {
		return q, stored.DecodeInto(e.value, q)
	}
	record := guardedRecord{Queue: q}
	err := stored.DecodeInto(e.value, &record)
	if record.Format > Format {
		err = fmt.Errorf("cluster format %d: %w", record.Format, message.ErrNewerFormat)
	}
	return q, err
}
