package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/tierq/tierq/client"
)

func numberedLines(first, last int) string {
	var text strings.Builder
	for i := first; i <= last; i++ {
		fmt.Fprintf(&text, "message number %d\n", i)
	}
	return text.String()
}

func mustSend(t *testing.T, input, flags string) {
	t.Helper()
	_, err := feed(t, input, "send "+flags)
	require.NoError(t, err)
}

func TestFilesAsPeopleSaveThemGiveTheSameMessages(t *testing.T) {
	s, _ := serveQueue(t)
	const clean = "a\n  naïve 日本 \nlast\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		require.NoError(t, err)
		return text
	}
	for name, content := range map[string]string{
		"clean": clean, "crlf": crlf, "cr": strings.ReplaceAll(clean, "\n", "\r"), "bom": "\ufeff" + clean,
		"joined files": "\ufeffa\n\ufeff" + clean[2:],
		"utf-16le":     utf16(unicode.LittleEndian), "utf-16be": utf16(unicode.BigEndian),
		"blank lines": "\n" + strings.ReplaceAll(clean, "\n", "\n \t\n\n"), "no last newline": strings.TrimSuffix(clean, "\n"),
	} {
		path := filepath.Join(t.TempDir(), "input")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		require.Equal(t, "sent 3 messages to q\n", mustRun(t, "send --url "+s.URL+" q --file "+path), name)
		require.Equal(t, clean, mustRun(t, "receive --url "+s.URL+" q"), name)
	}
}

func TestInputThatIsNotABodyALineNeedsAFormat(t *testing.T) {
	_, q := serveQueue(t)
	mustRun(t, "send q a")
	for input, want := range map[string]string{
		mustRun(t, "export q"):         "--format jsonl",
		mustRun(t, "receive q --json"): "--format jsonl",
		"\r\n[\r\n  1,\r\n  2\r\n]":    "jq -c",
		"{\n  \"order\": 1\n}":         "jq -c",
	} {
		_, err := feed(t, input, "send q")
		require.ErrorContains(t, err, want)
		require.Equal(t, exitBadInput, exitStatus(err))
		require.Zero(t, statsOf(t, q).Ready)
		mustSend(t, input, "q --format text")
		require.Equal(t, strings.Fields(input), strings.Fields(mustRun(t, "receive q")))
	}
	const own = `{"id":"7","body":"x","sent_at":"2027-01-15T08:00:00Z","to":"ann"}` + "\n{\n"
	mustSend(t, own, "q")
	require.Equal(t, own, mustRun(t, "receive q"))
}

func TestACompressedExportIsSentAgain(t *testing.T) {
	serveQueue(t)
	path := filepath.Join(t.TempDir(), "q.jsonl.gz")
	mustSend(t, numberedLines(1, 100), "q")
	mustRun(t, "export q -o "+path)
	mustRun(t, "queues purge q --yes")
	mustRun(t, "send q --format jsonl --file "+path)
	require.Equal(t, numberedLines(1, 100), mustRun(t, "receive q"))

	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, whole[:len(whole)-20], 0o600))
	mustFail(t, "send q --format jsonl --file "+path, exitFailed, "unexpected EOF")
	require.NoError(t, os.WriteFile(path, []byte("only named as if compressed"), 0o600))
	mustFail(t, "send q --file "+path, exitBadInput, "not a gzip file")
	mustFail(t, "send q --file "+filepath.Dir(path), exitBadInput, "is a folder")
}

func TestSendOptionsAndArguments(t *testing.T) {
	_, q := serveQueue(t)
	id := strings.TrimSpace(mustRun(t, "send q --ids --group g -a kind=a,b=c --delay 1m --ttl 2h --dedup-id d help"))
	m, err := q.Message(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, []string{"help", "g", "d", "a,b=c", "delayed"}, []string{string(m.Body), m.Group, m.DedupID, m.Attribute("kind"), m.State})
	require.Equal(t, 2*time.Hour, m.ExpiresAt.Sub(m.SentAt))

	require.Equal(t, sendReport{Sent: 2}, runJSON[sendReport](t, "send q a b"))
	mustRun(t, "send q -- -5 --json")
	require.Equal(t, "a\nb\n-5\n--json\n", mustRun(t, "receive q"))
}

