package warm

import (
	"encoding/binary"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// Keys visits the queue and last number of every block, until visit returns false.
func (s *Store) Keys(visit func(queue message.QueueID, last message.Seq) bool) error {
	return s.db.Scan(rocks.Blocks, nil, nil, func(key, _ []byte) bool {
		return len(key) != keySize || visit(message.QueueID(binary.BigEndian.Uint64(key)), lastOf(key))
	})
}

// Raw returns the value of the queue's block that ends at last, unchecked, or nil.
func (s *Store) Raw(queue message.QueueID, last message.Seq) ([]byte, error) {
	return s.db.Get(rocks.Blocks, keyOf(queue, last))
}
