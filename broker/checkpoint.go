package broker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
)

// maintenanceTime is how long a checkpoint may spend on work that a later one could do.
const maintenanceTime = 100 * time.Millisecond

// moverOwner is what the mover may ask of the broker.
type moverOwner struct{ b *Broker }

func (o moverOwner) Checkpoint(ctx context.Context) error { return o.b.journal.Checkpoint(ctx) }

// Damaged may drop a report, since a receive that meets the damage makes its own.
func (o moverOwner) Damaged(err *message.DamageError) {
	select {
	case o.b.damage <- err:
	default:
	}
}

// dirtyQueues is the queues that the next checkpoint must store.
type dirtyQueues struct {
	mu     sync.Mutex
	queues map[*Queue]struct{}
}

func (d *dirtyQueues) add(queues ...*Queue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.queues == nil {
		d.queues = map[*Queue]struct{}{}
	}
	for _, q := range queues {
		d.queues[q] = struct{}{}
	}
}

func (d *dirtyQueues) take() []*Queue {
	d.mu.Lock()
	defer d.mu.Unlock()
	queues := slices.Collect(maps.Keys(d.queues))
	d.queues = nil
	return queues
}

// markDirty must precede the append of a locked queue's change, so that a checkpoint which covers that commit stores the queue.
func (q *Queue) markDirty() {
	if !q.dirty {
		q.dirty = true
		q.b.dirty.add(q)
	}
}

// snapshot is the journal's Snapshot. It locks one queue at a time, so the queues are stored as of different moments.
// Recovery skips the entries that a queue has already.
func (b *Broker) snapshot(cp *index.Checkpoint) (finish func(durable bool)) {
	deadline := time.Now().Add(maintenanceTime)
	return b.snapshotWith(cp, func(q *Queue, cp *index.Checkpoint) (mover.View, uint64) {
		if q.topic != nil {
			q.undo(q.reclaim)
		}
		// Maintenance writes rows, whose memory nothing frees while checkpoints fail.
		for more := true; more && b.memory.Room(memory.Rows) > 0; {
			more = q.maintain() && time.Now().Before(deadline)
		}
		return q.snapshot(cp)
	})
}

// snapshotWith adds the changed jobs and queues to cp. Only once cp is durable does the mover learn what it may reclaim.
func (b *Broker) snapshotWith(cp *index.Checkpoint, snapshot func(*Queue, *index.Checkpoint) (mover.View, uint64)) (finish func(durable bool)) {
	queues, jobs := withTopicsLast(b.dirty.take()), b.jobs.Registry.Snapshot(cp)
	if len(queues)+len(jobs) == 0 {
		return nil
	}
	views, marks := make([]mover.View, 0, len(queues)), make([]uint64, len(queues))
	for i, q := range queues {
		var view mover.View
		if view, marks[i] = snapshot(q, cp); q.sub == nil {
			views = append(views, view)
		}
	}
	return func(durable bool) {
		if !durable {
			b.dirty.add(queues...)
			b.jobs.Registry.MarkDirty(jobs)
			return
		}
		for i, q := range queues {
			q.checkpointed(marks[i])
		}
		if b.recovered {
			b.mover.Observe(views...)
		}
	}
}

// withTopicsLast adds the topics of the subscriptions among the queues, and puts every topic after its subscriptions.
// A checkpoint then never has a subscription that is ahead of its topic, nor a topic that has let go of what the stored subscriptions need.
func withTopicsLast(queues []*Queue) []*Queue {
	for _, q := range queues {
		if q.sub != nil {
			queues = append(queues, q.log)
		}
	}
	slices.SortFunc(queues, lockOrder)
	return slices.Compact(queues)
}

func (q *Queue) maintain() (more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if more = !q.deleted && q.b.Err() == nil && q.state.Maintain(); more {
		q.keepWithinMemory()
	}
	return more
}

func (q *Queue) snapshot(cp *index.Checkpoint) (view mover.View, mark uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.snapshotLocked(cp)
}

// snapshotLocked also returns a mark, which tells checkpointed how many of the changes to the tables cp has.
// A subscription has no view, since the mover knows only its topic.
func (q *Queue) snapshotLocked(cp *index.Checkpoint) (view mover.View, mark uint64) {
	if q.deleted {
		cp.DeleteQueue(q.ref.ID)
		return mover.View{Queue: q.ref, Keep: new(message.Set), Next: q.state.NextSeq(), Deleted: true}, 0
	}
	q.dirty = false
	state := q.state.Snapshot()
	mark = cp.PutQueue(index.Snapshot{Queue: q.ref, State: state}, q.tables)
	q.charged.state = stateCopies*int64(len(state)) + q.state.SchedulerBytes()
	if err := q.tables.Err(); err != nil {
		q.b.journal.Fail(err)
	}
	if q.state.NeedsMaintenance() {
		q.markDirty()
	}
	if q.state.GroupIndexBehind() { // one checkpoint a second is not keeping up with the sends
		q.b.journal.RequestCheckpoint()
	}
	if q.sub != nil {
		q.sub.saved = q.state.Progress()
		return view, mark
	}
	return q.view(), mark
}

func (q *Queue) view() mover.View {
	settings := q.state.Settings()
	return mover.View{Queue: q.ref, Keep: q.state.Kept(), Next: q.state.NextSeq(), Policy: settings.Tiers, Encrypted: settings.Encrypted}
}

// checkpointed frees the memory of the table rows that are now in RocksDB.
func (q *Queue) checkpointed(mark uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tables.Written(mark)
	q.keepWithinMemory()
	q.wakeWaiters() // the snapshot may have found a group's next message, or freed the memory of leases
}
