package cold

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"

	"github.com/tierq/tierq/message"
)

var (
	errTruncated = errors.New("the file is cut short")
	errChecksum  = errors.New("its checksum does not match")
	errLost      = errors.New("no intact member holds these numbers")
)

func isDamage(err error) bool {
	_, ok := errors.AsType[*message.DamageError](err)
	return ok
}

// Read returns the messages of the first member of s that ends at or after seq. Damage, including a missing file, is a
// *message.DamageError. A bad sidecar is rebuilt.
func (a *Archive) Read(ctx context.Context, s Segment, seq message.Seq) (message.Block, error) {
	c, err := a.sidecarOf(ctx, s)
	if err != nil {
		return message.Block{}, err
	}
	members := c.from(seq)
	for block, err := range a.withReadAhead().decodeMembers(ctx, s, members[:min(1, len(members))]) {
		if err != nil {
			a.forgetWindow(s.Name) // the next attempt must ask storage again
		}
		return block, err
	}
	return message.Block{}, fmt.Errorf("read message %d from %s: %w", seq, s.Name, ErrNotFound)
}

// Blocks yields the members of s, starting with the one that Read would return. A caller may carry on past a *message.DamageError;
// any other error ends the sequence.
func (a *Archive) Blocks(ctx context.Context, s Segment, from message.Seq) iter.Seq2[message.Block, error] {
	return func(yield func(message.Block, error) bool) {
		c, err := a.sidecarOf(ctx, s)
		if err != nil {
			yield(message.Block{}, err)
			return
		}
		a.decodeMembers(ctx, s, c.from(from))(yield)
	}
}

func (a *Archive) decodeMembers(ctx context.Context, s Segment, members []member) iter.Seq2[message.Block, error] {
	return func(yield func(message.Block, error) bool) {
		u := getUnpacker()
		defer unpackers.Put(u)
		for m, err := range a.fetch(ctx, s, members, &u.packed) {
			var block message.Block
			if err == nil {
				block, err = u.unpack(s, m)
			}
			if !yield(block, err) || err != nil && !isDamage(err) {
				return
			}
		}
	}
}

// fetch reads consecutive members with one request, and yields each with its
// checked bytes in packed. It carries on past a member that is damaged.
func (a *Archive) fetch(ctx context.Context, s Segment, members []member, packed *bytes.Buffer) iter.Seq2[member, error] {
	return func(yield func(member, error) bool) {
		if len(members) == 0 {
			return
		}
		first, last := members[0], members[len(members)-1]
		r, err := a.objects.Open(ctx, s.Name, first.offset, max(1, last.offset+last.size-first.offset))
		if err != nil {
			yield(first, s.readError(err))
			return
		}
		defer r.Close()
		for _, m := range members {
			err := m.read(r, packed)
			if errors.Is(err, io.EOF) {
				yield(m, a.explainShortRead(ctx, s, m))
				return
			}
			if err = errors.Join(err, ctx.Err()); err != nil {
				yield(m, fmt.Errorf("read %s at offset %d: %w", s.Name, m.offset, err))
				return
			}
			if !yield(m, m.check(s, packed.Bytes())) {
				return
			}
		}
	}
}

func (m member) read(r io.Reader, packed *bytes.Buffer) error {
	packed.Reset()
	var into io.Writer = packed
	if m.Count == 0 {
		into = io.Discard // A placeholder for lost messages can be as long as the file.
	}
	_, err := io.CopyN(into, r, m.size)
	return err
}

func (m member) check(s Segment, packed []byte) error {
	switch {
	case m.Count == 0:
		return m.decodeError(s, errLost)
	case crc32.Checksum(packed, castagnoli) != m.crc:
		return m.decodeError(s, errChecksum)
	}
	return nil
}

// explainShortRead finds out why m could not be read in full. A file that is too short is damage; a broken transfer is not.
func (a *Archive) explainShortRead(ctx context.Context, s Segment, m member) error {
	size, err := a.objects.Size(ctx, s.Name)
	if err != nil {
		return s.readError(err)
	}
	if size >= m.offset+m.size {
		return s.readError(io.ErrUnexpectedEOF)
	}
	return s.damage(m.First, s.Last, fmt.Errorf("%w at offset %d", errTruncated, size))
}

