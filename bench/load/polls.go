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
	"github.com/tierq/tierq/internal/wire"
)

const (
	queueWorkers = 32
	longestPoll  = 60 // seconds
)

// polls keeps a receive waiting on each of Count queues for the Duration, then wakes each with a message.
func polls(ctx context.Context, r *run) {
	r.ledger.allow(r.Count)
	r.addTime("create", func() error { return r.createQueues(ctx, r.Count) })
	waiting, ctx := errgroup.WithContext(ctx)
	r.do("start the polls", func() error {
		for i := range r.Count {
			r.startPoll(ctx, waiting, numberedQueue(i))
		}
		return nil
	})
	r.add("idle CPU %", func() (float64, error) {
		used, err := r.costOf(func() error { return r.wait(ctx) })
		return 100 * used.server.Total.Seconds() / r.Duration.Seconds(), cmp.Or(context.Cause(ctx), err)
	})
	r.addTime("wake all", func() error {
		waiting.Go(func() error {
			return r.onEachQueue(ctx, r.Count, func(ctx context.Context, conn *driver.Conn) error {
				_, bodies := r.ledger.issueBodies(make([][]byte, 1))
				return conn.Send(ctx, bodies)
			})
		})
		return cmp.Or(waiting.Wait(), r.ledger.checkComplete())
	})
}

// startPoll starts a goroutine in group that polls the queue until it gets a message. It returns once the first receive is sent.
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
	return inParallel(ctx, queueWorkers, queueWorkers, func(ctx context.Context, first int) (err error) {
		conn := r.tierq.Connect("", "")
		defer conn.Close()
		for i := first; i < count && err == nil; i += queueWorkers {
			conn.Queue = numberedQueue(i)
			err = step(ctx, conn)
		}
		return err
	})
}
