package scan

import (
	"encoding/base64"
	"encoding/binary"
	"errors"

	"github.com/tierq/tierq/message"
)

// Order is the direction of a scan.
type Order byte

// The orders.
const (
	NewestFirst Order = iota
	OldestFirst
)

// A Cursor names the last message that a page covered, so neither a move between tiers nor a restart affects it.
// Its text is URL-safe base64 of these bytes, with big-endian integers:
//
//	0         1       2          10                18
//	| version | order | queue id | sequence number |
type Cursor struct {
	Order Order
	Last  message.ID // its Seq is zero before the first page
}

const cursorVersion, cursorSize = 1, 18

// CursorAt returns the cursor of the page that starts with the given message.
func CursorAt(order Order, id message.ID) Cursor {
	if order == NewestFirst {
		id.Seq++
	} else {
		id.Seq--
	}
	return Cursor{order, id}
}

// String is empty for the cursor of the first page.
func (c Cursor) String() string {
	if c.Last.Seq == 0 {
		return ""
	}
	b := binary.BigEndian.AppendUint64([]byte{cursorVersion, byte(c.Order)}, uint64(c.Last.Queue))
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint64(b, uint64(c.Last.Seq)))
}

// ParseCursor refuses a cursor of another queue or order.
func ParseCursor(text string, id message.QueueID, order Order) (Cursor, error) {
	if text == "" {
		return Cursor{order, message.ID{Queue: id}}, nil
	}
	b, err := base64.RawURLEncoding.DecodeString(text)
	switch {
	case err != nil || len(b) != cursorSize || b[0] != cursorVersion || int64(binary.BigEndian.Uint64(b[10:])) <= 0:
		return Cursor{}, errors.New("cursor is not one that a page gave: pass it on unchanged, or leave it out to start again")
	case message.QueueID(binary.BigEndian.Uint64(b[2:])) != id:
		return Cursor{}, errors.New("cursor belongs to another queue")
	case Order(b[1]) != order:
		return Cursor{}, errors.New("cursor belongs to the other order")
	}
	return Cursor{order, message.ID{Queue: id, Seq: message.Seq(binary.BigEndian.Uint64(b[10:]))}}, nil
}

// After returns the part of the range that the pages up to the cursor have not covered.
func (r Range) After(c Cursor) Range {
	if c.Order != NewestFirst {
		r.Next = max(r.Next, c.Last.Seq+1)
	} else if c.Last.Seq != 0 {
		r.Below = min(r.Below, c.Last.Seq)
	}
	return r
}

// Cursor returns the cursor of the page that starts where the range does, which must not have ended.
func (r Range) Cursor(id message.QueueID, order Order) Cursor {
	if order == NewestFirst {
		return CursorAt(order, message.ID{Queue: id, Seq: r.Below - 1})
	}
	return CursorAt(order, message.ID{Queue: id, Seq: r.Next})
}
