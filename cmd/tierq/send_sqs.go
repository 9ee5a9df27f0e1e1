package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/cmd/tierq/sqsimport"
)

// sqsReader finds the messages in any number of outputs of "aws sqs receive-message", or of their lists of messages.
type sqsReader struct {
	text        *joinedLines
	decoder     *jsontext.Decoder
	inList      bool
	sawMessages bool // the name of a list has been read
}

func newSQSReader(text *joinedLines) *sqsReader {
	return &sqsReader{text: text, decoder: jsontext.NewDecoder(text)}
}

// next returns io.EOF after the last message.
func (r *sqsReader) next() (m types.Message, err error) {
	for !r.inList || r.decoder.PeekKind() == ']' {
		token, err := r.decoder.ReadToken()
		if err != nil {
			return m, err
		}
		switch kind := token.Kind(); {
		case kind == '[' || kind == ']':
			r.inList = kind == '['
		case kind == '}' || kind == '{' && r.decoder.StackDepth() == 1:
		case kind == '"' && token.String() == "Messages":
			r.sawMessages = true
		case kind == '"' && token.String() == "ResponseMetadata": // as SDKs print it
			if err := r.decoder.SkipValue(); err != nil {
				return m, err
			}
		default:
			return m, fmt.Errorf("expected a list of Messages, not %.40q", token.String())
		}
	}
	err = json.UnmarshalDecode(r.decoder, &m)
	return m, err
}

// startsSQSOutput reports whether the input comes from "aws sqs receive-message". It looks for a receipt handle, since other
// programs' JSON has lists of Messages too.
func startsSQSOutput(q *lineQueue) bool {
	// If the first line is complete JSON, look at it alone. Otherwise a slow pipe's first line would wait for the second.
	line, _ := q.peek(0)
	text := q.preview()
	if jsontext.Value(line).IsValid() {
		text.room = len(line)
	}
	r := newSQSReader(text)
	m, err := r.next()
	if errors.Is(err, io.EOF) { // an empty receive
		return r.sawMessages && text.count > 1
	}
	return err == nil && valueOf(m.ReceiptHandle) != "" && m.Body != nil
}

func readSQS(in io.Reader, o inputOptions) entries { return sqsEntries(newTextQueue(in), o.first) }

// sqsEntries numbers messages instead of lines, since a line may hold several messages or a part of one.
func sqsEntries(q *lineQueue, first int) entries {
	return func(yield func(entry, error) bool) {
		r := newSQSReader(q.consume())
		for number := 1; ; number++ {
			r.text.room = maxJSONLine
			e := entry{line: number, unit: "message"}
			m, err := r.next()
			switch {
			case errors.Is(err, io.EOF):
				if err := checkReached(first, number-1); err != nil {
					yield(entry{}, err)
				}
				return
			case err == nil && number < first:
				continue
			case err == nil:
				e.Outgoing, err = sqsimport.Outgoing(&m)
			}
			if err != nil {
				err = badInput(fmt.Errorf(`it is not as "aws sqs receive-message --output json" prints it: %w`, err))
			}
			if e.size = min(maxJSONLine, sizeOfMessage(e.Outgoing)); !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func sizeOfMessage(m client.Outgoing) int {
	size := len(m.Body)
	for _, a := range m.Attributes {
		size += len(a.Name) + len(a.Value)
	}
	return size
}
