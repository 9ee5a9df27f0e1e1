package sqsimport

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/await"
)

const (
	// emptyPolls is how many long polls in a row must find nothing. One can miss a message, and so can the counts.
	emptyPolls = 2
	// grace is how long the calls in progress, and then the tidying of the source, may go on after a stop.
	grace = 5 * time.Second
)

// Move moves the queues' messages until none is left to see or ctx ends, which is not an error.
// A failure stops only its own queue. Move returns the first, and each is in its Queue.
func (im *Importer) Move(ctx context.Context, queues []*Queue) error {
	// Each queue has one worker of its own, so that a long backlog in one does not hold up the others.
	polls, extras := semaphore.NewWeighted(int64(im.Concurrency)), semaphore.NewWeighted(int64(im.Concurrency-1))
	calls, cancel := await.Outlive(ctx, grace)
	defer cancel()
	tidying, cancel := await.Outlive(calls, grace)
	defer cancel()

	failures := make([]error, len(queues))
	var movers sync.WaitGroup
	for i, q := range queues {
		if q.Linked {
			continue
		}
		m := &mover{
			Importer: im, queue: q, into: im.target.Queue(q.Name), polls: polls, extras: extras,
			leases: leases{source: im.source, url: q.url, receipts: map[string]string{}}, refused: map[string]Refusal{},
		}
		movers.Go(func() {
			err := m.run(ctx, calls)
			if err = errors.Join(err, m.tidy(tidying)); err != nil {
				q.Error, failures[i] = err.Error(), q.wrap(err)
			}
		})
	}
	movers.Wait()
	return cmp.Or(failures...)
}

// mover moves one queue.
type mover struct {
	*Importer
	queue         *Queue
	into          *client.Queue
	polls, extras *semaphore.Weighted // they bound the messages in memory
	leases        leases
	imported      func() (map[string]bool, error) // see recentImports

	fail           context.CancelCauseFunc
	extraWorkers   sync.WaitGroup
	batches, moved atomic.Int64

	mu             sync.Mutex // guards the fields below
	undeletedSince time.Time  // when deletions began to fail; zero after a success
	refused        map[string]Refusal
}

// run starts no receive once ctx has ended. Calls that have begun go on until calls ends.
func (m *mover) run(ctx, calls context.Context) error {
	parent := ctx
	ctx, m.fail = context.WithCancelCause(ctx)
	defer m.fail(nil)
	m.imported = sync.OnceValues(func() (map[string]bool, error) { return m.recentImports(ctx, calls) })

	keeping, stopKeeping := context.WithCancel(calls)
	var keeper sync.WaitGroup
	keeper.Go(func() { m.leases.keep(keeping, m.Visibility) })
	if m.inTurn(ctx, func() error { return m.raiseLimit(calls, m.queue) }) {
		m.drain(ctx, calls)
	}
	m.extraWorkers.Wait()
	stopKeeping()
	keeper.Wait()

	if err := context.Cause(ctx); !errors.Is(err, context.Cause(parent)) && !isMissingQueue(err) {
		return err
	}
	return nil
}

// inTurn calls do when fewer than Concurrency queues are making such calls, and reports whether the mover can go on.
func (m *mover) inTurn(ctx context.Context, do func() error) bool {
	if m.polls.Acquire(ctx, 1) != nil {
		return false
	}
	defer m.polls.Release(1)
	if err := do(); err != nil {
		m.fail(err)
	}
	return ctx.Err() == nil
}

func (m *mover) drain(ctx, calls context.Context) {
	empty, isDone, quietSince := 0, false, time.Now()
	for seen := int64(0); !isDone; {
		var got int
		if !m.inTurn(ctx, func() (err error) { got, err = m.step(ctx, calls); return err }) {
			return
		}
		if got > 0 || m.Follow {
			continue
		}
		m.extraWorkers.Wait() // each ends with an empty poll
		if empty++; m.batches.Load() != seen {
			empty, seen, quietSince = 1, m.batches.Load(), time.Now()
		}
		if empty >= emptyPolls {
			m.inTurn(ctx, func() error {
				err := m.count(calls)
				isDone = !m.expectsMore() || time.Since(quietSince) >= m.Wait
				return err
			})
		}
	}
}

// step moves one batch, and returns its size. A full batch suggests a backlog, so it also starts another worker if it may.
func (m *mover) step(ctx, calls context.Context) (int, error) {
	batch, err := m.receive(ctx, calls)
	if len(batch) == 0 {
		return 0, err
	}
	m.batches.Add(1)
	if len(batch) == batchSize && m.extras.TryAcquire(1) {
		m.extraWorkers.Go(func() {
			defer m.extras.Release(1)
			for got := 1; got > 0 && ctx.Err() == nil; {
				var err error
				if got, err = m.step(ctx, calls); err != nil {
					m.fail(err)
				}
			}
		})
	}
	stored, err := m.store(ctx, calls, batch)
	return len(batch), errors.Join(err, m.delete(ctx, calls, stored))
}

// patiently repeats a call through an outage if the import is following, since nobody may be there to start it again.
func (m *mover) patiently(ctx context.Context, call func() error) error {
	for {
		err := call()
		if err == nil || !m.Follow || !isTransient(err) {
			return err
		}
		if m.Warn(m.queue.Name, err.Error()+"; trying again"); !await.Pause(ctx, time.Second, nil) {
			return err
		}
	}
}

func (m *mover) count(ctx context.Context) error {
	now, err := readAttributes(ctx, m.source, m.queue.url)
	if err == nil || isMissingQueue(err) {
		m.queue.Source = now.counts()
	}
	return sourceError(err)
}

// expectsMore reports whether the source counts messages other than the refused ones and, in a FIFO queue, those behind them.
func (m *mover) expectsMore() bool {
	left, held := m.queue.Source, int64(m.leases.count())
	isBlocked := held > 0 && m.queue.attributes.isOn(fifoQueue)
	return left.InFlight > held || left.Delayed > 0 || left.Visible > 0 && !isBlocked
}

// tidy gives back the messages that were not moved, restores the source's limit, and completes the queue's report.
func (m *mover) tidy(ctx context.Context) error {
	m.queue.Moved = m.moved.Load()
	m.queue.Refused = slices.SortedFunc(maps.Values(m.refused), func(a, b Refusal) int { return cmp.Compare(a.ID, b.ID) })
	if m.polls.Acquire(ctx, 1) == nil { // otherwise the calls below fail, and say what was left undone
		defer m.polls.Release(1)
	}
	m.leases.hideFor(ctx, 0)
	counted := m.count(ctx)
	if isMissingQueue(counted) {
		m.queue.note("it was deleted at the source during the import")
		return nil
	}
	return cmp.Or(m.restoreLimit(ctx, m.queue), counted)
}
