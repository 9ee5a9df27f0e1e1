package mover

import (
	"context"
	"errors"
	"fmt"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/warm"
)

// expectedRatio is how many times larger a hot block is assumed to be once it is decoded.
const expectedRatio = 3

var errMissing = errors.New("the block is missing")

// ReadHint says which other messages a reader will want, so that Read can fetch them too, or save the work.
type ReadHint byte

// The hints.
const (
	ReadForward  ReadHint = iota // the messages after the one asked for
	ReadBackward                 // the messages before it
	ReadOne                      // no others
	ReadPriority                 // those of its priority; only the cold tier saves work by that
)

// Read returns a run of messages that includes id, from whichever tier holds it. It fails with ErrGone if no tier does, if the
// message is finished, or if its warm block has expired by h, and with a *message.DamageError if it is unreadable.
func (m *Mover) Read(ctx context.Context, id message.ID, h message.Horizon, hint ReadHint) (message.Block, error) {
	// All hints but ReadForward are shortcuts. If one fails, readForward finds out whether a move or damage was the cause.
	if q := m.queue(id.Queue); q != nil && hint != ReadForward {
		var run message.Block
		switch s := m.snapshot(q); {
		case !s.view.keeps(id.Seq):
		case hint == ReadOne:
			if one, err := m.readOne(ctx, s, id); err == nil {
				run = message.Block{Queue: id.Queue, Messages: []message.Message{one}}
			}
		case hint == ReadPriority:
			run = m.readPriority(ctx, id)
		case s.layout.Tier(id.Seq) == message.Hot:
			run = m.readHotBackward(ctx, s, id.Seq)
		}
		if run.Find(id.Seq) != nil {
			return run, nil
		}
	}
	return m.readForward(ctx, id.Queue, id.Seq, h)
}

// readPriority returns an empty block unless the message is in an intact segment.
func (m *Mover) readPriority(ctx context.Context, id message.ID) (run message.Block) {
	if r, found, err := m.index.Find(id.Queue, message.Cold, id.Seq); err == nil && found && r.File != "" && r.Damage == "" {
		m.load.note(m.now(), blockBytes/expectedRatio)
		run, _ = m.archive.ReadPriority(ctx, SegmentOf(r), id.Seq)
	}
	return run
}

// readHotBackward reads the block that has seq, and the small blocks before it.
func (m *Mover) readHotBackward(ctx context.Context, s snapshot, seq message.Seq) message.Block {
	const maxRefs = 64
	last, before := refsBelow(s.refs, seq), 0
	if last == len(s.refs) {
		return message.Block{}
	}
	for size := s.refs[last].Size; before < min(last, maxRefs); before++ {
		if size += s.refs[last-before-1].Size; size > blockBytes/expectedRatio {
			break
		}
	}
	for ; ; before /= 2 { // readHot stops before seq if the blocks grow much when decoded, or one is damaged
		refs := s.refs[last-before : last+1]
		if run, _ := m.readHot(ctx, refs, refs[0].First); before == 0 || run.Find(seq) != nil {
			return run
		}
	}
}

// readOne decodes a single message, and not the rest of its block.
func (m *Mover) readOne(ctx context.Context, s snapshot, id message.ID) (message.Message, error) {
	tier := s.layout.Tier(id.Seq)
	if tier == message.Hot {
		return m.readOneHot(ctx, s.refs[refsBelow(s.refs, id.Seq):], id)
	}
	switch r, found, err := m.index.Find(id.Queue, tier, id.Seq); {
	case err != nil:
		return message.Message{}, err
	case !found || r.Damage != "":
		return message.Message{}, errMissing
	case r.File != "":
		return m.archive.ReadOne(ctx, SegmentOf(r), id.Seq)
	default:
		return m.warm.ReadOne(id, r.Last)
	}
}

func (m *Mover) readOneHot(ctx context.Context, refs []hot.Ref, id message.ID) (message.Message, error) {
	if len(refs) == 0 {
		return message.Message{}, errMissing
	}
	data, err := m.hot.Read(ctx, refs[0])
	if err != nil {
		return message.Message{}, err
	}
	return message.Pick(data[0], id, m.db.Keyring())
}

// readForward returns a run of messages that includes seq. It tries again whenever a move may have raced with the read.
func (m *Mover) readForward(ctx context.Context, id message.QueueID, seq message.Seq, h message.Horizon) (message.Block, error) {
	q := m.queue(id)
	if q == nil {
		return message.Block{}, ErrGone
	}
	m.load.note(m.now(), blockBytes/expectedRatio)
	for {
		m.mu.Lock()
		s, removals := q.snapshot(), q.removals
		m.mu.Unlock()
		tier := s.layout.Tier(seq)
		block, err := m.readTier(ctx, s, tier, seq, h)
		if err == nil && block.Find(seq) == nil {
			err = ErrGone
		}
		if err == nil {
			return block, nil
		}
		if ctx.Err() != nil {
			return message.Block{}, ctx.Err()
		}
		if m.removals(q, tier) != removals[tier] {
			continue // the message may have left the tier during the read
		}
		if !m.snapshot(q).view.keeps(seq) {
			err = ErrGone // finished blocks leave Redis without a commit
		}
		return message.Block{}, err
	}
}