func TestABadLineStopsTheSendExactlyThere(t *testing.T) {
	serveQueue(t)
	mustRun(t, "queues set q --max-message-bytes 1KiB")
	for bad, want := range map[string]string{
		strings.Repeat("x", maxMessageBytes+1):       "too long",
		strings.Repeat("x", maxJSONLine+1):           "too long",
		strings.Repeat("x", maxJSONLine+inputBuffer): "too long",
		strings.Repeat("x", 2000):                    "1024",
		"caf\xe9":                                    "--format raw",
	} {
		input := numberedLines(1, 1500) + "\n" + bad + "\n" + numberedLines(1501, 1600)
		_, err := feed(t, input, "send q")
		for _, part := range []string{want, "line 1502: ", "Confirmed: lines 1 to 1501 (1,500 messages)", "Not sent: line 1502 onwards", "--resume 1503"} {
			require.ErrorContains(t, err, part)
		}
		require.Equal(t, exitBadInput, exitStatus(err))
		mustSend(t, input, "q --resume 1503")
		require.Equal(t, numberedLines(1, 1600), mustRun(t, "receive q"))
	}
	mustFail(t, "send q --resume 3", exitBadInput, "has only 0")
}

// losingReply is a proxy that passes each call on, but answers the nth send with a failure of its own.
func losingReply(t *testing.T, server http.Handler, nth int32, status int) *httptest.Server {
	var sends atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && sends.Add(1) == nth {
			server.ServeHTTP(httptest.NewRecorder(), r)
			http.Error(w, "the reply was lost", status)
			return
		}
		server.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	return proxy
}

func TestARetryIsNoDuplicate(t *testing.T) {
	s, q := serveQueue(t)
	losing := losingReply(t, s.Handler(), 1, http.StatusBadGateway)
	require.JSONEq(t, `{"sent": 1}`, mustRun(t, "send q tea --json --url "+losing.URL))
	require.EqualValues(t, 1, statsOf(t, q).Ready)
}

func TestResumingAfterALostReplyStoresNothingTwice(t *testing.T) {
	s, _ := serveQueue(t)
	losing := losingReply(t, s.Handler(), 3, http.StatusInternalServerError)
	input := numberedLines(1, 5000)
	output, err := feed(t, input, "send q --json --url "+losing.URL)
	require.ErrorContains(t, err, "Unknown: line")
	token := regexp.MustCompile(`--resume (\S+)`).FindStringSubmatch(err.Error())[1]
	require.Contains(t, output, token)
	mustSend(t, input, "q --resume "+token)
	require.Equal(t, input, mustRun(t, "receive q"))

	point, err := parseResumePoint(token)
	require.NoError(t, err)
	late := point
	late.triedAt -= 5 * 60 * 1000
	_, err = feed(t, input, "send q --resume "+late.String())
	require.ErrorContains(t, err, fmt.Sprintf("--resume %d if they are there, and --resume %d if not", point.last+1, point.first))
	require.Equal(t, exitBadInput, exitStatus(err))
	require.Empty(t, mustRun(t, "receive q"))

	other := strings.ToUpper(input)
	mustSend(t, other, "q --resume "+token)
	require.Equal(t, strings.ToUpper(numberedLines(point.first, 5000)), mustRun(t, "receive q"))
}

