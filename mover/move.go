package mover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// Step names a point in a move at which a crash leaves a distinct state: "<kind>.<phase>".
type Step string

// Steps lists every step, in order within each kind of move.
var Steps = []Step{
	"demote.copied", "demote.committed", "demote.dropped",
	"recompress.copied", "recompress.committed",
	"archive.intended", "archive.copied", "archive.committed",
	"merge.intended", "merge.copied", "merge.committed", "merge.dropped",
	"rewrite-block.copied", "rewrite-block.committed",
	"rewrite-segment.intended", "rewrite-segment.copied", "rewrite-segment.committed", "rewrite-segment.dropped",
	"reclaim.committed", "reclaim.dropped",
}

// A move replaces stored ranges with copies of their wanted messages. A planner builds it, and runMove carries it out.
type move struct {
	kind    string       // the first half of its Steps
	file    string       // the archive file that copy writes, if any
	copy    func() error // makes and verifies the copies, and fills in changes; nil if there is nothing to copy
	changes []*change
	began   message.Time
}

// A change is what a move does to one queue.
type change struct {
	snapshot             // what the copy was made from
	remove               []index.Range
	add                  []placement
	warmBelow, coldBelow message.Seq // the watermarks rise to these
}

// A placement is a new range and, if it lives in RocksDB, the block to store with it.
type placement struct {
	index.Range
	block []byte
}

// runMove carries out a move and records it in the move log. It cleans nothing up after a failure, which is handled
// like a crash: the hot worker drops the hot blocks below the warm watermark, and resolveIntents removes leftover files.
func (m *Mover) runMove(ctx context.Context, mv *move) error {
	began := time.Now()
	mv.began = m.now()
	m.moveLog.begin(mv)
	err := m.checkFreeSpace(mv)
	if err == nil {
		if err = m.copyPhase(mv); err == nil {
			err = m.commitPhase(ctx, mv)
		}
		if err != nil && (mv.file != "" || len(mv.unreferencedFiles()) > 0) {
			m.intentsPending.Store(true)
		}
	}
	record := MoveRecord{At: m.now(), Kind: mv.kind, Queue: mv.soleQueue(), Took: time.Since(began)}
	if err == nil {
		record.Messages, record.Bytes = mv.size()
	} else {
		err = fmt.Errorf("%s: %w", mv.kind, err)
		record.Error = err.Error()
	}
	cancelled := err != nil && errors.Is(ctx.Err(), context.Canceled)
	m.moveLog.end(mv, record, cancelled)
	if mv.kind == archiveKind && err != nil && !cancelled {
		m.recordArchiveFailure(mv, record.Error)
	}
	return err
}

// copyPhase writes the intent for the move's file, if it has one, and makes the copy. Readers see nothing of this.
func (m *Mover) copyPhase(mv *move) error {
	if mv.file != "" {
		if err := m.writeIntents(m.index.PutIntent, mv.file); err != nil {
			return err
		}
		if err := m.callHook(mv, "intended"); err != nil {
			return err
		}
	}
	if mv.copy == nil {
		return nil
	}
	if err := mv.copy(); err != nil {
		return err
	}
	return m.callHook(mv, "copied")
}

// commitPhase commits the move, and then drops the sources that the commit could not: archive files and hot blocks.
func (m *Mover) commitPhase(ctx context.Context, mv *move) error {
	if err := m.commit(mv); err != nil {
		return err
	}
	if err := m.callHook(mv, "committed"); err != nil {
		return err
	}
	dropped := func() error { return m.callHook(mv, "dropped") }
	if files := mv.unreferencedFiles(); len(files) > 0 {
		return m.removeFiles(ctx, files, dropped)
	}
	var demoted []*queueState
	for _, c := range mv.changes {
		if c.warmBelow != 0 {
			demoted = append(demoted, c.queue)
		}
	}
	if len(demoted) == 0 {
		return nil
	}
	if err := m.dropFinished(ctx, demoted); err != nil {
		return err
	}
	return dropped()
}

func (m *Mover) callHook(mv *move, phase string) error {
	if m.hook == nil {
		return nil
	}
	return m.hook(Step(mv.kind + "." + phase))
}

// commit makes a move's changes in one synced write to RocksDB, and then in memory. The same write records an intent for each file
// that is no longer needed, so that a crash cannot leave one behind.
func (m *Mover) commit(mv *move) error {
	var batch rocks.Batch
	for _, c := range mv.changes {
		m.stage(&batch, c)
	}
	for _, file := range mv.unreferencedFiles() {
		m.index.PutIntent(&batch, file)
	}
	m.commitMu.Lock()
	defer m.commitMu.Unlock()
	for _, c := range mv.changes {
		m.index.PutLayout(&batch, c.queue.id, c.applyTo(c.queue.stored))
	}
	var run index.ArchiveRun
	if mv.kind == archiveKind {
		run = m.archiveRunAfter(mv, "")
		m.index.PutArchiveRun(&batch, run)
	}
	if err := m.db.Write(&batch); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	if mv.kind == archiveKind {
		m.moveLog.setArchiveRun(run)
	}
	for _, c := range mv.changes {
		m.applyInMemory(c)
	}
	return nil
}

