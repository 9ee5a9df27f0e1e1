package cluster

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/placement"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// A share is the items of a call that go to one partition, with their indexes in the call.
type share[T any] struct {
	part    int
	items   []T
	indexes []int
}

// splitByPartition keeps the order of the items within each share.
func splitByPartition[T any](items []T, partOf func(*T) int) (shares []share[T]) {
	for place := range items {
		item := items[place]
		part := partOf(&item)
		i := slices.IndexFunc(shares, func(s share[T]) bool { return s.part == part })
		if i < 0 {
			i, shares = len(shares), append(shares, share[T]{part: part})
		}
		shares[i].items, shares[i].indexes = append(shares[i].items, item), append(shares[i].indexes, place)
	}
	return shares
}

type sendArgs struct {
	Messages []message.Message
	Key      string
}

var sendOp = newShardOp("send", once, func(ctx context.Context, v shardCall, s sendArgs) ([]broker.Sent, error) {
	if s.Key != "" { // the call may be repeated, and the broker rearranges and keeps what it is given
		s.Messages = slices.Clone(s.Messages)
	}
	return v.queue.Submit(ctx, s.Messages, s.Key)
})

func (h handle) Send(ctx context.Context, messages []message.Message, key string) ([]message.ID, error) {
	return broker.IDsOf(h.Submit(ctx, messages, key))
}

func (h handle) Submit(ctx context.Context, messages []message.Message, key string) ([]broker.Sent, error) {
	if err := h.checkRate(); err != nil {
		return nil, err
	}
	if err := h.prepareDelivery(ctx, messages); err != nil {
		return nil, err
	}
	op := sendOp
	if key != "" {
		op.traits |= repeatable
	}
	if h.parts() == 1 || h.record.IsSubscription() { // which any of its partitions refuses
		return op.call(ctx, h.c, h.part(0), sendArgs{messages, key})
	}
	// These checks come first so that no share is stored if any is bad.
	if err := cmp.Or(broker.CheckSend(&h.record.Settings, messages, key), broker.CheckTimes(h.c.Now(), messages)); err != nil {
		return nil, err
	}
	shares, sent := splitByPartition(messages, h.partitioner(key)), make([]broker.Sent, len(messages))
	stored, err := fanOut(len(shares), func(i int) (bool, error) {
		got, err := op.call(ctx, h.c, h.part(shares[i].part), sendArgs{shares[i].items, key})
		for j, one := range got {
			sent[shares[i].indexes[j]] = one
		}
		return err == nil || fault.CodeOf(err) == fault.UnknownOutcome, err
	})
	if err != nil && len(shares) > 1 && slices.Contains(stored, true) {
		return nil, partialFailure("part of the batch may be stored, so repeat the call with the same idempotency key or deduplication ids", err)
	}
	return sent, err
}

// partitioner returns the function that picks each message's partition. A FIFO message goes by its group, and a message with a
// deduplication id by that id. All other messages go to one partition, which the idempotency key picks if there is one.
func (h handle) partitioner(key string) func(*message.Message) int {
	settings, n := &h.record.Settings, h.parts()
	rest := rand.N(n)
	if key != "" {
		rest = placement.Bucket(key, n)
	}
	return func(m *message.Message) int {
		if settings.FIFO {
			return placement.Bucket(m.Group, n)
		}
		if m.DedupID = broker.DedupID(m, settings); m.DedupID != "" {
			return placement.Bucket(m.DedupID, n)
		}
		return rest
	}
}

// router lets a shard's broker reach the queues of other shards.
type router struct{ c *Cluster }

func (e router) Stats(ctx context.Context, tenant, name string) (broker.Stats, error) {
	record := e.c.dir.Queue(tenant, name)
	if record == nil {
		return broker.Stats{}, nil
	}
	info, err := handle{e.c, record}.Info(ctx)
	return info.Stats, err
}

func (e router) Find(tenant, name string) (message.QueueID, *queue.Settings) {
	if record := e.c.dir.Queue(tenant, name); record != nil {
		return record.Ref().ID, &record.Settings
	}
	return 0, nil
}

type takeArgs struct {
	From     message.QueueID
	Messages []message.Message
}

var takeOp = newShardOp("take", repeatable, func(ctx context.Context, v shardCall, t takeArgs) (none, error) {
	return none{}, v.queue.Take(ctx, t.From, t.Messages)
})

// splitArrivals picks the same partition for a message of an outbox every time, so that the partition can recognize a repeat.
func splitArrivals(record *directory.Queue, messages []message.Message) []share[message.Message] {
	const run = 100
	return splitByPartition(messages, func(m *message.Message) int {
		if record.Settings.FIFO {
			return placement.Bucket(m.Group, len(record.Parts))
		}
		return int(m.Seq / run % message.Seq(len(record.Parts)))
	})
}

func (e router) Deliver(ctx context.Context, to message.QueueRef, from message.QueueID, messages []message.Message) error {
	record := e.c.record(to)
	if record == nil {
		return fault.NoSuchQueue(to.Name)
	}
	if err := (handle{e.c, record}).prepareDelivery(ctx, messages); err != nil {
		return err
	}
	shares := splitArrivals(record, messages)
	_, err := fanOut(len(shares), func(i int) (none, error) {
		return takeOp.call(ctx, e.c, partOf(record, shares[i].part), takeArgs{from, shares[i].items})
	})
	return err
}
