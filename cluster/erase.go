package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
)

// Package jobs plans and coordinates an erasure. This file carries its calls to the partitions and shards.

type startErasureRequest struct {
	Job     string
	Erasure index.Erasure
}

type clearReply struct {
	jobs.ClearResult
	Grant int64 // of the owner that cleared the shard
}

type discardRequest struct {
	Shard string
	Grant int64
}

var (
	recognizeOp    = newQueueOp("recognize", repeatable, (*broker.Queue).Recognize)
	planPartOp     = newQueueOp("plan-part", repeatable, (*broker.Queue).PlanPart)
	startErasureOp = newShardOp("start-erasure", repeatable, func(ctx context.Context, v shardCall, s startErasureRequest) (jobs.Job, error) {
		ctx, cancel := v.untilHandover(ctx)
		defer cancel()
		return v.queue.StartErasure(ctx, s.Job, s.Erasure)
	})
	sweepOp = newShardOp("sweep", repeatable, func(ctx context.Context, v shardCall, s jobs.SweepRequest) (jobs.SweepResult, error) {
		return v.broker.JobManager().Store.Sweep(ctx, s)
	})
	flushOutboxesOp = newShardOp("empty-outboxes", repeatable, func(ctx context.Context, v shardCall, tenant string) (none, error) {
		ctx, cancel := v.untilHandover(ctx)
		defer cancel()
		return none{}, v.broker.JobManager().Store.FlushOutboxes(ctx, tenant)
	})
	liftFenceOp = newShardOp("lift-fence", repeatable, func(ctx context.Context, v shardCall, fence string) (jobs.SweepResult, error) {
		result, err := v.broker.JobManager().Store.LiftFence(ctx, fence)
		if err == nil {
			err = v.broker.Confirm(ctx) // the fence of a former owner would have missed later arrivals
		}
		return result, err
	})
	clearOp = newShardOp("clear-stores", repeatable|untimed, func(ctx context.Context, v shardCall, c jobs.ClearRequest) (clearReply, error) {
		ctx, cancel := v.untilHandover(ctx)
		defer cancel()
		outcome, err := v.broker.JobManager().Store.Clear(ctx, c)
		return clearReply{outcome, v.grant}, err
	})
	discardOp *nodeOp[discardRequest, none]
)

func init() { // not in the declaration, which would then depend on itself
	discardOp = newNodeOp("discard", func(_ context.Context, c *Cluster, e discardRequest, _ broker.Memory) (none, error) {
		if c.dir.Shard(e.Shard).Name == "" {
			return none{}, errOutOfTouch
		}
		if err := c.shard(e.Shard).copy.discardErased(e.Grant); err != nil {
			return none{}, unavailable("the node cannot remove its copy of the shard", err)
		}
		return none{}, nil
	})
}

// erasurePartition implements jobs.Partition.
type erasurePartition struct {
	c      *Cluster
	target target
}

func (p erasurePartition) Recognize(ctx context.Context, ids []message.ID) ([]message.ID, error) {
	return recognizeOp.call(ctx, p.c, p.target, ids)
}

func (p erasurePartition) PlanPart(ctx context.Context, seqs []message.Seq) (index.ErasurePart, error) {
	return planPartOp.call(ctx, p.c, p.target, seqs)
}

// Erase plans an erasure over all the partitions, and starts its job on the first.
func (h handle) Erase(ctx context.Context, r jobs.EraseRequest) (jobs.Job, error) {
	if err := jobs.CheckErasable(h.Ref(), h.Settings()); err != nil {
		return jobs.Job{}, err
	}
	var partitions []jobs.Partition
	for i := range h.parts() {
		partitions = append(partitions, erasurePartition{h.c, h.part(i)})
	}
	queues := h.c.dir.Queues(h.record.Tenant, "", "", math.MaxInt)
	e, err := jobs.PlanErasure(ctx, r, partitions, func(id message.QueueID) jobs.Partition {
		for _, record := range queues {
			if i := record.PartOf(id); i >= 0 {
				return erasurePartition{h.c, partOf(record, i)}
			}
		}
		return nil
	})
	if err == nil {
		err = h.checkIdle(ctx)
	}
	if err != nil {
		return jobs.Job{}, err
	}
	if record := h.c.dir.Queue(h.record.Tenant, h.record.Settings.DeadLetter.Queue); record != nil {
		if err := (handle{h.c, record}).checkIdle(ctx); err != nil {
			return jobs.Job{}, err
		}
		e.DeadLetterQueue = record.Ref()
	}
	id := jobs.NewID()
	j, err := startErasureOp.call(context.WithoutCancel(ctx), h.c, h.part(0), startErasureRequest{id, e})
	if fault.CodeOf(err) == fault.UnknownOutcome { // the job may have started, so the audit log needs its id
		j = jobs.Job{ID: id, StartedAt: h.c.Now()}
	}
	return j, err
}

