package warm

import (
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// SpanFrom covers every block of a queue that has, or ever had, first or a later number.
func SpanFrom(queue message.QueueID, first message.Seq) rocks.Span {
	return rocks.Span{Family: rocks.Blocks, From: keyOf(queue, first), Below: keyAfter(queue, maxSeq)}
}
