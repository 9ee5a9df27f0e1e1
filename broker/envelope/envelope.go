// Package envelope turns a published message into the one that SNS delivers to a queue.
package envelope

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// notification has SNS's fields in SNS's order. It has no signature, since some SDKs refuse a certificate that is not Amazon's.
type notification struct {
	Type              string               `json:"Type"`
	MessageID         string               `json:"MessageId"`
	SequenceNumber    string               `json:"SequenceNumber,omitempty"`
	TopicARN          string               `json:"TopicArn"`
	Subject           string               `json:"Subject,omitempty"`
	Message           string               `json:"Message"`
	Timestamp         string               `json:"Timestamp"`
	UnsubscribeURL    string               `json:"UnsubscribeURL"`
	MessageAttributes map[string]attribute `json:"MessageAttributes,omitempty"`
	Replayed          bool                 `json:"Replayed,omitzero"`
}

type attribute struct {
	Type  string `json:"Type"`
	Value string `json:"Value"`
}

// SequenceNumber is how SQS and SNS print the place of a FIFO message. It has twenty digits, so the texts sort as the numbers do.
func SequenceNumber(seq message.Seq) string { return strconv.FormatUint(1e19+uint64(seq), 10) }

// Raw returns the attributes of a message that is delivered without an envelope, which are all but the subject.
func Raw(attributes []message.Attribute) []message.Attribute {
	return slices.DeleteFunc(slices.Clone(attributes), func(a message.Attribute) bool { return a.Name == message.SubjectAttribute })
}

// Wrap returns the JSON envelope of a message of a topic. A body that is not text goes in base64, with an attribute that says so.
func Wrap(m *message.Message, id message.ID, f *queue.Forward, fifo bool) []byte {
	n := notification{
		Type: "Notification", MessageID: id.String(), TopicARN: f.Envelope.TopicARN, Message: string(m.Body),
		Timestamp: m.SentAt.UTC().Format("2006-01-02T15:04:05.000Z"), UnsubscribeURL: f.Envelope.UnsubscribeURL,
		MessageAttributes: map[string]attribute{}, Replayed: m.SentAt < f.RewoundAt,
	}
	if fifo {
		n.SequenceNumber = SequenceNumber(id.Seq)
	}
	for _, a := range m.Attributes {
		switch {
		case a.Name == message.SubjectAttribute:
			n.Subject = a.Value
		case strings.HasPrefix(a.Type, "Binary"):
			n.MessageAttributes[a.Name] = attribute{a.Type, base64.StdEncoding.EncodeToString([]byte(a.Value))}
		default:
			n.MessageAttributes[a.Name] = attribute{cmp.Or(a.Type, "String"), a.Value}
		}
	}
	if !utf8.Valid(m.Body) {
		n.Message = base64.StdEncoding.EncodeToString(m.Body)
		n.MessageAttributes[message.BodyEncodingAttribute] = attribute{"String", "base64"}
	}
	body, _ := json.Marshal(n, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // it has only strings
	return escapeNoncharacters(body)
}

// escapeNoncharacters escapes the two characters that JSON allows and SQS does not, or SQS would put the whole envelope in base64.
func escapeNoncharacters(body []byte) []byte {
	if !bytes.Contains(body, []byte("\xef\xbf")) { // both start so
		return body
	}
	return []byte(strings.NewReplacer("\ufffe", `\ufffe`, "\uffff", `\uffff`).Replace(string(body)))
}
