package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// An erasure has two stages. It first ends its messages in every queue, and then clears their bytes from every store.
// This file coordinates the stages, in the same way for one node and for a cluster. LocalStore does the work in each store.

// EraseRequest names messages by their ids, or else by their group.
type EraseRequest struct {
	IDs    []message.ID
	Group  string
	Prefix string // a copy in a queue whose name lacks this prefix stays, and fails the job
}

// Store is the queues and tiers of one broker. A single node has one store. Every method can be repeated.
type Store interface {
	// Name identifies the store in the job's record.
	Name() string
	// Sweep raises the request's fence, and takes one bounded step through the tenant's queues to end the selected messages.
	Sweep(ctx context.Context, request SweepRequest) (SweepResult, error)
	// FlushOutboxes returns once all that the tenant's outboxes held has arrived.
	FlushOutboxes(ctx context.Context, tenant string) error
	// LiftFence removes a fence, and reports what it has ended. The stamp is empty if the store has no such fence.
	LiftFence(ctx context.Context, fence string) (SweepResult, error)
	// Clear removes the bytes of messages that have ended.
	Clear(ctx context.Context, request ClearRequest) (ClearResult, error)
}

// Erase ends messages, whatever their state and whichever queue has them now, along with their replayed copies.
// Its job is done once no store holds their bytes. Messages that are sent later are not affected.
func (r Runner) Erase(ctx context.Context, request EraseRequest) (Job, error) {
	if err := CheckErasable(r.q.Ref(), r.q.Settings()); err != nil {
		return Job{}, err
	}
	catalog := r.m.config.Catalog
	e, err := PlanErasure(ctx, request, []Partition{r}, func(id message.QueueID) Partition {
		if issuer := catalog.ByID(id); issuer != nil {
			return r.m.Runner(issuer)
		}
		return nil
	})
	if err != nil {
		return Job{}, err
	}
	if dead := catalog.Destination(r.q.Ref().Tenant, r.q.Settings().DeadLetter.Queue); dead != nil {
		e.DeadLetters = dead.Ref().ID
	}
	return r.StartErasure(ctx, NewID(), e)
}

// StartErasure starts a planned erasure, unless a job with that id exists already.
// It returns the job once its messages have ended, or as it stands after ten seconds.
func (r Runner) StartErasure(ctx context.Context, id string, e index.Erasure) (Job, error) {
	if _, started := r.m.Registry.get(id); !started {
		if j, err := r.start(ctx, Job{ID: id, Kind: KindErase, Erasure: &e}, func(*Job, *queue.Queue) {}); err != nil {
			return j, err
		}
	}
	waiting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	j := r.m.Registry.await(waiting, id, func(j Job) bool { return j.Erasure == nil || j.Erasure.Stage == index.ClearingStores })
	return j, r.m.config.Journal.Flush(ctx)
}

// An eraser takes one step of an erasure. Every step can be repeated.
type eraser struct {
	Runner
	job      Job
	progress index.Erasure
}

func (r Runner) eraseStep(ctx context.Context, j Job) (more bool, err error) {
	e := eraser{Runner: r, job: j, progress: *j.Erasure}
	if len(e.progress.Parts) == 0 { // the record is from a version that had no parts
		e.progress.Parts = []index.ErasurePart{{Queue: j.QueueID, Seqs: e.progress.Seqs, Below: j.Below}}
	}
	if e.progress.Stage != index.ClearingStores {
		more, err = true, e.endMessages(ctx)
	} else if more, err = e.clearNextStore(ctx); err == nil && !more {
		return false, e.outcome()
	}
	return more, keepTrying("the erasure", err)
}

// keepTrying has the runner repeat a failed step of a job that must not give up, unless the job or its queue has gone.
func keepTrying(job string, err error) error {
	if err == nil || fault.Retryable(err) || errors.Is(err, fault.ErrDeleted) || errors.Is(err, errJobEnded) {
		return err
	}
	return retryLater(job+" waits: "+err.Error(), errors.Unwrap(err))
}

// retryLater returns an error that makes the runner repeat the step.
func retryLater(why string, cause error) error { return fault.Transient(fault.Unavailable, why, cause) }

func (e *eraser) endMessages(ctx context.Context) error {
	if err := e.follow(ctx); err != nil { // finishes what an interrupted step has left
		return err
	}
	if err := e.endEverywhere(ctx, Selector{Group: e.progress.Group, Parts: e.progress.Parts}); err != nil {
		return err
	}
	e.progress.Stage, e.progress.Group = index.ClearingStores, ""
	return e.save(ctx, 0)
}

// follow ends, by their ids, the group's messages that were first sent to another queue.
// Copies that were made there carry no id of this queue, so the search by group cannot find them.
func (e *eraser) follow(ctx context.Context) error {
	if len(e.progress.Following) == 0 {
		return nil
	}
	parts := partsOf(e.progress.Following)
	for i := range parts {
		parts[i].Aliased = allAliased(e.progress.Parts)
	}
	if err := e.endEverywhere(ctx, Selector{Parts: parts}); err != nil {
		return err
	}
	e.progress.Following = nil
	return e.save(ctx, 0)
}

