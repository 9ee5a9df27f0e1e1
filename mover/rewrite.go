package mover

import (
	"context"
	"errors"
	"time"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

// stablePeriod is how long a sparse range must stay unchanged to be rewritten.
// One that consumers are draining will soon be deleted for free.
const stablePeriod = time.Minute

// sparse reports whether at least half of a range's messages are finished.
func (v View) sparse(r index.Range) bool {
	return r.Damage == "" && 2*v.kept(r.First, r.Last) <= r.Count
}

// sparseRanges tracks a queue's sparse ranges, by their last sequence numbers, until they are due for rewriting. Instead of a time
// for each range it has three generations, and a range moves on by one for each stablePeriod without a change.
type sparseRanges struct {
	recent, older, stable message.Set
	since, touched        message.Time // when recent was begun, and last added to
}

// touchSparse records that a range is sparse and has just changed.
func (q *queueState) touchSparse(r index.Range, now message.Time) {
	if q.sparse == nil {
		q.sparse = new(sparseRanges)
	}
	s := q.sparse
	s.age(now)
	s.forget(r)
	s.recent.Add(r.Last)
	s.touched = now
}

func (s *sparseRanges) forget(r index.Range) {
	if s == nil {
		return
	}
	s.recent.Remove(r.Last)
	s.older.Remove(r.Last)
	s.stable.Remove(r.Last)
}

// age moves to stable the ranges that have gone untouched for a whole period.
func (s *sparseRanges) age(now message.Time) {
	switch {
	case now.Sub(s.touched) >= stablePeriod:
		s.shift(now)
		s.shift(now)
	case now.Sub(s.since) >= stablePeriod:
		s.shift(now)
	}
}

func (s *sparseRanges) shift(now message.Time) {
	s.stable.AddSet(&s.older)
	s.older, s.recent, s.since = s.recent, message.Set{}, now
}

// planRewrite plans to copy the wanted messages out of a batch of sparse blocks, or else out of one sparse segment.
func (m *Mover) planRewrite(ctx context.Context, s snapshot, o maintenanceOptions) (*move, error) {
	sparse, now := s.queue.sparse, m.now()
	if sparse == nil {
		return nil, nil
	}
	if o.rewriteNow {
		sparse.touched = 0
	}
	sparse.age(now)
	waiting := !sparse.recent.Empty() || !sparse.older.Empty()
	if waiting {
		m.maintenanceWork.add(s.queue, min(sparse.since, sparse.touched).Add(stablePeriod))
	}
	c := &change{snapshot: s}
	var err error
	if c.remove, err = m.stableRanges(s, message.Warm, rangesPerWrite); err != nil {
		return nil, err
	}
	if len(c.remove) > 0 {
		return m.blockRewrite(c), nil
	}
	if c.remove, err = m.stableRanges(s, message.Cold, 1); err != nil {
		return nil, err
	}
	if len(c.remove) == 0 {
		if sparse.stable = (message.Set{}); !waiting {
			s.queue.sparse = nil
		}
		return nil, nil
	}
	return m.segmentRewrite(ctx, c), nil
}

func (m *Mover) blockRewrite(c *change) *move {
	return &move{kind: "rewrite-block", changes: []*change{c}, copy: func() error { return m.rewriteBlocks(c) }}
}

func (m *Mover) segmentRewrite(ctx context.Context, c *change) *move {
	file := c.view.nameSegment(c.remove[0])
	return &move{kind: "rewrite-segment", file: file, changes: []*change{c}, copy: func() error { return m.rewriteSegment(ctx, c, file) }}
}

// stableRanges lists a tier's first ranges that are due for rewriting. A range stays in the stable set until it is found not to be
// sparse, so a failed rewrite is tried again.
func (m *Mover) stableRanges(s snapshot, tier message.Tier, limit int) (due []index.Range, _ error) {
	stable, picked, bytes := &s.queue.sparse.stable, message.Seq(0), int64(0)
	next := func(from message.Seq) message.Seq {
		picked = stable.Next(from)
		return picked
	}
	for r, err := range m.ranges(s, tier, next) {
		if err != nil {
			return nil, err
		}
		if !s.view.sparse(r) || !stable.Has(r.Last) {
			stable.Remove(picked)
			continue
		}
		due = append(due, r)
		if bytes += r.Bytes; bytes >= batchBytes || len(due) == limit {
			break
		}
	}
	return due, nil
}

// rewriteBlocks compresses the wanted messages of warm blocks. Adjacent verbatim blocks are packed together.
func (m *Mover) rewriteBlocks(c *change) (err error) {
	p := &packer{encoding: newEncoding(), keys: m.db.Keyring(), queue: c.queue.id}
	defer func() {
		var encodingErr error
		c.add, encodingErr = p.finish()
		err = errors.Join(err, encodingErr)
	}()
	for i, r := range c.remove {
		if i > 0 && (!r.Verbatim || r.First != c.remove[i-1].Last+1) {
			p.flush()
		}
		block, err := m.readWarmBlock(r)
		if damage, ok := errors.AsType[*message.DamageError](err); ok {
			r.Damage = m.reportDamage(damage)
			p.addPlaced(placement{Range: r})
			continue
		}
		if err != nil {
			return err
		}
		p.add(c.view.survivors(block))
	}
	return nil
}

// rewriteSegment copies a segment's wanted messages to file, reading only the gzip members that hold some. If one of those is
// damaged, the segment stays, marked as damaged, and readers still get its other members.
func (m *Mover) rewriteSegment(ctx context.Context, c *change, file string) error {
	source := c.remove[0]
	var readErr error
	segment, err := m.archive.Write(ctx, file, c.view.Queue, func(yield func(message.Block, error) bool) {
		for seq := c.view.Keep.Next(source.First); seq != 0 && seq <= source.Last; {
			var block message.Block
			if block, readErr = m.archive.Read(ctx, SegmentOf(source), seq); readErr != nil {
				yield(block, readErr)
				return
			}
			seq = c.view.Keep.Next(block.Last() + 1)
			if block = c.view.survivors(block); len(block.Messages) > 0 && !yield(block, nil) {
				return
			}
		}
	})
	if damage, ok := errors.AsType[*message.DamageError](readErr); ok {
		c.addDamaged(source, m.reportDamage(damage))
		return nil
	}
	c.addSegment(segment)
	return err
}
