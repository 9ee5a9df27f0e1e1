package mover

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
)

const (
	maxBackoff = 30 * time.Second
	// firstLateCheck is how long after its start a mover first looks for the late files of a former owner.
	firstLateCheck = 10 * time.Second
)

// maintenanceOptions change what maintainOnce does. With the zero value it follows the queue's policy.
type maintenanceOptions struct {
	archiveBelow message.Seq // archive every sequence number below this
	archiveBytes int64       // archive at least this much
	rewriteNow   bool        // do not wait for sparse ranges to stop changing
	reclaimOnly  bool        // only delete finished ranges
}

// runMaintenance is the worker for warm and cold. Queues take turns of one move each, so a large backlog holds up no other.
func (m *Mover) runMaintenance(ctx context.Context) {
	var orphanScan sync.WaitGroup
	defer orphanScan.Wait()
	orphanScan.Go(func() {
		retry := retry{log: m.log, work: "looking for unknown archive files", maxDelay: maxBackoff}
		for ctx.Err() == nil && !retry.attempt(ctx, m.setAsideOrphans) {
			await.Pause(ctx, tick, nil)
		}
		m.removeLateFiles(ctx, firstLateCheck)
	})

	intents := retry{log: m.log, work: "removing the files of interrupted moves", maxDelay: maxBackoff}
	recompressing := retry{log: m.log, work: "recompressing warm blocks", maxDelay: maxBackoff}
	// The two kinds of turn back off separately. An ordinary turn with nothing due succeeds even while the archive is
	// down, and must not reset the backoff of the turns that the budget forces.
	failing, failingOverBudget := map[*queueState]*retry{}, map[*queueState]*retry{}
	m.maintenanceWork.run(ctx, func() {
		if m.intentsPending.Load() {
			intents.attempt(ctx, m.resolveIntents)
		}
		for _, q := range m.maintenanceWork.takeDue(m.now()) {
			m.maintainWithBackoff(ctx, q, maintenanceOptions{}, failing)
		}
		if m.warmExcess() == 0 {
			clear(failingOverBudget)
		}
		m.enforceWarmBudget(func(q *queueState, o maintenanceOptions) bool {
			return m.maintainWithBackoff(ctx, q, o, failingOverBudget)
		})
		if recompressing.ready() {
			m.recompressNext(ctx, &recompressing)
		}
	})
}

// maintainWithBackoff gives a queue one turn, unless it is backing off after a failure, and reports whether it moved anything.
func (m *Mover) maintainWithBackoff(ctx context.Context, q *queueState, o maintenanceOptions, failing map[*queueState]*retry) (moved bool) {
	r := failing[q]
	if r == nil {
		r = &retry{log: m.log.With("queue", m.snapshot(q).view.Queue.String()), work: "maintaining warm and cold", maxDelay: maxBackoff}
	}
	if !r.ready() {
		// Finished ranges are still deleted while the archive is down. The next full attempt reports any error.
		_, _ = m.maintainOnce(ctx, q, maintenanceOptions{reclaimOnly: true})
		return false
	}
	ok := r.attempt(ctx, func(ctx context.Context) (err error) {
		moved, err = m.maintainOnce(ctx, q, o)
		return err
	})
	if !ok {
		// The backoff needs a timer of its own: it is in real time, and the worklist's clock may be an injected one.
		failing[q] = r
		time.AfterFunc(time.Until(r.next), func() { m.maintenanceWork.add(q, nextRound) })
		return false
	}
	delete(failing, q)
	if moved {
		m.maintenanceWork.addNow(q)
	}
	return moved
}

// enforceWarmBudget has the largest queues archive while warm is over the server's budget. It reports whether anything moved.
func (m *Mover) enforceWarmBudget(turn func(*queueState, maintenanceOptions) bool) (moved bool) {
	if m.warmExcess() == 0 {
		return false
	}
	for _, q := range m.largestFirst(message.Warm) {
		bytes := m.warmExcess()
		if bytes == 0 {
			break
		}
		moved = turn(q, maintenanceOptions{archiveBytes: bytes}) || moved
	}
	return moved
}

func (m *Mover) warmExcess() int64 { return warmExcessOver(m.policy.WarmBytes, m.warmTotal()) }

func (m *Mover) warmTotal() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.warmBytes
}

// maintainFully makes a queue's moves until none is due. After a failure it leaves the queue to the maintenance worker.
func (m *Mover) maintainFully(ctx context.Context, q *queueState, o maintenanceOptions) error {
	for {
		moved, err := m.maintainOnce(ctx, q, o)
		if err != nil {
			m.maintenanceWork.add(q, nextRound)
		}
		if err != nil || !moved {
			return err
		}
	}
}

// maintainOnce deletes a queue's finished ranges and then makes at most one move: a merge, an archive or a rewrite. A planner that
// finds its move not yet due puts the queue back on the worklist for that time.
func (m *Mover) maintainOnce(ctx context.Context, q *queueState, o maintenanceOptions) (moved bool, err error) {
	err = m.maintenanceLock.hold(ctx, func() error {
		// After reclaim, every stored range holds a message that the snapshot's view keeps.
		s, err := m.reclaim(ctx, q)
		if err != nil || o.reclaimOnly {
			return err
		}
		if s.view.Deleted {
			return m.forgetQueue(q)
		}
		var noRoom error
		for _, plan := range []func(context.Context, snapshot, maintenanceOptions) (*move, error){m.planMerge, m.planArchive, m.planRewrite} {
			mv, err := plan(ctx, s, o)
			if err != nil {
				return err
			}
			if mv == nil {
				continue
			}
			if err := m.runMove(ctx, mv); errors.Is(err, ErrNoRoom) {
				noRoom = err // go on, since a rewrite may free some space
			} else {
				moved = true
				return err
			}
		}
		return noRoom
	})
	if err != nil {
		err = fmt.Errorf("queue %s: %w", q.id, err)
	}
	return moved, err
}

// ranges yields, in order, a tier's ranges that hold the sequence numbers of interest. next returns the first such number at or
// above its argument, or zero. Each range is found by its own seek, so RocksDB never steps over deleted entries.
func (m *Mover) ranges(s snapshot, tier message.Tier, next func(message.Seq) message.Seq) iter.Seq2[index.Range, error] {
	from, below := message.Seq(1), s.layout.ColdBelow
	if tier == message.Warm {
		from, below = max(below, 1), s.layout.WarmBelow
	}
	return func(yield func(index.Range, error) bool) {
		for seq := next(from); seq != 0 && seq < below; {
			r, found, err := m.index.Find(s.queue.id, tier, seq)
			if err != nil {
				yield(r, err)
				return
			}
			if !found || r.Last >= below || !yield(r, nil) {
				return
			}
			seq = next(r.Last + 1)
		}
	}
}
