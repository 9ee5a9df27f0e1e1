package index

import (
	"errors"

	"github.com/tierq/tierq/internal/rocks"
)

// errEnough, from a visitor, ends a scan without failing it.
var errEnough = errors.New("the scan has found enough")

// A scanner is the Scan or ScanBack of a database.
type scanner func(f rocks.Family, from, below []byte, visit func(key, value []byte) bool) error

// scan visits the index's keys from from up to below, until visit returns an error.
func scan(with scanner, from, below []byte, visit func(key, value []byte) error) error {
	var failure error
	err := with(rocks.Index, from, below, func(key, value []byte) bool {
		failure = visit(key, value)
		return failure == nil
	})
	if err != nil || errors.Is(failure, errEnough) {
		return err
	}
	return failure
}

// scanPrefix is scan of all keys with one first byte.
func scanPrefix(db *rocks.DB, prefix byte, visit func(key, value []byte) error) error {
	return scan(db.Scan, []byte{prefix}, []byte{prefix + 1}, visit)
}

// scanRanges is scan of keys that hold a Range.
func scanRanges(with scanner, from, below []byte, visit func(Range) error) error {
	return scan(with, from, below, func(_, value []byte) error {
		r, err := decodeRangeValue[Range](value)
		if err != nil {
			return err
		}
		return visit(r)
	})
}

// takeRanges returns the first ranges of a scan, at most limit of them.
func takeRanges(with scanner, from, below []byte, limit int) (ranges []Range, err error) {
	err = scanRanges(with, from, below, func(r Range) error {
		if ranges = append(ranges, r); len(ranges) >= limit {
			return errEnough
		}
		return nil
	})
	return ranges, err
}
