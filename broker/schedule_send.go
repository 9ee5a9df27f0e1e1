package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// A tick is an ordinary send, whose commit also records how far its schedule has got. So whoever recovers the queue has both or
// neither, and each tick is sent once. The ticks are worked out with the queue unlocked, and the send checks that they still hold.

const (
	scheduleRetry = time.Second
	// maxScheduleWorkers is how many queues send their ticks at once, which lets them share commits.
	maxScheduleWorkers = 16
)

// errTicksStale means that the settings have changed since the ticks were worked out.
var errTicksStale = errors.New("the settings have changed")

// schedules is the part of a Queue that only one with schedules has.
type schedules struct {
	sending sync.Mutex // held from reading how far they have got until their ticks are sent; taken before the queue's lock

	// The queue's lock guards these.
	dueAt    message.Time      // when to look at them next, or zero for never
	held     bool              // see Config.HoldSchedules
	queued   bool              // a worker has the queue, or will take it
	failures map[string]string // by name
}

// followSchedules is called on a locked queue whose settings have changed, or have been recovered.
func (q *Queue) followSchedules(settings *queue.Settings) {
	if q.schedules == nil && len(settings.Schedules) > 0 {
		q.schedules = &schedules{held: q.b.config.HoldSchedules && !q.b.recovered, failures: map[string]string{}}
	}
	if s := q.schedules; s != nil {
		s.dueAt = atOnce
		maps.DeleteFunc(s.failures, func(name, _ string) bool { return !isActive(settings.Schedule(name)) })
		q.reportTickFailures()
	}
}

func isActive(s *queue.Schedule) bool { return s != nil && !s.Paused }

// rescheduleIfClockWentBack has every schedule work out its next tick again, since the one that it waits for may now be years away.
func (b *Broker) rescheduleIfClockWentBack() {
	if b.clock.takeWentBack() {
		for _, q := range b.catalog.all() {
			q.undo(func() { q.followSchedules(q.settings.Load()) })
		}
	}
}

// due is when a locked queue next needs the background to send ticks, or zero for never.
func (s *schedules) due() message.Time {
	if s == nil || s.held || s.queued {
		return 0
	}
	return s.dueAt
}

// release lets a locked queue send its ticks, now that its settings are known to be current.
func (s *schedules) release() {
	if s != nil {
		s.held = false
	}
}

// scheduleWorkers is the queues that have ticks due, and the goroutines that send them. There are none of either while no tick is.
type scheduleWorkers struct {
	mu      sync.Mutex // guards the rest
	waiting []*Queue
	running int
}

// startSchedules hands a locked queue to the workers, if it is due.
func (q *Queue) startSchedules() {
	if due := q.schedules.due(); q.deleted || due == 0 || due > q.b.clock.now() {
		return
	}
	q.schedules.queued = true
	w := &q.b.scheduleWorkers
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting = append(w.waiting, q); w.running < maxScheduleWorkers {
		w.running++
		q.b.workers.Go(w.work)
	}
}

func (w *scheduleWorkers) work() {
	for q := w.take(); q != nil; q = w.take() {
		q.sendDueTicks(q.b.running)
		q.undo(func() { q.schedules.queued = false })
	}
}

// take returns nil, and counts the worker as ended, if no queue is waiting.
func (w *scheduleWorkers) take() (q *Queue) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == 0 {
		w.waiting = nil
		w.running--
		return nil
	}
	q, w.waiting = w.waiting[0], w.waiting[1:]
	return q
}

// sendDueTicks sends what each of the queue's schedules has due, and notes when to look at them again.
func (q *Queue) sendDueTicks(ctx context.Context) {
	var own *schedules
	if q.undo(func() { own = q.schedules }); own == nil {
		return
	}
	own.sending.Lock()
	defer own.sending.Unlock()
	var settings *queue.Settings
	var states []queue.ScheduleState
	q.undo(func() {
		if settings = q.settings.Load(); !own.held {
			for _, s := range settings.Schedules {
				states = append(states, q.state.ScheduleState(s.Name))
			}
		}
	})
	var dueAt message.Time
	for i, state := range states {
		s := &settings.Schedules[i]
		due, next, err := s.Ticks(state, q.b.clock.now())
		if err == nil && len(due) > 0 {
			err = q.sendTicks(ctx, settings, s, due)
		}
		if err != nil {
			next = q.b.clock.now().Add(scheduleRetry)
			q.noteTickFailure(s.Name, err)
		}
		dueAt = message.Earliest(dueAt, next)
	}
	q.undo(func() {
		if q.settings.Load() == settings && !own.held { // otherwise they stay due at once
			own.dueAt = dueAt
		}
	})
}

// sendTicks sends a schedule's messages for its ticks, a bounded batch to each commit.
func (q *Queue) sendTicks(ctx context.Context, settings *queue.Settings, s *queue.Schedule, due []message.Time) error {
	const batchBytes, tickBytes = 256 << 10, 1 << 10
	ctx, cancel := context.WithTimeout(ctx, 2*journal.Timeout)
	defer cancel()
	for ticks := range slices.Chunk(due, max(1, batchBytes/(tickBytes+s.Bytes()))) {
		messages, last := make([]message.Message, len(ticks)), ticks[len(ticks)-1]
		for i, tick := range ticks {
			messages[i] = tickMessage(s, tick)
		}
		recorded := false
		_, err := q.submit(ctx, messages, "", func() error {
			if q.settings.Load() != settings {
				return errTicksStale
			}
			q.state.TickSent(s.Name, last)
			delete(q.schedules.failures, s.Name)
			q.reportTickFailures()
			recorded = true
			return nil
		})
		if err != nil && !recorded { // a late commit is no failure, since the journal keeps trying it
			return err
		}
	}
	return nil
}

// noteTickFailure keeps the cause for whoever asks about the schedule, and logs the first failure of a run of them.
func (q *Queue) noteTickFailure(name string, err error) {
	if errors.Is(err, errTicksStale) || errors.Is(err, fault.ErrDeleted) || q.b.running.Err() != nil {
		return
	}
	q.undo(func() {
		if !isActive(q.settings.Load().Schedule(name)) {
			return
		}
		if q.schedules.failures[name] == "" {
			q.b.log.Warn("a schedule cannot send its message, and keeps trying", "queue", q.ref, "schedule", name, "error", err)
		}
		q.schedules.failures[name] = err.Error()
		q.reportTickFailures()
	})
}

// reportTickFailures copies a locked queue's first failure to where the account of health can read it without the lock.
func (q *Queue) reportTickFailures() {
	if q.deleted || q.schedules == nil || len(q.schedules.failures) == 0 {
		q.b.failingSchedules.Delete(q)
		return
	}
	name := slices.Min(slices.Collect(maps.Keys(q.schedules.failures)))
	f := health.Found(health.ScheduleFailing, q.ref.ID.String(), "The schedule %s of %s/%s cannot send its message: %s.",
		name, q.ref.Tenant, q.ref.ShortName(), q.schedules.failures[name])
	f.Tenant, f.Queue = q.ref.Tenant, q.ref.ShortName()
	q.b.failingSchedules.Store(q, f)
}

func (b *Broker) scheduleFindings() (found []health.Finding) {
	for _, value := range b.failingSchedules.Range {
		f, _ := value.(health.Finding)
		found = append(found, f)
	}
	slices.SortFunc(found, func(a, b health.Finding) int { return strings.Compare(a.Subject, b.Subject) })
	return found
}
