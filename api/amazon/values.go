package amazon

import (
	"encoding/binary"
	"net/url"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// MaxNameLength bounds the name of a queue, a batch entry or a permission.
const MaxNameLength = 80

const maxIDLength = 128

// IsText reports whether s is valid UTF-8 with only the characters that XML allows. SQS and SNS accept no other text.
func IsText(s string) bool {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	data := BytesOf(s)
	for len(data) > 0 {
		if len(data) >= 8 {
			// All eight bytes are in 0x20 to 0x7f exactly when no high bit is set, either before or after the subtraction.
			if word := binary.LittleEndian.Uint64(data); (word|(word-' '*ones))&highBits == 0 {
				data = data[8:]
				continue
			}
		}
		r, size := utf8.DecodeRune(data)
		if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == utf8.RuneError && size == 1 || r == 0xfffe || r == 0xffff {
			return false
		}
		data = data[size:]
	}
	return true
}

// AsText percent-encodes a label that came through the native API and that XML cannot carry.
func AsText(label string) string {
	if IsText(label) {
		return label
	}
	return url.PathEscape(label)
}

// IsName reports whether s may name a queue, a batch entry or a permission.
func IsName(s string) bool { return len(s) <= MaxNameLength && IsWord(s) }

// IsWord reports whether s is one or more letters, digits, hyphens and underscores.
func IsWord(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
}

// CheckID checks a group, deduplication or attempt id, if there is one.
func CheckID(name string, id *string) error {
	if id != nil && (*id == "" || len(*id) > maxIDLength || strings.ContainsFunc(*id, func(r rune) bool { return r <= ' ' || r > '~' })) {
		return InvalidParameter.Errorf("%s must be 1 to %d ASCII letters, digits and punctuation marks.", name, maxIDLength)
	}
	return nil
}

// OrEmpty returns "" for nil.
func OrEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

// BytesOf converts without copying, which is safe because a body never changes once it is decoded.
func BytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// StringOf undoes BytesOf.
func StringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
