package cold

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/tierq/tierq/message"
)

// Pick returns one message of s. It checks the whole member's checksum, but inflates only
// as far as the message and parses only its line. If it fails, Read tells whether that is damage.
func (a *Archive) Pick(ctx context.Context, s Segment, seq message.Seq) (message.Message, error) {
	c, err := a.sidecarOf(ctx, s)
	if err != nil {
		return message.Message{}, err
	}
	u := borrowUnpacker()
	defer unpackers.Put(u)
	members := c.from(seq)
	for _, err := range a.fetch(ctx, s, members[:min(1, len(members))], &u.packed) {
		if err != nil {
			return message.Message{}, err
		}
		if q, m, err := ParseLine(u.lineOf(seq)); err == nil && q.ID == s.Queue && m.Seq == seq {
			return m, nil
		}
	}
	return message.Message{}, fmt.Errorf("read message %d from %s: %w", seq, s.Name, ErrNotFound)
}

// lineOf returns the line of u.packed that has a number, or nothing. Text cannot pass for the field, since its quotes are escaped.
func (u *unpacker) lineOf(seq message.Seq) []byte {
	const window = 32 << 10 // what gzip inflates at once
	field := fmt.Appendf(nil, `,"number":%d,`, seq)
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
