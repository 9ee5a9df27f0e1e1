package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/tierq/tierq/client"
)

const (
	maxMessageBytes = 1 << 20
	// maxJSONLine leaves room for a message in which every byte is escaped.
	maxJSONLine = 7 * maxMessageBytes
)

// entry is a message and where it stood in the input.
type entry struct {
	client.Outgoing
	storedState
	line int
	unit string // what line counts, if not lines
	size int    // of its text
}

// entries is the parsed input. It ends after an error, and the entry yielded with the error has the line number.
type entries = iter.Seq2[entry, error]

type inputOptions struct {
	first     int  // the line at which to start
	delimiter rune // of CSV; zero: the header's
}

// inputFormat says how input becomes messages.
type inputFormat func(io.Reader, inputOptions) entries

var inputFormats = map[string]inputFormat{
	"text":  lineFormat{text: true, longest: maxMessageBytes, parse: parseTextLine}.read,
	"jsonl": lineFormat{text: true, longest: maxJSONLine, parse: parseJSONLine, takesSQS: true}.read,
	"raw":   lineFormat{longest: maxMessageBytes, parse: parseRawLine}.read,
	"csv":   readCSV,
	"sqs":   readSQS,
	"whole": readWhole,
}

// defaultFormat is text, unless the input shows that it is something else.
var defaultFormat = lineFormat{text: true, longest: maxMessageBytes, parse: parseTextLine, takesSQS: true, assumed: true}.read

// lineFormat has a message on each line.
type lineFormat struct {
	text     bool
	takesSQS bool // the output of "aws sqs receive-message" is recognised
	assumed  bool // the user gave no --format
	longest  int
	parse    func(line []byte) (entry, error)
}

func newTextQueue(in io.Reader) *lineQueue {
	return &lineQueue{lines: newLineReader(in, true, maxJSONLine)}
}

func (f lineFormat) read(in io.Reader, o inputOptions) entries {
	return func(yield func(entry, error) bool) {
		q := &lineQueue{lines: newLineReader(in, f.text, maxJSONLine)}
		number := 1 + q.skipBlank()
		if f.takesSQS && startsSQSOutput(q) {
			sqsEntries(q, o.first)(yield)
			return
		}
		firstLine := number
		for ; number < o.first; number++ {
			if err := q.skip(); err != nil {
				if errors.Is(err, io.EOF) {
					err = checkReached(o.first, number-1)
				}
				yield(entry{}, err)
				return
			}
		}
		for ; ; number++ {
			number += q.skipBlank()
			e, err := f.next(q, number == firstLine)
			if e.line = number; errors.Is(err, errInputEnded) || !yield(e, err) || err != nil {
				return
			}
		}
	}
}

var errInputEnded = errors.New("the input has ended")

func (f lineFormat) next(q *lineQueue, isFirst bool) (entry, error) {
	if f.assumed {
		if err := checkOwnLine(q, isFirst); err != nil {
			return entry{}, err
		}
	}
	line, err := q.take()
	switch {
	case errors.Is(err, io.EOF):
		return entry{}, errInputEnded
	case err != nil:
		return entry{}, explainLength(err)
	case len(line) > f.longest:
		return entry{}, explainLength(errLongLine)
	}
	e, err := f.parse(line)
	if e.size = len(line) + 1; err != nil {
		return e, badInput(err)
	}
	return e, nil
}

// checkReached refuses a --resume that starts past the end of an input of count lines.
func checkReached(first, count int) error {
	if first > count+1 {
		return badInput(fmt.Errorf("--resume starts at %d, but the input has only %d: give the same input as before", first, count))
	}
	return nil
}

func explainLength(err error) error {
	if errors.Is(err, errLongLine) || errors.Is(err, errLongRecord) {
		return badInput(fmt.Errorf("%w: a message may have at most %s", err, showSize(maxMessageBytes)))
	}
	return err
}

func readWhole(in io.Reader, o inputOptions) entries {
	return func(yield func(entry, error) bool) {
		body, err := io.ReadAll(io.LimitReader(in, maxMessageBytes+1))
		if len(body) > maxMessageBytes {
			err = badInput(fmt.Errorf("the input is too long: a message may have at most %s", showSize(maxMessageBytes)))
		}
		if err = cmp.Or(err, checkReached(o.first, 1)); err != nil {
			yield(entry{unit: "message"}, err)
		} else if o.first == 1 {
			yield(entry{Outgoing: client.Outgoing{Body: body}, line: 1, unit: "message", size: len(body)}, nil)
		}
	}
}

// argumentEntries numbers arguments as if they were lines.
func argumentEntries(arguments []string, first int) entries {
	return func(yield func(entry, error) bool) {
		for i := first; i <= len(arguments); i++ {
			body := []byte(arguments[i-1])
			if !yield(entry{Outgoing: client.Outgoing{Body: body}, line: i, unit: "argument", size: len(body)}, nil) {
				return
			}
		}
	}
}

// isText is false for UTF-16 without a mark, for legacy encodings and for binary data.
func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

var errNotUTF8 = errors.New("it is not UTF-8 text: save the file as UTF-8")

func parseTextLine(line []byte) (entry, error) {
	if !isText(line) {
		return entry{}, fmt.Errorf("%w, or send its bytes as they are with --format raw", errNotUTF8)
	}
	return parseRawLine(line)
}

func parseRawLine(line []byte) (entry, error) {
	return entry{Outgoing: client.Outgoing{Body: line}}, nil
}

// withDefaults fills in what a message leaves out.
func withDefaults(m, defaults client.Outgoing) client.Outgoing {
	m.Group, m.DedupID, m.TTL = cmp.Or(m.Group, defaults.Group), cmp.Or(m.DedupID, defaults.DedupID), cmp.Or(m.TTL, defaults.TTL)
	m.Priority, m.Traceparent = cmp.Or(m.Priority, defaults.Priority), cmp.Or(m.Traceparent, defaults.Traceparent)
	if m.Delay == nil && m.DeliverAt.IsZero() {
		m.Delay, m.DeliverAt = defaults.Delay, defaults.DeliverAt
	}
	if len(m.Attributes) == 0 {
		m.Attributes = defaults.Attributes
		return m
	}
	for _, a := range defaults.Attributes {
		if !slices.ContainsFunc(m.Attributes, func(own client.Attribute) bool { return own.Name == a.Name }) {
			m.Attributes = append(m.Attributes, a)
		}
	}
	return m
}
