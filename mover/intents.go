package mover

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/rocks"
)

// An intent is an index entry that names an archive file which no range points at: a copy that is not yet committed, or
// a source that has been replaced. Either may be removed. A file with neither an intent nor a range is an orphan, such
// as one that an operator put there. An orphan is set aside, and never deleted.
//
// The exception is a file whose intent this mover inherited. In a cluster, the former owner may only be paused, and finish writing
// that file after it has been removed. Such a late file is removed again.

// intentsPage is how many intents are read at once.
const intentsPage = 256

func (m *Mover) writeIntents(edit func(*rocks.Batch, string), files ...string) error {
	var batch rocks.Batch
	for _, file := range files {
		edit(&batch, file)
	}
	if err := m.db.Write(&batch); err != nil {
		return fmt.Errorf("record intent for %s: %w", files[0], err)
	}
	return nil
}

// removeFiles removes files that have intents, calls removed, and then deletes the intents. While files are pinned it leaves all
// that to resolveIntents.
func (m *Mover) removeFiles(ctx context.Context, files []string, removed func() error) error {
	if m.filesPinned.Load() {
		m.intentsPending.Store(true)
		return nil
	}
	for _, file := range files {
		if err := m.archive.Remove(ctx, file); err != nil {
			return err
		}
	}
	if err := removed(); err != nil {
		return err
	}
	return m.writeIntents(m.index.DeleteIntent, files...)
}

// resolveIntents finishes the moves that a crash or an error interrupted. Removing the files that have intents rolls an uncommitted
// move back, and a committed one forward.
func (m *Mover) resolveIntents(ctx context.Context) error {
	return m.maintenanceLock.hold(ctx, func() error {
		for m.intentsPending.Load() && !m.filesPinned.Load() {
			files, err := m.index.Intents(intentsPage)
			if err != nil {
				return err
			}
			if len(files) == 0 {
				m.intentsPending.Store(false)
				break
			}
			// A commit whose sync failed may yet come back from RocksDB's log, and would need its file. RocksDB refuses
			// writes while that is possible, so writing the intents again proves that the files can go.
			if err := m.writeIntents(m.index.PutIntent, files...); err != nil {
				return err
			}
			if err := m.removeFiles(ctx, files, func() error { return nil }); err != nil {
				return err
			}
		}
		return nil
	})
}

// removeUnreferencedFiles is resolveIntents for a caller who must know that the files are gone: it waits until none is pinned.
func (m *Mover) removeUnreferencedFiles(ctx context.Context) error {
	return m.pinLock.hold(ctx, func() error { return m.resolveIntents(ctx) })
}

// setAsideOrphans moves the archive files that the index does not know out of the archive.
func (m *Mover) setAsideOrphans(ctx context.Context) error {
	for name, err := range m.archive.Names(ctx) {
		if err != nil {
			return err
		}
		// This check only saves taking the lock. A file is an orphan if it is still unknown while no move is under way.
		if known, _ := m.index.KnowsFile(name); known {
			continue
		}
		if err := m.maintenanceLock.hold(ctx, func() error { return m.clearIfOrphan(ctx, name) }); err != nil {
			return err
		}
	}
	return nil
}

// removeLateFiles removes the files of inherited intents again and again, at intervals that double up to an hour.
func (m *Mover) removeLateFiles(ctx context.Context, interval time.Duration) {
	for ; len(m.inherited) > 0 && interval <= time.Hour && await.Pause(ctx, interval, nil); interval *= 2 {
		for _, name := range m.inherited {
			_ = m.maintenanceLock.hold(ctx, func() error { return m.clearIfOrphan(ctx, name) }) // the next round tries again
		}
	}
}

func (m *Mover) clearIfOrphan(ctx context.Context, name string) error {
	if known, err := m.index.KnowsFile(name); known || err != nil {
		return err
	}
	if slices.Contains(m.inherited, name) {
		return m.archive.Remove(ctx, name)
	}
	if err := m.hot.Confirm(ctx); err != nil { // if another node has taken the store over, the file may be that node's
		return err
	}
	if err := m.archive.SetAside(ctx, name); err != nil {
		return err
	}
	m.log.Warn("set aside an archive file that the index does not know", "file", name)
	return nil
}
