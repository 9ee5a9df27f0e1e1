package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/placement"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
)

// broker/erase_shard.go has the steps of an erasure. This file carries them to the partitions and nodes.

type joining struct {
	Job     string
	Erasure index.Erasure
}

type cleared struct {
	Shortfall index.Shortfall
	Grant     int64 // of the owner that did it
}

type erasedCopy struct {
	Shard string
	Grant int64
}

var (
	planErasureOp = newShardOp("plan-erasure", repeatable, func(ctx context.Context, v visit, ids []message.ID) (index.ErasurePart, error) {
		return v.queue.PlanErasure(ctx, ids)
	})
	joinErasureOp = newShardOp("join-erasure", repeatable, func(ctx context.Context, v visit, j joining) (broker.Job, error) {
		ctx, cancel := v.untilHandover(ctx)
		defer cancel()
		return v.queue.JoinErasure(ctx, j.Job, j.Erasure)
	})
	endDeadLettersOp = newShardOp("end-dead-letters", repeatable, func(ctx context.Context, v visit, e index.Erasure) (broker.Search, error) {
		return v.queue.EndDeadLetters(ctx, e)
	})
	clearOp = newShardOp("clear", repeatable|lengthy, func(ctx context.Context, v visit, c broker.Clearing) (cleared, error) {
		ctx, cancel := v.untilHandover(ctx)
		defer cancel()
		shortfall, err := v.broker.Clear(ctx, c)
		return cleared{shortfall, v.grant}, err
	})
	discardOp *nodeOp[erasedCopy, none]
)

func init() { // not in the declaration, which would then depend on itself
	discardOp = newNodeOp("discard", func(_ context.Context, c *Cluster, e erasedCopy, _ broker.Memory) (none, error) {
		if c.dir.Shard(e.Shard).Name == "" {
			return none{}, errOutOfTouch
		}
		if err := c.shard(e.Shard).copy.discardErased(e.Grant); err != nil {
			return none{}, unavailable("the node cannot remove its copy of the shard", err)
		}
		return none{}, nil
	})
}

func (h handle) Erase(ctx context.Context, ids []message.ID, group string) (broker.Job, error) {
	if err := broker.CheckErasure(ids, group); err != nil {
		return broker.Job{}, err
	}
	shares := h.holders(ids, group)
	parts, err := each(len(shares), func(i int) (index.ErasurePart, error) {
		return planErasureOp.call(ctx, h.c, h.part(shares[i].part), shares[i].items)
	})
	if err == nil {
		err = h.checkIdle(ctx)
	}
	if err != nil {
		return broker.Job{}, err
	}
	e := erasureIn(h.Ref().ID, group, parts)
	e.Parts = parts
	if record := h.c.dir.Queue(h.record.Tenant, h.record.Settings.DeadLetter.Queue); record != nil {
		if err := (handle{h.c, record}).checkIdle(ctx); err != nil {
			return broker.Job{}, err
		}
		e.DeadLetterQueue, e.Unsearched = record.Ref(), len(record.Parts)
	}
	id := broker.NewJobID()
	j, err := joinErasureOp.call(context.WithoutCancel(ctx), h.c, h.part(0), joining{id, e})
	if broker.CodeOf(err) == broker.UnknownOutcome { // the audit log must have what may have started
		j = broker.Job{ID: id, StartedAt: h.c.Now()}
	}
	return j, err
}

// holders are the partitions that issued the ids, or that can hold the group. The first refuses an id of none.
func (h handle) holders(ids []message.ID, group string) (shares []share[message.ID]) {
	if group == "" {
		return divide(ids, func(id *message.ID) int { return max(0, h.record.PartOf(id.Queue)) })
	}
	for i := range h.parts() {
		if !h.record.Settings.FIFO || i == placement.Bucket(group, h.parts()) {
			shares = append(shares, share[message.ID]{part: i})
		}
	}
	return shares
}

// erasureIn is what one partition has to end.
func erasureIn(partition message.QueueID, group string, parts []index.ErasurePart) index.Erasure {
	e := index.Erasure{Group: group}
	for _, part := range parts {
		if part.Queue == partition && group != "" {
			e.Below = part.Below
		} else if part.Queue == partition {
			e.Seqs = part.Seqs
		}
	}
	return e
}

func (e elsewhere) handle(ref message.QueueRef) (handle, error) {
	if record := e.c.record(ref); record != nil {
		return handle{e.c, record}, nil
	}
	return handle{}, broker.NoSuchQueue(ref.Name)
}

