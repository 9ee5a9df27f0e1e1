package rocks

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/linxGnu/grocksdb"
)

// Batch is a list of changes that Write applies in order, all or none. The zero
// value is empty. Its methods copy their arguments.
type Batch struct {
	changes []change
	size    int
}

type changeKind uint8

const (
	put changeKind = iota
	deleteKey
	deleteRange
)

type change struct {
	kind       changeKind
	family     Family
	key, value []byte // for deleteRange, the two bounds
}

// Put sets key to value.
func (b *Batch) Put(f Family, key, value []byte) { b.add(put, f, key, value) }

// Delete removes key, if it is there.
func (b *Batch) Delete(f Family, key []byte) { b.add(deleteKey, f, key, nil) }

// DeleteRange removes the keys k with from <= k < below. Both bounds count as
// given. Prefer Delete for known keys: each range slows reads until it is compacted.
func (b *Batch) DeleteRange(f Family, from, below []byte) { b.add(deleteRange, f, from, below) }

// Size is the bytes of keys and values in the batch.
func (b *Batch) Size() int { return b.size }

func (b *Batch) add(kind changeKind, f Family, key, value []byte) {
	data := slices.Concat(key, value)
	b.changes = append(b.changes, change{kind: kind, family: f, key: data[:len(key)], value: data[len(key):]})
	b.size += len(data)
}

// Write applies the batch atomically and returns once it is synced. It leaves b as it is.
// A batch that failed is never seen while db stays open, but may be there after a crash or Close.
func (db *DB) Write(b *Batch) error {
	if db.mirror != nil {
		return db.mirror.Write(b)
	}
	return db.Local().Write(b)
}

// Write is DB.Write to the files alone.
func (l Local) Write(b *Batch) error {
	db := l.db
	return db.call("write", func() error {
		if len(b.changes) == 0 {
			return nil
		}
		return db.withNative(b, func(native *grocksdb.WriteBatch) error { return db.commit(b, native) })
	})
}

func (db *DB) withNative(b *Batch, use func(*grocksdb.WriteBatch) error) error {
	native := grocksdb.NewWriteBatch()
	defer native.Destroy()
	for _, c := range b.changes {
		if err := db.stage(native, c); err != nil {
			return err
		}
	}
	return use(native)
}

func (db *DB) stage(native *grocksdb.WriteBatch, c change) error {
	family := db.families[c.family]
	switch c.kind {
	case put:
		native.PutCF(family, c.key, c.value)
	case deleteKey:
		native.DeleteCF(family, c.key)
	case deleteRange:
		// RocksDB would notice only after logging the batch.
		if bytes.Compare(c.key, c.value) > 0 {
			return fmt.Errorf("range %x to %x ends before it starts", c.key, c.value)
		}
		native.DeleteRangeCF(family, c.key, c.value)
		db.rangeDeletes.Add(1)
	}
	return nil
}

// rangeDeleteCounter limits the range deletions in a memtable. If they overlap,
// flushing or recovering them takes memory in the square of their number.
type rangeDeleteCounter struct{ atomic.Int64 }

const maxRangeDeletes = 512

func (c *rangeDeleteCounter) flushDue() bool {
	n := c.Load()
	return n >= maxRangeDeletes && c.CompareAndSwap(n, 0)
}
