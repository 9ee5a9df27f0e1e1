package mirror

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/internal/rocks"
)

const (
	sweepEvery = time.Hour
	// maxGarbage bounds the names kept in memory. A sweep finds the rest.
	maxGarbage = 4096
)

// keepUp writes snapshots and deletes garbage until the copy fails.
func (l *leader) keepUp() {
	sweeps := time.NewTicker(sweepEvery)
	defer sweeps.Stop()
	pauses, periodic := l.pauses(time.Minute), false
	for {
		wake, retry := l.wake, (<-chan time.Time)(nil)
		if err := l.tidy(periodic); err == nil {
			pauses.Reset()
		} else if l.Err() == nil && !errors.Is(err, rocks.ErrClosed) {
			l.Log.Warn("upkeep of the mirror failed: trying again", "error", err)
			wake, retry = nil, time.After(pauses.NextBackOff())
		}
		periodic = false
		select {
		case <-l.Failed():
			return
		case <-sweeps.C:
			periodic = true
		case <-wake:
		case <-retry:
		}
	}
}

// discard wakes upkeep, and gives it objects that can never be live again. The caller holds writing.
func (l *leader) discard(names ...string) {
	if len(l.garbage)+len(names) > maxGarbage {
		l.sweepDue = true
	} else {
		l.garbage = append(l.garbage, names...)
	}
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// tidy does whatever upkeep is due. One task's failure holds up no other.
func (l *leader) tidy(periodic bool) (err error) {
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	l.writing.Lock()
	m, garbage, sweep := l.manifest, l.garbage, l.sweepDue || periodic
	l.garbage, l.sweepDue = nil, false
	l.writing.Unlock()

	if l.snapshotDue(m) {
		if err = l.takeSnapshot(l.life, false); err == nil {
			err = l.sweep(l.life, logFolder, snapshotFolder)
		}
	}
	err = errors.Join(err, l.removeAll(l.life, garbage))
	if periodic {
		err = errors.Join(err, l.repack(l.life, func(u usage) (bool, error) { return u.Live < u.Bytes/4, nil }))
	}
	if sweep && m.Position != 0 {
		err = errors.Join(err, l.sweepAll(l.life))
	}
	if err != nil {
		l.writing.Lock()
		defer l.writing.Unlock()
		l.sweepDue = true
	}
	return err
}

func (l *leader) removeAll(ctx context.Context, names []string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, name := range names {
		group.Go(func() error { return l.Objects.Remove(ctx, name) })
	}
	return group.Wait()
}

// sweepAll first commits a position of its own. That settles every upload made for that
// position, and proves that no failover of Redis can undo what the copy has followed.
func (l *leader) sweepAll(ctx context.Context) error {
	if err := l.amend(nil); err != nil {
		return err
	}
	return l.sweep(ctx, packFolder, logFolder, snapshotFolder)
}

// amend commits a position that changes no key.
func (l *leader) amend(edit func(*manifest)) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.commit(new(rocks.Batch), edit)
}

// sweep deletes dead objects. The caller holds upkeep, and has committed a position.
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

// isDead is true only of what no manifest after m can name, whoever writes it and however late this runs.
func (l *leader) isDead(m manifest, folder, name string) (bool, error) {
	s, ours := stampOf(folder, name)
	switch {
	case !ours || s.Position > m.Position:
		return false, nil
	case folder == logFolder:
		return !m.has(s), nil
	case folder == snapshotFolder: // the next is of m's position or a later one
		return s.Position < m.Position && s != m.Snapshot.Stamp, nil
	}
	_, used, err := getRecord[usage](l.local, s.key(usagePrefix))
	return !used && err == nil, l.checkFiles(err)
}
