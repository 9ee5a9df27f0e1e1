// Package warm keeps blocks of messages in RocksDB. Each value starts with a header that says when the block expires.
//
// Invariant: a block is returned only if it passes its checksums and is the one that its key names. A queue's blocks do not overlap
// and are keyed by their last sequence number, so one forward seek finds any message, and never walks the deleted keys that
// consumers have left behind.
//
// Changes go into the caller's batch, so that they commit together with the index.
package warm

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// Store is the warm tier. It is safe for concurrent use.
type Store struct{ db *rocks.DB }

// New returns the warm tier in db's Blocks family.
func New(db *rocks.DB) *Store { return &Store{db: db} }

// Put stores value, from Encode or Join, as the queue's block that ends at last. The batch keeps value.
func (s *Store) Put(batch *rocks.Batch, queue message.QueueID, last message.Seq, value []byte) {
	batch.Add(rocks.Change{Kind: rocks.KindPut, Family: rocks.Blocks, Key: keyOf(queue, last), Value: value})
}

// Delete removes the queue's block that ends at last.
func (s *Store) Delete(batch *rocks.Batch, queue message.QueueID, last message.Seq) {
	batch.Delete(rocks.Blocks, keyOf(queue, last))
}

// Compact gives back the disk of the queue's deleted blocks whose last sequence numbers are first through last. It flushes RocksDB,
// so call it for many blocks at a time.
func (s *Store) Compact(queue message.QueueID, first, last message.Seq) error {
	if first > last {
		return nil
	}
	if err := s.db.Compact(rocks.Blocks, keyOf(queue, first), keyAfter(queue, last)); err != nil {
		return fmt.Errorf("reclaim warm blocks %d-%d of queue %s: %w", first, last, queue, err)
	}
	return nil
}

// A key is big-endian, so that a queue's blocks sort together and in order.
//
//	0          8             16
//	| queue id | last seq    |
const (
	keySize             = 16
	maxSeq  message.Seq = math.MaxUint64
)

func keyOf(queue message.QueueID, last message.Seq) []byte {
	key := binary.BigEndian.AppendUint64(make([]byte, 0, keySize+1), uint64(queue))
	return binary.BigEndian.AppendUint64(key, uint64(last))
}

// keyAfter is the lowest bound above keyOf(queue, last).
func keyAfter(queue message.QueueID, last message.Seq) []byte { return append(keyOf(queue, last), 0) }

func lastOf(key []byte) message.Seq { return message.Seq(binary.BigEndian.Uint64(key[8:])) }

func queueOf(key []byte) message.QueueID { return message.QueueID(binary.BigEndian.Uint64(key)) }

// Key is the key in RocksDB of the queue's block that ends at last.
func Key(queue message.QueueID, last message.Seq) []byte { return keyOf(queue, last) }

// SpanFrom covers the key of every block of a queue that holds, or ever held, first or a later sequence number.
func SpanFrom(queue message.QueueID, first message.Seq) rocks.Span {
	return rocks.Span{Family: rocks.Blocks, From: keyOf(queue, first), Below: keyAfter(queue, maxSeq)}
}

// SpanExcept covers the keys of every queue's blocks, except for the queues that skip picks.
func SpanExcept(skip func(message.QueueID) bool) rocks.Span {
	return rocks.Span{
		Family: rocks.Blocks, From: keyOf(0, 0), Below: keyAfter(math.MaxUint64, maxSeq),
		Skips: func(key []byte) bool { return len(key) == keySize && skip(queueOf(key)) },
	}
}
