package warm

import (
	"fmt"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// Pick returns one message of the block that ends at last, expired or not. If it fails, Get tells whether that is damage.
func (s *Store) Pick(id message.ID, last message.Seq) (message.Message, error) {
	value, err := s.db.Get(rocks.Blocks, keyOf(id.Queue, last))
	if err == nil {
		_, err = decodeHeader(value)
	}
	if err != nil {
		return message.Message{}, fmt.Errorf("read warm block %d of queue %s: %w", last, id.Queue, err)
	}
	return message.Pick(value[headerSize:], id)
}
