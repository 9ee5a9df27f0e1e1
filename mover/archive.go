package mover

import (
	"context"
	"errors"
	"slices"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

const (
	// segmentBytes is the size of a full segment before compression.
	segmentBytes = 128 << 20
	// segmentBlocks is the most warm blocks in one segment. It bounds the plan's memory when blocks are tiny.
	segmentBlocks = 16384
	// mergeParts is the most segments that one merge joins.
	mergeParts = 32
)

// planArchive plans to copy a queue's oldest warm blocks into one cold segment, if any are due. A block that is known to be damaged
// is not copied: only its range moves to cold, so that the watermark can pass it.
func (m *Mover) planArchive(ctx context.Context, s snapshot, o maintenanceOptions) (*move, error) {
	sources, err := m.dueBlocks(s, o)
	if err != nil || len(sources) == 0 {
		return nil, err
	}
	first := sources[0]
	c := &change{snapshot: s}
	mv := &move{kind: archiveKind, changes: []*change{c}}
	if first.Damage != "" {
		c.remove, c.coldBelow = sources[:1], first.Last+1
		c.addDamaged(first, first.Damage)
		return mv, nil
	}
	c.view.Encrypted = c.view.Encrypted || m.holdsEncrypted(first)
	mv.file = c.view.nameSegment(sources...)
	mv.copy = func() error {
		segment, err := m.archive.Write(ctx, mv.file, s.view.Queue, func(yield func(message.Block, error) bool) {
			m.streamBlocks(c, sources, yield)
		})
		c.addSegment(segment)
		s.queue.mergeDue = true
		return err
	}
	return mv, nil
}

// dueBlocks lists the oldest warm blocks that are due, by age, by size or by request, as far as one segment can hold them. A
// segment's messages are all of one UTC day.
func (m *Mover) dueBlocks(s snapshot, o maintenanceOptions) (due []index.Range, _ error) {
	now, raw := m.now(), int64(0)
	excess := max(o.archiveBytes, warmExcessOver(s.policy.WarmBytes, s.layout.Bytes[message.Warm]))
	for r, err := range m.ranges(s, message.Warm, s.view.Keep.Next) {
		if err != nil {
			return nil, err
		}
		if len(due) == 0 {
			m.noteOldestWarm(s, r)
		}
		if excess <= 0 && r.First >= o.archiveBelow {
			if at := s.policy.archiveAt(r.Newest); at > now {
				m.maintenanceWork.add(s.queue, at)
				break
			}
		}
		if len(due) > 0 && (r.Damage != "" || !sameDay(due[0].Oldest, r.Oldest)) {
			break
		}
		due = append(due, r)
		excess -= r.Bytes
		if raw += r.RawBytes; raw >= segmentBytes || len(due) == segmentBlocks || r.Damage != "" {
			break
		}
	}
	return due, nil
}

// streamBlocks yields the wanted messages of warm blocks, and adds each block to those that the change removes. A damaged block
// ends the segment, and its bytes stay in RocksDB. An encrypted block ends a plain segment, and starts the next.
func (m *Mover) streamBlocks(c *change, sources []index.Range, yield func(message.Block, error) bool) {
	for _, r := range sources {
		block, err := m.readWarmBlock(r)
		if !c.view.Encrypted && len(c.remove) > 0 && message.AnyEncrypted(block.Messages) {
			return
		}
		c.remove, c.coldBelow = append(c.remove, r), r.Last+1
		if damage, ok := errors.AsType[*message.DamageError](err); ok {
			c.addDamaged(r, m.reportDamage(damage))
			return
		}
		if err != nil {
			yield(block, err)
			return
		}
		if block = c.view.survivors(block); len(block.Messages) > 0 && !yield(block, nil) {
			return
		}
	}
}

// planMerge plans to join a queue's newest segments, if that is worth its cost.
func (m *Mover) planMerge(ctx context.Context, s snapshot, _ maintenanceOptions) (*move, error) {
	q := s.queue
	if !q.mergeDue {
		return nil, nil
	}
	newest, err := m.index.Newest(q.id, message.Cold, mergeParts)
	if err != nil {
		return nil, err
	}
	parts := newest[:mergeCount(newest)]
	if len(parts) == 0 {
		q.mergeDue = false
		return nil, nil
	}
	slices.Reverse(parts)
	c := &change{snapshot: s}
	file := s.view.nameSegment(parts...)
	return &move{kind: "merge", file: file, changes: []*change{c}, copy: func() error { return m.merge(ctx, c, file, parts) }}, nil
}

// mergeCount is how many of the newest segments to join: the most, from one day, of which the largest is at most 60% of the whole.
// So a message is only copied into a file two thirds larger than its last, a logarithmic number of times.
func mergeCount(newestFirst []index.Range) (n int) {
	var total, largest int64
	for i, r := range newestFirst {
		total, largest = total+r.RawBytes, max(largest, r.RawBytes)
		if r.Damage != "" || total > segmentBytes || !sameDay(r.Oldest, newestFirst[0].Oldest) {
			break
		}
		if i > 0 && 5*largest <= 3*total {
			n = i + 1
		}
	}
	return n
}

// merge joins parts into a new segment. If a part is damaged, the change only marks that part, and nothing is joined.
func (m *Mover) merge(ctx context.Context, c *change, file string, parts []index.Range) error {
	segments := make([]cold.Segment, len(parts))
	for i, r := range parts {
		segments[i] = SegmentOf(r)
	}
	merged, err := m.archive.Merge(ctx, file, segments)
	if err == nil {
		c.remove = parts
		c.addSegment(merged)
		if r := c.add[0].Range; c.view.sparse(r) {
			c.queue.touchSparse(r, m.now())
		}
		return nil
	}
	damage, ok := errors.AsType[*message.DamageError](err)
	for _, r := range parts {
		if ok && damage.First <= r.Last {
			c.remove = []index.Range{r}
			c.addDamaged(r, m.reportDamage(damage))
			return nil
		}
	}
	return err
}

// SegmentOf is the archive file of a cold range.
func SegmentOf(r index.Range) cold.Segment {
	return cold.Segment{
		Name: r.File, Queue: r.Queue, First: r.First, Last: r.Last, Count: r.Count,
		Bytes: r.Bytes, RawBytes: r.RawBytes, Oldest: r.Oldest, Newest: r.Newest,
	}
}

// addSegment adds the range of a segment that a move wrote, unless no message was left to go into it.
func (c *change) addSegment(s cold.Segment) {
	if s.Count > 0 {
		c.add = append(c.add, placement{Range: index.Range{
			Queue: s.Queue, Tier: message.Cold, First: s.First, Last: s.Last, Count: s.Count,
			Bytes: s.Bytes, RawBytes: s.RawBytes, Oldest: s.Oldest, Newest: s.Newest, File: s.Name,
		}})
	}
}
