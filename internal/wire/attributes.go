package wire

import (
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
)

// Attribute is a named value beside the body.
type Attribute struct {
	Name  string
	Type  string // an SQS data type such as "Number" or "Binary.png"; empty for plain text
	Value string // raw bytes if the type is binary
}

// Attributes is, in JSON, an object whose members are strings or typed values.
type Attributes []Attribute

type typedValue struct {
	Type  string  `json:"type"`
	Text  *string `json:"value,omitzero"`
	Bytes []byte  `json:"value_base64,omitzero"`
}

// MarshalJSONTo writes the attributes in order.
func (list Attributes) MarshalJSONTo(out *jsontext.Encoder) error {
	if err := out.WriteToken(jsontext.BeginObject); err != nil {
		return err
	}
	for _, a := range list {
		if err := out.WriteToken(jsontext.String(a.Name)); err != nil {
			return err
		}
		if err := writeValue(out, a.Type, a.Value); err != nil {
			return err
		}
	}
	return out.WriteToken(jsontext.EndObject)
}

func writeValue(out *jsontext.Encoder, kind, value string) error {
	switch {
	case kind == "":
		return out.WriteToken(jsontext.String(value))
	case strings.HasPrefix(kind, "Binary") || !utf8.ValidString(value):
		return json.MarshalEncode(out, typedValue{Type: kind, Bytes: []byte(value)})
	}
	return json.MarshalEncode(out, typedValue{Type: kind, Text: new(value)})
}

// UnmarshalJSONFrom reads the attributes in order.
func (list *Attributes) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	open, err := in.ReadToken()
	if err != nil || open.Kind() == 'n' {
		return err
	}
	if open.Kind() != '{' {
		return badValue(in, "must be an object")
	}
	for {
		name, err := in.ReadToken()
		if err != nil || name.Kind() == '}' {
			return err
		}
		a := Attribute{Name: name.String()}
		if a.Type, a.Value, err = readValue(in); err != nil {
			return err
		}
		*list = append(*list, a)
	}
}

func readValue(in *jsontext.Decoder) (kind, value string, err error) {
	if in.PeekKind() != '{' {
		token, err := in.ReadToken()
		if err != nil {
			return "", "", err
		}
		if token.Kind() != '"' {
			return "", "", badValue(in, "must be a string, or an object with a type and a value")
		}
		return "", token.String(), nil
	}
	var typed typedValue
	switch err := json.UnmarshalDecode(in, &typed); {
	case err != nil:
		return "", "", err
	case typed.Type == "" || (typed.Text == nil) == (typed.Bytes == nil):
		return "", "", badValue(in, "needs a type, and either a value or a value_base64")
	case typed.Text != nil:
		return typed.Type, *typed.Text, nil
	}
	return typed.Type, string(typed.Bytes), nil
}
