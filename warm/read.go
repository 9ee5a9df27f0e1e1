package warm

import (
	"errors"
	"fmt"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

var (
	// ErrNotFound means the queue has no such block.
	ErrNotFound = errors.New("no such warm block")
	// ErrExpired means every message of the block is past the horizon.
	ErrExpired = errors.New("warm block has expired")
)

// Read returns the queue's first block that ends at or after seq. It fails with
// ErrNotFound, ErrExpired or a *message.DamageError. Only a block that has expired
// as a whole is refused; the caller checks single messages.
func (s *Store) Read(queue message.QueueID, seq message.Seq, h message.Horizon) (message.Block, error) {
	block, outcome := message.Block{}, ErrNotFound
	err := s.walk(queue, seq, func(e entry) bool {
		if head, err := decodeHeader(e.value); err == nil && head.expired(h) {
			outcome = ErrExpired
		} else {
			block, outcome = e.decode()
		}
		return false
	})
	if err != nil {
		return message.Block{}, err
	}
	return block, outcome
}

// Get returns the queue's block that ends at last, expired or not. It fails with
// ErrNotFound or a *message.DamageError, which names only last if the header is lost too.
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
	return e.decode()
}

// Scan visits, in order and whole, the queue's blocks that overlap from through
// through, until visit returns false. It stops at damage with a *message.DamageError.
func (s *Store) Scan(queue message.QueueID, from, through message.Seq, visit func(message.Block) bool) error {
	if from > through {
		return nil
	}
	var failure error
	err := s.walk(queue, from, func(e entry) bool {
		if head, err := decodeHeader(e.value); err == nil && head.first > through {
			return false
		}
		var block message.Block
		block, failure = e.decode()
		return failure == nil && visit(block) && e.last < through
	})
	if err != nil {
		return err
	}
	return failure
}

// walk visits the queue's entries that end at or after from.
func (s *Store) walk(queue message.QueueID, from message.Seq, visit func(entry) bool) error {
	err := s.db.Scan(rocks.Blocks, keyOf(queue, from), keyAfter(queue, maxSeq), func(key, value []byte) bool {
		e := entry{queue: queue, from: from, last: lastOf(key), value: value}
		from = e.last + 1
		return visit(e)
	})
	switch {
	case errors.Is(err, rocks.ErrCorrupt):
		return entry{queue: queue, from: from, last: s.firstUnreadable(queue, from)}.damage(err)
	case err != nil:
		return fmt.Errorf("read warm blocks of queue %s from %d: %w", queue, from, err)
	}
	return nil
}

// firstUnreadable finds the key on which a seek to from fails, which RocksDB does
// not tell. A seek fails only if its bound takes in that key, so bisect the bound.
// Damage that no bound isolates is put down to from alone, never to more.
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

// entry is a stored value and the numbers it answers for.
type entry struct {
	queue      message.QueueID
	from, last message.Seq // from is the lowest number sought; it stands in for a lost header
	value      []byte
}

func (e entry) decode() (message.Block, error) {
	b, err := Decode(e.value)
	switch {
	case errors.Is(err, message.ErrNewerFormat):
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
