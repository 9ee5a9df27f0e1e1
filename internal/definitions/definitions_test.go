package definitions

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/tierq/tierq/internal/wire"
)

func asJSON(t *testing.T, file string) string {
	t.Helper()
	f, err := Parse("d.yaml", []byte(file))
	require.NoError(t, err, file)
	text, err := wire.JSON{}.Append(nil, &f.Definitions)
	require.NoError(t, err)
	return string(text)
}

const sample = `x-retry: &retry
  wait_seconds: 5
  dead_letter: {queue: 010, max_receives: 3}
queues:
  010:
  no:
    <<: *retry
    wait_seconds: "0.5"
    paused: Yes
    fifo: FALSE
    tags: {country: no, zip: 01234, v: 1.10, on: True, day: 2027-01-15, é: 0x1F}
topics:
  t:
    subscriptions:
      s: {filter: {z: [no, 1.50, "1", true, null], a: [{prefix: x}]}, backoff: null}
`

func TestValuesMeanWhatTheirFieldsNeed(t *testing.T) {
	const want = `{"queues": {"010": {}, "no": {"fifo": false, "wait_seconds": 0.5, "paused": true, "dead_letter": {"queue": "010", "max_receives": 3},
		"tags": {"country": "no", "zip": "01234", "v": "1.10", "on": "True", "day": "2027-01-15", "é": "0x1F"}}},
		"topics": {"t": {"subscriptions": {"s": {"backoff": null, "filter": {"z": ["no", 1.50, "1", true, null], "a": [{"prefix": "x"}]}}}}}}`
	inUTF16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	require.NoError(t, err)
	for _, file := range []string{
		sample, "\ufeff" + sample, strings.ReplaceAll(sample, "\n", "\r\n"), inUTF16, "---\n" + sample + "---\n", strings.ReplaceAll(want, "\t", ""),
	} {
		require.JSONEq(t, want, asJSON(t, file))
	}
	require.JSONEq(t, `{}`, asJSON(t, "# nothing yet\n"))
}

func TestMistakesHaveALineAndACause(t *testing.T) {
	aliases, merges := "x-0: &a0 {a: b}\n", "x-0: &a0 {a: b}\n"
	for i := range 30 {
		aliases += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
		merges += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d, *a%[2]d]}\n", i+1, i)
	}
	for file, want := range map[string]string{
		"queue:\n  a:":                                       "d.yaml:1: queue is an unknown field",
		"queues:\n  a:\n    visibility: 010":                 "d.yaml:3: queues.a.visibility is an unknown field",
		"queues:\n  a:\n    backoff:\n      first: 1":        "d.yaml:4: queues.a.backoff.first is an unknown field",
		"x-a: &a\n  colour: red\nqueues:\n  a: {<<: *a}":     "d.yaml:2: queues.a.colour is an unknown field",
		"queues:\n  a:\n  b:\n  'a':":                        `d.yaml:4: "a" is already set on line 2`,
		"queues:\n  a:\n    wait_seconds: 010":               "d.yaml:3: 010 means different things",
		"topics:\n t:\n  filter:\n   zip:\n   - 1\n   - 010": "d.yaml:6: 010 means different things",
		"queues:\n  a:\n    wait_seconds: 5s":                "d.yaml:3: queues.a.wait_seconds must be a number",
		"queues:\n  a:\n    fifo: maybe":                     "d.yaml:3: queues.a.fifo must be true or false",
		"queues:\n  a:\n    partitions: '1.5'":               "d.yaml:3: queues.a.partitions must be a whole number",
		"queues:\n  - a":                                     "d.yaml:1: queues must be an object",
		"queues:\n  a: {tags: {b: !Ref c}}":                  "d.yaml:2: the tag !Ref is not supported",
		"queues:\n  a: {tags: {b: “c”}}":                     "d.yaml:2: replace the curly quotes",
		"queues:\n  a: {tags: {b: {{c}}}}":                   "d.yaml:2: a key must be text",
		"queues:\n  a: {<<: 1}":                              "d.yaml:2: << takes a mapping",
		"queues:\n---\ntopics:":                              "d.yaml:3: a second document",
		"queues:\n\ta:":                                      "line 2",
		"queues:\n\u00a0\u00a0a:":                            "line 2 has a no-break space",
		"hello":                                              `d.yaml:1: expected "queues:"`,
		"queues: &a {a: *a}":                                 "contains itself",
		"queues: &a {<<: *a}":                                "contains itself",
		aliases + "queues: *a30":                             "too large once its aliases are expanded",
		merges + "queues: *a30":                              "too large once its aliases are expanded",

		"queues:\n a:\n  schedules:\n   s:\n    message:\n     attributes:\n      n: 1": "d.yaml:7: queues.a.schedules.s.message.attributes.n must be a string",
	} {
		_, err := Parse("d.yaml", []byte(file))
		require.ErrorContains(t, err, want, file)
	}
	large := filepath.Join(t.TempDir(), "large.yaml")
	require.NoError(t, os.WriteFile(large, make([]byte, MaxBytes+1), 0o600))
	_, err := Read(large)
	require.ErrorContains(t, err, "the limit is 8.0 MiB")
}

func TestTheShippedFileIsEmptyAndItsExampleParses(t *testing.T) {
	shipped, err := os.ReadFile("../../configs/definitions.yaml")
	require.NoError(t, err)
	require.JSONEq(t, `{}`, asJSON(t, string(shipped)))
	require.Contains(t, asJSON(t, regexp.MustCompile(`(?m)^#(\w|  )`).ReplaceAllString(string(shipped), "$1")), "billing")
}

// FuzzParse also checks that whatever can be read is written in a form that reads back the same.
func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add(`queues: {a: {tags: {"<<": "~", "": "null", "a\nb": " \u2028\0"}, paused_groups: [y, "", 1e3]}}`)
	f.Fuzz(func(t *testing.T, file string) {
		parsed, err := Parse("d.yaml", []byte(file))
		if err != nil {
			return
		}
		parsed.Locate(file)
		var written bytes.Buffer
		require.NoError(t, Write(&written, parsed.Definitions))
		parsed.Definitions.Omitted = nil
		want, err := wire.JSON{}.Append(nil, &parsed.Definitions)
		require.NoError(t, err)
		require.Equal(t, string(want), asJSON(t, written.String()))
	})
}
