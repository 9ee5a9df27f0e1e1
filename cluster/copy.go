package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/mirror"
	"github.com/tierq/tierq/cluster/outbox"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/mover"
)

const (
	// idleCopyTTL is how long an unneeded copy is kept, so that one made for a handover is still there when that happens.
	idleCopyTTL = time.Minute
	// redisTimeout is how long a takeover waits for Redis before it starts again.
	redisTimeout = 2 * time.Second
)

var (
	errLostHot      = errors.New(`its Redis group has lost it: bring back a server that has the group's data, or accept a loss with "tierq cluster recover"`)
	errStillLeading = errors.New("this node has yet to let go of the shard")
)

// localCopy is this node's copy of a shard's RocksDB, with its clients of the shard's other stores.
type localCopy struct {
	c     *Cluster
	shard string

	mu       sync.Mutex // guards the rest; held while the copy is brought up to date
	mirror   *mirror.Copy
	hot      *hot.Store
	objects  *bucket.Bucket
	grant    int64     // the grant under which this node serves the shard, or zero
	lease    int64     // this node's lease when the copy was last up to date
	neededAt time.Time // zero once the folder is gone
}

func (l *localCopy) record() directory.Shard { return l.c.dir.Shard(l.shard) }

func (l *localCopy) folder() string { return filepath.Join(l.c.config.Dir, folderOf(l.record())) }

// open connects to the shard's stores. It refuses a shard that Redis has lost, which would otherwise look like a new one.
func (l *localCopy) open(ctx context.Context) (err error) {
	if l.c.running.Err() != nil || l.grant != 0 {
		return errStillLeading
	}
	record := l.record()
	if l.neededAt = time.Now(); l.mirror == nil {
		if l.hot, l.objects, err = l.c.storesOf(record); err != nil {
			return err
		}
		l.mirror, err = mirror.Open(mirror.Options{
			Dir: l.folder(), Store: record.Store, Objects: l.c.config.BucketReaders.Apply(l.objects), Pointer: l.hot,
			Memory: l.c.rocksShare(), OpenFiles: l.c.config.RocksFiles, Keyring: l.c.Keyring(), Log: l.c.log.With("shard", l.shard),
			BeforeCommit: l.c.requireCatalog,
		})
		if err != nil {
			l.objects.Close()
			return errors.Join(err, l.hot.Close())
		}
	}
	if record.Upgrading {
		if err := l.finishUpgrade(ctx, record); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	manifest, err := l.hot.Manifest(ctx)
	if err == nil && manifest == nil && record.Started && record.Recovery == "" {
		return errLostHot
	}
	return err
}

func (l *localCopy) follow(ctx context.Context) error {
	if l.record().Upgrading { // there is nothing to follow until the owner has loaded the shard
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.open(ctx); err != nil {
		return err
	}
	lease := l.c.session.Self().Lease
	err := l.mirror.Follow(ctx)
	if err == nil {
		l.lease = lease
	}
	if l.mirror.Err() != nil {
		l.closeLocked()
	}
	return err
}

// lead starts serving the shard. It fences the former owner before it reads what that owner wrote.
func (l *localCopy) lead(ctx context.Context, grant int64) (*servedShard, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.open(ctx); err != nil {
		return nil, err
	}
	lease := l.c.session.Self().Lease
	fencing, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	claimed, err := l.hot.TakeOver(fencing, l.record().Store, grant)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, l.mirror.Abandon) // the mirror's writes take no context
	v, err := l.start(ctx, grant)
	if stop(); err != nil {
		defer l.closeLocked()
		return nil, l.explainFailedStart(ctx, claimed, err)
	}
	l.grant, l.lease = grant, lease
	return v, nil
}

// explainFailedStart reports a loss only if no later owner has taken the shard. A node that was cut off while it opened the shard
// finds that Redis and the bucket have moved on, and that looks the same.
func (l *localCopy) explainFailedStart(ctx context.Context, claimed hot.Head, cause error) error {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	switch head, err := l.hot.Head(ctx); {
	case err == nil && head.Epoch > claimed.Epoch:
		return hot.ErrFenced
	case err != nil && (errors.Is(cause, errLostHot) || errors.Is(cause, hot.ErrDamaged)):
		return err
	}
	return cause
}

func (l *localCopy) start(ctx context.Context, grant int64) (*servedShard, error) {
	record, config, log := l.record(), l.c.config, l.c.log.With("shard", l.shard)
	db, err := l.leadMirror(ctx, record)
	if err != nil {
		return nil, err
	}
	record.Seen = l.record().Seen // a recovery clears it
	m := config.Mover
	m.Hot, m.DB, m.Log, m.Policy.HotBytes = l.hot, db, log, l.c.hotShare(l.shard)
	m.Archive = cold.NewRemote(config.BucketReaders.Apply(l.objects), config.ArchiveMemory, config.ArchiveMemory, db.Keyring())
	v := &servedShard{c: l.c, shard: l.shard, grant: grant, mirror: l.mirror, mover: mover.New(m)}
	b := config.Broker
	b.Hot, b.DB, b.Log, b.Mover = l.hot, db, log, v.mover
	b.Claimed = &journal.Claimed{Store: record.Store, Seen: record.Seen} // by lead; a second claim could fence a later owner
	b.HoldSchedules, b.Ledger = true, l.c.reserveBytes
	b.Quotas = func(tenant string) broker.Quota { return broker.Quota{Bytes: config.Quotas(tenant).Bytes} } // the catalog counts the queues
	b.NewRouter = func(b *broker.Broker) broker.Router { return &outbox.Router{Cluster: router{l.c}, Broker: b, Log: log} }
	if v.broker, err = broker.Open(ctx, b); errors.Is(err, journal.ErrOutOfStep) { // its advice is for a single node
		log.Debug("Redis is out of step", "error", err)
		return nil, errLostHot
	} else if err != nil {
		return nil, err
	}
	v.serving, v.endServing = context.WithCancel(context.Background())
	v.callsCtx, v.cancelCalls = context.WithCancel(context.Background())
	if !record.Started {
		if err := l.c.editShard(ctx, l.shard, func(s *directory.Shard) { s.Started = true }); err != nil {
			v.stop(false)
			return nil, err
		}
	}
	v.startScrub(db, l.objects)
	return v, nil
}

func (l *localCopy) leadMirror(ctx context.Context, record directory.Shard) (*rocks.DB, error) {
	if record.Recovery != "" {
		return l.leadAfterLoss(ctx, record)
	}
	db, err := l.mirror.Lead(ctx)
	switch {
	case errors.Is(err, hot.ErrBehind):
		return nil, fmt.Errorf("%w (%w)", errLostHot, err)
	case err == nil && record.Started && l.mirror.Empty():
		return nil, errLostHot
	}
	return db, err
}

func (c *Cluster) editShard(ctx context.Context, name string, edit func(*directory.Shard)) error {
	_, err := c.update(ctx, func(change *directory.Change) error {
		record := c.dir.Shard(name)
		edit(&record)
		change.PutShard(record)
		return nil
	})
	return err
}

func (l *localCopy) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeLocked()
}

