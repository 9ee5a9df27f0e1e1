package broker

import (
	"cmp"
	"container/list"
	"context"
	"slices"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

const (
	// sortingTime is how long a receive waits for its queue to sort a backlog by group. After that it picks from the part that is sorted.
	sortingTime = 500 * time.Millisecond
	// deadLetterRounds is how many batches of dead letters a receive moves before it asks for only one message.
	deadLetterRounds = 4
	// maxLateTries bounds the tries of a receive whose wait is over but which keeps meeting damage, or dead letters that it cannot move.
	maxLateTries = 16
)

// ReceiveRequest asks for messages.
type ReceiveRequest struct {
	Max              int
	Wait, Visibility *time.Duration // nil: the queue's
	Ack              []string       // receipts to acknowledge first, in the same commit
	// The reply stops before the message that would take its Cost past MaxBytes, but has at least one.
	MaxBytes int                        // zero: MaxBatchBytes
	Cost     func(*message.Message) int `cbor:"-"` // nil: Size
	// Memory, if set, is asked for room for each message. If it runs out, the reply has fewer messages.
	Memory Memory `cbor:"-"`
	Again  bool   // the request continues a call that has already counted against the queue's rate quota
}

// Times validates the request, and returns its wait and visibility timeout, or else the queue's.
func (r *ReceiveRequest) Times(s *queue.Settings) (wait, visibility time.Duration, err error) {
	wait, visibility = *cmp.Or(r.Wait, &s.Wait), *cmp.Or(r.Visibility, &s.Visibility)
	return wait, visibility, cmp.Or(CheckBatch("receipts", len(r.Ack), 0), fault.Check(
		queue.CheckCount("max", r.Max, 1, MaxBatch),
		queue.CheckDuration("wait_seconds", wait, 0, MaxWait),
		queue.CheckDuration("visibility_seconds", visibility, 0, queue.MaxVisibility)))
}

// Delivery is a leased message.
type Delivery struct {
	Message         *message.Message // shared with other readers
	ID              message.ID
	Receipt         string
	Receives        int
	FirstReceivedAt message.Time
}

// receiveCall is the progress of one Receive.
type receiveCall struct {
	limit      int
	visibility time.Duration
	deadline   time.Time
	sortUntil  time.Time // see sortingTime
	acks       []queue.Receipt
	budget     budget
	failures   []Failure
	acked      bool // it has applied its acks
	acking     bool // its acks are not known to be durable yet
	inStreak   bool // it has counted towards the queue's streak of receives
	progressed bool // the last attempt sorted messages, or moved dead letters out of the way
	rounds     int  // how many batches of dead letters it has moved or waited for
}

// Receive leases messages, and waits for the first if need be. It also returns the receipts in r.Ack that were refused.
func (q *Queue) Receive(ctx context.Context, r ReceiveRequest) ([]Delivery, []Failure, error) {
	wait, visibility, err := r.Times(q.settings.Load())
	if err == nil && !r.Again {
		err = q.checkRate()
	}
	if err != nil {
		return nil, nil, err
	}
	began := time.Now()
	call := &receiveCall{
		limit: r.Max, visibility: visibility, deadline: began.Add(wait), sortUntil: began.Add(sortingTime),
		acks: q.decryptReceipts(r.Ack), budget: budget{cmp.Or(r.MaxBytes, MaxBatchBytes), r.Cost, allowance{memory: r.Memory}},
	}
	for lateTries := 0; lateTries < maxLateTries; {
		deliveries, again, err := q.receiveOnce(ctx, call)
		if len(deliveries) > 0 || !again || err != nil {
			return deliveries, call.failures, err
		}
		if progressing := call.progressed && ctx.Err() == nil && !await.Closed(q.b.draining); !progressing && !time.Now().Before(call.deadline) {
			lateTries++
		}
	}
	return nil, call.failures, q.b.journal.Flush(ctx) // the attempts that only sorted have not waited for the acks
}

// attempt is what a receive got from locking its queue once.
type attempt struct {
	grants  []queue.Grant
	covered bool // a reservation covers the grants, so the reply waits only for the commits in cover
	cover   [2]journal.Commit
	horizon message.Horizon
	dead    deadLetterBatch
	move    runningMove
	sorting bool          // the queue must sort more messages by group first
	place   *list.Element // where the call waits among the long polls, if it got nothing
	woken   chan struct{}
}

// receiveOnce makes one attempt, and then reads the bodies, moves dead letters or waits. It reports whether another attempt is worth making.
func (q *Queue) receiveOnce(ctx context.Context, call *receiveCall) (deliveries []Delivery, again bool, err error) {
	var a attempt
	done, err := q.beginWith(ctx, queue.CatchUpExpiry, func(now message.Time, ch *journal.Change) (err error) {
		a, err = q.attempt(now, call)
		ch.Lazy = a.covered
		return err
	})
	if call.progressed = a.sorting; a.sorting { // it has nothing to show yet, and the next attempt waits for this commit too
		return nil, true, ctx.Err()
	}
	switch {
	case a.covered && err == nil:
		err = cmp.Or(q.b.journal.Wait(ctx, a.cover[0]), q.b.journal.Wait(ctx, a.cover[1]))
	case a.place == nil || call.acking: // a poll that only goes to sleep has nothing to show
		err, call.acking = cmp.Or(q.b.journal.Wait(ctx, done), err), false
	}
	call.progressed = q.moveDeadLetters(a.dead, err)
	switch {
	case err != nil:
		q.undo(func() { q.state.Release(receiptsOf(a.grants)) })
		if a.place != nil {
			q.leave(a.place)
		}
		return nil, false, err
	case a.move.ended != nil:
		await.Pause(ctx, time.Until(a.move.until), a.move.ended)
		call.progressed = true
		return nil, true, ctx.Err()
	case len(a.dead.seqs) > 0:
		return nil, true, nil
	case len(a.grants) > 0:
		deliveries, err = q.deliver(ctx, a, call.budget)
		return deliveries, true, err
	case a.place != nil:
		if q.await(ctx, a.place, a.woken, time.Until(call.deadline)) {
			return nil, true, nil // even if the caller has just gone: the next attempt passes the wake-up on
		}
		return nil, false, ctx.Err()
	}
	return nil, false, nil
}

// attempt applies the acks and leases messages from the locked queue. If it gets none, it joins the waiters.
func (q *Queue) attempt(now message.Time, call *receiveCall) (a attempt, err error) {
	if len(call.acks) > 0 {
		call.failures, call.acks = q.state.Ack(call.acks, queue.AckLatest), nil
		call.acked, call.acking = true, true
	}
	q.noteReceive(now, call)
	if move := q.runningMove(moveHeadStart); move.ended != nil && call.rounds < deadLetterRounds {
		call.rounds++
		return attempt{move: move}, nil
	}
	room := q.leaseRoom()
	if room > 0 {
		a = q.lease(now, call, room)
	}
	switch move := q.runningMove(movePatience); {
	case len(a.grants) > 0 || len(a.dead.seqs) > 0 || a.sorting:
	case move.ended != nil && call.rounds <= deadLetterRounds:
		call.rounds++
		a.move = move
	case time.Now().Before(call.deadline) && !await.Closed(q.b.draining):
		a.woken = make(chan struct{})
		a.place = q.waiters.PushBack(a.woken)
	case room == 0 && !call.acked && q.state.Deliverable():
		limit := fault.New(fault.InFlightLimit, "%d messages are in flight, which is the limit: acknowledge some", q.state.InFlight())
		limit.RetryAfter = time.Second
		return a, limit
	}
	return a, nil
}

func (q *Queue) lease(now message.Time, call *receiveCall, room int) (a attempt) {
	if q.state.Prepare() && time.Now().Before(call.sortUntil) {
		return attempt{sorting: true}
	}
	limit := min(call.limit, room)
	if call.rounds > deadLetterRounds { // single picks alternate between retries and fresh messages, so a fresh one comes soon
		limit = 1
	}
	var exhausted []message.Seq
	target := q.deadLetterQueue()
	a.horizon = q.state.Horizon(now)
	if a.grants, exhausted = q.state.Lease(now, limit, call.visibility, target != nil); len(exhausted) > 0 {
		a.dead = q.batchDeadLetters(exhausted, target)
		call.rounds++
	}
	if len(a.grants) > 0 && !call.acking { // an ack is always durable before its reply
		a.cover, a.covered = q.cover(a.grants, now.Add(call.visibility))
		q.reserveAhead(now)
	}
	q.decideYield(now)
	a.sorting = len(a.grants)+len(exhausted) == 0 && q.state.Deliverable()
	return a
}

// deliver pairs grants with their bodies, and gives back those that the reply cannot carry.
func (q *Queue) deliver(ctx context.Context, a attempt, limit budget) ([]Delivery, error) {
	seqs := make([]message.Seq, len(a.grants))
	for i, g := range a.grants {
		seqs[i] = g.Seq
	}
	messages, damage, err := q.readMany(ctx, seqs, a.horizon, limit)
	if ctx.Err() != nil {
		messages, err = nil, ctx.Err()
	}
	if rest := a.grants[len(messages):]; len(rest) > 0 {
		q.undo(func() {
			q.state.Release(receiptsOf(rest))
			q.recordDamage(damage)
		})
	}
	deliveries := make([]Delivery, 0, len(messages))
	receipts := q.b.receipts.encrypt(q.ref.ID, a.grants[:len(messages)])
	for i, m := range messages {
		if g := a.grants[i]; m != nil {
			deliveries = append(deliveries, Delivery{m, m.ID(q.LogID()), receipts[i], g.Receives, g.FirstReceivedAt})
		}
	}
	if !q.settings.Load().FIFO { // the order of the grants mattered only for choosing which to give back
		slices.SortFunc(deliveries, func(a, b Delivery) int {
			return cmp.Or(cmp.Compare(b.Message.Priority, a.Message.Priority), cmp.Compare(a.Message.Seq, b.Message.Seq))
		})
	}
	if len(deliveries) > 0 {
		return deliveries, nil
	}
	limit.memory.release() // the call may go on to wait
	return nil, err
}

// Release takes back deliveries that never reached their consumer. They are ready at once, and do not count as received.
func (q *Queue) Release(deliveries []Delivery) {
	texts := make([]string, len(deliveries))
	for i, d := range deliveries {
		texts[i] = d.Receipt
	}
	receipts := q.decryptReceipts(texts)
	q.undo(func() { q.state.Release(receipts) })
}

func receiptsOf(grants []queue.Grant) []queue.Receipt {
	receipts := make([]queue.Receipt, len(grants))
	for i, g := range grants {
		receipts[i] = g.Receipt
	}
	return receipts
}
