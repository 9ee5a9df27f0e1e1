package mover

import (
	"context"

	"github.com/tierq/tierq/message"
)

// Way says which messages a reader wants beside the one it asks for.
type Way byte

// The ways.
const (
	Onward   Way = iota // those after it
	Backward            // those before it
	Alone               // none
)

// ReadWay is Read with shortcuts. Where one fails, Read settles whether that was a move or damage.
func (m *Mover) ReadWay(ctx context.Context, id message.ID, h message.Horizon, way Way) (message.Block, error) {
	if q := m.queue(id.Queue); q != nil && way != Onward {
		var run message.Block
		switch s := m.snapshot(q); {
		case !s.view.keeps(id.Seq):
		case s.layout.Tier(id.Seq) == message.Hot:
			run = m.readHotBackward(ctx, s, id.Seq, way)
		case way == Alone:
			run = m.pick(ctx, s.layout.Tier(id.Seq), id)
		}
		if run.Find(id.Seq) != nil {
			return run, nil
		}
	}
	return m.Read(ctx, id.Queue, id.Seq, h)
}

// readHotBackward reads the block that has seq, and unless it is wanted alone, the small blocks before it.
func (m *Mover) readHotBackward(ctx context.Context, s snapshot, seq message.Seq, way Way) message.Block {
	const maxRefs = 64
	last, before := refsBelow(s.refs, seq), 0
	if last == len(s.refs) {
		return message.Block{}
	}
	for size := s.refs[last].Size; way == Backward && before < min(last, maxRefs); before++ {
		if size += s.refs[last-before-1].Size; size > blockBytes/expectedRatio {
			break
		}
	}
	for ; ; before /= 2 { // a run stops short if its blocks grow much when decoded, or one is damaged
		refs := s.refs[last-before : last+1]
		if run, _ := m.readHot(ctx, refs, refs[0].First); before == 0 || run.Find(seq) != nil {
			return run
		}
	}
}

// pick returns a run of one message, or of none.
func (m *Mover) pick(ctx context.Context, tier message.Tier, id message.ID) message.Block {
	r, found, err := m.index.Find(id.Queue, tier, id.Seq)
	if err != nil || !found || r.Damage != "" {
		return message.Block{}
	}
	var one message.Message
	if r.File != "" {
		one, err = m.archive.Pick(ctx, segmentOf(r), id.Seq)
	} else {
		one, err = m.warm.Pick(id, r.Last)
	}
	if err != nil {
		return message.Block{}
	}
	return message.Block{Queue: id.Queue, Messages: []message.Message{one}}
}
