package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/test/history"
	"github.com/tierq/tierq/test/native"
)

// Clients hold most backlogs at about these sizes or between them, so that consumers read from every tier and a drain is quick.
const (
	shallow = 150
	deep    = 1500
)

func (l *Load) startClients() {
	interval := l.config.Interval
	for i, q := range []*queue{l.standard, l.standard, l.ordered, l.ordered} {
		l.every(interval, l.producer(q, i, q))
		l.every(interval, l.consumer(q))
	}
	for i, q := range []*queue{l.purged, l.retried} {
		l.every(3*interval, l.producer(q, i, q))
	}
	for i, t := range []*topic{l.events, l.events, l.ledger, l.ledger} {
		l.every(6*interval, l.producer(t, i, t.fed...))
	}
	for _, q := range slices.Concat([]*queue{l.purged, l.retried}, l.events.fed, l.ledger.fed) {
		l.every(3*interval, l.consumer(q))
	}
	for _, q := range slices.Concat(l.byHistory()...) {
		l.every(6*interval, l.watcher(q))
	}
	for _, q := range []*queue{l.standard, l.ordered, l.purged, l.retried, l.dead} {
		l.every(10*interval, l.mover(q.Queue.Queue, &l.moves))
	}
	for _, t := range l.topics() {
		l.every(10*interval, l.mover(t.Queue, &l.moves, &l.topicMoves))
	}
	l.every(4*interval, l.ackOrRedrive)
	l.every(20*interval, l.purger(l.purged))
	l.every(40*interval, l.purger(l.emptied))
}

func (l *Load) purger(q *queue) func(context.Context, *rand.Rand) error {
	return func(ctx context.Context, _ *rand.Rand) error {
		err := q.Purge(ctx)
		if err == nil {
			l.purges.Add(1)
		}
		return err
	}
}

// A destination is a queue or a topic.
type destination interface {
	Produce(ctx context.Context, batch []native.Outgoing) error
	ProduceOnce(ctx context.Context, batch []native.Outgoing, again func() bool) error
}

// producer sends to groups of its own, so that it alone decides their order. Every second producer repeats a send whose outcome is unknown.
// It waits while any of the queues that it feeds is deep.
func (l *Load) producer(to destination, number int, fed ...*queue) func(context.Context, *rand.Rand) error {
	return func(ctx context.Context, random *rand.Rand) error {
		if slices.ContainsFunc(fed, func(q *queue) bool { return q.backlog.Load() > q.floor+deep }) {
			return nil
		}
		size := 300
		if random.IntN(50) == 0 {
			size = 12 << 10 // large blocks take another path into Redis
		}
		batch := history.NewBatch(groupName(number, skewed(random)), 1+random.IntN(15), size)
		if random.IntN(20) == 0 {
			batch[0].Delay = new(1)
		}
		if (to == l.retried || to == l.events) && random.IntN(4) == 0 {
			poison(batch[:1])
		}
		err := l.produce(ctx, to, batch, number%2 == 1 && !l.config.UnsteadyClock)
		if _, isTopic := to.(*topic); isTopic && err == nil {
			l.published.Add(int64(len(batch)))
		}
		return err
	}
}

func (l *Load) produce(ctx context.Context, to destination, batch []native.Outgoing, repeat bool) error {
	if !repeat {
		return to.Produce(ctx, batch)
	}
	return to.ProduceOnce(ctx, batch, func() bool {
		time.Sleep(l.config.Interval)
		return !l.stopped.Load()
	})
}

func groupName(producer, group int) string { return fmt.Sprintf("group-%d-%d", producer, group) }

// skewed picks one of eight groups. The first gets a third of the picks, and the last one in 64.
func skewed(random *rand.Rand) int { return random.IntN(1 + random.IntN(8)) }

func (l *Load) watcher(q *queue) func(context.Context, *rand.Rand) error {
	return func(ctx context.Context, _ *rand.Rand) error {
		stats, err := q.Stats(ctx)
		if err != nil {
			return err
		}
		if stats.Damaged > 0 {
			return &native.Problem{Code: "damaged", Detail: fmt.Sprintf("queue %s has %d damaged messages", q.Name, stats.Damaged)}
		}
		q.backlog.Store(int64(stats.Live()))
		return nil
	}
}

func (l *Load) mover(q native.Queue, counts ...*atomic.Int64) func(context.Context, *rand.Rand) error {
	return func(ctx context.Context, random *rand.Rand) error {
		if random.IntN(2) == 0 {
			return nil
		}
		if err := q.Move(ctx, []string{"warm", "warm", "cold"}[random.IntN(3)]); err != nil {
			return err
		}
		for _, count := range counts {
			count.Add(1)
		}
		return nil
	}
}

// ackOrRedrive acknowledges a few dead letters, or sends them all back.
func (l *Load) ackOrRedrive(ctx context.Context, random *rand.Rand) error {
	if random.IntN(3) > 0 {
		messages, err := l.dead.Consume(ctx, 3)
		l.deadLetters.Add(int64(len(messages)))
		return err
	}
	job, err := l.dead.RunJob(ctx, "redrives", native.Fields{})
	switch {
	case native.Code(err) == "conflict": // one from before an outage is still running
		return nil
	case job.State == "failed":
		return &native.Problem{Code: "redrive_failed", Detail: job.Error}
	case job.State == "done" && job.Done > 0:
		l.redrives.Add(1)
	}
	return err
}
