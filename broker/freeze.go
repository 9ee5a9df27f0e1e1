package broker

import (
	"context"
	"slices"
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
func (b *Broker) Freeze(ctx context.Context, use func() error) (Instant, error) {
	return b.FreezeTogether(ctx, func(Stage) error { return nil }, use)
}

// A Stage is a point at which brokers that freeze together wait for each other. Each holds up more than the one before.
type Stage uint8

// The stages, in their order.
const (
	Prepared        Stage = iota // the slow work is done
	CheckpointsHeld              // nothing slow comes before the next stage
	QueuesLocked                 // calls wait
)

// FreezeTogether is Freeze, and calls meet at each stage. If meet returns only once other brokers have reached that stage, they all
// freeze at the same instant.
func (b *Broker) FreezeTogether(ctx context.Context, meet func(Stage) error, use func() error) (instant Instant, err error) {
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
	if err := meet(Prepared); err != nil {
		return Instant{}, err
	}

	var unmet error
	snapshot := func(cp *index.Checkpoint) func(durable bool) {
		if unmet = meet(CheckpointsHeld); unmet != nil {
			return b.snapshot(cp)
		}
		return b.snapshotAtOnce(cp, func() { unmet = meet(QueuesLocked) })
	}
	// No other checkpoint follows until use returns, so the mover reclaims nothing that the instant needs.
	err = b.journal.CheckpointAndHold(ctx, snapshot, func(meta index.Meta) error {
		if unmet != nil {
			return unmet
		}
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
func (b *Broker) snapshotAtOnce(cp *index.Checkpoint, whileLocked func()) (finish func(durable bool)) {
	b.catalog.creating.Lock()
	defer b.catalog.creating.Unlock()
	for hasAll := false; !hasAll; {
		queues := b.catalog.all()
		b.lockTogether(queues, func([]*Queue) {
			b.catalog.outboxing.Lock()
			defer b.catalog.outboxing.Unlock()
			if hasAll = slices.Equal(queues, b.catalog.all()); !hasAll { // an outbox may be new
				return
			}
			whileLocked()
			finish = b.snapshotWith(cp, func(q *Queue, cp *index.Checkpoint) (mover.View, uint64) {
				q.reclaim()
				return q.snapshotLocked(cp)
			})
		})
	}
	return finish
}

// Store is the id that an Instant would have.
func (b *Broker) Store() string { return b.journal.Meta().Store }
