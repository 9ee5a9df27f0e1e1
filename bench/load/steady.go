package load

import (
	"context"
	"errors"
	"time"

	"github.com/tierq/tierq/bench/process"
	"github.com/tierq/tierq/bench/report"
)

// steady sends and consumes at once, flat out. The clock runs until the last
// acknowledgement, so producers that get ahead gain nothing.
func steady(ctx context.Context, r *run) ([]report.Metric, error) {
	serverBefore, ownBefore, err := r.cpu()
	if err != nil {
		return nil, err
	}
	t, err := r.exchange(ctx, r.Producers, r.Consumers, r.sendingTime())
	if err != nil {
		return nil, err
	}
	if len(t.sends) == 0 {
		return nil, errors.New("the run ended before its first send")
	}
	server, own, err := r.cpu()
	total, _ := r.ledger.status()
	count := float64(total.received)
	return []report.Metric{
		{Name: "messages/s", Value: count / t.elapsed.Seconds()},
		{Name: "send p50 ms", Value: t.sends.ms(0.50)},
		{Name: "send p99 ms", Value: t.sends.ms(0.99)},
		{Name: "server CPU µs/message", Value: (server - serverBefore).Seconds() * 1e6 / count},
		{Name: "generator CPU µs/message", Value: (own - ownBefore).Seconds() * 1e6 / count},
	}, err
}

// sendingTime returns the Duration, or else limits the ledger to the Count and returns zero.
func (r *run) sendingTime() time.Duration {
	if r.Count == 0 {
		return r.Duration
	}
	r.ledger.limit = r.Count
	return 0
}

func (r *run) cpu() (server, own time.Duration, err error) {
	server, serverErr := r.server.CPU()
	own, ownErr := process.OwnCPU()
	return server, own, errors.Join(serverErr, ownErr)
}
