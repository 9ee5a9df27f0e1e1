package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

const (
	// verbatimAge is how old a verbatim block must be for a busy node to recompress it. Most are consumed sooner.
	verbatimAge = 10 * time.Minute
	// After each recompression, a busy node pauses busyPauseFactor times as long as it took.
	busyPauseFactor = 9
	// minRecompressionSpace is the free disk that recompression needs. RocksDB holds the copy twice before it frees the source.
	minRecompressionSpace = 16 * batchBytes
)

// awaitsRecompression reports whether r is an intact verbatim block: hot blocks that an urgent demotion stored as they were.
func awaitsRecompression(r index.Range) bool { return r.Verbatim && r.Damage == "" }

// recompressNext gives one queue a turn at recompression, if the load and the disk allow it.
func (m *Mover) recompressNext(ctx context.Context, r *retry) {
	now := m.now()
	busy, paused := m.load.state(now)
	free, low := m.freeSpace(message.Warm)
	if paused || low && free < minRecompressionSpace {
		return
	}
	dueBy := now
	if !busy || low || free < m.warmTotal() {
		dueBy = never // there is time to spare, or disk is short: take blocks of any age
	}
	q := m.recompressWork.takeFirst(dueBy)
	if q == nil {
		return
	}
	began := time.Now()
	r.attempt(ctx, func(ctx context.Context) error {
		_, err := m.recompressBatch(ctx, q, dueBy)
		return err
	})
	switch {
	case low:
		m.load.addPause(m.now(), compactionPause) // let a compaction free the source before the next copy
	case busy:
		m.load.addPause(m.now(), busyPauseFactor*time.Since(began))
	}
	m.maintenanceWork.wake()
}

// recompressAll recompresses every verbatim block, unless the disk is low.
func (m *Mover) recompressAll(ctx context.Context) error {
	var errs []error
	for _, q := range m.largestFirst(message.Warm) {
		for more := true; more; {
			if _, low := m.freeSpace(message.Warm); low {
				return errors.Join(errs...)
			}
			var err error
			more, err = m.recompressBatch(ctx, q, never)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// recompressBatch rewrites a batch of a queue's oldest verbatim blocks that are due by dueBy, and schedules the queue's next turn.
func (m *Mover) recompressBatch(ctx context.Context, q *queueState, dueBy message.Time) (moved bool, err error) {
	err = m.maintenanceLock.hold(ctx, func() error {
		s, err := m.reclaim(ctx, q)
		if err != nil {
			return err
		}
		due, next, err := m.verbatimRanges(ctx, s, dueBy)
		if err == nil && len(due) > 0 {
			mv := m.blockRewrite(&change{snapshot: s, remove: due})
			mv.kind = "recompress"
			err, moved = m.runMove(ctx, mv), true
		}
		if err == nil {
			m.recompressWork.add(q, next)
		}
		return err
	})
	m.maintenanceWork.add(q, nextRound) // reclaim may have found sparse ranges
	if err != nil {
		m.recompressWork.add(q, m.now().Add(verbatimAge)) // behind the other queues
		return false, fmt.Errorf("queue %s: %w", q.id, err)
	}
	return moved, nil
}

// verbatimRanges lists a batch of ranges that are due for recompression, and says when the one after them is due.
func (m *Mover) verbatimRanges(ctx context.Context, s snapshot, dueBy message.Time) (due []index.Range, next message.Time, err error) {
	var bytes int64
	q := s.queue
	for r, err := range m.ranges(s, message.Warm, func(seq message.Seq) message.Seq { return s.view.Keep.Next(max(seq, q.compressedBelow)) }) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, 0, err
		}
		switch at := r.Newest.Add(verbatimAge); {
		case !awaitsRecompression(r):
			if len(due) == 0 {
				q.compressedBelow = r.Last + 1
			}
		case at > dueBy || bytes >= batchBytes || len(due) == rangesPerWrite:
			return due, at, nil
		default:
			due, bytes = append(due, r), bytes+r.Bytes
		}
	}
	return due, never, nil
}

const (
	// busyBytes is how many stored bytes sends and reads must move within a second for a node to count as busy.
	busyBytes = 1 << 20
	// idleAfter is how long a node must not have been busy to count as idle.
	idleAfter = 2 * time.Second
)

// Load tracks how busy a node is, to tell when it has time to spare for recompression and searches. The zero value is ready for use.
type Load struct {
	mu        sync.Mutex   // guards the fields below
	second    message.Time // the start of the second being counted
	bytes     int64        // sent or read in that second
	activeAt  message.Time // of the latest send or read
	searches  [message.Tiers]*semaphore.Weighted
	busyAt    message.Time // when bytes last reached busyBytes
	pauseFrom message.Time
	pause     time.Duration // how long recompression pauses, from pauseFrom
}

func (l *Load) note(now message.Time, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !within(now, l.second, time.Second) {
		l.second, l.bytes = now, 0
	}
	l.activeAt = now
	if l.bytes += bytes; l.bytes >= busyBytes {
		l.busyAt = now
	}
}

// addPause lengthens any pause that has not ended, since several movers of a node may have worked at once.
func (l *Load) addPause(now message.Time, pause time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !within(now, l.pauseFrom, l.pause) {
		l.pauseFrom, l.pause = now, 0
	}
	l.pause += pause
}

func (l *Load) state(now message.Time) (busy, paused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return within(now, l.busyAt, idleAfter), within(now, l.pauseFrom, l.pause)
}

// within reports whether now is less than span from start, either way, so that setting the clock back holds nothing up.
func within(now, start message.Time, span time.Duration) bool { return now.Sub(start).Abs() < span }