func TestLinesFromASlowPipeLeaveAtOnceAndCtrlCSaysWhich(t *testing.T) {
	_, q := serveQueue(t)
	in, pipe := io.Pipe()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := make(chan error, 1)
	go func() { ended <- runWith(ctx, in, io.Discard, io.Discard, "send", "q") }()
	for _, line := range []string{"1\n", "2\r", "\n3\n"} {
		_, err := io.WriteString(pipe, line)
		require.NoError(t, err)
		messages, _, err := q.Receive(t.Context(), client.ReceiveOptions{Wait: new(time.Minute)})
		require.NoError(t, err)
		require.Equal(t, strings.TrimSpace(line), string(messages[0].Body))
	}
	interrupt()
	err := <-ended
	require.ErrorContains(t, err, "Confirmed: lines 1 to 3")
	require.Equal(t, exitInterrupted, exitStatus(err))
}

func TestJSONLinesCarryEveryMessageAcross(t *testing.T) {
	s, q := serveQueue(t)
	mustRun(t, "queues create copy")
	originals := []client.Outgoing{
		{Body: []byte("two\nlines"), Group: "g", DedupID: "d"},
		{Body: []byte{0xff, 0}, Attributes: []client.Attribute{{Name: "b", Type: "Binary", Value: "\xfe"}, {Name: "format", Value: "x"}, {Name: "n", Type: "Number", Value: "7"}}},
		{Body: []byte{}},
	}
	_, err := q.Send(t.Context(), originals...)
	require.NoError(t, err)
	c, err := client.New(s.URL, client.Options{})
	require.NoError(t, err)
	defer c.Close()
	for _, source := range []string{"export q", "receive q --json"} {
		mustSend(t, mustRun(t, source), "copy --format JSONL")
		copies, _, err := c.Queue("copy").Receive(t.Context(), client.ReceiveOptions{Max: 10})
		require.NoError(t, err)
		require.Len(t, copies, len(originals))
		for _, original := range originals {
			found := 0
			for _, m := range copies {
				if string(m.Body) == string(original.Body) && m.Group == original.Group && fmt.Sprint(m.Attributes) == fmt.Sprint(original.Attributes) {
					found++
				}
			}
			require.Equal(t, 1, found, "%s: %q", source, original.Body)
		}
	}
	for line, want := range map[string]string{`{"body":"x","grop":"g"}`: "grop", `{"group":"g"}`: "needs a body", "text": "--format text", `{"format":99}`: "newer"} {
		_, err := feed(t, line, "send copy --format jsonl")
		require.ErrorContains(t, err, want)
	}
}

func linesOf(t *testing.T, in io.Reader) (lines []string) {
	t.Helper()
	for reader := newLineReader(in, true, maxMessageBytes); ; {
		line, err := reader.next()
		if errors.Is(err, io.EOF) {
			return lines
		}
		require.NoError(t, err)
		lines = append(lines, string(line))
	}
}

func FuzzLineReader(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		var text strings.Builder
		for range random.IntN(12) {
			text.WriteString([]string{"\r", "\n", "a", strings.Repeat("b", scanWindow-1)}[random.IntN(4)])
		}
		f.Add(text.String())
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = "no mark" + text
		want := strings.Split(strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n"), "\n")
		require.Equal(t, want, linesOf(t, strings.NewReader(text)))
		require.Equal(t, want, linesOf(t, iotest.OneByteReader(strings.NewReader(text))))
	})
}

func FuzzParseJSONLine(f *testing.F) {
	f.Add([]byte(`{"body":"x","attributes":{"a":"b"},"delay_seconds":1}`))
	f.Add([]byte(`{"format":1,"id":"01234567-89ab-4def-8000-000000000001","number":1,"body":"x"}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		if m, err := parseJSONLine(line); err == nil {
			require.LessOrEqual(t, len(m.Body), len(line))
			require.GreaterOrEqual(t, min(m.TTL, valueOf(m.Delay)), time.Duration(0))
		}
	})
}

func FuzzParseResumePoint(f *testing.F) {
	f.Add("12")
	f.Add("12-40:" + strings.Repeat("A", 26) + ":1800000000000")
	f.Fuzz(func(t *testing.T, text string) {
		if point, err := parseResumePoint(text); err == nil {
			require.Equal(t, text, point.String())
		}
	})
}