// readError wraps an error from Objects. Of those, only a missing file is damage.
func (s Segment) readError(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return s.damage(s.First, s.Last, ErrMissing)
	}
	return fmt.Errorf("read %s: %w", s.Name, err)
}

// sidecarOf returns the sidecar of s from the cache, its file or a rebuild.
func (a *Archive) sidecarOf(ctx context.Context, s Segment) (*sidecar, error) {
	return a.sidecars.get(ctx, s.Name, func() (*sidecar, error) {
		c, err := a.loadSidecar(ctx, s)
		if !errors.Is(err, ErrBadSidecar) {
			return c, err
		}
		if c, err = a.rebuild(ctx, s); err == nil && c.contiguous() {
			// Reads must go on where the disk is full or read-only. Verify still reports the sidecar.
			_ = a.replaceSidecar(ctx, s, c)
		}
		return c, err
	})
}

func (a *Archive) loadSidecar(ctx context.Context, s Segment) (*sidecar, error) {
	name := SidecarOf(s.Name)
	data, err := a.readSidecar(ctx, s.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w: it is missing", name, ErrBadSidecar)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	c, err := decodeSidecar(data)
	switch {
	case errors.Is(err, message.ErrNewerFormat):
		return nil, fmt.Errorf("read %s: %w", name, err)
	case err != nil:
		return nil, fmt.Errorf("%s: %w: %w", name, ErrBadSidecar, err)
	case !c.covers(s):
		return nil, fmt.Errorf("%s: %w: it describes another segment", name, ErrBadSidecar)
	}
	return c, nil
}

// readSidecar returns the bytes of a segment's sidecar.
func (a *Archive) readSidecar(ctx context.Context, segment string) ([]byte, error) {
	return readStart(ctx, a.objects, SidecarOf(segment), maxSidecarSize)
}

// readStart returns an object's first bytes, up to a length.
func readStart(ctx context.Context, o Objects, name string, length int64) ([]byte, error) {
	r, err := o.Open(ctx, name, 0, length)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// ReadOne returns one message of s. It checks the whole member's checksum, but inflates only as far as the message and parses only
// its line. If it fails, Read tells whether that is damage.
func (a *Archive) ReadOne(ctx context.Context, s Segment, seq message.Seq) (message.Message, error) {
	c, err := a.sidecarOf(ctx, s)
	if err != nil {
		return message.Message{}, err
	}
	u := getUnpacker()
	defer unpackers.Put(u)
	members := c.from(seq)
	for _, err := range a.fetch(ctx, s, members[:min(1, len(members))], &u.packed) {
		if err != nil {
			return message.Message{}, err
		}
		if q, m, err := ParseLine(u.lineOf(seq)); err == nil && q.ID == s.Queue && m.Seq == seq {
			m.Encrypted = IsEncrypted(s.Name)
			return m, nil
		}
	}
	return message.Message{}, fmt.Errorf("read message %d from %s: %w", seq, s.Name, ErrNotFound)
}

// numberField is the text that only the line of seq has. A body cannot be mistaken for it, because quotes in a JSON string are escaped.
func numberField(seq message.Seq) []byte { return fmt.Appendf(nil, `,"number":%d,`, seq) }

// lineOf returns the line of u.packed that has a sequence number, or nil.
func (u *unpacker) lineOf(seq message.Seq) []byte {
	const window = 32 << 10 // what gzip inflates at once
	field := numberField(seq)
	for err, from := u.open(u.packed.Bytes()), 0; err == nil && u.lines.Len() <= maxMemberSize; {
		_, err = io.CopyN(&u.lines, &u.gzip, window)
		whole := u.lines.Bytes()[from:]
		whole = whole[:bytes.LastIndexByte(whole, '\n')+1]
		if at := bytes.Index(whole, field); at >= 0 {
			return whole[bytes.LastIndexByte(whole[:at], '\n')+1 : at+bytes.IndexByte(whole[at:], '\n')]
		}
		from += len(whole)
	}
	return nil
}
