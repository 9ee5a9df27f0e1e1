package index

import (
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// ErasureStage is what an erasure is doing. The values are stored, and only rise.
type ErasureStage uint8

// The stages. Any value below ClearingStores means EndingMessages.
const (
	EndingMessages ErasureStage = 0
	ClearingStores ErasureStage = 2
)

// Erasure is what a running erasure job has left to do. Keys 5, 6 and 10 had other meanings once, and must not be reused.
type Erasure struct {
	Stage  ErasureStage  `cbor:"1,keyasint,omitempty"`
	Parts  []ErasurePart `cbor:"8,keyasint,omitempty"`  // every queue or partition that issued the ids, or that has the group
	Seqs   []message.Seq `cbor:"2,keyasint,omitempty"`  // in an older job without Parts, the messages of the job's own queue
	Group  string        `cbor:"3,keyasint,omitempty"`  // forgotten before the stores are cleared
	Prefix string        `cbor:"13,keyasint,omitempty"` // the job ends messages only in queues whose names start with this

	// The dead-letter queue takes no other job during the erasure. A single node sets the first field, and a cluster the second.
	DeadLetters     message.QueueID  `cbor:"4,keyasint,omitempty"`
	DeadLetterQueue message.QueueRef `cbor:"9,keyasint,omitzero"`

	Following []message.ID `cbor:"14,keyasint,omitempty"` // messages of the group that are being erased by their ids
	Unread    string       `cbor:"7,keyasint,omitempty"`  // damaged messages that the search had to skip
	Cleared   []string     `cbor:"11,keyasint,omitempty"` // the shards whose stores have been cleared
	Shortfall Shortfall    `cbor:"12,keyasint,omitzero"`  // only the first one that the job meets
}

// ErasurePart is what an erasure concerns in one queue or partition.
type ErasurePart struct {
	Queue   message.QueueID   `cbor:"1,keyasint"`
	Seqs    []message.Seq     `cbor:"2,keyasint,omitempty"` // rising; empty when erasing a group
	Below   message.Seq       `cbor:"3,keyasint"`           // messages from this one on came after the request
	Sources []message.QueueID `cbor:"4,keyasint,omitempty"` // when erasing a group, the queues that messages have come from

	// Messages that moved before tierq recorded aliases must be searched for. Either of these saves some of that work.
	Aliased       bool `cbor:"5,keyasint,omitempty"` // all the messages are new enough to have their aliases recorded
	NoDeadLetters bool `cbor:"6,keyasint,omitempty"` // the queue has never dead-lettered
}

// Shortfall is why an erasure must fail, once it has done all that it can. The zero value is none.
type Shortfall struct {
	Code  string `cbor:"1,keyasint,omitempty"`
	Cause string `cbor:"2,keyasint,omitempty"`
}

// TablesSpan covers a queue's tables, which hold the error texts of its messages.
func TablesSpan(queue message.QueueID) rocks.Span {
	return rocks.Span{Family: rocks.Index, From: prefixedID(tablePrefix, queue), Below: append(prefixedID(tablePrefix, queue), 0xff)}
}

// AllTablesSpan covers the tables of every queue, the deleted ones included.
func AllTablesSpan() rocks.Span {
	return rocks.Span{Family: rocks.Index, From: []byte{tablePrefix}, Below: []byte{tablePrefix + 1}}
}

// JobsSpan covers the records of jobs, whose earlier versions may name an erased group.
func JobsSpan() rocks.Span {
	return rocks.Span{Family: rocks.Index, From: []byte{jobPrefix}, Below: []byte{jobPrefix + 1}}
}

// SnapshotsSpan covers the queues' snapshots, whose earlier versions may name a group or hold a schedule's message.
func SnapshotsSpan() rocks.Span {
	return rocks.Span{Family: rocks.Index, From: []byte{snapshotPrefix}, Below: []byte{snapshotPrefix + 1}}
}
