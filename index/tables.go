package index

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/ordered"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// Tables is one queue's numbered tables: the rows of the last checkpoint, in
// RocksDB, under the changes since, in memory. It is not safe for concurrent use.
//
//	0     1          9       13    29
//	| 't' | queue id | table | key |   big-endian
type Tables struct {
	state   *State
	queue   message.QueueID
	changed ordered.Tree[row] // nil when there are none
	ranges  []deletedRange    // deleted, but RocksDB may still have rows in them
	bytes   int64             // of changed
	filters map[uint32]*filter
	flushes uint64
	err     error
}

// The flush of a row or a deleted range is the number of the first flush that includes it.
type (
	row struct {
		table   uint32
		private bool // it is sealed when it is flushed
		key     [2]uint64
		value   []byte // nil: deleted
		flush   uint64
	}
	deletedRange struct {
		from, below row
		flush       uint64
	}
)

// size is the memory of the row, and of its copies in the checkpoint's batch and in RocksDB's.
func (r row) size() int64 {
	const overhead, copies = 256, 3
	return overhead + copies*int64(cap(r.value))
}

func (d deletedRange) has(r row) bool { return !rowLess(r, d.from) && rowLess(r, d.below) }

func rowLess(a, b row) bool {
	switch {
	case a.table != b.table:
		return a.table < b.table
	case a.key[0] != b.key[0]:
		return a.key[0] < b.key[0]
	}
	return a.key[1] < b.key[1]
}

// Tables opens the tables of a queue.
func (s *State) Tables(queue message.QueueID) *Tables { return &Tables{state: s, queue: queue} }

// Err is the first read that failed. Whatever was decided since must be discarded.
func (t *Tables) Err() error { return t.err }

// UnwrittenBytes is the memory of the changed rows, until a checkpoint has stored them.
func (t *Tables) UnwrittenBytes() int64 { return t.bytes }

// ExpectHashes gives a Bloom filter to a new table whose keys will be uniformly random.
func (t *Tables) ExpectHashes(table uint32) {
	if t.filters == nil {
		t.filters = map[uint32]*filter{}
	}
	t.filters[table] = new(filter)
}

// Get returns a row's value, or nil.
func (t *Tables) Get(table uint32, key [2]uint64) []byte {
	if f := t.filters[table]; f != nil && !f.mayHave(key) {
		return nil
	}
	if t.changed != nil {
		if r, ok := t.changed.Get(row{table: table, key: key}); ok {
			return r.value
		}
	}
	if t.deleted(row{table: table, key: key}) {
		return nil
	}
	value, err := t.state.db.Get(rocks.Index, t.appendKey(nil, table, key))
	t.check(err)
	return value
}

// Scan visits a table's rows in order: those with from <= key < below.
func (t *Tables) Scan(table uint32, from, below [2]uint64, visit func(key [2]uint64, value []byte) bool) {
	next, wanted := row{table: table, key: from}, true
	// visitChanges goes up to and including limit, and reports whether a change replaced that very row.
	visitChanges := func(limit row) (replaced bool) {
		if t.changed == nil || !wanted {
			return false
		}
		t.changed.Ascend(next, func(r row) bool {
			if rowLess(limit, r) || !rowLess(r, row{table: table, key: below}) {
				return false
			}
			replaced = r.key == limit.key
			wanted = r.value == nil || visit(r.key, r.value)
			return wanted
		})
		var carry uint64
		next.key[1], carry = bits.Add64(limit.key[1], 1, 0)
		next.key[0] = limit.key[0] + carry
		return replaced
	}
	t.check(t.state.db.Scan(rocks.Index, t.appendKey(nil, table, from), t.appendKey(nil, table, below), func(k, value []byte) bool {
		key := [2]uint64{binary.BigEndian.Uint64(k[13:]), binary.BigEndian.Uint64(k[21:])}
		if r := (row{table: table, key: key}); !visitChanges(r) && wanted && !t.deleted(r) {
			wanted = visit(key, value)
		}
		return wanted
	}))
	visitChanges(row{table: table, key: below})
}

// Put sets a row. It retains value.
func (t *Tables) Put(table uint32, key [2]uint64, value []byte) {
	if f := t.filters[table]; f != nil {
		f.add(key, t.state.memory)
	}
	t.change(row{table: table, key: key, value: value, flush: t.flushes + 1})
}

// PutPrivate is Put for a row with users' words, which is sealed if the keyring is in use.
func (t *Tables) PutPrivate(table uint32, key [2]uint64, value []byte) {
	t.change(row{table: table, private: true, key: key, value: value, flush: t.flushes + 1})
}

