package broker

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/queue/filter"
)

// Filters run at publish. So a filtered subscription that starts in the past must read the older messages to filter them.
// That backfill runs in the background, in order, and the subscription's cursor is all the progress that it needs to store.

const (
	// backfillHeadStart is how long callers wait for a backfill, so that a short one is over before anyone looks.
	backfillHeadStart = time.Second
	// maxBackfills is how many backfills read at once. They share the tiers' turns with consumers, and their blocks are in no budget.
	maxBackfills = 2
)

type backfill struct {
	running atomic.Pointer[backfillRun] // changed only while the subscription is locked
}

type backfillRun struct {
	ended chan struct{}
	began time.Time
}

// startBackfill starts a locked subscription's backfill, unless that is running.
func (q *Queue) startBackfill() {
	if q.sub.backfill.running.Load() != nil || q.b.running.Err() != nil {
		return
	}
	run := &backfillRun{make(chan struct{}), time.Now()}
	q.sub.backfill.running.Store(run)
	q.b.workers.Go(func() {
		defer close(run.ended)
		for q.b.running.Err() == nil {
			switch more, err := q.backfillStep(q.b.running); {
			case errors.Is(err, fault.ErrDeleted) || err == nil && !more:
				return
			case err != nil:
				await.Pause(q.b.running, time.Second, nil)
			}
		}
	})
}

func (b *backfill) hasHeadStart() bool {
	run := b.running.Load()
	return run != nil && time.Since(run.began) < backfillHeadStart
}

func (b *backfill) awaitHeadStart(ctx context.Context) {
	if run := b.running.Load(); run != nil {
		await.Pause(ctx, backfillHeadStart-time.Since(run.began), run.ended)
	}
}

// backfillStep filters the next messages. Once none is left, it ends the run and lets the subscription pull the newer ones.
func (q *Queue) backfillStep(ctx context.Context) (more bool, err error) {
	var seqs []message.Seq
	var settings queue.Subscription
	err = q.doWith(ctx, queue.CatchUpLeases, func(message.Time, *journal.Change) error {
		q.withLog(func() { seqs, settings = q.state.Unfiltered(q.ref.ID, q.log.state), q.state.Settings().Subscription })
		if more = len(seqs) > 0; !more {
			q.sub.backfill.running.Store(nil)
			q.sub.behind.Store(true)
			q.b.expiry.move(q, atOnce)
		}
		return nil
	})
	if err != nil || !more {
		return more, err
	}
	matching, err := q.log.matching(ctx, seqs, settings)
	if err != nil {
		return true, err
	}
	_, err = q.beginWith(ctx, queue.CatchUpLeases, func(_ message.Time, _ *journal.Change) error {
		if q.state.Settings().Subscription == settings {
			q.withLog(func() { q.state.PullFiltered(q.ref.ID, q.log.state, matching, seqs[len(seqs)-1]+1) })
		}
		return nil
	})
	return true, err
}

// matching reads messages of a topic, and returns those that pass a subscription's filter.
// One that is damaged passes, so that it is set aside in the subscription and is not skipped in silence.
func (q *Queue) matching(ctx context.Context, seqs []message.Seq, settings queue.Subscription) (*message.Set, error) {
	policy, err := settings.Policy()
	if err != nil {
		return nil, err
	}
	if err := q.b.backfills.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer q.b.backfills.Release(1)
	var in filter.Input
	matching, reader := new(message.Set), scan.Reader{Queue: access{q}}
	for i, seq := range seqs {
		m, damage, err := reader.Read(ctx, seqs[i:])
		if err != nil {
			return nil, err
		}
		if m != nil {
			in.Reset(m)
		}
		if damage != nil || m != nil && (policy == nil || policy.Matches(&in)) {
			matching.Add(seq)
		}
	}
	return matching, nil
}
