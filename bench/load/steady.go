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
	sendFor := r.Duration
	if r.Count > 0 {
		r.ledger.limit, sendFor = r.Count, 0
	}
	serverBefore, ownBefore, err := r.cpu()
	if err != nil {
		return nil, err
	}
	t, err := r.exchange(ctx, r.Producers, r.Consumers, sendFor)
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
		{Name: "send p50 ms", Value: t.sendTime(0.50).Seconds() * 1e3},
		{Name: "send p99 ms", Value: t.sendTime(0.99).Seconds() * 1e3},
		{Name: "server CPU µs/message", Value: (server - serverBefore).Seconds() * 1e6 / count},
		{Name: "generator CPU µs/message", Value: (own - ownBefore).Seconds() * 1e6 / count},
	}, err
}

func (r *run) cpu() (server, own time.Duration, err error) {
	server, serverErr := r.server.CPU()
	own, ownErr := process.OwnCPU()
	return server, own, errors.Join(serverErr, ownErr)
}
