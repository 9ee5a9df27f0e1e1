package warm

import (
	"errors"
	"fmt"
	"sort"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
)

var (
	// ErrNotFound means the queue has no such block.
	ErrNotFound = errors.New("no such warm block")
	// ErrExpired means that every message of the block has expired by the caller's message.Horizon.
	ErrExpired = errors.New("warm block has expired")
)

// Read returns the queue's first block that ends at or after seq. It fails with ErrNotFound, ErrExpired or a
// *message.DamageError. Only a block that has expired as a whole is refused; the caller checks single messages.
func (s *Store) Read(queue message.QueueID, seq message.Seq, h message.Horizon) (message.Block, error) {
	block, outcome := message.Block{}, ErrNotFound
	err := s.db.Scan(rocks.Blocks, keyOf(queue, seq), keyAfter(queue, maxSeq), func(key, value []byte) bool {
		if head, err := decodeHeader(value); err == nil && head.expired(h) {
			outcome = ErrExpired
		} else {
			block, outcome = entry{queue: queue, from: seq, last: lastOf(key), value: value}.decode(s.db.Keyring())
		}
		return false
	})
	switch {
	case errors.Is(err, rocks.ErrCorrupt):
		return message.Block{}, entry{queue: queue, from: seq, last: s.firstUnreadable(queue, seq)}.damage(err)
	case err != nil:
		return message.Block{}, fmt.Errorf("read warm blocks of queue %s from %d: %w", queue, seq, err)
	}
	return block, outcome
}

// Get returns the queue's block that ends at last, expired or not. It fails with ErrNotFound or a *message.DamageError. If the
// block's header is damaged too, that error names only the message last.
func (s *Store) Get(queue message.QueueID, last message.Seq) (message.Block, error) {
	value, err := s.db.Get(rocks.Blocks, keyOf(queue, last))
	e := entry{queue: queue, from: last, last: last, value: value}
	switch {
	case errors.Is(err, rocks.ErrCorrupt):
		return message.Block{}, e.damage(err)
	case err != nil:
		return message.Block{}, fmt.Errorf("read warm block %d of queue %s: %w", last, queue, err)
	case value == nil:
		return message.Block{}, ErrNotFound
	}
	return e.decode(s.db.Keyring())
}

// firstUnreadable finds the damaged key on which a seek to from fails, which RocksDB does not report. The seek fails only if its
// upper bound includes that key, so it bisects the bound. If that isolates no key, it blames from alone.
func (s *Store) firstUnreadable(queue message.QueueID, from message.Seq) message.Seq {
	found := from
	for low, high := from, maxSeq; low < high; {
		middle := low + (high-low)/2
		err := s.db.Scan(rocks.Blocks, keyOf(queue, from), keyAfter(queue, middle), func(_, _ []byte) bool { return false })
		switch {
		case errors.Is(err, rocks.ErrCorrupt):
			found, high = middle, middle
		case err == nil:
			low = middle + 1
		default:
			return from
		}
	}
	if _, err := s.db.Get(rocks.Blocks, keyOf(queue, found)); !errors.Is(err, rocks.ErrCorrupt) {
		return from
	}
	return found
}

// entry is a stored value, and the sequence numbers to report as damaged if it does not decode.
type entry struct {
	queue      message.QueueID
	from, last message.Seq // from is the number that was sought, and is used only if the header cannot be trusted
	value      []byte
}

func (e entry) decode(keys *seal.Keyring) (message.Block, error) {
	b, err := Decode(e.value, keys)
	switch {
	case message.CannotRead(err):
		return message.Block{}, fmt.Errorf("read warm block %d of queue %s: %w", e.last, e.queue, err)
	case err != nil:
		if h, headerErr := decodeHeader(e.value); headerErr == nil {
			e.from = min(h.first, e.last)
		}
		return message.Block{}, e.damage(err)
	case b.Queue != e.queue || b.Last() != e.last:
		return message.Block{}, e.damage(fmt.Errorf("it holds messages %d-%d of queue %s", b.First(), b.Last(), b.Queue))
	}
	return b, nil
}

func (e entry) damage(err error) error {
	where := fmt.Sprintf("warm key %x", keyOf(e.queue, e.last))
	return &message.DamageError{Queue: e.queue, First: e.from, Last: e.last, Where: where, Err: err}
}

// ReadOne returns one message of the block that ends at last, expired or not. If it fails, Get tells whether that is damage.
func (s *Store) ReadOne(id message.ID, last message.Seq) (message.Message, error) {
	var blocks [][]byte
	value, err := s.db.Get(rocks.Blocks, keyOf(id.Queue, last))
	if err == nil {
		_, blocks, err = split(value)
	}
	if err != nil {
		return message.Message{}, fmt.Errorf("read warm block %d of queue %s: %w", last, id.Queue, err)
	}
	// A damaged block can only mislead the search, and then message.Pick fails.
	holder := sort.Search(len(blocks)-1, func(i int) bool {
		next, _ := message.VerifyBlock(blocks[i+1])
		return next.First > id.Seq
	})
	return message.Pick(blocks[holder], id, s.db.Keyring())
}

// Keys visits the queue and last sequence number of every block, until visit returns false.
func (s *Store) Keys(visit func(queue message.QueueID, last message.Seq) bool) error {
	return s.db.Scan(rocks.Blocks, nil, nil, func(key, _ []byte) bool {
		return len(key) != keySize || visit(queueOf(key), lastOf(key))
	})
}

// Raw returns the value of the queue's block that ends at last, unchecked, or nil.
func (s *Store) Raw(queue message.QueueID, last message.Seq) ([]byte, error) {
	return s.db.Get(rocks.Blocks, keyOf(queue, last))
}
