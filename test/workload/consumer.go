package workload

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/history"
	"github.com/tierq/tierq/test/native"
)

// poison marks messages on which the consumers always fail. Only the drain, or the reader of dead letters, acknowledges them.
func poison(batch []native.Outgoing) []native.Outgoing {
	for _, m := range batch {
		m.Attributes["poison"] = "yes"
	}
	return batch
}

func (q *queue) failsOn(m native.Message) bool { return !q.tolerant && m.Attributes["poison"] != "" }

// sendPoison puts failing messages at the head of the queues that have no dead letters. In the standard
// queue some share the busiest group with good ones. In the FIFO queue they would rightly stop it, so they get their own.
// The standard queue has enough in groups of their own, which are served first, to fill every receive of both its consumers.
func (l *Load) sendPoison() {
	send := func(q *queue, group string, count int) {
		require.NoError(l.t, q.Produce(l.t.Context(), poison(history.NewBatch(group, count, 300))))
	}
	for i := range 50 {
		send(l.standard, "poison-"+strconv.Itoa(i), 1)
	}
	send(l.standard, groupName(0, 0), 5)
	send(l.standard, "", 5)
	send(l.ordered, "poison-0", 2)
	send(l.ordered, "poison-1", 1)
}

// handlings are the answers that a consumer may give in turn for good messages. A lease that none of them ends lapses.
var handlings = [][]history.Answer{
	{},
	{history.Extend(2 * lease)},
	{history.Extend(lease / 5)},
	{history.Extend(lease), history.Ack},
	{history.Nack},
	{history.NackFor(lease)},
	{history.Release},
	{history.Release},
}

// consumer mostly acknowledges. It handles each reply in two parts, so that a FIFO group is often given back in part.
func (l *Load) consumer(q *queue) func(context.Context, *rand.Rand) error {
	var former []native.Message
	return func(ctx context.Context, random *rand.Rand) error {
		if q.backlog.Load() < q.floor {
			return nil
		}
		messages, err := q.Lease(ctx, 1+random.IntN(24))
		if len(messages) == 0 {
			return err
		}
		q.replies.Add(1)
		// Another consumer may have these messages by now, and must keep them.
		if random.IntN(10) == 0 {
			if err := q.Settle(ctx, history.Release, former); err != nil {
				return err
			}
		}
		former = messages

		failing := slices.DeleteFunc(slices.Clone(messages), func(m native.Message) bool { return !q.failsOn(m) })
		if err := q.Settle(ctx, history.NackFor(0), failing); err != nil {
			return err
		}
		good := slices.DeleteFunc(slices.Clone(messages), q.failsOn)
		if len(good) == 0 || random.IntN(4) > 0 {
			return q.Settle(ctx, history.Ack, good)
		}
		cut := random.IntN(len(good))
		if err := handle(ctx, q, random, good[:cut]); err != nil {
			return err
		}
		return handle(ctx, q, random, good[cut:])
	}
}

func handle(ctx context.Context, q *queue, random *rand.Rand, messages []native.Message) error {
	if random.IntN(2) == 0 {
		return q.Settle(ctx, history.Ack, messages)
	}
	for _, answer := range handlings[random.IntN(len(handlings))] {
		if err := q.Settle(ctx, answer, messages); err != nil {
			return err
		}
	}
	return nil
}
