package queue

import (
	"cmp"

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
	return s.tables.getTries(s.triesTable, seq)
}

func (ts *tableSet) getTries(table Table, seq message.Seq) Tries {
	row := ts.GetPrivate(table, Key{uint64(seq)})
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

func (ts *tableSet) putTries(table Table, seq message.Seq, t Tries) {
	const headerSize = 24
	row := append(make([]byte, 0, headerSize+len(t.LastError)), triesFormat)
	row = appendVarints(row, uint64(t.Receives), uint64(t.FirstReceivedAt), uint64(t.serial), uint64(t.dueAt))
	if t.LastError == "" {
		ts.Put(table, Key{uint64(seq)}, row)
	} else {
		ts.PutPrivate(table, Key{uint64(seq)}, append(row, t.LastError...))
	}
}

func (s *subscription) putTries(seq message.Seq, t Tries) {
	s.tables.putTries(s.triesTable, seq, t)
	s.retried.Add(seq)
}

// RewriteErrors puts the rows with errors back unchanged, for a bounded number of messages from a sequence number on.
// It returns the number to go on from, or zero at the end. It makes no record, since no state changes.
func (q *Queue) RewriteErrors(from message.Seq) (next message.Seq) {
	remembered := cmp.Or(q.remembered, new(message.Set))
	for range MaxBatch {
		live, finished := q.retried.Next(from), remembered.Next(from)
		table, seq := q.triesTable, live
		if live == 0 || finished != 0 && finished < live {
			table, seq = historyTriesTable, finished
		}
		if seq == 0 {
			return 0
		}
		if tries := q.tables.getTries(table, seq); tries.LastError != "" {
			q.tables.putTries(table, seq, tries)
		}
		from = seq + 1
	}
	return from
}
