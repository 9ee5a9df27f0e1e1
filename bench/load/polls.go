package load

import (
	"cmp"
	"context"
	"fmt"
	"net/http/httptrace"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/bench/driver"
	"github.com/tierq/tierq/bench/report"
	"github.com/tierq/tierq/internal/wire"
)

const (
	defaultPolls = 10_000
	queueWorkers = 32
	longestPoll  = 60 // seconds
)

// polls keeps a receive waiting on each of Count queues for the Duration, then wakes each with a message.
func polls(ctx context.Context, r *run) ([]report.Metric, error) {
	count := cmp.Or(r.Count, defaultPolls)
	r.ledger.allow(count)
	return r.withPeakMemory(func(f *figures) {
		f.addTime("create", func() error { return r.createQueues(ctx, count) })
		waiting, ctx := errgroup.WithContext(ctx)
		f.do("start the polls", func() error {
			for i := range count {
				r.startPoll(ctx, waiting, numberedQueue(i))
			}
			return nil
		})
		f.add("idle CPU %", func() (float64, error) {
			before, err := r.server.CPU()
			err = cmp.Or(err, r.wait(ctx))
			after, afterErr := r.server.CPU()
			return 100 * (after - before).Seconds() / r.Duration.Seconds(), cmp.Or(context.Cause(ctx), err, afterErr)
		})
		f.addTime("wake all", func() error {
			waiting.Go(func() error {
				return r.onEachQueue(ctx, count, func(ctx context.Context, conn *driver.Conn) error {
					n, _ := r.ledger.issue(1)
					return conn.Send(ctx, [][]byte{r.ledger.bodies.write(nil, uint32(n))})
				})
			})
			if err := waiting.Wait(); err != nil {
				return err
			}
			if _, complete := r.ledger.status(); !complete {
				return r.ledger.missing()
			}
			return nil
		})
	})
}

// startPoll returns once a receive is on its way, which group then holds until it has had a message.
func (r *run) startPoll(ctx context.Context, group *errgroup.Group, queue string) {
	asked := make(chan struct{})
	markAsked := sync.OnceFunc(func() { close(asked) })
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { markAsked() }})
	group.Go(func() error {
		defer markAsked()
		conn := r.tierq.Connect(queue, "")
		defer conn.Close()
		conn.Next.Wait = new(wire.Seconds(longestPoll))
		for deadline := time.Now().Add(r.Duration + r.Patience); len(conn.Next.Ack) == 0; {
			if time.Now().After(deadline) {
				return fmt.Errorf("queue %s delivered nothing", queue)
			}
			if err := conn.Receive(ctx, r.ledger.checkOff); err != nil {
				return err
			}
		}
		return conn.Ack(ctx)
	})
	<-asked
}

func numberedQueue(i int) string { return fmt.Sprintf("many-%d", i) }

func (r *run) createQueues(ctx context.Context, count int) error {
	return r.onEachQueue(ctx, count, func(ctx context.Context, conn *driver.Conn) error {
		return conn.Create(ctx, wire.Settings{})
	})
}

// onEachQueue calls step once for each of count numbered queues, several at a time.
func (r *run) onEachQueue(ctx context.Context, count int, step func(context.Context, *driver.Conn) error) error {
	workers, ctx := errgroup.WithContext(ctx)
	for first := range queueWorkers {
		workers.Go(func() error {
			conn := r.tierq.Connect("", "")
			defer conn.Close()
			for i := first; i < count; i += queueWorkers {
				conn.Queue = numberedQueue(i)
				if err := step(ctx, conn); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return workers.Wait()
}
