package wire

import (
	"bytes"
	"fmt"
	"unicode/utf8"
	"unsafe"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
)

// Codec is one encoding of this package's types. Handlers reach the encoding only through it.
type Codec interface {
	ContentType() string
	// DecodeRequest fills the struct that into points to, strictly; its errors are *DecodeError.
	DecodeRequest(data []byte, into any) error
	// Borrows reports whether decoded values refer to the data, which then must not be reused.
	Borrows() bool
	// Append adds the encoding of value to buf.
	Append(buf []byte, value any) ([]byte, error)
	// Body wraps data, without copying it, in the form that this encoding carries. The result may point to text,
	// which lets a batch allocate the string headers of all its bodies at once.
	Body(data []byte, text *string) Body
	// BodySize returns an upper bound on the length of data once it is encoded as a body.
	BodySize(data []byte) int
}

// JSON is the default encoding.
type JSON struct{}

// ContentType is the media type.
func (JSON) ContentType() string { return "application/json" }

// Borrows is false: every decoded string is a copy.
func (JSON) Borrows() bool { return false }

// DecodeRequest takes an empty body as {} and skips a byte order mark.
func (JSON) DecodeRequest(data []byte, into any) error {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	switch text := bytes.TrimLeft(data, " \t\r\n"); {
	case len(text) == 0:
		return nil
	case text[0] != '{':
		return &DecodeError{Reason: "must be a JSON object, in UTF-8"}
	}
	// Counting commas is nearly free, and bounds how many items decoding can allocate.
	if bytes.Count(data, []byte{','}) > uncheckedItems {
		if err := checkCounts(data, shapeOf(into)); err != nil {
			return err
		}
	}
	if err := json.Unmarshal(data, into, json.RejectUnknownMembers(true)); err != nil {
		return asDecodeError(err)
	}
	return nil
}

// Append adds value as one line of JSON. It replaces invalid UTF-8, which an error's text may quote, and does not fail on it.
func (JSON) Append(buf []byte, value any) ([]byte, error) {
	out := bytes.NewBuffer(buf)
	err := json.MarshalWrite(out, value, json.Deterministic(true))
	if err != nil { // allowing invalid UTF-8 costs an extra pass, so it is tried only after a failure
		out.Truncate(len(buf))
		err = json.MarshalWrite(out, value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	}
	if err != nil {
		return buf, fmt.Errorf("encode %T: %w", value, err)
	}
	out.WriteByte('\n')
	return out.Bytes(), nil
}

// Body is text if data is UTF-8. The data must not change while the result is in use.
func (JSON) Body(data []byte, text *string) Body {
	if !utf8.Valid(data) {
		return Body{Bytes: data}
	}
	*text = unsafe.String(unsafe.SliceData(data), len(data)) //nolint:gosec // bodies are immutable
	return Body{Text: text}
}

// MaxExpansion is the most bytes that any codec writes for one byte of input. The worst case is JSON's \u0000.
const MaxExpansion = 6

// BodySize counts escapes, or the growth of base64.
func (JSON) BodySize(data []byte) int {
	if !utf8.Valid(data) {
		return (len(data) + 2) / 3 * 4
	}
	size := len(data)
	for _, c := range data {
		switch {
		case c == '"' || c == '\\' || c == '\n' || c == '\r' || c == '\t':
			size++
		case c < ' ':
			size += MaxExpansion - 1
		}
	}
	return size
}
