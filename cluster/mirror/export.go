package mirror

import (
	"context"
	"errors"

	"github.com/tierq/tierq/internal/rocks"
)

var errPinned = errors.New("a backup or a check is reading the mirror")

// Pin keeps every object of the manifests from now on, until unpin is called. Erasures wait. The copy must lead.
func (c *Copy) Pin() (unpin func()) {
	l := c.leader
	l.pinned.Lock()
	l.keeping.Store(true)
	return func() {
		l.keeping.Store(false)
		l.pinned.Unlock()
		l.writing.Lock()
		defer l.writing.Unlock()
		l.sweepDue = true
		l.discard()
	}
}

// Manifest describes the database of a copy that leads, as it is now, for Export.
func (c *Copy) Manifest() []byte {
	c.leader.writing.Lock()
	defer c.leader.writing.Unlock()
	return c.leader.manifest.encode()
}

type fixedPointer []byte

func (p fixedPointer) Manifest(context.Context) ([]byte, error) { return p, nil }

func (fixedPointer) SwapManifest(context.Context, uint64, []byte) error { return errors.ErrUnsupported }

// Export makes o.Dir a self-contained database from the bucket alone. Its owner must have pinned the manifest. A block that is
// damaged in the bucket is left out, and damaged is told of it.
func Export(ctx context.Context, o Options, manifest []byte, damaged func(cause error) error) error {
	o.Pointer = fixedPointer(manifest)
	c, err := Open(o)
	if err != nil {
		return err
	}
	if _, err = c.follow(ctx); err == nil {
		err = c.complete(ctx, c.db, damaged)
	}
	return errors.Join(err, c.Close())
}

// MendBlock reads a block from the bucket. If it is damaged there and sound in the local files, it is stored again. The copy must lead.
func (c *Copy) MendBlock(key []byte) error {
	l := c.leader
	at, found, err := l.locate(key)
	if !found {
		return err
	}
	_, damage := l.downloadBlock(l.lifetime, at) // if the block has just moved, rewrite notices
	if !errors.Is(damage, rocks.ErrCorrupt) {
		return damage
	}
	if block, _ := l.local.Get(rocks.Blocks, key); len(block) > 0 { // otherwise whoever reads the block reports the damage
		l.Log.Warn("replacing a block that is damaged in the bucket", "cause", damage)
		return l.rewrite([]liveBlock{{key, block, at.Pack}})
	}
	return nil
}

// Mend is MendBlock for every block. It also stores a new snapshot, after which no earlier object of the index is needed.
func (c *Copy) Mend(ctx context.Context) error {
	l := c.leader
	err := scanRecords(l.local, locatorPrefix, endOf(locatorPrefix), func(key []byte, _ locator) error {
		return errors.Join(c.MendBlock(key[len(locatorPrefix):]), ctx.Err())
	})
	if err != nil {
		return err
	}
	l.maintenance.Lock()
	defer l.maintenance.Unlock()
	if err := l.commitEmpty(nil); err != nil {
		return err
	}
	return l.takeSnapshot(ctx, false)
}
