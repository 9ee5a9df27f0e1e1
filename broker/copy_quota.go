package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// A replay or a forwarder stores copies, which need room as a send does. In a cluster it appends them to an outbox, so it must
// ask the shards of the outbox's target how full that is. It does so only if the target has a quota, or a copy has been refused.

// askTimeout keeps a shard that is down from holding up a publisher's other forwarders.
const askTimeout = 500 * time.Millisecond

// byteQuota returns the quota that covers what is appended to the queue, and the stored name of the queue or topic that has it.
func (q *Queue) byteQuota() (limit int64, owner string) {
	if q.outbox == nil {
		return q.log.settings.Load().Quota.Bytes, q.log.ref.Name
	}
	siblings, owner := q.b.siblings(q.ref.Tenant), q.outbox.Target.Name
	settings := siblings(owner)
	if settings != nil && settings.Subscription.Topic != "" {
		owner = message.TopicName(settings.Subscription.Topic)
		settings = siblings(owner)
	}
	if settings == nil {
		return 0, owner
	}
	return settings.Quota.Bytes, owner
}

// copyBudget bounds one commit of copies into the queue, since a commit that is larger than a quota would never be admitted.
func (q *Queue) copyBudget() budget {
	const commitsPerQuota = 8
	own, _ := q.byteQuota()
	bytes := int64(transferBytes)
	for _, quota := range []int64{own, q.b.config.Quotas(q.ref.Tenant).Bytes} {
		if quota > 0 {
			bytes = min(bytes, quota/commitsPerQuota)
		}
	}
	return budget{bytes: int(bytes), cost: (*message.Message).Footprint}
}

// admitCopy refuses a copy of so many bytes if the disk, the tenant or the queue has no room for it.
func (q *Queue) admitCopy(ctx context.Context, bytes int) error {
	if err := q.b.checkRoom(bytes); err != nil {
		return err
	}
	if q.outbox == nil {
		return settleLater(q.log.checkByteQuotas(ctx, int64(bytes)))
	}
	if limit, owner := q.byteQuota(); limit > 0 {
		total := int64(bytes)
		if q.hasLive() { // otherwise its bytes are those of messages that the target has, and are about to be reclaimed
			total += q.storedBytes()
		}
		stats, err := q.askStats(ctx, owner)
		for _, tier := range stats.Tiers {
			total += tier.Bytes
		}
		if err = cmp.Or(err, checkQueueBytes(limit, total)); err != nil {
			return err
		}
	}
	return settleLater(q.reserveTenantBytes(ctx, int64(bytes)))
}

// settleLater allows for the commit of a copy, which follows its admission at once.
func settleLater(settle func(), err error) error {
	if err == nil {
		time.AfterFunc(remeasureAfter, settle)
	}
	return err
}

// admitDelivery is admitCopy, except that a queue without a backlog takes the copy anyway.
// The topic's own copy may be what fills the disk or the quota, and only a delivery can free that.
func (q *Queue) admitDelivery(ctx context.Context, bytes int) error {
	refusal := q.admitCopy(ctx, bytes)
	if refusal == nil || fault.CodeOf(refusal) == fault.Unavailable || q.hasLive() {
		return refusal
	}
	if q.outbox != nil {
		if s, err := q.askStats(ctx, q.outbox.Target.Name); err != nil || s.Ready+s.InFlight+s.Delayed+s.Damaged > 0 {
			return refusal
		}
	}
	return nil
}

func (q *Queue) hasLive() (has bool) {
	access{q}.Peek(func(state *queue.Queue) { has = state.HasLive() })
	return has
}

// askStats returns the stats of another of the tenant's queues, whichever shards have it.
func (q *Queue) askStats(ctx context.Context, name string) (Stats, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	stats, err := q.b.router.Stats(ctx, q.ref.Tenant, name)
	if err != nil {
		return stats, fault.Transient(fault.Unavailable, "the target's shard has not said whether it has room", err)
	}
	return stats, nil
}
