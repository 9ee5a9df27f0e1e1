package sqs

import (
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/message"
)

const (
	all           = "All"
	maxAttributes = 10
)

func digest(data []byte) string {
	sum := md5.Sum(data)
	var text [2 * md5.Size]byte
	hex.Encode(text[:], sum[:])
	return string(text[:])
}

// digestOf returns the MD5 of attributes that are sorted by name, or "" if there are none. Each attribute is
// laid out as below. A length is four bytes, big-endian, and kind is 2 for a binary value and 1 for any other.
//
//	| length | name | length | type | kind | length | value |
func digestOf(attributes []message.Attribute) string {
	if len(attributes) == 0 {
		return ""
	}
	field := func(buf []byte, text string) []byte {
		return append(binary.BigEndian.AppendUint32(buf, uint32(len(text))), text...)
	}
	buf := make([]byte, 0, 512)
	for _, a := range attributes {
		kind := byte(1)
		if amazon.BaseType(a.Type) == amazon.BinaryType {
			kind = 2
		}
		buf = field(append(field(field(buf, a.Name), a.Type), kind), a.Value)
	}
	return digest(buf)
}

// selects reports whether one of a receive's MessageAttributeNames asks for name.
func selects(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, ".*")
		return pattern == name || pattern == all || pattern == "*" || isPrefix && strings.HasPrefix(name, prefix)
	})
}

// selectAttributes returns the attributes that a receive asks for, in a form that SQS can carry.
func selectAttributes(attributes []message.Attribute, patterns []string) (selected []message.Attribute) {
	for _, a := range attributes {
		if a.Name = amazon.AsText(a.Name); !selects(patterns, a.Name) {
			continue
		}
		a.Type = amazon.AsText(cmp.Or(a.Type, amazon.StringType))
		if amazon.BaseType(a.Type) != amazon.BinaryType && !amazon.IsText(a.Value) {
			a.Type = amazon.BinaryType + "." + a.Type
		}
		selected = append(selected, a)
	}
	return selected
}

func showAttributes(attributes []message.Attribute) (shown attributeMap) {
	for i, a := range attributes {
		v := amazon.AttributeValue{DataType: a.Type}
		if amazon.BaseType(a.Type) == amazon.BinaryType {
			v.BinaryValue = append([]byte{}, a.Value...)
		} else {
			v.StringValue = &attributes[i].Value
		}
		shown = append(shown, named[amazon.AttributeValue]{a.Name, v})
	}
	return shown
}
