package mirror

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/rocks"
)

// leader is the rocks.Mirror of a copy that leads. Its locks are taken in the order they are listed.
type leader struct {
	*Copy
	local rocks.Local
	wake  chan struct{}

	// pinned is held by Pin, and shared by erasures.
	pinned  sync.RWMutex
	keeping atomic.Bool // no object may be deleted

	// maintenance is held to write a snapshot or delete objects.
	maintenance sync.Mutex

	// writing is held for a whole commit, so that the manifest and the files agree whenever it is free.
	writing  sync.Mutex
	manifest manifest
	garbage  []string // dead objects
	sweepDue bool     // there may be dead objects that garbage does not list
}

// Write commits a batch. If it fails and Err is nil, the batch has left no trace.
func (l *leader) Write(b *rocks.Batch) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	for range b.Changes() {
		return l.commit(b, nil)
	}
	return l.Err()
}

// commit writes the next position, which consists of a batch and an optional edit to the manifest. The caller holds writing.
func (l *leader) commit(b *rocks.Batch, edit func(*manifest)) error {
	if err := l.Err(); err != nil {
		return err
	}
	p, err := makePlan(l.local, newCommitID(l.manifest.Position+1), b)
	if err != nil {
		return l.checkFiles(err)
	}
	size, err := l.uploadPlan(p)
	if err != nil {
		l.discard(p.at.name(logFolder), p.at.name(packFolder))
		return fmt.Errorf("write to the mirror: %w", l.rootCause(err))
	}
	next := l.manifest
	next.Position, next.Log = p.at.Position, append(slices.Clip(next.Log), entry{Nonce: p.at.Nonce, Size: size})
	if edit != nil {
		edit(&next)
	}
	if err := l.swap(next); err != nil {
		l.fail(fmt.Errorf("commit to the mirror: %w", err))
		return l.Err()
	}
	var batch rocks.Batch
	batch.Add(p.changes...)
	batch.Add(state{Store: l.Store, At: p.at}.change())
	if err := l.checkFiles(l.local.Write(&batch)); err != nil {
		l.fail(fmt.Errorf("the mirror has a write that the local copy could not take: %w", err))
		return l.Err()
	}
	l.manifest = next
	l.discard(p.emptied...)
	return nil
}

// uploadPlan uploads the pack and the log object, and returns the size for the manifest's entry.
func (l *leader) uploadPlan(p plan) (size int64, err error) {
	group, ctx := errgroup.WithContext(l.lifetime)
	if l.BeforeCommit != nil {
		group.Go(func() error { return l.BeforeCommit(ctx) })
	}
	if name := p.at.name(packFolder); len(p.pack) > 0 {
		group.Go(func() error { return l.upload(ctx, name, encodeEnvelope(name, p.pack...)) })
	}
	if name := p.at.name(logFolder); len(p.changes) > 0 {
		var data []byte
		data, size = encodeChanges(name, p.logged())
		group.Go(func() error { return l.upload(ctx, name, data) })
	}
	return size, group.Wait()
}

// swap stores the manifest in Redis and then in the bucket, and retries until the outcome is known or the copy has failed.
func (l *leader) swap(m manifest) error {
	data, pauses := m.encode(), l.newBackOff(time.Second)
	for first := true; ; first = false {
		err := l.Pointer.SwapManifest(l.lifetime, m.Position, data)
		if err == nil {
			err = l.save(l.lifetime, m.Position, data)
		}
		if err == nil || errors.Is(err, hot.ErrFenced) || errors.Is(err, hot.ErrBehind) || l.Err() != nil {
			return err
		}
		if first {
			l.Log.Warn("a commit to the mirror is unconfirmed: trying again", "position", m.Position, "error", err)
		}
		if !await.Pause(l.lifetime, pauses.NextBackOff(), nil) {
			return err
		}
	}
}

func (l *leader) newBackOff(longest time.Duration) *backoff.ExponentialBackOff {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = l.limits.firstRetry, longest
	return pauses
}

// checkFiles handles an error from the local files. Damage there makes the copy fail, so that it is restored from the bucket. The
// error returned does not count as damage, because the bucket has the same data intact.
func (l *leader) checkFiles(err error) error {
	if !errors.Is(err, rocks.ErrCorrupt) {
		return err
	}
	l.damaged.Store(true)
	l.fail(errors.New("the local copy must be restored from the mirror: " + err.Error()))
	return l.Err()
}
