package index

import (
	"math"

	"github.com/tierq/tierq/message"
)

// Segments visits every range that lives in an archive file, until visit fails.
func (x *Ranges) Segments(visit func(Range) error) error {
	return x.segmentsBetween([]byte{rangePrefix, byte(message.Cold)}, []byte{rangePrefix, byte(message.Cold) + 1}, visit)
}

// SegmentsOf is Segments for one queue.
func (x *Ranges) SegmentsOf(queue message.QueueID, visit func(Range) error) error {
	return x.segmentsBetween(rangeKey(queue, message.Cold, 0), rangeKey(queue, message.Cold, math.MaxUint64), visit)
}

func (x *Ranges) segmentsBetween(from, below []byte, visit func(Range) error) error {
	return scanRanges(x.db.Scan, from, below, func(r Range) error {
		if r.File == "" {
			return nil
		}
		return visit(r)
	})
}
