package cold

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var goldenMessages = []message.Message{
	{Seq: 1, SentAt: noon, Body: []byte("{\"note\":\"<b>café</b>\"}\n")},
	{Seq: 2, SentAt: noon + 1, Body: []byte{}},
	{
		Seq: 5, SentAt: noon + 250, Body: []byte{0xff, 0}, Group: "eu", DedupID: "order-5", Sender: "key-1", Trace: "Root=1",
		Delay: 1500 * time.Millisecond, TTL: time.Hour,
		Attributes: []message.Attribute{
			{Name: "kind", Value: "refund"}, {Name: "logo", Type: "Binary.png", Value: "\x89PNG"}, {Name: "tries", Type: "Number", Value: "3"},
		},
		Origin: &message.Origin{
			ID: message.ID{Queue: 0x4000, Seq: 9}, Queue: "payments", SentAt: noon - 9000, FirstReceivedAt: noon - 8000, Receives: 3, Error: "timeout",
		},
	},
	{Seq: 6, SentAt: noon + 251, Body: []byte("x"), Group: "cut \xc3"},
}

func linesOf(t testing.TB, messages []message.Message) (lines []byte) {
	t.Helper()
	for i := range messages {
		var err error
		lines, err = AppendLine(lines, orders, &messages[i])
		require.NoError(t, err)
	}
	return lines
}

func golden(t testing.TB, name string, current []byte) []byte {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile("testdata/"+name, current, fileMode))
	}
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return data
}

// The compressor's output may change between releases, so the golden segment is only read.
func TestGoldenFiles(t *testing.T) {
	lines := linesOf(t, goldenMessages)
	require.Equal(t, string(golden(t, "v1.jsonl", lines)), string(lines))

	r := newRig(t)
	s := r.write(goldenMessages)
	index := golden(t, "v1.idx", r.file(SidecarOf(s.Name)))
	r.setFile(s.Name, golden(t, "v1.jsonl.gz", r.file(s.Name)))
	r.setFile(SidecarOf(s.Name), index)
	require.NoError(t, r.Verify(t.Context(), s))
	r.requireHolds(s, goldenMessages)
	require.NoError(t, r.RebuildSidecar(t.Context(), s))
	require.Equal(t, index, r.file(SidecarOf(s.Name)))
}

func TestGoldenLineOfFormat2(t *testing.T) {
	m := message.Message{
		Seq: 7, SentAt: noon, Body: []byte("x"), Identity: message.ID{Queue: 0x4000, Seq: 9},
		Lineage: &message.Lineage{FormerIDs: []message.ID{{Queue: 0x4001, Seq: 1}}, CopyOf: []message.ID{{Queue: 0x4002, Seq: 2}}, Redrives: 3, ExpiresAt: noon + 5},
	}
	line := linesOf(t, []message.Message{m})
	require.Equal(t, string(golden(t, "v2.jsonl", line)), string(line))
	q, got, err := ParseLine(line)
	require.NoError(t, err)
	require.Equal(t, orders, q)
	require.Equal(t, m, got)
}

func TestZcatReadsASegment(t *testing.T) {
	r, sent := newRig(t), slices.Concat(goldenMessages, orderMessages(7, 400))
	zcat := exec.CommandContext(t.Context(), "zcat")
	zcat.Stdin = bytes.NewReader(r.file(r.write(sent).Name))
	out, err := zcat.Output()
	require.NoError(t, err)
	require.True(t, bytes.Equal(linesOf(t, sent), out))
}

func TestSegmentsAreNearlyAsSmallAsOneGzipStream(t *testing.T) {
	sent := orderMessages(1, 2000)
	var whole bytes.Buffer
	w := gzip.NewWriter(&whole)
	_, err := w.Write(linesOf(t, sent))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	require.LessOrEqual(t, float64(newRig(t).write(sent).Bytes)/float64(whole.Len()), 1.15)
}

