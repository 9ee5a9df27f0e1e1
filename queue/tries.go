package queue

import (
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// Tries is a message's record of deliveries. Its tags are for format 1, whose rows were CBOR arrays. A row is now:
//
//	the byte 2; varints: receives, first received at, serial, due at; the last error
type Tries struct {
	_               struct{} `cbor:",toarray"`
	Receives        int
	FirstReceivedAt message.Time
	LastError       string

	serial Serial       // of the last delivery that failed
	dueAt  message.Time // when the wait after it ends
}

const triesFormat = 2

// triesOf describes a message's deliveries that have ended. One that is in flight is counted only in its lease.
func (s *subscription) triesOf(seq message.Seq) Tries {
	if !s.retried.Has(seq) {
		return Tries{}
	}
	return decodeTries(s.tables.Get(s.triesTable, Key{uint64(seq)}))
}

func decodeTries(row []byte) Tries {
	if len(row) == 0 || row[0] != triesFormat {
		tries, _ := stored.Decode[Tries](row) // the tables report a failed read
		tries.serial = Serial(tries.Receives)
		return tries
	}
	r := varints(row[1:])
	tries := Tries{Receives: int(r.next()), FirstReceivedAt: message.Time(r.next()), serial: Serial(r.next()), dueAt: message.Time(r.next())}
	tries.LastError = string(r)
	return tries
}

func (t Tries) encode() []byte {
	const headerSize = 24
	row := append(make([]byte, 0, headerSize+len(t.LastError)), triesFormat)
	row = appendVarints(row, uint64(t.Receives), uint64(t.FirstReceivedAt), uint64(t.serial), uint64(t.dueAt))
	return append(row, t.LastError...)
}

func (s *subscription) putTries(seq message.Seq, t Tries) {
	s.tables.Put(s.triesTable, Key{uint64(seq)}, t.encode())
	s.retried.Add(seq)
}
