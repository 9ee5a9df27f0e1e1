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
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/internal/wire"
)

const (
	longestMessage = 1 << 20
	// longestJSONLine leaves room for a message in which every byte is escaped.
	longestJSONLine = 7 * longestMessage
)

// entry is a message and where it stood in the input.
type entry struct {
	client.Outgoing
	line int
	size int // of its text
}

// entries ends after an error, whose entry has the line.
type entries = iter.Seq2[entry, error]

// inputFormat says how lines become messages.
type inputFormat struct {
	text    bool
	assumed bool // nobody named it
	longest int
	parse   func(line []byte) (client.Outgoing, error)
}

var inputFormats = map[string]inputFormat{
	"text":  {text: true, longest: longestMessage, parse: parseTextLine},
	"jsonl": {text: true, longest: longestJSONLine, parse: parseJSONLine},
	"raw":   {longest: longestMessage, parse: func(line []byte) (client.Outgoing, error) { return client.Outgoing{Body: line}, nil }},
}

// read yields the messages from line first on.
func (f inputFormat) read(in io.Reader, first int) entries {
	return func(yield func(entry, error) bool) {
		lines := newLineReader(in, f.text, f.longest)
		if err := skipTo(lines, first); err != nil {
			yield(entry{}, err)
			return
		}
		for number, unsure := first, f.assumed && first == 1; ; number++ {
			line, err := lines.next()
			if errors.Is(err, io.EOF) {
				return
			}
			if f.text {
				line = bytes.TrimPrefix(line, []byte("\ufeff")) // of a later file, where several were joined
			}
			if err == nil && (len(line) == 0 || f.text && len(bytes.TrimSpace(line)) == 0) {
				continue
			}
			m, err := f.message(line, err)
			if err == nil && unsure {
				err, unsure = checkPlain(line), false
			}
			if !yield(entry{Outgoing: m, line: number, size: len(line) + 1}, err) || err != nil {
				return
			}
		}
	}
}

func skipTo(lines *lineReader, first int) error {
	for number := 1; number < first; number++ {
		if err := lines.skip(); errors.Is(err, io.EOF) {
			return badInput(fmt.Errorf("--resume names line %d, but the input has only %d: give the same input as before", first, number-1))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (f inputFormat) message(line []byte, readErr error) (client.Outgoing, error) {
	if errors.Is(readErr, errLongLine) {
		return client.Outgoing{}, badInput(fmt.Errorf("%w: a message may have at most %s", readErr, showSize(longestMessage)))
	} else if readErr != nil {
		return client.Outgoing{}, readErr
	}
	m, err := f.parse(line)
	if err != nil {
		return m, badInput(err)
	}
	return m, nil
}

var errFormatUnclear = errors.New("--format text sends each line as it is")

// checkPlain refuses a first line which shows that the input's lines are not bodies.
func checkPlain(line []byte) error {
	switch string(bytes.Join(bytes.Fields(line), nil)) {
	case "[", "{", "[{":
		return badInput(fmt.Errorf(`the input looks like JSON spread over several lines. "jq -c '.[]'" makes a line of each item of a list, `+
			`and "jq -c ." one of an object; %w`, errFormatUnclear))
	}
	if _, err := parseJSONLine(line); err == nil && bytes.Contains(line, []byte(`"sent_at"`)) {
		return badInput(fmt.Errorf("the input looks like stored messages. --format jsonl sends those again; %w", errFormatUnclear))
	}
	return nil
}

// argumentEntries numbers arguments as if they were lines.
func argumentEntries(arguments []string, first int) entries {
	return func(yield func(entry, error) bool) {
		for i := first; i <= len(arguments); i++ {
			body := []byte(arguments[i-1])
			if !yield(entry{Outgoing: client.Outgoing{Body: body}, line: i, size: len(body)}, nil) {
				return
			}
		}
	}
}

// isText is false for UTF-16 without a mark, for legacy encodings and for binary data.
func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

func parseTextLine(line []byte) (client.Outgoing, error) {
	if !isText(line) {
		return client.Outgoing{}, errors.New("it is not UTF-8 text: save the file as UTF-8, or send its bytes as they are with --format raw")
	}
	return client.Outgoing{Body: line}, nil
}

// apiLine is a message as the API takes it, or as "receive --json" prints it.
type apiLine struct {
	wire.Message
	Delay *wire.Seconds `json:"delay_seconds"`
	TTL   wire.Seconds  `json:"ttl_seconds"`
}

// parseJSONLine keeps only the body, attributes and group of a message that has been stored before. Its
// delay and TTL counted from that send, and its dedup id may since have been reused for another message.
func parseJSONLine(line []byte) (client.Outgoing, error) {
	m, err := parseAPILine(line)
	if err == nil || !bytes.Contains(line, []byte(`"format"`)) {
		return m, err
	}
	_, exported, err := cold.ParseLine(line)
	if err != nil {
		return m, fmt.Errorf("it is not a line of an export: %w", err)
	}
	m = client.Outgoing{Body: exported.Body, Group: exported.Group}
	for _, a := range exported.Attributes {
		m.Attributes = append(m.Attributes, client.Attribute(a))
	}
	return m, nil
}

func parseAPILine(line []byte) (client.Outgoing, error) {
	var l apiLine
	if err := (wire.JSON{}).DecodeRequest(line, &l); err != nil {
		return client.Outgoing{}, fmt.Errorf(`%w; expected a message such as {"body": "hello"}, or --format text to send each line as it is`, err)
	}
	body, err := l.Data()
	if err != nil {
		return client.Outgoing{}, fmt.Errorf("the message %w", err)
	}
	m := client.Outgoing{Body: body, Attributes: l.Attributes, Group: l.Group}
	if l.ID != "" {
		return m, nil
	}
	if m.DedupID = l.DedupID; l.Delay != nil {
		delay, err := l.Delay.Duration()
		if m.Delay = &delay; err != nil {
			return m, fmt.Errorf("delay_seconds %w", err)
		}
	}
	if m.TTL, err = l.TTL.Duration(); err != nil {
		return m, fmt.Errorf("ttl_seconds %w", err)
	}
	return m, nil
}

// withDefaults fills in what a message leaves out.
func withDefaults(m, defaults client.Outgoing) client.Outgoing {
	m.Group, m.Delay, m.TTL = cmp.Or(m.Group, defaults.Group), cmp.Or(m.Delay, defaults.Delay), cmp.Or(m.TTL, defaults.TTL)
	m.DedupID = cmp.Or(m.DedupID, defaults.DedupID)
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
