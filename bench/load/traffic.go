package load

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/bench/driver"
)

// traffic is the measurement of one period of sending and receiving.
type traffic struct {
	messages int           // how many were received or, if there was no consumer, sent
	elapsed  time.Duration // from the first send to the last confirmation or acknowledgement
	sending  time.Duration // from the first send to the last confirmation
	sends    timings       // how long each batch took to send
}

func (t traffic) rate() float64 { return float64(t.messages) / t.elapsed.Seconds() }

// exchange runs producers until the ledger issues no more, or for sendFor if that is
// not zero, and consumers until everything is back. Connecting is not timed.
func (r *run) exchange(ctx context.Context, producerCount, consumerCount int, sendFor time.Duration) (traffic, error) {
	producers, err := connect(producerCount, func() (driver.Producer, error) { return r.driver.Producer(ctx) })
	defer closeAll(producers)
	if err != nil {
		return traffic{}, err
	}
	readers := r.consumed()
	var consumers []driver.Consumer
	defer func() { closeAll(consumers) }()
	for _, reader := range readers {
		opened, err := connect(consumerCount, func() (driver.Consumer, error) { return reader.driver.Consumer(ctx, cmp.Or(r.ReceiveBatch, r.Batch)) })
		if consumers = append(consumers, opened...); err != nil {
			return traffic{}, err
		}
	}

	before, _ := r.ledger.status()
	receivedBefore := r.received()
	start := time.Now()
	if sendFor > 0 {
		defer time.AfterFunc(sendFor, r.ledger.stopIssuing).Stop()
	}
	sends := make([][]time.Duration, producerCount)
	ends := make([]time.Time, producerCount+len(consumers))
	workers, ctx := errgroup.WithContext(ctx)
	for i, p := range producers {
		workers.Go(func() (err error) {
			sends[i], err = r.produce(ctx, p)
			ends[i] = time.Now()
			return err
		})
	}
	for i, c := range consumers {
		if !r.Riding {
			c = driver.AckingSeparately(c)
		}
		workers.Go(func() (err error) {
			ends[producerCount+i], err = readers[i/consumerCount].consume(ctx, c)
			return err
		})
	}
	err = workers.Wait()
	t := traffic{elapsed: slices.MaxFunc(ends, time.Time.Compare).Sub(start), sends: slices.Concat(sends...)}
	after, _ := r.ledger.status()
	if t.messages = r.received() - receivedBefore; consumerCount == 0 {
		t.messages = after.issued - before.issued
	}
	if producerCount > 0 {
		t.sending = slices.MaxFunc(ends[:producerCount], time.Time.Compare).Sub(start)
	}
	return t, err
}

// consumed returns the runs whose queues are consumed: the readers of a topic, or else r itself.
func (r *run) consumed() []*run {
	if r.readers != nil {
		return r.readers
	}
	return []*run{r}
}

func (r *run) received() (sum int) {
	for _, reader := range r.consumed() {
		t, _ := reader.ledger.status()
		sum += t.received
	}
	return sum
}

func (r *run) produce(ctx context.Context, p driver.Producer) ([]time.Duration, error) {
	var times []time.Duration
	buffers := make([][]byte, r.Batch)
	for ctx.Err() == nil {
		_, bodies := r.ledger.issueBodies(buffers)
		if len(bodies) == 0 {
			break
		}
		start := time.Now()
		if err := p.Send(ctx, bodies); err != nil {
			return nil, fmt.Errorf("send: %w", err)
		}
		times = append(times, time.Since(start))
	}
	return times, ctx.Err()
}

// consume returns when it last did useful work: a final wait on an empty queue is not the server's time.
func (r *run) consume(ctx context.Context, c driver.Consumer) (time.Time, error) {
	var end time.Time
	var busy bool
	visit := func(body []byte) {
		if !busy && r.handling > 0 && r.ledger.issuing() {
			time.Sleep(r.handling)
		}
		busy = true
		r.ledger.checkOff(body)
	}
	received, progressed := 0, time.Now()
	for ctx.Err() == nil {
		busy = false
		if err := c.Receive(ctx, visit); err != nil {
			return end, fmt.Errorf("receive: %w", err)
		}
		if busy {
			end = time.Now()
		}
		switch t, complete := r.ledger.status(); {
		case t.altered > 0:
			return end, fmt.Errorf("%d messages came back altered", t.altered)
		case complete && busy:
			err := c.Ack(ctx)
			return time.Now(), err
		case complete:
			return end, nil
		case t.received > received:
			received, progressed = t.received, time.Now()
		case time.Since(progressed) > r.Patience:
			return end, r.ledger.missing()
		}
	}
	return end, ctx.Err()
}

// connect returns the clients that it opened, even with an error.
func connect[C io.Closer](count int, open func() (C, error)) ([]C, error) {
	var clients []C
	for range count {
		client, err := open()
		if err != nil {
			return clients, fmt.Errorf("connect: %w", err)
		}
		clients = append(clients, client)
	}
	return clients, nil
}

func closeAll[C io.Closer](clients []C) {
	for _, client := range clients {
		_ = client.Close() // anything it failed to deliver shows in the ledger or the queue's depth
	}
}
