package index

import (
	"errors"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// Segments visits every range that lives in an archive file, until visit fails.
func (x *Ranges) Segments(visit func(Range) error) (err error) {
	from, below := []byte{rangePrefix, byte(message.Cold)}, []byte{rangePrefix, byte(message.Cold) + 1}
	scanErr := x.db.Scan(rocks.Index, from, below, func(_, value []byte) bool {
		var r Range
		if r, err = decodeRangeValue[Range](value); err == nil && r.File != "" {
			err = visit(r)
		}
		return err == nil
	})
	return errors.Join(scanErr, err)
}
