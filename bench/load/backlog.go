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
	r.ledger.limit = count

	var fill, drain traffic
	fillPeak, err := r.server.PeakMemory(func() (err error) {
		fill, err = r.exchange(ctx, r.Producers, 0, 0)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("fill: %w", err)
	}
	if err := r.server.Kill(); err != nil {
		return nil, err
	}
	disk, err := process.Disk(r.dataDir)
	if err != nil {
		return nil, err
	}

	var restart time.Duration
	drainPeak, err := r.server.PeakMemory(func() (err error) {
		start := time.Now()
		if err := r.driver.Start(ctx, r.server, r.dataDir); err != nil {
			return err
		}
		restart = time.Since(start)
		drain, err = r.exchange(ctx, 0, r.Consumers, 0)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("restart and drain: %w", err)
	}
	return []report.Metric{
		{Name: "drained/s", Value: float64(count) / drain.elapsed.Seconds()},
		{Name: "filled/s", Value: float64(count) / fill.elapsed.Seconds()},
		{Name: "fill peak MiB", Value: float64(fillPeak) / mebibyte},
		{Name: "drain peak MiB", Value: float64(drainPeak) / mebibyte},
		{Name: "disk MiB", Value: float64(disk) / mebibyte},
		{Name: "restart s", Value: restart.Seconds()},
	}, nil
}
