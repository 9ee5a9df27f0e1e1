package mover

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/warm"
)

// newEncoding returns the group in which packers compress their blocks, two at a time.
func newEncoding() *errgroup.Group {
	const encoders = 2
	encoding := new(errgroup.Group)
	encoding.SetLimit(encoders)
	return encoding
}

// A packer gathers one queue's messages into warm blocks, none of which spans two UTC days.
// Between two flushes it takes either messages to compress or encoded blocks to join, not both.
type packer struct {
	encoding *errgroup.Group
	keys     *seal.Keyring
	queue    message.QueueID
	packed   []*placement // complete once encoding has been waited for

	run      []message.Message // the messages of the next compressed block
	runBytes int

	verbatim [][]byte    // the hot blocks of the next joined block
	joined   index.Range // describes verbatim
}

// add takes messages to be compressed.
func (p *packer) add(b message.Block) {
	for i := range b.Messages {
		msg := &b.Messages[i]
		if len(p.run) > 0 && !sameDay(p.run[0].SentAt, msg.SentAt) {
			p.flush()
		}
		p.run = append(p.run, *msg)
		if p.runBytes += rawSize(msg); p.runBytes >= blockBytes {
			p.flush()
		}
	}
}

// addVerbatim takes a verified hot block that ends at last, to be stored as it is. All its messages have one send time.
func (p *packer) addVerbatim(block []byte, t message.Trailer, last message.Seq) {
	r := &p.joined
	if r.RawBytes+int64(t.RawSize) > blockBytes || !sameDay(r.Oldest, t.SentAt) {
		p.flush()
	}
	if len(p.verbatim) == 0 {
		*r = index.Range{Queue: p.queue, Tier: message.Warm, First: t.First, Oldest: t.SentAt, Verbatim: true}
	}
	r.Last, r.Newest = last, max(r.Newest, t.SentAt)
	r.Count, r.RawBytes = r.Count+int64(t.Count), r.RawBytes+int64(t.RawSize)
	p.verbatim = append(p.verbatim, block)
}

// addSurvivors encodes the wanted messages of a hot block as a smaller hot block, which can be joined with its neighbours.
func (p *packer) addSurvivors(b message.Block) error {
	if len(b.Messages) == 0 {
		return nil
	}
	block := b.Encode(message.S2, p.keys)
	t, err := message.VerifyBlock(block)
	if err = errors.Join(err, verifyCopy(b, block, p.keys, message.DecodeBlock)); err == nil {
		p.addVerbatim(block, t, b.Last())
	}
	return err
}

// addPlaced takes a range that needs no packing.
func (p *packer) addPlaced(placed placement) {
	p.flush()
	p.packed = append(p.packed, &placed)
}

func (p *packer) flush() {
	if r := p.joined; len(p.verbatim) > 0 {
		value := warm.Join(p.verbatim, r.First, r.Newest)
		r.Bytes = int64(len(value))
		p.packed, p.verbatim = append(p.packed, &placement{r, value}), p.verbatim[:0]
	}
	if len(p.run) == 0 {
		return
	}
	block, placed := message.Block{Queue: p.queue, Messages: p.run}, new(placement)
	p.packed = append(p.packed, placed)
	p.run, p.runBytes = make([]message.Message, 0, len(block.Messages)), 0
	p.encoding.Go(func() (err error) {
		*placed, err = placeInWarm(block, p.keys)
		return err
	})
}

// placements returns the packed blocks. Call it after flush and encoding.Wait.
func (p *packer) placements() []placement {
	all := make([]placement, len(p.packed))
	for i, placed := range p.packed {
		all[i] = *placed
	}
	return all
}

// finish flushes a packer that shares its encoding with no other, and returns the result.
func (p *packer) finish() ([]placement, error) {
	p.flush()
	err := p.encoding.Wait()
	return p.placements(), err
}

// placeInWarm encodes a block and checks that the bytes decode to the same messages. After that, checksums guard them.
func placeInWarm(b message.Block, keys *seal.Keyring) (placement, error) {
	value := warm.Encode(b, keys)
	if err := verifyCopy(b, value, keys, warm.Decode); err != nil {
		return placement{}, err
	}
	r := index.Range{
		Queue: b.Queue, Tier: message.Warm, First: b.First(), Last: b.Last(), Count: int64(len(b.Messages)),
		Bytes: int64(len(value)), Oldest: b.Messages[0].SentAt, Newest: b.Messages[len(b.Messages)-1].SentAt,
	}
	for i := range b.Messages {
		r.RawBytes += int64(rawSize(&b.Messages[i]))
	}
	return placement{r, value}, nil
}

func verifyCopy(b message.Block, encoded []byte, keys *seal.Keyring, decode func([]byte, *seal.Keyring) (message.Block, error)) error {
	back, err := decode(encoded, keys)
	if err == nil && !slices.EqualFunc(b.Messages, back.Messages, sameMessage) {
		err = errors.New("it differs from its source")
	}
	if err != nil {
		// Not wrapped: a bad copy must not pass for damage to the source.
		return fmt.Errorf("verify the copy of messages %d-%d of queue %s: %s", b.First(), b.Last(), b.Queue, err.Error())
	}
	return nil
}

func sameMessage(a, b message.Message) bool {
	return a.Seq == b.Seq && a.SentAt == b.SentAt && bytes.Equal(a.Body, b.Body) && slices.Equal(a.Attributes, b.Attributes) &&
		a.Group == b.Group && a.DedupID == b.DedupID && a.Delay == b.Delay && a.TTL == b.TTL && a.Sender == b.Sender &&
		a.Priority == b.Priority && a.DeliverAt == b.DeliverAt && a.TraceContext == b.TraceContext &&
		a.Trace == b.Trace && a.Identity == b.Identity && a.GetLineage().Equal(b.GetLineage()) &&
		(a.Origin == b.Origin || a.Origin != nil && b.Origin != nil && *a.Origin == *b.Origin)
}

// rawSize estimates a message's share of a block before compression.
func rawSize(msg *message.Message) int {
	const framing = 16
	return framing + msg.Size() + len(msg.Group) + len(msg.DedupID) + len(msg.Sender) + len(msg.Trace) + len(msg.TraceContext)
}
