package message

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/google/uuid"
)

// QueueID names one incarnation of a queue. It is random, so a queue that is
// deleted and created again shares no id, key or file with its predecessor.
type QueueID uint64

// NewQueueID draws a fresh id.
func NewQueueID() QueueID {
	var b [8]byte
	rand.Read(b[:])
	// Version bits make the printed message id a well-formed version 4 UUID.
	return QueueID(binary.BigEndian.Uint64(b[:])&^0xf000 | 0x4000)
}

func (q QueueID) String() string { return fmt.Sprintf("%016x", uint64(q)) }

// QueueRef is a queue's full identity, as storage keys and paths spell it.
type QueueRef struct {
	ID     QueueID
	Tenant string
	Name   string
}

// String names the queue as users do, and gives its kind unless it is an ordinary queue.
func (q QueueRef) String() string {
	kind, name := SplitName(q.Name)
	if kind == KindQueue {
		return q.Tenant + "/" + name
	}
	return q.Tenant + "/" + name + " (" + kind.String() + ")"
}

// ID names a message on the whole server. It prints as a UUID:
//
//	0          8                  16
//	| queue id | 1<<63 + Seq      |   big-endian; the top bit is the UUID variant
type ID struct {
	Queue QueueID
	Seq   Seq
}

const uuidVariant, idLength = 1 << 63, 36

func (id ID) String() string {
	text := id.text()
	return string(text[:])
}

func (id ID) text() (text [idLength]byte) {
	var u uuid.UUID
	binary.BigEndian.PutUint64(u[:8], uint64(id.Queue))
	binary.BigEndian.PutUint64(u[8:], uint64(id.Seq)^uuidVariant)
	out := hex.AppendEncode(text[:0], u[:4])
	for _, part := range [...][]byte{u[4:6], u[6:8], u[8:10], u[10:]} {
		out = hex.AppendEncode(append(out, '-'), part)
	}
	return text
}

// IDStrings prints a batch of ids into one shared buffer.
func IDStrings(count int, id func(i int) ID) []string {
	var all strings.Builder
	all.Grow(count * idLength)
	texts := make([]string, count)
	for i := range texts {
		text := id(i).text()
		all.Write(text[:])
		texts[i] = all.String()[i*idLength:]
	}
	return texts
}

// ParseID reads a printed id. Any UUID parses; one that tierq did not issue names no message.
func ParseID(s string) (ID, error) {
	u, err := uuid.Parse(s)
	if err != nil {
		return ID{}, fmt.Errorf("a message id is a UUID: %w", err)
	}
	return ID{Queue: QueueID(binary.BigEndian.Uint64(u[:8])), Seq: Seq(binary.BigEndian.Uint64(u[8:]) ^ uuidVariant)}, nil
}
