package cold

import (
	"math/rand/v2"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

// siftAll takes steps until nothing is wanted, or one covers nothing.
func (r *rig) siftAll(s Segment, sieve message.Sieve, workers int) (hits []message.Seq) {
	for !sieve.Wanted.Empty() {
		step := r.Sift(r.t.Context(), s, sieve, workers)
		if step.Through == 0 {
			break
		}
		hits = append(hits, step.Hits...)
		sieve.Wanted.RemoveRange(min(sieve.Start(), step.Through), max(sieve.Start(), step.Through))
	}
	return hits
}

func everyMessageOf(s Segment) *message.Set {
	all := new(message.Set)
	all.AddRange(s.First, s.Last)
	return all
}

func TestSiftAgreesWithDecodedMessages(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(15, 0))
	sent := make([]message.Message, 700)
	for i := range sent {
		sent[i] = randomMessage(random, message.Seq(1+2*i))
		if name := []string{"", "", "body", "body_base64"}[i%4]; name != "" {
			sent[i].Attributes = []message.Attribute{{Name: name, Value: randomText(random)}}
		}
	}
	s := r.write(sent)
	require.Greater(t, len(r.members(s)), 3)
	for tried := 0; tried < 30; {
		sieve, m := message.Sieve{Wanted: new(message.Set), Backward: tried%2 == 0, Bytes: random.Int64N(4 * memberSize)}, sent[random.IntN(len(sent))]
		from := random.IntN(len(m.Body) + 1)
		sieve.Contains, sieve.Attributes = string(m.Body[from:min(len(m.Body), from+random.IntN(12))]), m.Attributes[:random.IntN(len(m.Attributes)+1)]
		if sieve.Empty() || !utf8.ValidString(sieve.Contains) || slices.ContainsFunc(sieve.Attributes, func(a message.Attribute) bool { return !allText(a.Name, a.Value) }) {
			continue
		}
		var want []message.Seq
		for i := range sent {
			if sent[i].Seq != m.Seq && random.IntN(5) == 0 {
				continue
			}
			if sieve.Wanted.Add(sent[i].Seq); sieve.Matches(&sent[i]) {
				want = append(want, sent[i].Seq)
			}
		}
		if tried++; sieve.Backward {
			slices.Reverse(want)
		}
		require.Contains(t, want, m.Seq)
		require.Equal(t, want, r.siftAll(s, sieve, 1+tried%3), "%+v", sieve.Pattern)
		require.True(t, sieve.Wanted.Empty())
	}
}

// A search would miss messages in older segments if an encoder ever spelled these characters differently.
func TestLinesKeepTheirEscapes(t *testing.T) {
	const text, spelled = "\"\\/\b\f\n\r\t\x01\x1f\x7f<>&'é\u2028\u2029😀", `\"\\/\b\f\n\r\t\u0001\u001f` + "\x7f<>&'é\u2028\u2029😀"
	require.Contains(t, string(linesOf(t, []message.Message{{Seq: 1, Body: []byte(text)}})), spelled)
	require.Equal(t, spelled, string(newProbe(message.Pattern{Contains: text}).contains))
}

func FuzzProbeFindsWhatMatches(f *testing.F) {
	f.Add([]byte("a\n\"b\""), "n", "body", "v")
	f.Add([]byte("\xffabc"), "bc", "body_base64", "\x00")
	f.Fuzz(func(t *testing.T, body []byte, contains, name, value string) {
		if !allText(contains, name, value) {
			return
		}
		m := message.Message{Seq: 1, Body: body, Attributes: []message.Attribute{{Name: name, Value: value}}}
		pattern := message.Pattern{Contains: contains, Attributes: m.Attributes}
		hits, err := newProbe(pattern).find(linesOf(t, []message.Message{m}))
		require.NoError(t, err)
		require.Equal(t, pattern.Matches(&m), len(hits) == 1)
	})
}
