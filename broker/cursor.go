package broker

import (
	"encoding/base64"
	"encoding/binary"
	"errors"

	"github.com/tierq/tierq/message"
)

// Order is the direction in which a queue is browsed.
type Order byte

// The orders.
const (
	NewestFirst Order = iota
	OldestFirst
)

// A cursor names the last number that a page covered, so neither a move nor a restart affects it.
// It is URL-safe base64 of these bytes, with big-endian integers:
//
//	0         1       2          10       18
//	| version | order | queue id | number |
type cursor struct {
	order Order
	last  message.ID
}

const cursorVersion, cursorSize = 1, 18

// CursorAt is the cursor of a page that starts with a message.
func CursorAt(order Order, id message.ID) string {
	if order == NewestFirst {
		id.Seq++
	} else if id.Seq--; id.Seq == 0 {
		return ""
	}
	return cursor{order, id}.String()
}

func (c cursor) String() string {
	b := binary.BigEndian.AppendUint64([]byte{cursorVersion, byte(c.order)}, uint64(c.last.Queue))
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint64(b, uint64(c.last.Seq)))
}

// parseCursor returns the number that a cursor of this queue and order names, or zero for no cursor.
func parseCursor(text string, id message.QueueID, order Order) (message.Seq, error) {
	if text == "" {
		return 0, nil
	}
	b, err := base64.RawURLEncoding.DecodeString(text)
	switch {
	case err != nil || len(b) != cursorSize || b[0] != cursorVersion || int64(binary.BigEndian.Uint64(b[10:])) <= 0:
		return 0, errors.New("cursor is not one that a page gave: pass it on unchanged, or leave it out to start again")
	case message.QueueID(binary.BigEndian.Uint64(b[2:])) != id:
		return 0, errors.New("cursor belongs to another queue")
	case Order(b[1]) != order:
		return 0, errors.New("cursor belongs to the other order")
	}
	return message.Seq(binary.BigEndian.Uint64(b[10:])), nil
}
