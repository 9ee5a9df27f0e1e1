package load

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tierq/tierq/bench/process"
	"github.com/tierq/tierq/bench/report"
)

const (
	defaultBacklog = 1_000_000
	mebibyte       = 1 << 20
)

// backlog fills the queue with no consumer, kills every process of the server, restarts it and drains it.
func backlog(ctx context.Context, r *run) ([]report.Metric, error) {
	count := cmp.Or(r.Count, defaultBacklog)
	return r.withPeakMemory(func(f *figures) {
		f.add("filled/s", func() (float64, error) { return r.fill(ctx, count) })
		f.add("restart s", func() (float64, error) { return r.restart(ctx) })
		f.add("disk bytes/message", func() (float64, error) { return r.settledDisk(ctx, count) })
		f.add("drained/s", func() (float64, error) { return r.drain(ctx, 0) })
	})
}

// withPeakMemory adds the server's highest memory use to the figures that measure takes.
func (r *run) withPeakMemory(measure func(*figures)) ([]report.Metric, error) {
	var f figures
	peak, err := r.server.PeakMemory(func() error {
		measure(&f)
		return f.err
	})
	return append(f.metrics, report.Metric{Name: "peak MiB", Value: float64(peak) / mebibyte}), err
}

// fill sends count more messages, and returns how many a second.
func (r *run) fill(ctx context.Context, count int) (float64, error) {
	r.ledger.allow(count)
	t, err := r.exchange(ctx, r.Producers, 0, 0)
	return float64(count) / t.elapsed.Seconds(), err
}

// drain consumes until no more than spare messages are left, and returns how many a second.
func (r *run) drain(ctx context.Context, spare int) (float64, error) {
	r.ledger.spare = spare
	before, _ := r.ledger.status()
	t, err := r.exchange(ctx, 0, r.Consumers, 0)
	after, _ := r.ledger.status()
	return float64(after.received-before.received) / t.elapsed.Seconds(), err
}

// restart kills the server, and returns the seconds that it takes to serve its queue again.
func (r *run) restart(ctx context.Context) (float64, error) {
	if err := r.server.Kill(); err != nil {
		return 0, err
	}
	took, err := timed(func() error { return r.driver.Start(ctx, r.server, r.dataDir) })
	return took.Seconds(), err
}

// settledDisk returns the bytes for each of count messages, once the total moves by under a hundredth.
func (r *run) settledDisk(ctx context.Context, count int) (float64, error) {
	var last int64
	for deadline := time.Now().Add(r.Patience); ; {
		now, err := process.Disk(r.dataDir)
		if err != nil || max(now-last, last-now) <= now/100 {
			return float64(now) / float64(count), err
		}
		if time.Now().After(deadline) {
			return 0, fmt.Errorf("still changing after %s", r.Patience)
		}
		last = now
		if err := sleep(ctx, r.Settle); err != nil {
			return 0, err
		}
	}
}
