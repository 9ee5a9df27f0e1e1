package index

import (
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// ErasureStage is what an erasure is doing. The values are stored, and only rise.
type ErasureStage uint8

// The stages.
const (
	EndingMessages ErasureStage = iota
	EndingDeadLetters
	ClearingStores
)

// Erasure is what a running job of that kind has left to do.
type Erasure struct {
	Stage       ErasureStage    `cbor:"1,keyasint,omitempty"`
	Seqs        []message.Seq   `cbor:"2,keyasint,omitempty"` // rising; empty when erasing a group
	Group       string          `cbor:"3,keyasint,omitempty"` // forgotten before the stores are cleared
	DeadLetters message.QueueID `cbor:"4,keyasint,omitempty"` // the dead-letter queue, if there is one
	Next        message.Seq     `cbor:"5,keyasint,omitempty"` // the stage has yet to search from this number
	Below       message.Seq     `cbor:"6,keyasint,omitempty"` // up to this one
	Unread      string          `cbor:"7,keyasint,omitempty"` // damaged messages that the search had to pass over

	// The rest is for a cluster, where the job of a queue's first partition leads. Only that job has Parts.
	Parts           []ErasurePart    `cbor:"8,keyasint,omitempty"`  // every partition that can hold the messages
	DeadLetterQueue message.QueueRef `cbor:"9,keyasint,omitzero"`   // in place of DeadLetters
	Unsearched      int              `cbor:"10,keyasint,omitempty"` // how many partitions of that queue are left
	Cleared         []string         `cbor:"11,keyasint,omitempty"` // the shards that are finished with
	Shortfall       Shortfall        `cbor:"12,keyasint,omitzero"`  // the first that any of them had
}

// ErasurePart is what an erasure concerns in one queue or partition.
type ErasurePart struct {
	Queue message.QueueID `cbor:"1,keyasint"`
	Seqs  []message.Seq   `cbor:"2,keyasint,omitempty"` // rising; empty when erasing a group
	Below message.Seq     `cbor:"3,keyasint"`           // messages from this one on came after the request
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

// JobsSpan covers the records of jobs, whose earlier versions may name an erased group.
func JobsSpan() rocks.Span {
	return rocks.Span{Family: rocks.Index, From: []byte{jobPrefix}, Below: []byte{jobPrefix + 1}}
}
