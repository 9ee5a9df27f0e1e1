package cold

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"sync"

	"github.com/goccy/go-json/jsontext"

	"github.com/tierq/tierq/message"
)

// Sift is one step of a search through s, on up to workers goroutines. It parses only the lines whose text may match.
// It stops before a member that it cannot read, and Read then tells why.
func (a *Archive) Sift(ctx context.Context, s Segment, sieve message.Sieve, workers int) (sifted message.Sifted) {
	c, err := a.sidecarOf(ctx, s)
	if err != nil {
		return sifted
	}
	members, probe := c.wantedBy(sieve), newProbe(sieve.Pattern)
	results := make([]siftedMember, len(members))
	var running sync.WaitGroup
	for i := range workers {
		if from, to := i*len(members)/workers, (i+1)*len(members)/workers; from < to {
			running.Go(func() { a.siftMembers(ctx, s, members[from:to], probe, results[from:to]) })
		}
	}
	running.Wait()
	if sieve.Backward {
		slices.Reverse(results)
	}
	for _, result := range results {
		if result.Count == 0 {
			break
		}
		if sifted.Through = result.Last; sieve.Backward {
			sifted.Through = result.First
			slices.Reverse(result.hits)
		}
		sifted.Hits = append(sifted.Hits, slices.DeleteFunc(result.hits, func(seq message.Seq) bool { return !sieve.Wanted.Has(seq) })...)
	}
	return sifted
}

// A siftedMember has the messages of a member that match. Its Span is zero if the member could not be read.
type siftedMember struct {
	Span
	hits []message.Seq
}

// wantedBy returns the consecutive members that one step covers. Each has a wanted message, and none is wanted between them.
func (c *sidecar) wantedBy(sieve message.Sieve) []member {
	next, direction := sieve.Start(), 1
	if sieve.Backward {
		direction = -1
	}
	start, count := len(c.members)-len(c.from(next)), 0
	for i, size := start, int64(0); i >= 0 && i < len(c.members) && size <= sieve.Bytes; i += direction {
		m := &c.members[i]
		if next < m.First || next > m.Last {
			break
		}
		count, size, next = count+1, size+m.rawSize, sieve.After(m.First, m.Last)
	}
	if sieve.Backward && count > 0 {
		start -= count - 1
	}
	return c.members[start : start+count]
}

func (a *Archive) siftMembers(ctx context.Context, s Segment, members []member, p *probe, results []siftedMember) {
	u := getUnpacker()
	defer unpackers.Put(u)
	for m, err := range a.fetch(ctx, s, members, &u.packed) {
		if err == nil {
			_, err = u.inflate(u.packed.Bytes())
		}
		if err == nil && int64(u.lines.Len()) == m.rawSize {
			if hits, err := p.find(u.lines.Bytes()); err == nil {
				results[0] = siftedMember{m.Span, hits}
			}
		}
		results = results[1:]
	}
}

// A probe is a pattern as lines spell it. It rules most lines out by their text, and never one that matches.
//
// That rests on two facts. Every release has escaped a character in the same way, wherever it stands. And a field's name with its
// quotes cannot occur inside a string, though it can be the name of an attribute.
type probe struct {
	pattern    message.Pattern
	contains   []byte   // as it appears in a text body
	attributes [][]byte // each "name":"value"
}

// The marks are parts of a line. base64Mark ends the name of every field whose content the probe cannot see.
var (
	base64Mark     = []byte(`_base64":`)
	textBodyMark   = []byte(`"body":"`)
	binaryBodyMark = []byte(`"body_base64":"`)
	attributesMark = []byte(`"attributes_base64":`)
	exactMark      = []byte(`"exact_base64":`)
)

func newProbe(pattern message.Pattern) *probe {
	quote := func(text string) []byte {
		quoted, _ := jsontext.AppendQuote(nil, text) // fails only for invalid UTF-8, which a filter refuses
		return quoted
	}
	contains := quote(pattern.Contains)
	p := &probe{pattern: pattern, contains: contains[1 : len(contains)-1]}
	for _, a := range pattern.Attributes {
		p.attributes = append(p.attributes, slices.Concat(quote(a.Name), []byte{':'}, quote(a.Value)))
	}
	return p
}

// find returns the numbers of the lines that match.
func (p *probe) find(lines []byte) (hits []message.Seq, err error) {
	if mayMatch := bytes.Contains(lines, p.contains) && p.hasAttributes(lines); !mayMatch && !bytes.Contains(lines, base64Mark) {
		return nil, nil
	}
	var decoded []byte
	for line := range bytes.Lines(lines) {
		if !p.mayHaveAttributes(line) || !p.mayContain(line, &decoded) {
			continue
		}
		_, m, lineErr := ParseLine(line)
		if err = errors.Join(err, lineErr); p.pattern.Matches(&m) {
			hits = append(hits, m.Seq)
		}
	}
	return hits, err
}

func (p *probe) hasAttributes(text []byte) bool {
	return !slices.ContainsFunc(p.attributes, func(a []byte) bool { return !bytes.Contains(text, a) })
}

func (p *probe) mayHaveAttributes(line []byte) bool {
	return p.hasAttributes(line) || bytes.Contains(line, attributesMark) || bytes.Contains(line, exactMark)
}

// mayContain tries both forms of a body. decoded is a buffer that it reuses.
func (p *probe) mayContain(line []byte, decoded *[]byte) bool {
	if _, body, ok := bytes.Cut(line, textBodyMark); ok && bytes.Contains(body, p.contains) {
		return true
	}
	for _, rest, ok := bytes.Cut(line, binaryBodyMark); ok; _, rest, ok = bytes.Cut(rest, binaryBodyMark) {
		body, _, _ := bytes.Cut(rest, []byte{'"'})
		*decoded, _ = base64.StdEncoding.AppendDecode((*decoded)[:0], body) // fails only for an attribute of that name
		if bytes.Contains(*decoded, []byte(p.pattern.Contains)) {
			return true
		}
	}
	return false
}
