package filter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/goccy/go-json/jsontext"
)

// maxNesting bounds the objects and arrays around a value, and with them the depth of every recursion here.
const maxNesting = 1000

const byteOrderMark = "\uFEFF"

type kind uint8

const (
	null kind = iota
	boolFalse
	boolTrue
	number
	text
	array
	object
)

// document is parsed JSON in one buffer, at most about maxExpansion times the size of its source. A tree of Go values
// would take many times more. Each value is a kind byte, followed by:
//
//	null, false, true   nothing
//	number              its float64's bytes, reversed so that round numbers are short, as a uvarint
//	text                a 4-byte length, and the text without escapes
//	array               a 4-byte length, and the elements
//	object              a 4-byte length, and a text and a value for each member
type document []byte

const (
	headerSize   = 5
	maxExpansion = 3
)

// value is a view of part of a document. It is valid until the document's buffer is reused.
type value struct {
	kind   kind
	number float64
	data   string // a text, or the contents of an array or object
}

func (d document) root() value {
	v, _ := cutValue(view(d))
	return v
}

// view returns b as a string without a copy. The string must not outlive a change of b.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func cutValue(s string) (v value, rest string) {
	switch v.kind = kind(s[0]); v.kind {
	case null, boolFalse, boolTrue:
		return v, s[1:]
	case number:
		reversed, n := binary.Uvarint([]byte(s[1:min(len(s), 1+binary.MaxVarintLen64)]))
		v.number = math.Float64frombits(bits.ReverseBytes64(reversed))
		return v, s[1+n:]
	}
	end := headerSize + int(binary.LittleEndian.Uint32([]byte(s[1:headerSize])))
	v.data = s[headerSize:end]
	return v, s[end:]
}

// elements iterates over an array.
func (v value) elements(yield func(int, value) bool) {
	for i, rest := 0, v.data; rest != ""; i++ {
		var element value
		if element, rest = cutValue(rest); !yield(i, element) {
			return
		}
	}
}

// members iterates over an object.
func (v value) members(yield func(string, value) bool) {
	for rest := v.data; rest != ""; {
		var name, member value
		name, rest = cutValue(rest)
		if member, rest = cutValue(rest); !yield(name.data, member) {
			return
		}
	}
}

// begin starts a text, array or object, and returns the position to give to end.
func (d *document) begin(k kind) int {
	*d = append(*d, byte(k), 0, 0, 0, 0)
	return len(*d)
}

func (d *document) end(start int) {
	binary.LittleEndian.PutUint32((*d)[start-headerSize+1:], uint32(len(*d)-start))
}

func (d *document) appendText(s string) {
	start := d.begin(text)
	*d = append(*d, s...)
	d.end(start)
}

func (d *document) appendNumber(n float64) {
	*d = binary.AppendUvarint(append(*d, byte(number)), bits.ReverseBytes64(math.Float64bits(n)))
}

type decoder struct {
	source strings.Reader
	jsontext.Decoder
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// appendJSON appends the one JSON value in source. After an error the document ends in a partial value.
func (d *document) appendJSON(source string, options ...jsontext.Options) error {
	dec := decoders.Get().(*decoder)
	defer decoders.Put(dec)
	dec.source.Reset(strings.TrimPrefix(source, byteOrderMark))
	defer dec.source.Reset("")
	dec.Reset(&dec.source, options...)
	if err := d.appendValue(&dec.Decoder); err != nil {
		return err
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("more text follows the first value")
	}
	return nil
}

func (d *document) appendValue(dec *jsontext.Decoder) error {
	switch dec.PeekKind() {
	case '{':
		return d.appendContainer(dec, object, '}')
	case '[':
		return d.appendContainer(dec, array, ']')
	}
	raw, err := dec.ReadValue()
	if err != nil {
		return err
	}
	switch raw[0] {
	case 'n':
		*d = append(*d, byte(null))
	case 'f':
		*d = append(*d, byte(boolFalse))
	case 't':
		*d = append(*d, byte(boolTrue))
	case '"':
		start := d.begin(text)
		*d, _ = jsontext.AppendUnquote(*d, raw) // the decoder has checked the text; invalid UTF-8 that it allows is replaced
		d.end(start)
	default:
		n, _ := strconv.ParseFloat(view(raw), 64) // a number out of range becomes an infinity
		d.appendNumber(n)
	}
	return nil
}

func (d *document) appendContainer(dec *jsontext.Decoder, k kind, closing jsontext.Kind) error {
	if dec.StackDepth() >= maxNesting {
		return fmt.Errorf("it is nested more than %d deep", maxNesting)
	}
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	start := d.begin(k)
	for dec.PeekKind() != closing {
		if err := d.appendValue(dec); err != nil {
			return err
		}
	}
	d.end(start)
	_, err := dec.ReadToken()
	return err
}
