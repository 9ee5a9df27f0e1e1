package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

// ErrMayRemain means that Erase did all it could, but data that it must not touch may hold the messages.
var ErrMayRemain = errors.New("damaged or set-aside data may hold the messages")

// An eraser takes finished messages out of one queue's blocks and segments, by rewriting them.
type eraser struct {
	*Mover
	queue     *queueState
	sought    *message.Set
	encrypts  bool  // it rewrites all that may be plain, whether or not any message has finished
	mayRemain error // an ErrMayRemain for the first place that could not be erased
}

// Erase returns once no block or segment of a queue holds a sought message that the queue's latest View does not keep. What it
// deletes may linger in the files of Redis and RocksDB, which the caller must have rewritten.
func (m *Mover) Erase(ctx context.Context, id message.QueueID, sought *message.Set) error {
	e := &eraser{Mover: m, queue: m.queue(id), sought: sought}
	if e.queue == nil {
		return nil
	}
	// The tiers are searched in the order in which messages move, so that none can move to a tier already searched.
	if err := m.demoteChosen(ctx, []*queueState{e.queue}, e.affectedHotBlocks); err != nil {
		return err
	}
	for _, tier := range []message.Tier{message.Warm, message.Cold} {
		for from := message.Seq(1); from != 0; {
			err := m.maintenanceLock.hold(ctx, func() (err error) {
				from, err = e.eraseBatch(ctx, tier, from)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	if err := e.eraseUnindexedFiles(ctx); err != nil {
		return err
	}
	return e.mayRemain
}

// Deletions counts the queues whose deletion the mover has learned of since it started.
func (m *Mover) Deletions() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.deletions
}

// EraseDeletedQueues returns once no block or segment is left of the queues that Deletions has counted.
func (m *Mover) EraseDeletedQueues(ctx context.Context) error {
	deleted := slices.DeleteFunc(m.allQueues(), func(q *queueState) bool { return !m.snapshot(q).view.Deleted })
	if err := m.hotLock.hold(ctx, func() error { return m.dropFinished(ctx, deleted) }); err != nil {
		return err
	}
	for _, q := range deleted {
		if err := m.maintainFully(ctx, q, maintenanceOptions{reclaimOnly: true}); err != nil {
			return err
		}
	}
	return m.removeUnreferencedFiles(ctx)
}

// FindSetAsideOfDeleted returns ErrMayRemain if the cold tier has set aside a file of a deleted queue of the tenant.
func (m *Mover) FindSetAsideOfDeleted(ctx context.Context, tenant string, exists func(message.QueueID) bool) error {
	name, err := m.archive.FindSetAsideOfDeleted(ctx, tenant, exists)
	if name != "" {
		return fmt.Errorf("%w: the cold tier has the file %q, of a deleted queue", ErrMayRemain, name)
	}
	return err
}

// affected reports whether a block or segment of count messages, first through last, may include one to erase.
func (e *eraser) affected(v View, first, last message.Seq, count int64) bool {
	return e.seeks(first, last) && (e.encrypts || v.kept(first, last) < count)
}

func (e *eraser) affectsRange(v View, r index.Range) bool {
	isDone := e.encrypts && cold.IsEncrypted(r.File)
	return !isDone && e.affected(v, r.First, r.Last, r.Count)
}

func (e *eraser) seeks(first, last message.Seq) bool { return e.sought.Count(first, last) > 0 }

// affectedHotBlocks chooses the hot blocks up to the last affected one, since demoting them leaves finished messages out.
// The earlier blocks must move too, because each tier holds one unbroken span of a queue.
func (e *eraser) affectedHotBlocks(s snapshot) demotion {
	refs := s.movable()
	for ; len(refs) > 0; refs = refs[:len(refs)-1] {
		if ref := refs[len(refs)-1]; e.affected(s.view, ref.First, ref.Last(), int64(ref.Count)) {
			break
		}
	}
	return demotion{from: s, blocks: refs}
}

// eraseBatch makes at most one move, and returns the sequence number to go on from, or zero at the tier's end.
func (e *eraser) eraseBatch(ctx context.Context, tier message.Tier, from message.Seq) (next message.Seq, err error) {
	s, err := e.reclaim(ctx, e.queue)
	if err != nil {
		return 0, err
	}
	e.maintenanceWork.addNow(e.queue) // reclaim may have found sparse ranges
	c := &change{snapshot: s}
	if c.remove, next, err = e.affectedRanges(s, tier, from); err != nil || len(c.remove) == 0 {
		return next, err
	}
	mv := e.blockRewrite(c)
	if tier == message.Cold {
		mv = e.segmentRewrite(ctx, c)
	}
	if err := e.runMove(ctx, mv); err != nil {
		return 0, err
	}
	for _, p := range c.add {
		e.noteDamage(s, p.Range)
	}
	return next, nil
}

// affectedRanges lists what one move can rewrite: a batch of blocks, or one segment.
func (e *eraser) affectedRanges(s snapshot, tier message.Tier, from message.Seq) (found []index.Range, next message.Seq, err error) {
	var seen, bytes int64
	for r, err := range e.ranges(s, tier, func(seq message.Seq) message.Seq { return e.sought.Next(max(seq, from)) }) {
		if err != nil {
			return nil, 0, err
		}
		if e.noteDamage(s, r); r.Damage == "" && e.affectsRange(s.view, r) {
			found, bytes = append(found, r), bytes+r.Bytes
		}
		if seen++; seen == rangesPerWrite || bytes >= batchBytes || tier == message.Cold && len(found) > 0 {
			return found, r.Last + 1, nil
		}
	}
	return found, 0, nil
}

func (e *eraser) noteDamage(s snapshot, r index.Range) {
	if r.Damage != "" && e.affectsRange(s.view, r) {
		first, last := message.ID{Queue: r.Queue, Seq: r.First}, message.ID{Queue: r.Queue, Seq: r.Last}
		e.mayRemain = cmp.Or(e.mayRemain, fmt.Errorf("%w: %s to %s are damaged, and cannot be rewritten", ErrMayRemain, first, last))
	}
}

// eraseUnindexedFiles removes the files of interrupted moves, and notes any set-aside file that may hold a sought message.
func (e *eraser) eraseUnindexedFiles(ctx context.Context) error {
	if err := e.removeUnreferencedFiles(ctx); err != nil {
		return err
	}
	if err := e.setAsideOrphans(ctx); err != nil {
		return err
	}
	name, err := e.archive.FindSetAside(ctx, e.snapshot(e.queue).view.Queue, e.seeks)
	if name != "" {
		e.mayRemain = cmp.Or(e.mayRemain, fmt.Errorf("%w: the cold tier has the file %q", ErrMayRemain, name))
	}
	return err
}
