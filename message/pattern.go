package message

import (
	"slices"
	"strings"
	"unsafe"
)

// Pattern picks messages by their content. The zero value picks all.
type Pattern struct {
	Contains   string      // is in the body, byte for byte
	Attributes []Attribute // the message has each name with that value, whatever its type
}

// Empty reports whether the pattern picks every message.
func (p Pattern) Empty() bool { return p.Contains == "" && len(p.Attributes) == 0 }

// Matches reports whether the pattern picks m.
func (p Pattern) Matches(m *Message) bool {
	for _, want := range p.Attributes {
		if !slices.ContainsFunc(m.Attributes, func(a Attribute) bool { return a.Name == want.Name && a.Value == want.Value }) {
			return false
		}
	}
	return strings.Contains(unsafe.String(unsafe.SliceData(m.Body), len(m.Body)), p.Contains) //nolint:gosec // Bodies are immutable.
}
