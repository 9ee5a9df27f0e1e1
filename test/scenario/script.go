// Package scenario replays scripts of queue operations against a server.
//
// Invariant: a script's answers depend only on its own steps, never on the tier
// that holds its messages, on restarts, or on the scripts running beside it.
//
// A script has a step on each line; lines that start with # are comments:
//
//	VERB QUEUE [MESSAGE...] [field=value...] [=> ANSWER]
//
// ANSWER defaults to "ok"; a refusal answers with its code. Fields go into the
// request: a value is JSON or else text, dots nest, and @name is another queue
// of the script. m1..m9 stands for nine messages, and $tier for the tier under test.
//
//	put          creates the queue or changes its settings
//	send         each name is also the body, unless a field gives one; key= is the
//	             Idempotency-Key. "b=a" in the answer: b was given the id of a
//	receive      answers with names, "a#2" for a second delivery, or "none";
//	             messages named in the step are acknowledged by the same call
//	share        a receive that answers with a count for each group
//	poll, await  a receive that must wait, and later its answer
//	ack, nack, extend
//	             "a" is the newest receipt of a, "a#1" its first, "a!" an altered
//	             one, "other/a" one from another queue; other words go as they are
//	get, remove  look-up and delete by id
//	browse       answers with every page, "|" between them, and "a:delayed" unless a is ready
//	export, replay
//	             in these three, from=a and to=a are the time at which a was sent
//	stats, tiers, oldest
//	purge, pause, resume, redrive, delete
//	subscribe    has a topic, which is written topic:NAME, feed the queue that follows;
//	             start=a is the time at which a was sent. A send to a topic publishes
//	counts       a topic's stats
//	filtered     waits until a subscription's filter has read the older messages
//	advance 30s  moves the clock
//
// Every message that comes back is also compared with what was sent.
package scenario

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tierq/tierq/test/native"
)

type step struct {
	line          int
	verb, subject string
	names         []string
	fields        []string // each "path=value"
	want          string
}

func parse(script string) ([]step, error) {
	var steps []step
	for i, line := range strings.Split(script, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		action, answer, hasAnswer := strings.Cut(line, "=>")
		words := expand(action)
		if len(words) < 2 || verbs[words[0]] == nil {
			return nil, fmt.Errorf("line %d: want a known verb and its subject, got %q", i+1, line)
		}
		s := step{line: i + 1, verb: words[0], subject: words[1], want: "ok"}
		if hasAnswer {
			s.want = strings.Join(expand(answer), " ")
		}
		for _, word := range words[2:] {
			if strings.Contains(word, "=") {
				s.fields = append(s.fields, word)
			} else {
				s.names = append(s.names, word)
			}
		}
		steps = append(steps, s)
	}
	return steps, nil
}

var span = regexp.MustCompile(`^([a-z]+)(\d{1,4})\.\.[a-z]+(\d{1,4})$`)

// expand splits text into words and spells out spans such as m1..m9.
func expand(text string) []string {
	var words []string
	for word := range strings.FieldsSeq(text) {
		match := span.FindStringSubmatch(word)
		if match == nil {
			words = append(words, word)
			continue
		}
		first, _ := strconv.Atoi(match[2])
		last, _ := strconv.Atoi(match[3])
		for n := first; n <= last; n++ {
			words = append(words, match[1]+strconv.Itoa(n))
		}
	}
	return words
}

// request turns the step's fields into a JSON object; prefix goes before the names of queues.
func (s step) request(prefix string) native.Fields {
	root := native.Fields{}
	for _, field := range s.fields {
		path, text, _ := strings.Cut(field, "=")
		object, keys := root, strings.Split(path, ".")
		for _, key := range keys[:len(keys)-1] {
			inner, ok := object[key].(native.Fields)
			if !ok {
				inner = native.Fields{}
				object[key] = inner
			}
			object = inner
		}
		key := keys[len(keys)-1]
		switch {
		case strings.HasPrefix(text, "@"):
			object[key] = prefix + text[1:]
		case json.Valid([]byte(text)):
			object[key] = json.RawMessage(text)
		default:
			object[key] = text
		}
	}
	return root
}
