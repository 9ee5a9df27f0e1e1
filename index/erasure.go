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
}

// TablesSpan covers a queue's tables, which hold the error texts of its messages.
func TablesSpan(queue message.QueueID) rocks.Span {
	return rocks.Span{Family: rocks.Index, From: prefixedID(tablePrefix, queue), Below: append(prefixedID(tablePrefix, queue), 0xff)}
}

// JobsSpan covers the records of jobs, whose earlier versions may name an erased group.
func JobsSpan() rocks.Span {
	return rocks.Span{Family: rocks.Index, From: []byte{jobPrefix}, Below: []byte{jobPrefix + 1}}
}
