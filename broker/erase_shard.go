package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

// In a cluster, the job of a queue's first partition leads an erasure. Each of its steps can be repeated:
//
//  1. It ends its own messages, and has a job with the same id do so on each other partition.
//  2. Each of them empties its shard's outboxes. Every dead letter has then arrived, and no more can set out.
//  3. It searches the dead-letter queue's partitions.
//  4. It clears every shard that had a copy.
//
// The start is thus one commit, and the job cannot be done before all of its parts are.

// Erasing is the work that a leading job has done in other shards. An error with the code NoQueue is final.
type Erasing interface {
	// EndOthers has the other partitions JoinErasure, and returns their jobs.
	EndOthers(ctx context.Context, j Job) ([]Job, error)
	// SearchDeadLetters has the last partition that is still unsearched EndDeadLetters.
	SearchDeadLetters(ctx context.Context, e index.Erasure) (Search, error)
	// ClearNext has one more shard Clear, and sees to every live node's copy of it. It gives no name if none is left.
	ClearNext(ctx context.Context, j Job) (shard string, s index.Shortfall, err error)
}

// JoinErasure starts this partition's job in an erasure, unless it has it already, and waits as Erase does.
func (q *Queue) JoinErasure(ctx context.Context, id string, e index.Erasure) (Job, error) {
	if _, started := q.b.jobs.get(id); !started {
		if j, err := q.startJob(ctx, Job{ID: id, Kind: EraseJob, Erasure: &e}, q.endListed); err != nil {
			return j, err
		}
	}
	return q.awaitEnding(ctx, id)
}

// eraseAcross is a step of an erasure that has ended this partition's own messages.
func (q *Queue) eraseAcross(ctx context.Context, j Job) (more bool, err error) {
	e, elsewhere := *j.Erasure, q.b.config.Shard.Elsewhere
	var found Search
	switch {
	case len(e.Parts) == 0: // runJob sees to the outboxes
		return false, verdict(e, index.Shortfall{})
	case e.Stage == index.EndingMessages:
		var missed bool
		if missed, err = q.endEverywhere(ctx, j); !missed {
			e.Unsearched = 0
		}
		e.Stage, e.Next, e.Below = index.EndingDeadLetters, 0, 0
	case e.Stage == index.EndingDeadLetters:
		found, err = elsewhere.SearchDeadLetters(ctx, e)
		if e.Next, e.Below, e.Unread = found.Next, found.Below, cmp.Or(e.Unread, found.Unread); e.Next >= e.Below {
			e.Next, e.Below, e.Unsearched = 0, 0, e.Unsearched-1
		}
	default:
		var shard string
		var shortfall index.Shortfall
		if shard, shortfall, err = elsewhere.ClearNext(ctx, j); err == nil && shard == "" {
			return false, verdict(e, e.Shortfall)
		}
		e.Cleared, e.Shortfall = append(slices.Clone(e.Cleared), shard), cmp.Or(e.Shortfall, shortfall)
	}
	switch {
	case CodeOf(err) == NoQueue:
		return false, refuse(NoQueue, "the erasure is incomplete, since a queue was deleted meanwhile: %v", err)
	case err != nil:
		return false, waiting("the erasure waits for another part of the cluster: "+err.Error(), errors.Unwrap(err))
	case e.Unsearched == 0:
		e.Stage, e.Group = index.ClearingStores, ""
	}
	return true, q.do(ctx, func(_ message.Time, ch *change) error { return q.advanceErasure(j.ID, ch, e, found.Ended) })
}

// endEverywhere returns once the messages have ended in every partition, and their dead letters
// have arrived. It reports whether there can be any: what was still there had not been dead-lettered.
func (q *Queue) endEverywhere(ctx context.Context, j Job) (missed bool, err error) {
	others, err := q.b.config.Shard.Elsewhere.EndOthers(ctx, j)
	if err != nil {
		return false, err
	}
	left := -j.Done
	for _, part := range j.Erasure.Parts {
		left += int64(len(part.Seqs))
	}
	for _, other := range others {
		if left -= other.Done; other.State == JobRunning {
			return false, errors.New("another partition is still ending its messages")
		}
	}
	return j.Erasure.Group != "" || left > 0, q.b.awaitOutboxes(ctx, j.Tenant, "")
}

// Search is how far one step has got through a partition of a dead-letter queue.
type Search struct {
	Next, Below message.Seq
	Unread      string
	Ended       int
}

// EndDeadLetters takes one step of e's search in this partition. With no Below, it is the first.
func (q *Queue) EndDeadLetters(ctx context.Context, e index.Erasure) (found Search, err error) {
	if e.Below == 0 {
		q.mu.Lock()
		e.Below = q.state.NextSeq
		q.mu.Unlock()
	}
	err = q.endMatches(ctx, e, MaxBatch, deadLettersOf(e.Group, e.Parts...), func(_ *change, e index.Erasure, ended int) error {
		found = Search{Next: e.Next, Below: e.Below, Unread: e.Unread, Ended: ended}
		return nil
	})
	if err != nil {
		return found, err
	}
	return found, q.b.Confirm(ctx) // a former owner would have missed what came later
}

// Clearing is one shard's share of an erasure's bytes.
type Clearing struct {
	Job, Tenant string
	Reach       map[message.QueueID][]message.Seq // by partition; empty: every number
}

// Clear removes the bytes of finished messages from partitions, and from the outboxes that they may have gone through.
func (b *Broker) Clear(ctx context.Context, c Clearing) (index.Shortfall, error) {
	if err := b.awaitOutboxes(ctx, c.Tenant, ""); err != nil { // one may still keep what its target has taken
		return index.Shortfall{}, err
	}
	reach := map[message.QueueID]*message.Set{}
	for _, q := range b.catalog.all() {
		if seqs, listed := c.Reach[q.ref.ID]; listed || q.outbox != nil && q.ref.Tenant == c.Tenant {
			reach[q.ref.ID] = q.listedOrEvery(seqs)
		}
	}
	return b.clearStores(ctx, c.Job, reach)
}