func queueOf(j broker.Job) message.QueueRef {
	return message.QueueRef{ID: j.QueueID, Tenant: j.Tenant, Name: j.Queue}
}

func (e elsewhere) EndOthers(ctx context.Context, j broker.Job) ([]broker.Job, error) {
	h, err := e.handle(queueOf(j))
	if err != nil {
		return nil, err
	}
	others := slices.DeleteFunc(slices.Clone(j.Erasure.Parts), func(part index.ErasurePart) bool { return part.Queue == j.QueueID })
	return each(len(others), func(i int) (broker.Job, error) {
		id := others[i].Queue
		return joinErasureOp.call(ctx, e.c, h.part(h.record.PartOf(id)), joining{j.ID, erasureIn(id, j.Erasure.Group, others)})
	})
}

func (e elsewhere) SearchDeadLetters(ctx context.Context, erasure index.Erasure) (broker.Search, error) {
	dead, err := e.handle(erasure.DeadLetterQueue)
	if err != nil {
		return broker.Search{}, err
	}
	return endDeadLettersOp.call(ctx, e.c, dead.part(erasure.Unsearched-1), erasure)
}

func (e elsewhere) ClearNext(ctx context.Context, j broker.Job) (string, index.Shortfall, error) {
	r, err := e.reachOf(ctx, j)
	if err != nil {
		return "", index.Shortfall{}, err
	}
	for _, shard := range slices.Sorted(maps.Keys(r)) {
		if slices.Contains(j.Erasure.Cleared, shard) {
			continue
		}
		done, err := clearOp.call(ctx, e.c, target{Shard: shard}, broker.Clearing{Job: j.ID, Tenant: j.Tenant, Reach: r[shard]})
		if err == nil {
			err = e.c.discardCopies(ctx, erasedCopy{shard, done.Grant})
		}
		if done.Shortfall.Cause != "" {
			done.Shortfall.Cause = "in shard " + shard + ", " + done.Shortfall.Cause
		}
		return shard, done.Shortfall, err
	}
	return "", index.Shortfall{}, nil
}

// reach is the Reach of each shard's Clearing.
type reach map[string]map[message.QueueID][]message.Seq

// add takes every number if it is given none.
func (r reach) add(seqs []message.Seq, parts ...directory.Part) {
	for _, part := range parts {
		if r[part.Shard] == nil {
			r[part.Shard] = map[message.QueueID][]message.Seq{}
		}
		r[part.Shard][part.ID] = seqs
	}
}

// reachOf takes, as one node does, both sides of every link that a dead letter has crossed.
func (e elsewhere) reachOf(ctx context.Context, j broker.Job) (reach, error) {
	h, err := e.handle(queueOf(j))
	if err != nil {
		return nil, err
	}
	r := reach{h.record.Parts[0].Shard: nil} // for the job's own record
	for _, part := range j.Erasure.Parts {
		r.add(part.Seqs, h.record.Parts[h.record.PartOf(part.Queue)])
	}
	if ref := j.Erasure.DeadLetterQueue; ref.ID != 0 {
		dead, err := e.handle(ref)
		if err != nil {
			return nil, err
		}
		if info, err := h.Info(ctx); err != nil {
			return nil, err
		} else if info.Stats.Totals.DeadLettered > 0 {
			r.add(nil, slices.Concat(h.record.Parts, dead.record.Parts)...)
		}
	}
	for _, source := range h.sources() {
		if info, err := source.Info(ctx); err != nil && broker.CodeOf(err) != broker.NoQueue {
			return nil, err
		} else if info.Stats.Totals.DeadLettered > 0 {
			r.add(nil, source.record.Parts...)
		}
	}
	return r, nil
}

// discardCopies returns nil once every live node has no copy of the shard from before its erasure.
// It keeps asking for a while, since its caller would clear the shard all over again.
func (c *Cluster) discardCopies(ctx context.Context, e erasedCopy) error {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	if err := c.dir.Sync(ctx); err != nil { // or a node that has just joined could be left out
		return unavailable("etcd is not answering", err)
	}
	members := c.dir.Members()
	_, err := each(len(members), func(i int) (none, error) {
		for name := members[i].Name; c.dir.Member(name).Lease != 0; {
			moved := c.dir.Moved()
			_, err := discardOp.at(ctx, c, name, e)
			if err == nil {
				break
			}
			if !await.Pause(ctx, 100*time.Millisecond, moved) {
				return none{}, unavailable("node "+name+" has yet to remove its copy of shard "+e.Shard, errors.Join(err, errors.Unwrap(err)))
			}
		}
		return none{}, nil
	})
	return err
}
