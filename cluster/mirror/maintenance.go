package mirror

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/rocks"
)

const (
	sweepInterval = time.Hour
	// maxGarbage bounds the names kept in memory. A sweep finds the rest.
	maxGarbage = 4096
)

// maintenanceLoop writes snapshots and deletes garbage until the copy fails.
// It sweeps more often at first, because a former owner that was paused finishes its uploads when it wakes.
func (l *leader) maintenanceLoop() {
	interval := l.limits.firstSweep
	sweeps := time.NewTimer(interval)
	defer sweeps.Stop()
	pauses, periodic := l.newBackOff(time.Minute), false
	for {
		wake, retry := l.wake, (<-chan time.Time)(nil)
		if err := l.maintain(periodic); err == nil {
			pauses.Reset()
		} else if l.Err() == nil && !errors.Is(err, rocks.ErrClosed) && !errors.Is(err, errPinned) {
			l.Log.Warn("upkeep of the mirror failed: trying again", "error", err)
			wake, retry = nil, time.After(pauses.NextBackOff())
		}
		periodic = false
		select {
		case <-l.lifetime.Done():
			return
		case <-sweeps.C:
			periodic, interval = true, min(2*interval, sweepInterval)
			sweeps.Reset(interval)
		case <-wake:
		case <-retry:
		}
	}
}

// FinishUpkeep does the upkeep that is due, or waits for it. The copy must lead. What fails is left for the next owner.
func (c *Copy) FinishUpkeep() { _ = c.leader.maintain(false) }

// discard wakes maintenanceLoop, and gives it objects to delete that can never be live again. The caller holds writing.
func (l *leader) discard(names ...string) {
	if len(l.garbage)+len(names) > maxGarbage {
		l.sweepDue = true
	} else {
		l.garbage = append(l.garbage, names...)
	}
	await.Signal(l.wake)
}

// maintain runs the tasks that are due. If one fails, the others still run.
func (l *leader) maintain(periodic bool) (err error) {
	l.maintenance.Lock()
	defer l.maintenance.Unlock()
	l.writing.Lock()
	m, garbage, sweep := l.manifest, l.garbage, l.sweepDue || periodic
	l.garbage, l.sweepDue = nil, false
	l.writing.Unlock()

	if l.keeping.Load() { // the end of the pin asks for a sweep
		garbage, sweep = nil, false
	}
	if l.snapshotDue(m) {
		if err = l.takeSnapshot(l.lifetime, false); err == nil {
			err = l.sweep(l.lifetime, logFolder, snapshotFolder, manifestFolder)
		}
	}
	err = errors.Join(err, l.removeAll(l.lifetime, garbage))
	if periodic {
		err = errors.Join(err, l.repack(l.lifetime, func(u usage) (bool, error) { return u.Live < u.Bytes/4, nil }))
	}
	if sweep && m.Position != 0 {
		err = errors.Join(err, l.sweepAll(l.lifetime))
	}
	if err != nil {
		l.writing.Lock()
		defer l.writing.Unlock()
		l.sweepDue = true
	}
	return err
}

func (l *leader) removeAll(ctx context.Context, names []string) error {
	if l.keeping.Load() && len(names) > 0 {
		return errPinned
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, name := range names {
		group.Go(func() error { return l.Objects.Remove(ctx, name) })
	}
	return group.Wait()
}

// sweepAll first commits a position of its own. That makes every other upload for that position dead, and proves that no failover
// of Redis can undo the manifests that the copy has followed.
func (l *leader) sweepAll(ctx context.Context) error {
	if err := l.commitEmpty(nil); err != nil {
		return err
	}
	return l.sweep(ctx, packFolder, logFolder, snapshotFolder, manifestFolder)
}

// commitEmpty commits a position that changes no key, with an optional edit to the manifest.
func (l *leader) commitEmpty(edit func(*manifest)) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.commit(new(rocks.Batch), edit)
}

// sweep lists the folders and deletes their dead objects. The caller holds maintenance, and has committed a position.
func (l *leader) sweep(ctx context.Context, folders ...string) error {
	l.writing.Lock()
	m := l.manifest
	l.writing.Unlock()
	for _, folder := range folders {
		if err := l.sweepFolder(ctx, m, folder); err != nil {
			return err
		}
	}
	return nil
}

func (l *leader) sweepFolder(ctx context.Context, m manifest, folder string) error {
	var names []string
	for name, err := range l.Objects.List(ctx, folder) {
		if err != nil {
			return err
		}
		if dead, err := l.isDead(m, folder, name); err != nil {
			return err
		} else if dead {
			names = append(names, name)
		}
		if len(names) == maxGarbage {
			if err := l.removeAll(ctx, names); err != nil {
				return err
			}
			names = nil
		}
	}
	return l.removeAll(ctx, names)
}

// isDead reports whether no manifest after m can name the object, whichever node writes that manifest and however late this runs.
func (l *leader) isDead(m manifest, folder, name string) (bool, error) {
	if position, ours := parseSavedName(name); ours { // the recent ones stay, as a fence
		return position < m.first(), nil
	}
	s, ours := parseCommitID(folder, name)
	switch {
	case !ours || s.Position > m.Position:
		return false, nil
	case folder == logFolder:
		return !m.has(s), nil
	case folder == snapshotFolder: // a snapshot in progress is of m's position or a later one
		return s.Position < m.Position && s != m.Snapshot.ID, nil
	}
	_, used, err := getRecord[usage](l.local, s.key(usagePrefix))
	return !used && err == nil, l.checkFiles(err)
}
