package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
)

const (
	checkpointEvery = time.Second
	// heartbeat is how often an idle store records the time, so that a start can tell how long it was stopped.
	heartbeat = time.Hour
)

// owner is the broker as the mover sees it.
type owner struct{ b *Broker }

func (o owner) Checkpoint(ctx context.Context) error { return o.b.checkpoint(ctx) }

// Damaged may drop a report: a receive that meets the damage makes its own.
func (o owner) Damaged(err *message.DamageError) {
	select {
	case o.b.damage <- err:
	default:
	}
}

func (b *Broker) keepCheckpointing() {
	ticker := time.NewTicker(checkpointEvery)
	defer ticker.Stop()
	failing := false
	for {
		select {
		case <-b.running.Done():
			return
		case <-ticker.C:
		case <-b.journal.urge:
		}
		err := b.checkpoint(b.running)
		if errors.Is(err, rocks.ErrUncertain) {
			b.fail(err)
		}
		if err != nil && !failing && b.running.Err() == nil {
			b.log.Error("cannot write a checkpoint: trying again", "error", err)
		}
		failing = err != nil
	}
}

// checkpoint stores what has changed, trims the journal, and shows the mover the result.
func (b *Broker) checkpoint(ctx context.Context) error {
	b.checkpointing.Lock()
	defer b.checkpointing.Unlock()
	views, err := b.writeCheckpoint(ctx)
	b.mover.Observe(views...)
	return err
}

// writeCheckpoint stops no queue for longer than its own snapshot takes. The
// snapshots may therefore run past meta.Through, and replay skips what they have.
func (b *Broker) writeCheckpoint(ctx context.Context) ([]mover.View, error) {
	return b.writeSnapshots(ctx, b.takeSnapshots((*Queue).snapshot))
}

// snapshots is a checkpoint that has yet to be written.
type snapshots struct {
	meta   index.Meta
	cp     index.Checkpoint
	jobs   []string
	queues []*Queue
	views  []mover.View
	marks  []uint64
}

func (b *Broker) takeSnapshots(take func(*Queue, *index.Checkpoint) (mover.View, uint64)) *snapshots {
	s := &snapshots{meta: b.meta}
	// Read before the dirty set is taken, so that every change in these commits has marked its queue.
	s.meta.Through, s.meta.At = b.journal.durable.Load(), b.clock.now()
	s.queues = b.journal.takeDirty()
	s.jobs = b.jobs.snapshot(&s.cp)
	s.views, s.marks = make([]mover.View, len(s.queues)), make([]uint64, len(s.queues))
	for i, q := range s.queues {
		s.views[i], s.marks[i] = take(q, &s.cp)
	}
	return s
}

func (b *Broker) writeSnapshots(ctx context.Context, s *snapshots) ([]mover.View, error) {
	meta := s.meta
	if len(s.queues)+len(s.jobs) == 0 && meta.Through == b.meta.Through && meta.At.Sub(b.meta.At).Abs() < heartbeat {
		return nil, nil
	}
	err := b.journal.flush(ctx)
	if err == nil {
		err = b.Err()
	}
	if err == nil {
		meta.Seen = b.journal.durable.Load()
		err = b.index.Write(&s.cp, meta)
	}
	if err != nil {
		b.journal.markDirty(s.queues...)
		b.jobs.markDirty(s.jobs)
		return nil, fmt.Errorf("checkpoint: %w", err)
	}
	b.meta = meta
	for i, q := range s.queues {
		q.written(s.marks[i])
	}
	trimming, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	if err := b.config.Hot.Trim(trimming, meta.Through); err != nil {
		return s.views, fmt.Errorf("trim the journal: %w", err)
	}
	return s.views, nil
}

func (q *Queue) snapshot(cp *index.Checkpoint) (view mover.View, mark uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.snapshotLocked(cp)
}

func (q *Queue) snapshotLocked(cp *index.Checkpoint) (view mover.View, mark uint64) {
	if q.deleted {
		cp.DeleteQueue(q.ref.ID)
		return mover.View{Queue: q.ref, Keep: new(message.Set), Next: q.state.NextSeq, Deleted: true}, 0
	}
	mark = cp.PutQueue(index.Snapshot{Queue: q.ref, State: q.state.Snapshot()}, q.tables)
	if err := q.tables.Err(); err != nil {
		q.b.fail(err)
	}
	if q.state.Untidy() {
		q.b.journal.markDirty(q)
	}
	if q.state.Unindexed() { // sends are outrunning one checkpoint a second
		await.Signal(q.b.journal.urge)
	}
	return q.view(), mark
}

func (q *Queue) view() mover.View {
	return mover.View{Queue: q.ref, Keep: q.state.Kept(), Next: q.state.NextSeq, Policy: q.state.Settings.Tiers}
}

func (q *Queue) written(mark uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tables.Written(mark)
}
