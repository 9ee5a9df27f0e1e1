package amazon

import (
	"cmp"
	"encoding/base64"
	"encoding/xml"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tierq/tierq/message"
)

// The base types of message attributes.
const (
	StringType = "String"
	NumberType = "Number"
	BinaryType = "Binary"
)

const maxLabelLength = 256

// AttributeValue is a message attribute on the wire.
type AttributeValue struct {
	StringValue *string `json:",omitzero"`
	BinaryValue []byte  `json:",omitzero"`
	DataType    string
}

// MarshalXML writes binary values in base64, which encoding/xml would not.
func (v AttributeValue) MarshalXML(out *xml.Encoder, start xml.StartElement) error {
	shown := struct {
		StringValue, BinaryValue *string
		DataType                 string
	}{StringValue: v.StringValue, DataType: v.DataType}
	if v.BinaryValue != nil {
		shown.BinaryValue = new(base64.StdEncoding.EncodeToString(v.BinaryValue))
	}
	return out.EncodeElement(shown, start)
}

// Attributes reads a message's attributes.
func (f Form) Attributes(name string) map[string]AttributeValue {
	return ReadMap(f, name, "Name", func(item Form) AttributeValue {
		v := item.Under("Value")
		return AttributeValue{v.OptionalText("StringValue"), v.binary("BinaryValue"), v.Text("DataType")}
	})
}

// BaseType returns a DataType without its label.
func BaseType(dataType string) string {
	base, _, _ := strings.Cut(dataType, ".")
	return base
}

// ReadAttributes checks a message's attributes, and returns them sorted by name.
func ReadAttributes(given map[string]AttributeValue, limit int) ([]message.Attribute, error) {
	if len(given) == 0 {
		return nil, nil
	}
	if len(given) > limit {
		return nil, InvalidMessageAttribute.Errorf("A message has at most %d attributes, not %d.", limit, len(given))
	}
	list := make([]message.Attribute, 0, len(given))
	for name, v := range given {
		if problem := cmp.Or(nameProblem(name), v.Problem()); problem != "" {
			return nil, InvalidMessageAttribute.Errorf("The message attribute %.100q is invalid: %s.", name, problem)
		}
		list = append(list, message.Attribute{Name: name, Type: v.DataType, Value: cmp.Or(OrEmpty(v.StringValue), StringOf(v.BinaryValue))})
	}
	SortAttributes(list)
	return list, nil
}

// SortAttributes sorts by name.
func SortAttributes(list []message.Attribute) {
	slices.SortStableFunc(list, func(a, b message.Attribute) int { return strings.Compare(a.Name, b.Name) })
}

func nameProblem(name string) string {
	first, _, dotted := strings.Cut(name, ".")
	switch {
	case name == "" || len(name) > maxLabelLength || strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-' && r != '.'
	}):
		return "a name is 1 to 256 letters, digits, hyphens, underscores and dots"
	case first == "" || strings.HasSuffix(name, ".") || strings.Contains(name, ".."):
		return "a dot in a name must be between other characters"
	case dotted && (strings.EqualFold(first, "AWS") || strings.EqualFold(first, "Amazon")):
		return "names that start with AWS. or Amazon. are reserved"
	}
	return ""
}

// Problem says what is wrong with the value, if anything.
func (v AttributeValue) Problem() string {
	text := OrEmpty(v.StringValue)
	switch base := BaseType(v.DataType); {
	case base != StringType && base != NumberType && base != BinaryType:
		return "its DataType must be String, Number or Binary, with an optional .label"
	case len(v.DataType) > maxLabelLength || !IsText(v.DataType) || strings.ContainsFunc(v.DataType, unicode.IsControl):
		return "its DataType must be at most 256 bytes, without control characters"
	case base == BinaryType:
		if len(v.BinaryValue) == 0 || text != "" {
			return "it needs a BinaryValue that is not empty, and no StringValue"
		}
	case text == "" || len(v.BinaryValue) > 0:
		return "it needs a StringValue that is not empty, and no BinaryValue"
	case !IsText(text):
		return "its value has a character that XML does not allow"
	case base == NumberType && !isNumber(text):
		return "a Number has at most 38 digits, and a magnitude from 1e-128 to 1e126"
	}
	return ""
}

var numberPattern = regexp.MustCompile(`^[+-]?([0-9]*)\.?([0-9]*)(?:[eE][+-]?[0-9]+)?$`)

func isNumber(text string) bool {
	const maxDigits, least, most = 38, 1e-128, 1e126
	parts := numberPattern.FindStringSubmatch(text)
	value, err := strconv.ParseFloat(text, 64)
	if parts == nil || err != nil {
		return false
	}
	digits := len(strings.Trim(parts[1]+parts[2], "0"))
	return digits == 0 || digits <= maxDigits && math.Abs(value) >= least && math.Abs(value) <= most
}

// SizeOf is how much attributes add to a message's size.
func SizeOf(attributes map[string]AttributeValue) (size int) {
	for name, v := range attributes {
		size += len(name) + len(v.DataType) + len(OrEmpty(v.StringValue)) + len(v.BinaryValue)
	}
	return size
}
