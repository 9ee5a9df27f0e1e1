package broker

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// A forwarder is a subscription that the broker empties into a queue, as SNS does. Each batch leaves the forwarder and enters
// the queue, or its outbox, in one commit, so it is delivered exactly once. The publisher does that before it returns, so that
// its caller finds the messages in the queue. If it cannot, the messages wait in the forwarder and the background retries.

const (
	// forwardPatience is how long a publish waits for its forwarders.
	forwardPatience = 2 * time.Second
	forwardBackoff  = time.Second
	// parallelOutboxes is how many outboxes one publish empties at once.
	parallelOutboxes = 16
)

// forwarding is the part of a subscription that only a forwarder has.
type forwarding struct {
	turn    chan struct{} // has a value while a batch is being forwarded, which keeps the messages in order
	warning rate.Sometimes

	// The forwarder's lock guards these.
	inBackground bool
	retryAt      message.Time // after a failure
	servedAt     message.Time // when the background last forwarded a batch
}

func newForwarding() *forwarding {
	return &forwarding{turn: make(chan struct{}, 1), warning: rate.Sometimes{Interval: time.Minute}}
}

// forward has the forwarders among the takers deliver a publish, which must be durable and ends with last.
func (r *routing) forward(ctx context.Context, last message.Seq) {
	var forwarders []*Queue
	for _, s := range r.takers {
		if s.sub.forwarding != nil {
			forwarders = append(forwarders, s)
		}
	}
	if len(forwarders) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, forwardPatience)
	defer cancel()
	for _, f := range forwarders {
		if ctx.Err() != nil { // the background delivers the rest
			return
		}
		f.forwardBatch(ctx, last)
	}
	forwarders[0].b.awaitArrival(ctx, forwarders...)
}

// awaitArrival waits until what the forwarders have sent is durable, and in a cluster has left the outboxes.
// It reports no error, since the messages arrive later if they do not now.
func (b *Broker) awaitArrival(ctx context.Context, forwarders ...*Queue) {
	if b.journal.Flush(ctx) != nil {
		return
	}
	var emptying errgroup.Group
	emptying.SetLimit(parallelOutboxes)
	for _, f := range forwarders {
		if to := b.router.Destination(f.ref.Tenant, f.Settings().Subscription.Forward.Queue); to != nil && to.outbox != nil {
			emptying.Go(func() error { return b.router.Forward(ctx, to.outbox) })
		}
	}
	_ = emptying.Wait()
}

// forwardDue is when a locked queue next needs the background to forward messages, or zero for never.
func (q *Queue) forwardDue() message.Time {
	if q.sub == nil || q.sub.forwarding == nil || q.sub.forwarding.inBackground || len(q.state.Forwardable(q.state.NextSeq(), 1)) == 0 {
		return 0
	}
	// Ticks run in the order of their times, so a long backlog goes behind the forwarders that have waited.
	return max(atOnce, q.sub.forwarding.retryAt, q.sub.forwarding.servedAt)
}

// startForwarding has the background forward one batch of a locked forwarder's messages, if that is due.
func (q *Queue) startForwarding() {
	due, last := q.forwardDue(), q.state.NextSeq()-1
	if q.deleted || due == 0 || due > q.b.clock.now() || !q.b.backgroundMoves.TryAcquire(1) {
		return
	}
	q.sub.forwarding.inBackground = true
	q.b.workers.Go(func() {
		ctx, cancel := context.WithTimeout(q.b.running, 2*journal.Timeout)
		defer cancel()
		err := q.b.journal.Flush(ctx)
		if err == nil {
			q.forwardBatch(ctx, last)
			q.b.awaitArrival(ctx, q)
		}
		q.b.backgroundMoves.Release(1)
		q.mu.Lock()
		defer q.mu.Unlock()
		q.sub.forwarding.inBackground, q.sub.forwarding.servedAt = false, q.b.clock.now()
		if q.scheduleTick(); err == nil {
			await.Signal(q.b.expiry.wake)
		}
	})
}

// forwardBatch forwards the oldest ready messages, up to last at most, which must be durable. It does not wait for its commit.
func (q *Queue) forwardBatch(ctx context.Context, last message.Seq) {
	f := q.sub.forwarding
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return
	}
	var seqs []message.Seq
	var settings queue.Settings
	_, err := q.beginWith(ctx, queue.CatchUpExpiry, func(now message.Time, _ *journal.Change) error {
		if settings = q.state.Settings(); now >= f.retryAt {
			seqs = q.state.Forwardable(last, MaxBatch)
		}
		return nil
	})
	if err == nil && len(seqs) > 0 {
		d := forwardedBatch{forwarder: q, settings: settings, deadLetters: map[message.Seq]bool{}}
		err = d.run(ctx, seqs)
	}
	if err != nil && !errors.Is(err, fault.ErrDeleted) && !errors.Is(ctx.Err(), context.Canceled) {
		q.undo(func() { f.retryAt = q.b.clock.now().Add(forwardBackoff) })
		q.warnOfDelivery("messages of a topic wait to go to a queue", err.Error())
	}
}

// warnOfDelivery logs a forwarder's trouble, at most once a minute.
func (q *Queue) warnOfDelivery(what, cause string) {
	q.sub.forwarding.warning.Do(func() {
		q.b.log.Warn(what, "tenant", q.ref.Tenant, "topic", q.log.ref.ShortName(), "queue", q.Settings().Subscription.Forward.Queue, "cause", cause)
	})
}