// endEverywhere ends the selected messages, and cannot miss one that moves between queues meanwhile:
//
//  1. Each store raises a fence, which ends selected messages as they arrive, and then sweeps its queues.
//  2. Each store flushes its outboxes. No selected message can have entered one since that store's sweep.
//  3. Each store lifts its fence. If a fence has not stood throughout, as after a restart, all of this is repeated.
func (e *eraser) endEverywhere(ctx context.Context, selector Selector) error {
	request := SweepRequest{Fence: NewID(), Job: e.job.ID, Tenant: e.job.Tenant, Prefix: e.progress.Prefix, Selector: selector}
	stores, err := e.m.config.Router.Stores(ctx, e.job)
	if err != nil {
		return err
	}
	stamps := make([]string, len(stores))
	for i, store := range stores {
		if stamps[i], err = e.sweep(ctx, store, request); err != nil {
			return err
		}
	}
	for _, store := range stores {
		if err := store.FlushOutboxes(ctx, e.job.Tenant); err != nil {
			return err
		}
	}
	stood := true
	for i, store := range stores {
		result, err := store.LiftFence(ctx, request.Fence)
		if err == nil {
			err = e.saveResult(ctx, result)
		}
		if err != nil {
			return err
		}
		stood = stood && result.Stamp == stamps[i]
	}
	if now, err := e.m.config.Router.Stores(ctx, e.job); err != nil || !stood || len(now) != len(stores) {
		return cmp.Or(err, retryLater("a store has changed hands, so the search starts again", nil))
	}
	return nil
}

// sweep takes a store through a whole sweep. It returns the stamp that the store's fence had when the sweep began.
func (e *eraser) sweep(ctx context.Context, store Store, request SweepRequest) (stamp string, err error) {
	for {
		result, err := store.Sweep(ctx, request)
		if err == nil {
			err = e.saveResult(ctx, result)
		}
		if err == nil && len(result.Follow) > 0 {
			err = e.follow(ctx)
		}
		if stamp = cmp.Or(stamp, result.Stamp); err != nil || result.Next == nil {
			return stamp, err
		}
		request.From = *result.Next
	}
}

// saveResult adds what a store has reported to the job's record. An empty report costs no commit.
func (e *eraser) saveResult(ctx context.Context, result SweepResult) error {
	if result.Ended == 0 && len(result.Follow) == 0 && result.Unread == "" && !result.Outside {
		return nil
	}
	if e.progress.Unread = cmp.Or(e.progress.Unread, result.Unread); len(result.Follow) > 0 {
		e.progress.Following = result.Follow
	}
	if result.Outside {
		e.progress.Shortfall = index.Shortfall{
			Code:  string(fault.Conflict),
			Cause: "a queue outside this key's prefix has the messages, or copies of them, so a key with a wider prefix is needed",
		}
	}
	return e.save(ctx, result.Ended)
}

func (e *eraser) save(ctx context.Context, ended int) error {
	progress := e.progress
	return e.update(ctx, e.job.ID, func(j *Job) {
		j.Erasure = &progress
		addDone(j, ended)
	})
}

// clearNextStore clears one store, and reports whether others remain.
func (e *eraser) clearNextStore(ctx context.Context) (more bool, err error) {
	p := &e.progress
	stores, err := e.m.config.Router.Stores(ctx, e.job)
	stores = slices.DeleteFunc(stores, func(s Store) bool { return slices.Contains(p.Cleared, s.Name()) })
	if err != nil || len(stores) == 0 {
		return false, err
	}
	request := ClearRequest{Job: e.job.ID, Tenant: e.job.Tenant, Home: e.job.QueueID, Parts: p.Parts, Failing: p.Shortfall.Cause != ""}
	result, err := stores[0].Clear(ctx, request)
	if err != nil {
		return true, err
	}
	p.Cleared, p.Shortfall = append(slices.Clone(p.Cleared), stores[0].Name()), cmp.Or(p.Shortfall, result.Shortfall)
	if len(stores) == 1 { // the job's end, which comes next, records this
		return false, nil
	}
	return true, e.save(ctx, 0)
}

// outcome is the error, if any, of an erasure that has done all that it can.
func (e *eraser) outcome() error {
	s := e.progress.Shortfall
	if e.progress.Unread != "" && fault.Code(s.Code) != fault.Unavailable {
		s = index.Shortfall{Code: string(fault.Damaged), Cause: e.progress.Unread}
	}
	if s.Cause == "" {
		return nil
	}
	if e.job.Kind == KindEncrypt {
		return fault.New(fault.Code(s.Code), "plain bytes may remain: %s. Put that right, then turn encryption off and on again", s.Cause)
	}
	return fault.New(fault.Code(s.Code), "the erasure is incomplete: %s. Put that right, then erase again", s.Cause)
}