// GetPrivate is Get for a table in which some rows may be sealed.
func (t *Tables) GetPrivate(table uint32, key [2]uint64) []byte {
	value, err := t.state.Keyring().Reveal(t.Get(table, key))
	t.check(err)
	return value
}

// Delete removes a row.
func (t *Tables) Delete(table uint32, key [2]uint64) { t.Put(table, key, nil) }

// DeleteRange removes the rows with from <= key < below. Ranges should not overlap, which is costly in RocksDB.
func (t *Tables) DeleteRange(table uint32, from, below [2]uint64) {
	t.deleteRange(deletedRange{row{table: table, key: from}, row{table: table, key: below}, t.flushes + 1})
}

// Drop removes a table, which must never be used again.
func (t *Tables) Drop(table uint32) {
	if f := t.filters[table]; f != nil {
		t.state.memory.Add(memory.Filters, -f.bytes)
		delete(t.filters, table)
	}
	t.deleteRange(deletedRange{row{table: table}, row{table: table + 1}, t.flushes + 1})
}

// Release gives back the memory of the filters, once the queue has been deleted.
func (t *Tables) Release() {
	for _, f := range t.filters {
		t.state.memory.Add(memory.Filters, -f.bytes)
	}
	t.filters = nil
}

func (t *Tables) deleteRange(d deletedRange) {
	var within []row
	if t.changed != nil {
		t.changed.Ascend(d.from, func(r row) bool {
			if d.has(r) {
				within = append(within, r)
			}
			return d.has(r)
		})
	}
	for _, r := range within {
		t.changed.Delete(r)
		t.bytes -= r.size()
	}
	if n := len(t.ranges); n > 0 && t.ranges[n-1].flush == d.flush && t.ranges[n-1].below.table == d.from.table && t.ranges[n-1].below.key == d.from.key {
		t.ranges[n-1].below = d.below
	} else {
		t.ranges = append(t.ranges, d)
	}
}

func (t *Tables) deleted(r row) bool {
	return slices.ContainsFunc(t.ranges, func(d deletedRange) bool { return d.has(r) })
}

func (t *Tables) change(r row) {
	if t.changed == nil {
		t.changed = ordered.New(rowLess)
	}
	if old, replaced := t.changed.Set(r); replaced {
		t.bytes -= old.size()
	}
	t.bytes += r.size()
}

// flush adds every change to batch. They stay in memory until Written, so a failed write loses nothing.
// The ranges go first: a changed row that lies in one was set after it.
func (t *Tables) flush(batch *rocks.Batch) uint64 {
	for _, d := range t.ranges {
		batch.DeleteRange(rocks.Index, t.appendKey(nil, d.from.table, d.from.key), t.appendKey(nil, d.below.table, d.below.key))
	}
	var key []byte
	t.eachChange(func(r row) {
		switch key = t.appendKey(key[:0], r.table, r.key); {
		case r.value == nil:
			batch.Delete(rocks.Index, key)
		case r.private:
			batch.Put(rocks.Index, key, t.state.Keyring().Protect(r.value))
		default:
			batch.Put(rocks.Index, key, r.value)
		}
	})
	t.flushes++
	return t.flushes
}

// Written forgets the changes that the checkpoint with this mark has stored.
func (t *Tables) Written(mark uint64) {
	var later []row
	t.eachChange(func(r row) {
		if r.flush > mark {
			later = append(later, r)
		}
	})
	t.changed, t.bytes = nil, 0
	for _, r := range later {
		t.change(r)
	}
	if t.ranges = slices.DeleteFunc(t.ranges, func(d deletedRange) bool { return d.flush <= mark }); len(t.ranges) == 0 {
		t.ranges = nil
	}
}

func (t *Tables) eachChange(visit func(row)) {
	if t.changed != nil {
		t.changed.Scan(func(r row) bool { visit(r); return true })
	}
}

func (t *Tables) appendKey(b []byte, table uint32, key [2]uint64) []byte {
	const keySize = 29
	be := binary.BigEndian
	b = be.AppendUint64(append(slices.Grow(b, keySize), tablePrefix), uint64(t.queue))
	return be.AppendUint64(be.AppendUint64(be.AppendUint32(b, table), key[0]), key[1])
}

func (t *Tables) check(err error) {
	if err != nil && t.err == nil {
		t.err = fmt.Errorf("read the tables of queue %s: %w", t.queue, err)
	}
}
