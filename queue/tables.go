package queue

import (
	"encoding/binary"
	"math"
)

// Table numbers one of a queue's tables. A number is never used again once its
// table is dropped, so dropping is one range deletion that overlaps no other.
type Table = uint32

// Key orders the rows of a table, by its first word and then its second.
type Key = [2]uint64

// endOfTable is above every key that is used.
var endOfTable = Key{math.MaxUint64, math.MaxUint64}

// Tables holds the state that can grow with the backlog, and so stays out of memory. Reads see every earlier write.
// If a read fails, the implementation answers "absent" and remembers the fault; its owner must then discard the Queue.
type Tables interface {
	// Get returns nil if there is no such row.
	Get(t Table, key Key) []byte
	// Scan visits the rows with from <= key < below. visit must not write, nor keep the value.
	Scan(t Table, from, below Key, visit func(key Key, value []byte) bool)
	// Put sets a row. It retains value, which must not be empty.
	Put(t Table, key Key, value []byte)
	// PutPrivate is Put for a row with users' words, which is encrypted if the store has a key. Only GetPrivate reads it.
	// No row of its table may start with the byte 0xff.
	PutPrivate(t Table, key Key, value []byte)
	GetPrivate(t Table, key Key) []byte
	Delete(t Table, key Key)
	// DeleteRange removes the rows with from <= key < below.
	DeleteRange(t Table, from, below Key)
	Drop(t Table)
	// ExpectHashes is a hint that t is new, and that its keys will be uniformly random.
	ExpectHashes(t Table)
}

const (
	pagesTable Table = iota + 1
	groupsTable
	aliasesTable
	aliasRowsTable
	delaysTable
	historyTriesTable
	// Numbers up to this one are reserved for tables that last as long as their queue.
	lastFixedTable Table = 15
)

// tableSet is Tables that also issues the numbers of new tables.
type tableSet struct {
	Tables
	last Table
}

func (ts *tableSet) create() Table {
	ts.last++
	return ts.last
}

// varints is the unread part of a row.
type varints []byte

func (r *varints) next() uint64 {
	n, size := binary.Uvarint(*r)
	*r = (*r)[size:]
	return n
}

func readVarints(row []byte) (numbers []uint64) {
	for n, size := binary.Uvarint(row); size > 0; n, size = binary.Uvarint(row) {
		numbers, row = append(numbers, n), row[size:]
	}
	return numbers
}

func appendVarints(row []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		row = binary.AppendUvarint(row, n)
	}
	return row
}