// randomText is awkward text, which is now and then not UTF-8.
func randomText(r *rand.Rand) string {
	pieces := []string{"a", "plain words ", `"`, `\`, `\u0041`, "\n", "\r", "\x00", "\x7f", "<&>", "é", "\u2028", "\ufffd", "😀", "\xff", "\xed\xa0\x80"}
	if r.IntN(8) > 0 {
		pieces = pieces[:len(pieces)-2]
	}
	var text []byte
	for range r.IntN(2) * r.IntN(40) {
		text = append(text, pieces[r.IntN(len(pieces))]...)
	}
	return string(text)
}

func randomMessage(r *rand.Rand, seq message.Seq) message.Message {
	text := func() string { return randomText(r) }
	instant := func() message.Time { return []message.Time{noon, noon, noon, noon, noon, 0, -1, endOfTime}[r.IntN(8)] }
	duration := func() time.Duration { return time.Duration(r.Int64N(1<<r.IntN(43))) * time.Millisecond }
	m := message.Message{
		Seq: seq, SentAt: instant(), Body: []byte(text()), Group: text(), DedupID: text(),
		Sender: text(), Trace: text(), Delay: duration(), TTL: duration(),
	}
	for i := range r.IntN(4) {
		kind := []string{"", "Number", "Binary", text()}[r.IntN(4)]
		m.Attributes = append(m.Attributes, message.Attribute{Name: "abc"[i:i+r.IntN(2)] + text(), Type: kind, Value: text()})
	}
	if r.IntN(3) == 0 {
		m.Origin = &message.Origin{
			ID: message.ID{Queue: message.QueueID(r.Uint64()), Seq: message.Seq(r.Uint64())}, Queue: text(),
			SentAt: instant(), FirstReceivedAt: instant(), Receives: r.IntN(99), Error: text(),
		}
	}
	if r.IntN(3) == 0 {
		id := func() message.ID { return message.ID{Queue: message.QueueID(r.Uint64()), Seq: message.Seq(r.Uint64())} }
		ids := func() []message.ID { return [][]message.ID{nil, {id()}, {id(), id()}}[r.IntN(3)] }
		m.Identity = []message.ID{{}, id()}[r.IntN(2)]
		past := [][]message.Event{nil, {{Kind: message.Failed, At: instant(), Queue: text(), Count: r.IntN(3), Error: text()}}}[r.IntN(2)]
		m.SetLineage(message.Lineage{FormerIDs: ids(), CopyOf: ids(), Redrives: r.IntN(3), ExpiresAt: instant(), Past: past})
	}
	if r.IntN(3) == 0 {
		const parent = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"
		m.Priority, m.DeliverAt = message.Priority(r.IntN(message.Priorities)), instant()
		m.TraceContext = message.TraceContext([]string{parent, parent + " " + text(), text()}[r.IntN(3)])
	}
	return m
}

func TestAnyMessageSurvivesWriteAndMerge(t *testing.T) {
	r := newRig(t)
	for seed := range uint64(5) {
		t.Log("seed", seed)
		random := rand.New(rand.NewPCG(seed, 0))
		var sent []message.Message
		var parts []Segment
		seq := message.Seq(random.Uint64N(1 << 60))
		for range 4 {
			start := len(sent)
			for range 1 + random.IntN(1<<random.IntN(12)) {
				seq += 1 + message.Seq(random.IntN(3))
				sent = append(sent, randomMessage(random, seq))
			}
			parts = append(parts, r.write(sent[start:]))
		}
		merged, err := r.Merge(t.Context(), newName(), parts)
		require.NoError(t, err)
		r.requireHolds(merged, sent)
	}
}

// requireRoundTrip also has the standard library read the line, as a second opinion.
func requireRoundTrip(t *testing.T, m message.Message) {
	t.Helper()
	text := linesOf(t, []message.Message{m})
	require.True(t, utf8.Valid(text))
	require.Equal(t, len(text)-1, bytes.IndexByte(text, '\n'))
	q, back, err := ParseLine(text)
	require.NoError(t, err)
	var standard line
	require.NoError(t, json.Unmarshal(text, &standard))
	if standard.Body != nil {
		require.Equal(t, string(m.Body), *standard.Body)
	}
	clear(text)
	require.Equal(t, orders, q)
	require.Equal(t, m, back)
}

func FuzzLine(f *testing.F) {
	for text := range bytes.Lines(linesOf(f, goldenMessages)) {
		f.Add(text, "name")
	}
	f.Fuzz(func(t *testing.T, data []byte, text string) {
		requireRoundTrip(t, message.Message{
			Seq: 1, SentAt: noon, Body: append([]byte{}, data...), Group: text,
			Attributes: []message.Attribute{{Name: text, Value: string(data)}},
		})
		if q, m, err := ParseLine(data); err == nil {
			_, err = AppendLine(nil, q, &m)
			require.NoError(t, err)
		}
	})
}

func FuzzSidecar(f *testing.F) {
	r := newRig(f)
	index := r.file(SidecarOf(r.write(orderMessages(1, 200)).Name))
	f.Add(index[:len(index)-checksumSize])
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := decodeSidecar(data); err == nil {
			require.Equal(t, data, c.encode())
		}
		if c, err := decodeSidecar(withChecksum(data)); err == nil {
			require.Equal(t, withChecksum(data), c.encode())
		}
	})
}

// Whatever a segment without a sidecar has become, each message is read intact or reported.
func FuzzSegment(f *testing.F) {
	var file bytes.Buffer
	p := newPacker(&file, orders.ID)
	for i := range goldenMessages {
		require.NoError(f, p.addLines(spanOf(&goldenMessages[i]), linesOf(f, goldenMessages[i:i+1])))
		require.NoError(f, p.closeMember())
	}
	s := p.sidecar.segment(newName())
	f.Add(file.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		r := newRig(t)
		r.setFile(s.Name, append([]byte{}, data...))
		intact, damaged := r.messages(s)
		for _, m := range goldenMessages {
			if !slices.ContainsFunc(damaged, func(d [2]message.Seq) bool { return d[0] <= m.Seq && m.Seq <= d[1] }) {
				require.Contains(t, intact, m)
			}
		}
	})
}
