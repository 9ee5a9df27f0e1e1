// Package stored encodes the records that tierq keeps in its journal and index,
// as CBOR. What Encode writes, Decode reads, whatever its size or text.
package stored

import (
	"fmt"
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

// DecodeInto reads one value over *v, leaving the fields that data lacks.
func DecodeInto[T any](data []byte, v *T) error { return decoder.Unmarshal(data, v) }

// DecodeFirst reads the first of several values that were written end to end.
func DecodeFirst[T any](data []byte) (v T, rest []byte, err error) {
	rest, err = decoder.UnmarshalFirst(data, &v)
	return v, rest, err
}
