// Package stored encodes the records that tierq keeps in its journal and index,
// as CBOR. Invariant: Decode reads whatever Encode writes, however large, and even if its strings are not UTF-8.
package stored

import (
	"fmt"
	"io"
	"math"

	"github.com/fxamacker/cbor/v2"
)

// The options are constants, so construction cannot fail.
var decoder, _ = cbor.DecOptions{
	MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid,
}.DecMode()

// Encode returns v's stored form. It panics on a type that has none, which any test of that type shows.
func Encode[T any](v T) []byte {
	data, err := cbor.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("encode %T: %v", v, err))
	}
	return data
}

// Decode reads one value.
func Decode[T any](data []byte) (v T, err error) {
	err = DecodeInto(data, &v)
	return v, err
}

// DecodeInto reads one value into *v. Fields that data lacks keep the values that they have.
func DecodeInto[T any](data []byte, v *T) error { return decoder.Unmarshal(data, v) }

// DecodeFirst reads the first of several values that were written end to end.
func DecodeFirst[T any](data []byte) (v T, rest []byte, err error) {
	rest, err = decoder.UnmarshalFirst(data, &v)
	return v, rest, err
}

// NewDecoder reads values that were written end to end, one at a time.
func NewDecoder(r io.Reader) *cbor.Decoder { return decoder.NewDecoder(r) }
