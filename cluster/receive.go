package cluster

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/queue"
)

// delayAfterFailure paces a long poll on a partition that keeps failing.
const delayAfterFailure = 50 * time.Millisecond

type receiveResult struct {
	Deliveries []broker.Delivery
	Failures   []broker.Failure
}

// receiveOp never waits for messages; awaitOp does. A receive that waited could not be cancelled without losing the leases in its
// reply.
var receiveOp = func() shardOp[broker.ReceiveRequest, receiveResult] {
	op := newShardOp("receive", repeatable, func(ctx context.Context, v shardCall, r broker.ReceiveRequest) (got receiveResult, err error) {
		r.Wait, r.Memory = new(time.Duration), cmp.Or(v.memory, r.Memory)
		got.Deliveries, got.Failures, err = v.queue.Receive(ctx, r)
		return got, err
	})
	op.undo = func(c *Cluster, r routed[broker.ReceiveRequest], got receiveResult) {
		if v, err := c.enter(r.Target.Shard); err == nil {
			defer v.calls.Done()
			if q := v.broker.Partition(r.Target.Queue.ID); q != nil {
				q.Release(got.Deliveries)
			}
		}
	}
	return op
}()

var awaitOp = newQueueOp(awaitName, repeatable|untimed, (*broker.Queue).Await)

func (h handle) Receive(ctx context.Context, r broker.ReceiveRequest) (deliveries []broker.Delivery, failures []broker.Failure, err error) {
	wait, _, err := r.Times(&h.record.Settings)
	if err == nil && !r.Again {
		err = h.checkRate()
	}
	if err != nil {
		return nil, nil, err
	}
	deadline, first := time.Now().Add(wait), rand.N(h.parts())
	if h.parts() > 1 && len(r.Ack) > 0 {
		if failures, err = h.Ack(ctx, r.Ack, queue.AckLatest); err != nil {
			return nil, nil, err
		}
		r.Ack = nil
	}
	for reserved := false; ; r.Ack, r.Again = nil, true {
		last := !time.Now().Before(deadline) || await.Closed(h.c.draining)
		got, err := h.receiveFromAny(ctx, r, first, last)
		failures = append(failures, got.Failures...)
		switch {
		case len(got.Deliveries) > 0:
			size := got.Deliveries[0].ReplySize()
			if deliveries = h.fit(got.Deliveries, r, reserved); len(deliveries) > 0 {
				return deliveries, failures, nil
			}
			// The messages were released before this wait for memory. Otherwise every waiting call would hold a reply.
			if err := r.Memory.Reserve(size); err != nil {
				return nil, failures, err
			}
			reserved = true
			continue
		case reserved:
			r.Memory.TryReserve(0) // give the memory back, since the call may go on to wait
			reserved = false
		}
		if err = h.outwait(ctx, err, wait > 0, last); err != nil || last {
			return nil, failures, err
		}
		if first = h.await(ctx, time.Until(deadline)); ctx.Err() != nil {
			return nil, failures, ctx.Err()
		}
	}
}

// outwait returns nil in place of a failure that the rest of a long poll may outlast.
func (h handle) outwait(ctx context.Context, err error, isLongPoll, last bool) error {
	switch code := fault.CodeOf(err); {
	case code == fault.InFlightLimit && isLongPoll:
		return nil // an ack may make room before the wait is over
	case code == fault.Unavailable && h.parts() > 1 && !last:
		await.Pause(ctx, delayAfterFailure, nil) // await returns at once for a partition that has messages but cannot read them
		return nil
	}
	return err
}

// receiveFromAny receives from the first partition that has messages. It skips partitions that are changing owner, and comes back
// to wait for them only if this is the caller's last try.
func (h handle) receiveFromAny(ctx context.Context, r broker.ReceiveRequest, first int, last bool) (got receiveResult, failure error) {
	n, turns := h.parts(), h.turns(ctx, first)
	for i := 0; i < len(turns); i++ {
		t := h.part(turns[i].part)
		t.noRetry = n > 1 && i < n
		var err error
		got, err = receiveOp.call(ctx, h.c, t, r)
		switch code := fault.CodeOf(err); {
		case len(got.Deliveries) > 0:
			h.addPartition(turns[i].part, got.Deliveries)
			got.Deliveries = h.keepUrgent(got.Deliveries, turns[min(i+1, n):n])
			return got, nil
		case t.noRetry && (code == fault.Unavailable || code == fault.UnknownOutcome):
			if last {
				turns = append(turns, turns[i])
			} else {
				failure = cmp.Or(failure, errNoOwner)
			}
		case code == fault.InFlightLimit || code == fault.Overloaded:
			failure = err
		case err != nil:
			return got, err
		}
		r.Again = true
	}
	return got, failure
}

// fit releases the deliveries that the reply cannot carry or that this node has no memory for, and returns the rest. A remote owner
// cannot apply these limits, because neither r.Cost nor r.Memory crosses the network. The first message always fits if memory was
// reserved for it.
func (h handle) fit(deliveries []broker.Delivery, r broker.ReceiveRequest, reserved bool) []broker.Delivery {
	room, bytes := cmp.Or(r.MaxBytes, broker.MaxBatchBytes), 0
	for i, d := range deliveries {
		if bytes += d.ReplySize(); r.Cost != nil {
			room -= r.Cost(d.Message)
		}
		hasMemory := r.Memory == nil || r.Memory.TryReserve(bytes) || i == 0 && reserved
		if !hasMemory || room < 0 && i > 0 {
			return h.keepFirst(deliveries, i)
		}
	}
	return deliveries
}

// keepFirst releases all but the first n deliveries.
func (h handle) keepFirst(deliveries []broker.Delivery, n int) []broker.Delivery {
	if rest := deliveries[n:]; len(rest) > 0 {
		for i := range rest {
			rest[i].Message = nil
		}
		h.Release(rest)
	}
	return deliveries[:n]
}

// await blocks until some partition may have messages, or the wait is over. It returns the partition to try first.
func (h handle) await(ctx context.Context, wait time.Duration) (part int) {
	ctx, cancel := context.WithTimeout(ctx, wait+time.Second)
	defer cancel()
	ended := make(chan int, h.parts())
	for i := range h.parts() {
		go func() {
			if _, err := awaitOp.call(ctx, h.c, h.part(i), wait); fault.Retryable(err) {
				await.Pause(ctx, delayAfterFailure, nil)
			}
			ended <- i
		}()
	}
	select {
	case part = <-ended:
	case <-h.c.draining:
	}
	return part
}
