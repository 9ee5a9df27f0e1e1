package cluster

import (
	"cmp"
	"context"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// A handle is a queue of the cluster. Its methods do what those of broker.Queue do, by calling the queue's partitions.
type handle struct {
	c      *Cluster
	record *directory.Queue
}

func (h handle) Ref() message.QueueRef    { return h.record.Ref() }
func (h handle) Settings() queue.Settings { return h.latest().Settings }

func (h handle) latest() *directory.Queue { return cmp.Or(h.c.record(h.Ref()), h.record) }
func (h handle) parts() int               { return len(h.record.Parts) }
func (h handle) part(i int) target        { return partOf(h.record, i) }

// callPartitions makes the same call on every partition.
func callPartitions[A, R any](ctx context.Context, h handle, op shardOp[A, R], args A) ([]R, error) {
	return fanOut(h.parts(), func(i int) (R, error) { return op.call(ctx, h.c, h.part(i), args) })
}

func sum(counts []int64) (total int64) {
	for _, n := range counts {
		total += n
	}
	return total
}

var statsOp = newShardOp("stats", repeatable, func(ctx context.Context, v shardCall, _ none) (broker.Stats, error) {
	info, err := v.queue.Info(ctx)
	return info.Stats, err
})

func (h handle) Info(ctx context.Context) (broker.Info, error) {
	all, err := callPartitions(ctx, h, statsOp, none{})
	record := h.latest()
	info := broker.Info{Ref: h.Ref(), Settings: record.Settings, CreatedAt: record.CreatedAt, ModifiedAt: record.ModifiedAt}
	for _, stats := range all {
		info.Stats = info.Stats.Plus(stats)
	}
	return info, err
}

// issuer is the partition that issued an id. For an id from elsewhere, it is the first partition.
func (h handle) issuer(id message.ID) target { return h.part(max(0, h.record.IssuerOf(id.Queue))) }

var getOp = newQueueOp("get", repeatable, (*broker.Queue).Get)

// Get asks the other partitions too, since a message that has come from another queue may be in any of them.
func (h handle) Get(ctx context.Context, id message.ID) (broker.Found, error) {
	first := h.issuer(id)
	found, err := getOp.call(ctx, h.c, first, id)
	for i := 0; i < h.parts() && fault.CodeOf(err) == fault.NoMessage; i++ {
		if h.part(i) != first {
			found, err = getOp.call(ctx, h.c, h.part(i), id)
		}
	}
	return found, err
}

var removeOp = newShardOp("remove", once, func(ctx context.Context, v shardCall, id message.ID) (none, error) {
	return none{}, v.queue.Remove(ctx, id)
})

func (h handle) Remove(ctx context.Context, id message.ID) error {
	_, err := removeOp.call(ctx, h.c, h.issuer(id), id)
	return err
}

var purgeOp = newShardOp("purge", once, func(ctx context.Context, v shardCall, _ none) (int64, error) { return v.queue.Purge(ctx) })

func (h handle) Purge(ctx context.Context) (int64, error) {
	counts, err := callPartitions(ctx, h, purgeOp, none{})
	if err != nil && h.parts() > 1 {
		return 0, partialFailure("some partitions may have been purged", err)
	}
	return sum(counts), err
}

// partialFailure wraps the error of one partition when other partitions may have changed. The error alone could tell the caller
// that nothing has.
func partialFailure(what string, err error) error {
	if fault.CodeOf(err) == fault.NoQueue {
		return err
	}
	return &fault.Error{Code: fault.UnknownOutcome, Detail: what + ", but one answered: " + err.Error(), Err: err}
}

// moveOp lets a handover interrupt it. Move then calls the next owner.
var moveOp = newShardOp("move", repeatable|untimed, func(ctx context.Context, v shardCall, to message.Tier) (interrupted bool, err error) {
	ctx, cancel := v.untilHandover(ctx)
	defer cancel()
	if err = v.queue.Move(ctx, to); err != nil && v.serving.Err() != nil {
		return true, nil
	}
	return false, err
})

func (h handle) Move(ctx context.Context, to message.Tier) error {
	_, err := fanOut(h.parts(), func(i int) (again bool, err error) {
		for again = true; again && err == nil; {
			again, err = moveOp.call(ctx, h.c, h.part(i), to)
		}
		return false, err
	})
	return err
}
