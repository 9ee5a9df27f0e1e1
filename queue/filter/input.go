package filter

import (
	"math"
	"strconv"
	"strings"

	"github.com/goccy/go-json/jsontext"

	"github.com/tierq/tierq/message"
)

// reservedPrefix starts the names of the attributes that tierq adds to a message. Policies do not see them.
const reservedPrefix = "AWS.SNS."

// maxKeptBuffer is the largest buffer that an Input keeps for the next message.
const maxKeptBuffer = 64 << 10

// usualAttributeBytes holds the attributes of most messages.
const usualAttributeBytes = 512

// lenient accepts what consumers' parsers accept, and spares the decoder a table of every name in an object.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Input is a message as policies see it. It parses the attributes or the body when the first policy looks at them, into
// buffers that it reuses for the next message. The zero Input is an empty message. It is not safe for concurrent use.
type Input struct {
	message *message.Message
	scopes  [Body + 1]parsedScope
}

type parsedScope struct {
	parsed   bool
	document document // empty if no policy can match
}

// Reset makes m the input's message, which must not change until the next Reset.
func (in *Input) Reset(m *message.Message) {
	in.message = m
	for i := range in.scopes {
		s := &in.scopes[i]
		s.parsed, s.document = false, s.document[:0]
		if cap(s.document) > maxKeptBuffer {
			s.document = nil
		}
	}
}

// root returns the object that policies of a scope look at, if the message has one.
func (in *Input) root(scope Scope) (value, bool) {
	s := &in.scopes[scope]
	if !s.parsed && in.message != nil {
		s.parsed = true
		if scope == Body {
			s.document.setBody(in.message.Body)
		} else {
			s.document.setAttributes(in.message.Attributes)
		}
	}
	if len(s.document) == 0 {
		return value{}, false
	}
	return s.document.root(), true
}

// reserve makes room in an empty document at once, since growing in steps would allocate several times as much.
func (d *document) reserve(n int) {
	if cap(*d) < n {
		*d = make(document, 0, n)
	}
}

func (d *document) setBody(body []byte) {
	source := strings.TrimLeft(strings.TrimPrefix(view(body), byteOrderMark), jsonSpace)
	if !strings.HasPrefix(source, "{") {
		return
	}
	d.reserve(maxExpansion * len(source))
	if d.appendJSON(source, lenient...) != nil {
		*d = (*d)[:0]
	}
}

// setAttributes leaves the document empty for a message without attributes: in SNS, even {"exists": false} fails on one.
func (d *document) setAttributes(attributes []message.Attribute) {
	start := 0
	for _, a := range attributes {
		if strings.HasPrefix(a.Name, reservedPrefix) {
			continue
		}
		if start == 0 {
			d.reserve(usualAttributeBytes)
			start = d.begin(object)
		}
		before := len(*d)
		if d.appendText(a.Name); !d.appendAttribute(a) {
			*d = (*d)[:before]
		}
		d.end(start)
	}
}

// appendAttribute appends an attribute's value. It reports false for one that policies ignore: binary or malformed.
func (d *document) appendAttribute(a message.Attribute) bool {
	switch base, _, _ := strings.Cut(a.Type, "."); {
	case a.Type == "String.Array":
		start := len(*d)
		return d.appendJSON(a.Value, lenient...) == nil && !hasObject((*d)[start:].root())
	case base == "" || base == "String":
		d.appendText(a.Value)
		return true
	case base == "Number":
		n, err := strconv.ParseFloat(strings.TrimSpace(a.Value), 64)
		d.appendNumber(n)
		return err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
	}
	return false
}

func hasObject(v value) bool {
	if v.kind == array {
		for _, element := range v.elements {
			if hasObject(element) {
				return true
			}
		}
	}
	return v.kind == object
}
