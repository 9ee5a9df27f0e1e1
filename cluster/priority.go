package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// The catalog marks a partitioned queue or topic before it gets its first message with a priority.
// Only a receive from a marked one asks all the partitions which of them has the most urgent message.

// rankingTimeout keeps a partition that does not answer from holding up the receives from the others.
const rankingTimeout = 250 * time.Millisecond

// prepareDelivery must precede a call that gives messages to a partition of the queue.
func (h handle) prepareDelivery(ctx context.Context, messages []message.Message) error {
	prioritized := false
	for i := range messages {
		prioritized = prioritized || messages[i].Priority > 0
	}
	if !prioritized || h.parts() == 1 || h.record.Settings.FIFO || h.isPrioritized() {
		return nil
	}
	return h.change(ctx, func(change *directory.Change, record *directory.Queue) error {
		if marked := *record; !marked.Prioritized {
			marked.Prioritized = true
			change.PutQueue(&marked)
		}
		return nil
	})
}

// schedulesPriorities reports whether a partition sends itself messages with a priority, which prepareDelivery does not see.
func schedulesPriorities(settings *queue.Settings) bool {
	return slices.ContainsFunc(settings.Schedules, func(s queue.Schedule) bool { return s.Message.Priority > 0 })
}

// isPrioritized reads the mark. A subscription has its own, from a replay into it, or its topic's.
func (h handle) isPrioritized() bool {
	if marked := h.latest().Prioritized; marked || !h.record.IsSubscription() {
		return marked
	}
	topic := h.c.dir.Queue(h.record.Tenant, h.record.LogName())
	return topic != nil && topic.Prioritized
}

var nextPriorityOp = newShardOp("next-priority", repeatable, func(ctx context.Context, v shardCall, _ none) (message.Priority, error) {
	return v.queue.NextPriority(ctx)
})

// A turn is a partition to receive from, and the priority of the next message there.
type turn struct {
	part     int
	priority message.Priority
}

// turns orders the partitions for a receive: the most urgent first, and otherwise in a ring that starts at first.
func (h handle) turns(ctx context.Context, first int) []turn {
	turns := make([]turn, h.parts())
	for i := range turns {
		turns[i].part = (first + i) % len(turns)
	}
	if len(turns) == 1 || !h.isPrioritized() {
		return turns
	}
	ctx, cancel := context.WithTimeout(ctx, rankingTimeout)
	defer cancel()
	_, _ = fanOut(len(turns), func(i int) (_ none, err error) { // the receive itself meets any error
		t := h.part(turns[i].part)
		t.noRetry = true
		turns[i].priority, err = nextPriorityOp.call(ctx, h.c, t, none{})
		return none{}, err
	})
	slices.SortStableFunc(turns, func(a, b turn) int { return cmp.Compare(b.priority, a.priority) })
	return turns
}

// keepUrgent releases the deliveries that would overtake a message of the next turn, and returns the others.
// It keeps the first in any case, since the ranking may be out of date.
func (h handle) keepUrgent(deliveries []broker.Delivery, later []turn) []broker.Delivery {
	if len(later) == 0 {
		return deliveries
	}
	n := 1
	for n < len(deliveries) && deliveries[n].Message.Priority >= later[0].priority {
		n++
	}
	return h.keepFirst(deliveries, n)
}
