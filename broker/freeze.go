package broker

import (
	"context"
	"time"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/mover"
)

// Instant is one moment in the history of a store.
type Instant struct {
	Store string // changes when the store is rewound
	At    time.Time
}

// Freeze runs use while RocksDB and the archive hold all queues as they were at
// one instant, with no need of Redis. Calls go on, but checkpoints wait, so use must be quick.
func (b *Broker) Freeze(ctx context.Context, use func() error) (instant Instant, err error) {
	if err := b.Ready(); err != nil {
		return Instant{}, err
	}
	// Most of the demoting is done here, while checkpoints still run.
	if err := b.journal.Checkpoint(ctx); err != nil {
		return Instant{}, err
	}
	if err := b.mover.EmptyHot(ctx); err != nil {
		return Instant{}, err
	}

	// No other checkpoint follows until use returns, so the mover reclaims nothing that the instant needs.
	err = b.journal.CheckpointAndHold(ctx, b.snapshotAtOnce, func(meta index.Meta) error {
		if err := b.mover.EmptyHot(ctx); err != nil {
			return err
		}
		instant = Instant{Store: meta.Store, At: meta.At.UTC()}
		return use()
	})
	return instant, err
}

// snapshotAtOnce locks every queue, so that no message is caught between two of them.
// A dirty queue that is not in the catalog has been deleted, and changes no more.
func (b *Broker) snapshotAtOnce(cp *index.Checkpoint) (finish func(durable bool)) {
	b.catalog.creating.Lock()
	defer b.catalog.creating.Unlock()
	b.lockTogether(b.catalog.all(), func([]*Queue) {
		finish = b.snapshotWith(cp, func(q *Queue, cp *index.Checkpoint) (mover.View, uint64) {
			q.reclaim()
			return q.snapshotLocked(cp)
		})
	})
	return finish
}

// Store is the id that an Instant would have.
func (b *Broker) Store() string { return b.journal.Meta().Store }
