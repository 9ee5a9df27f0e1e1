package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// keptJobs is how many of a tenant's finished jobs are remembered.
const keptJobs = 200

var errJobEnded = errors.New("the job is no longer running")

// Runner starts and runs the jobs of one queue.
type Runner struct {
	m *Manager
	q Queue
}

// Runner returns the Runner of a queue.
func (m *Manager) Runner(q Queue) Runner { return Runner{m, q} }

func checkRate(perSecond int) error {
	const maxRate = 10_000_000
	return fault.Check(queue.CheckCount("rate", perSecond, 0, maxRate))
}

// start records a job and launches it. plan completes the record while the queue is locked.
func (r Runner) start(ctx context.Context, j Job, plan func(*Job, *queue.Queue)) (Job, error) {
	if err := checkRate(j.Rate); err != nil {
		return j, err
	}
	ref := r.q.Ref()
	j.ID, j.State, j.Tenant, j.Queue, j.QueueID = cmp.Or(j.ID, NewID()), Running, ref.Tenant, ref.Name, ref.ID
	r.m.starting.Lock()
	wait, err := r.q.Begin(ctx, func(now message.Time, state *queue.Queue) error {
		if earlier, busy := r.m.Registry.RunningOn(queuesOf(j)...); busy {
			return StillRunning(earlier)
		}
		j.StartedAt, j.Below = now, state.NextSeq()
		plan(&j, state)
		r.q.SaveJob(j)
		return nil
	})
	r.m.starting.Unlock()
	if err != nil {
		return j, err
	}
	r.m.Registry.prune(j.Tenant, keptJobs)
	r.m.launch(r.q, j)
	return j, wait()
}

// run takes steps at the job's rate until the job ends. After a retryable error it pauses, and repeats the step.
func (r Runner) run(ctx context.Context, j Job) {
	const stepsPerSecond = 10
	limit, pace := queue.MaxBatch, rate.NewLimiter(rate.Inf, 0)
	if j.Rate > 0 {
		limit = min(max(j.Rate/stepsPerSecond, 1), queue.MaxBatch)
		pace = rate.NewLimiter(rate.Limit(j.Rate), limit)
	}
	warning := rate.Sometimes{Interval: time.Minute}
	defer r.m.Registry.setWaiting(j.ID, nil)
	r.q.Peek(func(*queue.Queue) {}) // whoever launched the job may still have the queue locked, and is yet to record the job
	for pace.WaitN(ctx, limit) == nil {
		if j, _ = r.m.Registry.get(j.ID); j.State != Running {
			return
		}
		more, err := r.step(ctx, j, limit)
		if err == nil && !more { // a job is not done before its messages have arrived
			err = r.m.config.Router.FlushOutboxes(ctx, j.Tenant, j.Into)
		}
		if ctx.Err() != nil {
			return
		}
		if !fault.Retryable(err) && (err != nil || !more) {
			if err = r.end(ctx, j.ID, err); !fault.Retryable(err) {
				return
			}
		}
		if r.m.Registry.setWaiting(j.ID, err); err != nil {
			warning.Do(func() {
				r.m.config.Log.Warn("a job waits for a fault to pass",
					"queue", r.q.Ref().String(), "job", j.ID, "error", err, "cause", errors.Unwrap(err))
			})
			await.Pause(ctx, time.Second, nil)
		}
	}
}

// step does the next part of a job, about limit messages of it, and saves its progress.
func (r Runner) step(ctx context.Context, j Job, limit int) (more bool, err error) {
	switch j.Kind {
	case KindRedrive:
		return r.redriveStep(ctx, j, limit)
	case KindReplay:
		return r.replayStep(ctx, j, limit)
	case KindDeletion:
		return r.deletionStep(ctx, j, limit)
	case KindEncrypt:
		return r.encryptStep(ctx, j)
	case KindErase:
		return r.eraseStep(ctx, j)
	}
	return false, fmt.Errorf("a job of kind %q: %w", j.Kind, message.ErrNewerFormat)
}

// updateLocked saves a running job's progress in the commit of the operation that has the queue locked.
func (r Runner) updateLocked(id string, edit func(*Job)) error {
	j, _ := r.m.Registry.get(id)
	if j.State != Running {
		return errJobEnded
	}
	edit(&j)
	r.q.SaveJob(j)
	return nil
}

// update saves a running job's progress in a commit of its own.
func (r Runner) update(ctx context.Context, id string, edit func(*Job)) error {
	return r.q.Do(ctx, func(message.Time, *queue.Queue) error { return r.updateLocked(id, edit) })
}

func (r Runner) end(ctx context.Context, id string, cause error) error {
	return r.q.Do(ctx, func(now message.Time, _ *queue.Queue) error {
		if j, _ := r.m.Registry.get(id); j.State == Running {
			r.q.SaveJob(Ended(j, now, cause))
		}
		return nil
	})
}

// addDone counts messages that a job has dealt with. The total was an estimate, so it may have to grow.
func addDone(j *Job, n int) {
	j.Done += int64(n)
	j.Total = max(j.Total, j.Done)
}