func (l *localCopy) closeLocked() {
	if l.mirror == nil {
		return
	}
	if err := errors.Join(l.mirror.Close(), l.hot.Close()); err != nil {
		l.c.log.Warn("could not close a shard's copy", "shard", l.shard, "error", err)
	}
	l.objects.Close()
	l.mirror, l.grant, l.neededAt = nil, 0, time.Now()
}

// discardIfIdle removes a copy that has not been needed for idleCopyTTL. A copy from before this node lost its lease may
// have missed an erasure, so it goes at once, unless the shard has no owner and this node may yet need it.
func (l *localCopy) discardIfIdle() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	stale := l.lease != l.c.session.Self().Lease && l.c.dir.Owner(l.shard).Lease != 0
	if l.neededAt.IsZero() || !stale && time.Since(l.neededAt) < idleCopyTTL {
		return nil
	}
	return l.discardLocked()
}

// discardErased removes the copy after an erasure by the owner that had the given grant.
// Only the copy of that owner, or of a later one, is known to be free of the erased messages.
func (l *localCopy) discardErased(grant int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.grant >= grant:
		return nil
	case l.grant != 0:
		return errStillLeading
	}
	return l.discardLocked()
}

func (l *localCopy) discardLocked() error {
	l.closeLocked()
	if err := os.RemoveAll(l.folder()); err != nil {
		return fmt.Errorf("remove the copy: %w", err)
	}
	l.neededAt = time.Time{}
	return nil
}
