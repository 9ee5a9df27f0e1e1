package amazon

import (
	"bytes"

	"github.com/tierq/tierq/internal/wire"
)

const jsonType = "application/x-amz-json-1.0"

// AppendJSON appends the encoding of a value.
func AppendJSON[T any](buf []byte, value *T) ([]byte, error) {
	buf, err := wire.JSON{}.Append(buf, value)
	return bytes.TrimSuffix(buf, []byte{'\n'}), err
}

func jsonError(shape, message string) []byte {
	// Strings always encode.
	body, _ := AppendJSON(nil, &struct {
		Type    string `json:"__type"`
		Message string `json:"message"`
	}{shape, message})
	return body
}
