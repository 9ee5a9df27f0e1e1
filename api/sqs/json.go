package sqs

import (
	"bytes"
	"errors"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/api/amazon"
)

// maxTokens is several times what the largest valid request has. It bounds what decoding allocates.
const maxTokens = 8192

func decodeJSON(data []byte, into interface{ read(amazon.Form) }) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	// Counting commas is nearly free, and spares almost every request the count of tokens.
	if bytes.Count(data, []byte{','}) > maxTokens && hasTooManyTokens(data) {
		return amazon.InvalidParameter.Errorf("The request has more than %d JSON tokens.", maxTokens)
	}
	err := json.Unmarshal(data, into)
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return amazon.Malformed.Errorf("The value at %.200q has the wrong type or encoding.", wrong.JSONPointer)
	}
	if err != nil {
		return amazon.Malformed.Errorf("The request is not valid JSON in UTF-8: %.200s", err)
	}
	return nil
}

func hasTooManyTokens(data []byte) bool {
	in := jsontext.NewDecoder(bytes.NewBuffer(data))
	for range maxTokens {
		if _, err := in.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// named is an entry of a map: a member of an object in JSON, a repeated element in XML.
type named[V any] struct {
	Name  string
	Value V
}

type (
	textMap      []named[string]
	attributeMap []named[amazon.AttributeValue]
)

func (m textMap) MarshalJSONTo(out *jsontext.Encoder) error {
	return writeObject(out, m, func(text *string) error { return out.WriteToken(jsontext.String(*text)) })
}

func (m attributeMap) MarshalJSONTo(out *jsontext.Encoder) error {
	return writeObject(out, m, func(v *amazon.AttributeValue) error { return json.MarshalEncode(out, v) })
}

func writeObject[V any](out *jsontext.Encoder, members []named[V], writeValue func(*V) error) error {
	if err := out.WriteToken(jsontext.BeginObject); err != nil {
		return err
	}
	for i := range members {
		if err := out.WriteToken(jsontext.String(members[i].Name)); err != nil {
			return err
		}
		if err := writeValue(&members[i].Value); err != nil {
			return err
		}
	}
	return out.WriteToken(jsontext.EndObject)
}
