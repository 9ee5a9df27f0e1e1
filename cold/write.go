package cold

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"

	"github.com/tierq/tierq/message"
)

// errNoMessages abandons a Put that turned out to have nothing to store.
var errNoMessages = errors.New("no messages")

var errNotEncrypted = errors.New("encrypted messages may not go into a plain segment")

// Write streams blocks, in rising order, into a segment under a name from
// NewName. The segment is durable and has been read back when Write returns. If
// there were no messages, nothing is stored and Count is zero. A DamageError
// from Write is always one that blocks yielded.
func (a *Archive) Write(ctx context.Context, name string, q message.QueueRef, blocks iter.Seq2[message.Block, error]) (Segment, error) {
	return a.create(ctx, name, q.ID, func(p *packer) error {
		var text []byte
		for block, err := range blocks {
			if err = errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			if !IsEncrypted(name) && message.AnyEncrypted(block.Messages) {
				return errNotEncrypted
			}
			for i := range block.Messages {
				m := &block.Messages[i]
				if text, err = AppendLine(text[:0], q, m); err != nil {
					return err
				}
				if err = p.addLines(spanOf(m), text); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// Merge writes the messages of parts, which are of one queue and in rising order,
// to a new segment as Write does. Members that are at least half full are copied
// as they are. The parts stay, and a DamageError is always about one of them.
func (a *Archive) Merge(ctx context.Context, name string, parts []Segment) (Segment, error) {
	if len(parts) == 0 {
		return Segment{}, nil
	}
	return a.create(ctx, name, parts[0].Queue, func(p *packer) error {
		for _, part := range parts {
			if part.Queue != parts[0].Queue {
				return fmt.Errorf("%s and %s are of different queues", parts[0].Name, part.Name)
			}
			if !IsEncrypted(name) && IsEncrypted(part.Name) {
				return errNotEncrypted
			}
			if err := a.copyMembers(ctx, part, p); err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *Archive) copyMembers(ctx context.Context, s Segment, p *packer) error {
	c, err := a.sidecarOf(ctx, s)
	if err != nil {
		return err
	}
	u := getUnpacker()
	defer unpackers.Put(u)
	for m, err := range a.fetch(ctx, s, c.members, &u.packed) {
		if err != nil {
			return err
		}
		if m.rawSize >= memberSize/2 {
			err = p.addMember(m, u.packed.Bytes())
		} else if _, err = u.inflate(u.packed.Bytes()); err == nil {
			err = p.addLines(m.Span, u.lines.Bytes())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// create writes the segment that fill packs, then its sidecar, and reads both back.
func (a *Archive) create(ctx context.Context, name string, queue message.QueueID, fill func(*packer) error) (Segment, error) {
	if !isSegmentName(name) || !strings.HasPrefix(name, archivesFolder+"/") {
		return Segment{}, fmt.Errorf("%q is not a segment's name: %w", name, fs.ErrInvalid)
	}
	var c *sidecar
	err := a.objects.Put(ctx, name, func(w io.Writer) (err error) {
		p := newPacker(w, queue)
		if err = fill(p); err != nil {
			return err
		}
		if c, err = p.finish(); err == nil && len(c.members) == 0 {
			return errNoMessages
		}
		return err
	})
	if errors.Is(err, errNoMessages) {
		return Segment{}, nil
	}
	if err != nil {
		return Segment{}, fmt.Errorf("write %s: %w", name, err)
	}
	s := c.segment(name)
	if err = a.putSidecar(ctx, name, c); err == nil {
		err = a.readBack(ctx, s)
	}
	if err != nil {
		return Segment{}, fmt.Errorf("write %s: %w", name, errors.Join(err, a.Remove(ctx, name)))
	}
	return s, nil
}

func (a *Archive) putSidecar(ctx context.Context, segment string, c *sidecar) error {
	return a.objects.Put(ctx, SidecarOf(segment), func(w io.Writer) error {
		_, err := w.Write(c.encode())
		return err
	})
}

// readBack verifies a new segment. A bad copy is a failed write and not damage:
// the messages are still whole where they came from.
func (a *Archive) readBack(ctx context.Context, s Segment) error {
	err := a.Verify(ctx, s)
	if isDamage(err) {
		return errors.New("it did not read back: " + err.Error())
	}
	return err
}