// removals counts the commits that took something out of a queue's tier. It waits for a commit that is in progress.
func (m *Mover) removals(q *queueState, tier message.Tier) uint64 {
	m.commitMu.Lock()
	defer m.commitMu.Unlock()
	return q.removals[tier]
}

func (m *Mover) readTier(ctx context.Context, s snapshot, tier message.Tier, seq message.Seq, h message.Horizon) (message.Block, error) {
	if !s.view.keeps(seq) {
		return message.Block{}, ErrGone
	}
	if tier == message.Hot {
		return m.readHot(ctx, s.refs[refsBelow(s.refs, seq):], seq)
	}
	expired := false
	if tier == message.Warm { // if one seek finds the message, the index need not be read
		block, err := m.warm.Read(s.queue.id, seq, h)
		if err == nil && block.Find(seq) != nil {
			return block, nil
		}
		expired = errors.Is(err, warm.ErrExpired)
	}
	r, found, err := m.index.Find(s.queue.id, tier, seq)
	switch {
	case err != nil:
		return message.Block{}, err
	case !found || r.First > seq:
		return message.Block{}, ErrGone
	case r.File != "":
		return m.archive.Read(ctx, SegmentOf(r), seq)
	case expired && r.Damage == "":
		return message.Block{}, fmt.Errorf("%w: %w", ErrGone, warm.ErrExpired)
	}
	return m.readWarmBlock(r) // the seek may have failed on another block, so only this point read proves damage
}

// readHot reads the first of refs, and with it the small blocks that follow.
func (m *Mover) readHot(ctx context.Context, refs []hot.Ref, seq message.Seq) (message.Block, error) {
	const maxRefs = 512
	if len(refs) == 0 || refs[0].First > seq {
		return message.Block{}, ErrGone
	}
	n := 1
	for size := refs[0].Size; n < min(len(refs), maxRefs); n++ {
		if size += refs[n].Size; size > blockBytes/expectedRatio {
			break
		}
	}
	data, err := m.hot.Read(ctx, refs[:n]...)
	if err != nil {
		return message.Block{}, fmt.Errorf("read message %d of queue %s: %w", seq, refs[0].Queue, err)
	}
	run, err := m.decodeHot(ctx, refs[0], data[0])
	if err != nil {
		return message.Block{}, err
	}
	for i, counted, size := 1, 0, 0; i < n && data[i] != nil; i++ {
		for ; counted < len(run.Messages); counted++ {
			size += rawSize(&run.Messages[counted])
		}
		if size >= blockBytes {
			break
		}
		next, bad := m.decodeHot(ctx, refs[i], data[i])
		if bad != nil {
			break // a read that starts at that block will report the error
		}
		run.Messages = append(run.Messages, next.Messages...)
	}
	return run, nil
}

func (m *Mover) decodeHot(ctx context.Context, ref hot.Ref, data []byte) (message.Block, error) {
	block, err := message.DecodeBlock(data, m.db.Keyring())
	switch {
	case data == nil:
		// A Redis that was flushed, rolled back or taken over also lacks blocks, but that can be put right and is not
		// damage. A Trim of nothing fails in exactly those cases.
		if err := m.hot.Trim(ctx, 0); err != nil {
			return message.Block{}, fmt.Errorf("hot block %d of queue %s is missing: %w", ref.First, ref.Queue, err)
		}
		err = errMissing
	case message.CannotRead(err):
		return message.Block{}, fmt.Errorf("hot block %d of queue %s: %w", ref.First, ref.Queue, err)
	case err == nil && (block.Queue != ref.Queue || block.First() != ref.First || block.Last() != ref.Last()):
		err = errors.New("the block holds other messages than its name says")
	case err == nil:
		return block, nil
	}
	return message.Block{}, &message.DamageError{Queue: ref.Queue, First: ref.First, Last: ref.Last(), Where: "Redis", Err: err}
}

// readWarmBlock reads a range whose bytes are in RocksDB.
func (m *Mover) readWarmBlock(r index.Range) (message.Block, error) {
	damaged := func(cause error) (message.Block, error) {
		return message.Block{}, &message.DamageError{Queue: r.Queue, First: r.First, Last: r.Last, Where: "RocksDB", Err: cause}
	}
	if r.Damage != "" {
		return damaged(errors.New(r.Damage))
	}
	block, err := m.warm.Get(r.Queue, r.Last)
	if damage, ok := errors.AsType[*message.DamageError](err); ok {
		return damaged(damage.Err) // only the index knows the range exactly
	}
	if errors.Is(err, warm.ErrNotFound) {
		return damaged(errMissing)
	}
	return block, err
}
