package cold

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/tierq/tierq/message"
)

const (
	// memberSize is how many bytes of lines close a gzip member. Smaller members are quicker to read one message from, and larger
	// ones compress better.
	memberSize = 128 << 10
	// maxMemberSize has room for the largest message with every byte escaped.
	maxMemberSize = 32 << 20
	gzipLevel     = 6
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Span sums up a run of messages.
type Span struct {
	First, Last    message.Seq
	Oldest, Newest message.Time
	Count          int64
}

func spanOf(m *message.Message) Span {
	return Span{First: m.Seq, Last: m.Seq, Oldest: m.SentAt, Newest: m.SentAt, Count: 1}
}

// extend adds the run that follows.
func (s *Span) extend(next Span) {
	if s.Count == 0 {
		*s = next
		return
	}
	s.Last, s.Count = next.Last, s.Count+next.Count
	s.Oldest, s.Newest = min(s.Oldest, next.Oldest), max(s.Newest, next.Newest)
}

// member is one gzip member of a segment. A member whose Count is zero is a placeholder for sequence numbers that a rebuild found
// to be lost, and is never stored.
type member struct {
	Span
	offset, size int64
	rawSize      int64
	crc          uint32 // of the stored bytes: gzip's own checksum misses its header
}

// unpacker holds the buffers for reading one member at a time.
type unpacker struct {
	packed, lines bytes.Buffer
	source        bytes.Reader
	gzip          gzip.Reader
}

var unpackers = sync.Pool{New: func() any { return new(unpacker) }}

func getUnpacker() *unpacker {
	u, _ := unpackers.Get().(*unpacker)
	return u
}

// open readies u.gzip for the member that data starts with, and empties u.lines.
func (u *unpacker) open(data []byte) error {
	u.source.Reset(data)
	u.lines.Reset()
	if err := u.gzip.Reset(&u.source); err != nil {
		return err
	}
	u.gzip.Multistream(false)
	return nil
}

// inflate decompresses the member that data starts with into u.lines, and returns its stored size.
func (u *unpacker) inflate(data []byte) (int, error) {
	if err := u.open(data); err != nil {
		return 0, err
	}
	if _, err := u.lines.ReadFrom(io.LimitReader(&u.gzip, maxMemberSize+1)); err != nil {
		return 0, err
	}
	if u.lines.Len() > maxMemberSize {
		return 0, errors.New("the member is larger than any that tierq writes")
	}
	return len(data) - u.source.Len(), nil
}

// decode parses u.lines, which are of one queue and in rising order.
func (u *unpacker) decode() (message.Block, Span, error) {
	var span Span
	block := message.Block{Messages: make([]message.Message, 0, bytes.Count(u.lines.Bytes(), []byte{'\n'}))}
	for text := range bytes.Lines(u.lines.Bytes()) {
		q, m, err := ParseLine(text)
		if err == nil && span.Count > 0 && (q.ID != block.Queue || m.Seq <= span.Last) {
			err = errors.New("it does not follow the line before")
		}
		if err != nil {
			return message.Block{}, Span{}, fmt.Errorf("line %d: %w", span.Count+1, err)
		}
		span.extend(spanOf(&m))
		block.Queue, block.Messages = q.ID, append(block.Messages, m)
	}
	if span.Count == 0 {
		return message.Block{}, Span{}, errors.New("the member is empty")
	}
	return block, span, nil
}

// unpack decodes u.packed, which should be the member m of s.
func (u *unpacker) unpack(s Segment, m member) (message.Block, error) {
	if _, err := u.inflate(u.packed.Bytes()); err != nil {
		return message.Block{}, m.decodeError(s, err)
	}
	block, span, err := u.decode()
	if err == nil && (block.Queue != s.Queue || span != m.Span) {
		err = errors.New("it holds other messages than the sidecar says")
	}
	if err != nil {
		return message.Block{}, m.decodeError(s, err)
	}
	return s.mark(block), nil
}

// decodeError is the error for a member whose bytes were read but are not valid. That is damage, unless its format is newer.
func (m member) decodeError(s Segment, cause error) error {
	cause = fmt.Errorf("member at offset %d: %w", m.offset, cause)
	if errors.Is(cause, message.ErrNewerFormat) {
		return fmt.Errorf("read %s: %w", s.Name, cause)
	}
	return s.damage(m.First, m.Last, cause)
}

// mark has the messages of an encrypted segment stay encrypted wherever they go.
func (s Segment) mark(block message.Block) message.Block {
	if IsEncrypted(s.Name) {
		message.MarkEncrypted(block.Messages)
	}
	return block
}