func queueOf(j jobs.Job) message.QueueRef {
	return message.QueueRef{ID: j.QueueID, Tenant: j.Tenant, Name: j.Queue}
}

// Stores lists every shard, starting with those of the job's queue.
func (e router) Stores(ctx context.Context, j jobs.Job) (stores []jobs.Store, err error) {
	if err := e.c.syncDirectory(ctx); err != nil {
		return nil, err
	}
	if record := e.c.record(queueOf(j)); record != nil {
		for _, part := range record.Parts {
			stores = append(stores, shardStore{e.c, part.Shard})
		}
	}
	for _, shard := range e.c.dir.Shards() {
		if store := jobs.Store(shardStore{e.c, shard.Name}); !slices.Contains(stores, store) {
			stores = append(stores, store)
		}
	}
	return stores, nil
}

// syncDirectory catches up with etcd, so that an erasure does not miss a shard or a node that has just been added.
func (c *Cluster) syncDirectory(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := c.dir.Sync(ctx); err != nil {
		return unavailable("etcd is not answering", err)
	}
	return nil
}

// shardStore is a shard as a jobs.Store, whichever node serves it.
type shardStore struct {
	c     *Cluster
	shard string
}

func (s shardStore) Name() string { return s.shard }

func (s shardStore) Sweep(ctx context.Context, r jobs.SweepRequest) (jobs.SweepResult, error) {
	return sweepOp.call(ctx, s.c, target{Shard: s.shard}, r)
}

func (s shardStore) FlushOutboxes(ctx context.Context, tenant string) error {
	_, err := flushOutboxesOp.call(ctx, s.c, target{Shard: s.shard}, tenant)
	return err
}

func (s shardStore) LiftFence(ctx context.Context, fence string) (jobs.SweepResult, error) {
	return liftFenceOp.call(ctx, s.c, target{Shard: s.shard}, fence)
}

// Clear also removes the copies of the shard that other nodes have.
func (s shardStore) Clear(ctx context.Context, r jobs.ClearRequest) (jobs.ClearResult, error) {
	reply, err := clearOp.call(ctx, s.c, target{Shard: s.shard}, r)
	if reply.Shortfall.Cause != "" {
		reply.Shortfall.Cause = "in shard " + s.shard + ", " + reply.Shortfall.Cause
	}
	if err != nil || reply.Untouched {
		return reply.ClearResult, err
	}
	grace := directory.LeaseTime // a node that is only restarting should not fail the job
	if r.Failing {
		grace = 0
	}
	absent, err := s.c.discardCopies(ctx, discardRequest{s.shard, reply.Grant}, grace)
	if len(absent) > 0 {
		cause := fmt.Sprintf("copies may remain on nodes that are down: %s. Start each, or wipe its data folder and run %q",
			strings.Join(absent, ", "), "tierq cluster remove NODE")
		reply.Shortfall = cmp.Or(reply.Shortfall, index.Shortfall{Code: string(fault.Unavailable), Cause: cause})
	}
	return reply.ClearResult, err
}

// discardCopies returns once no live node has a copy of the shard from before its erasure, and lists the nodes that were
// still down after grace. It retries for a while, since after an error its caller clears the whole shard again.
func (c *Cluster) discardCopies(ctx context.Context, e discardRequest, grace time.Duration) (absent []string, err error) {
	if err := c.syncDirectory(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	nodes, start := c.dir.Nodes(), time.Now()
	absent, err = fanOut(len(nodes), func(i int) (string, error) {
		for name := nodes[i]; slices.Contains(c.dir.Nodes(), name); {
			moved := c.dir.PlacementChanged()
			_, err := discardOp.callNode(ctx, c, name, e)
			switch {
			case err == nil:
				return "", nil
			case c.dir.Member(name).Lease == 0 && time.Since(start) >= grace:
				return name, nil
			case !await.Pause(ctx, 100*time.Millisecond, moved):
				return "", unavailable("node "+name+" has yet to remove its copy of shard "+e.Shard, errors.Join(err, errors.Unwrap(err)))
			}
		}
		return "", nil
	})
	return slices.DeleteFunc(absent, func(name string) bool { return name == "" }), err
}