// stage adds a change's index entries and warm blocks to batch. A new segment's range replaces its intent.
func (m *Mover) stage(batch *rocks.Batch, c *change) {
	for _, r := range c.remove {
		m.index.Delete(batch, r)
		if r.File == "" && !c.keepsAsDamaged(r) {
			m.warm.Delete(batch, r.Queue, r.Last)
		}
	}
	for _, p := range c.add {
		m.index.Put(batch, p.Range)
		if p.File != "" {
			m.index.DeleteIntent(batch, p.File)
		}
		if p.block != nil {
			m.warm.Put(batch, p.Queue, p.Last, p.block)
		}
	}
}

// applyInMemory updates a queue's state after a commit, and schedules the work that follows from it.
func (m *Mover) applyInMemory(c *change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	q := c.queue
	before := q.stored
	q.stored = c.applyTo(before)
	m.warmBytes += q.stored.WarmBytes - before.WarmBytes
	m.nextDue = nil
	if before.WarmBytes == 0 && q.stored.WarmBytes > 0 {
		q.archiveAt = q.policy.archiveAt(c.add[0].Newest)
	}
	if i := slices.IndexFunc(c.add, func(p placement) bool { return awaitsRecompression(p.Range) }); i >= 0 {
		m.recompressWork.add(q, c.add[i].Newest.Add(verbatimAge))
	}
	for _, r := range c.remove {
		q.removals[r.Tier]++
		if r.File == "" {
			m.deleted.add(r)
		}
	}
	if q.stored.ColdBelow != before.ColdBelow {
		q.removals[message.Warm]++
	}
	if q.stored.WarmBelow != before.WarmBelow {
		q.removals[message.Hot]++
		q.noteFinished(c.view) // messages may have finished during the copy
		m.maintenanceWork.addNow(q)
		m.hotWork.add(q, nextRound) // in case commitPhase fails to drop the hot blocks
	}
}

func (c *change) applyTo(l index.Layout) index.Layout {
	l.WarmBelow, l.ColdBelow = max(l.WarmBelow, c.warmBelow), max(l.ColdBelow, c.coldBelow)
	bytes := [message.Tiers]*int64{message.Warm: &l.WarmBytes, message.Cold: &l.ColdBytes}
	for _, r := range c.remove {
		*bytes[r.Tier] -= r.Bytes
	}
	for _, p := range c.add {
		*bytes[p.Tier] += p.Bytes
	}
	return l
}

// keepsAsDamaged reports whether the change adds a removed range back, marked as damaged. Its bytes must then stay.
func (c *change) keepsAsDamaged(r index.Range) bool {
	return slices.ContainsFunc(c.add, func(p placement) bool { return p.Damage != "" && p.Last == r.Last && p.File == r.File })
}

// unreferencedFiles lists the files that no range points at once the move is committed.
func (mv *move) unreferencedFiles() []string {
	var files []string
	used := mv.file == ""
	for _, c := range mv.changes {
		for _, r := range c.remove {
			if r.File != "" && !c.keepsAsDamaged(r) {
				files = append(files, r.File)
			}
		}
		for _, p := range c.add {
			used = used || p.File == mv.file
		}
	}
	if !used {
		files = append(files, mv.file)
	}
	return files
}

// checkFreeSpace refuses to copy into a tier that is low on disk, except for a rewrite that fits: it frees more than it takes.
func (m *Mover) checkFreeSpace(mv *move) error {
	if mv.copy == nil {
		return nil
	}
	tier := message.Warm
	if mv.file != "" {
		tier = message.Cold
	}
	free, low := m.freeSpace(tier)
	if !low {
		return nil
	}
	var replaced int64 // only a rewrite knows its sources before it has copied them
	for _, c := range mv.changes {
		for _, r := range c.remove {
			replaced += r.Bytes
		}
	}
	if replaced > 0 && replaced < free {
		return nil
	}
	return fmt.Errorf("%w for the %s tier", ErrNoRoom, tier)
}

// addDamaged puts a removed range back, in the cold tier, marked so that no move touches its bytes again.
func (c *change) addDamaged(r index.Range, damage string) {
	r.Tier, r.Damage = message.Cold, damage
	c.add = append(c.add, placement{Range: r})
}

// reportDamage tells the owner and the log, and returns the text to keep in the index.
func (m *Mover) reportDamage(damage *message.DamageError) string {
	m.log.Error("damaged messages are kept aside", "error", damage)
	m.owner.Damaged(damage)
	return fmt.Sprintf("found damaged in %s: %v", damage.Where, damage.Err)
}
