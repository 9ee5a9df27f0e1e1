package broker

import (
	"context"

	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

// NextPriority is the priority of the message that a receive would get first, or zero if there is none. It is only a hint.
func (q *Queue) NextPriority(ctx context.Context) (priority message.Priority, err error) {
	_, err = q.beginWith(ctx, queue.CatchUpExpiry, func(message.Time, *journal.Change) error {
		priority = q.state.NextPriority()
		return nil
	})
	return priority, err
}

// readHint says which of a cold message's neighbours to decode with it. Those of other priorities are worth it only if the cache
// can keep them until their turn.
func (q *Queue) readHint(seq message.Seq) mover.ReadHint {
	if q.b.mover.Layout(q.LogID()).Tier(seq) != message.Cold {
		return mover.ReadForward
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.state.HasPriorities() && q.state.ReadyCount() >= cacheBacklog {
		return mover.ReadPriority
	}
	return mover.ReadForward
}
