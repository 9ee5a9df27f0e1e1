package load

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/bench/report"
)

// pace is how often a light user of the queue acts.
const pace = 10 * time.Millisecond

// timings is how long each of at least one call took.
type timings []time.Duration

// ms returns the milliseconds within which the given share of the calls ended.
func (t timings) ms(share float64) float64 {
	slices.Sort(t)
	return t[int(share*float64(len(t)-1)+0.5)].Seconds() * 1e3
}

func (t timings) metrics(name string) []report.Metric {
	return []report.Metric{{Name: name + " p50 ms", Value: t.ms(0.50)}, {Name: name + " p99 ms", Value: t.ms(0.99)}}
}

func timed(work func() error) (time.Duration, error) {
	start := time.Now()
	err := work()
	return time.Since(start), err
}

// pacedDuring times step, at least once and at most once a pace, until work returns.
func pacedDuring(ctx context.Context, step, work func(context.Context) error) (timings, error) {
	var times timings
	done := make(chan struct{})
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		defer close(done)
		return work(ctx)
	})
	both.Go(func() error {
		ticker := time.NewTicker(pace)
		defer ticker.Stop()
		for {
			took, err := timed(func() error { return step(ctx) })
			if err != nil {
				return err
			}
			times = append(times, took)
			select {
			case <-done:
				return nil
			case <-ticker.C:
			}
		}
	})
	err := both.Wait()
	return times, err
}

// wait lets the run's Duration pass.
func (r *run) wait(ctx context.Context) error { return sleep(ctx, r.Duration) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
