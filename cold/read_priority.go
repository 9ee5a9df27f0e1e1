package cold

import (
	"bytes"
	"context"
	"fmt"

	"github.com/tierq/tierq/message"
)

// ReadPriority is Read for only the messages that have the same priority as seq. A drain passes over the archive once for each
// priority, and this spares it from parsing every line each time. If it fails, Read finds the cause.
func (a *Archive) ReadPriority(ctx context.Context, s Segment, seq message.Seq) (message.Block, error) {
	c, err := a.sidecarOf(ctx, s)
	if err != nil {
		return message.Block{}, err
	}
	u := getUnpacker()
	defer unpackers.Put(u)
	members := c.from(seq)
	for _, err := range a.withReadAhead().fetch(ctx, s, members[:min(1, len(members))], &u.packed) {
		if err == nil {
			_, err = u.inflate(u.packed.Bytes())
		}
		if err != nil {
			return message.Block{}, err
		}
		u.keepPriorityOf(seq)
		if block, _, err := u.decode(); err == nil && block.Queue == s.Queue {
			return s.mark(block), nil
		}
	}
	return message.Block{}, fmt.Errorf("read message %d from %s: %w", seq, s.Name, ErrNotFound)
}

// keepPriorityOf removes from u.lines those whose priority differs from that of seq.
func (u *unpacker) keepPriorityOf(seq message.Seq) {
	lines := u.lines.Bytes()
	kept := lines[:0]
	if at := bytes.Index(lines, numberField(seq)); at >= 0 {
		own, _, _ := bytes.Cut(lines[at:], []byte{'\n'})
		priority := priorityDigit(own)
		for line := range bytes.Lines(lines) {
			if priorityDigit(line) == priority {
				kept = append(kept, line...)
			}
		}
	}
	u.lines.Truncate(len(kept))
}

// priorityDigit finds a line's priority without parsing it. The field comes before the attributes, whose values are all strings.
func priorityDigit(line []byte) byte {
	if _, rest, _ := bytes.Cut(line, []byte(`,"priority":`)); len(rest) > 0 && rest[0] != '"' {
		return rest[0]
	}
	return '0'
}
