package cluster

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/cluster/directory"
)

// A redrive, a replay or a deletion of a queue is a job on each of its partitions, all with the same id.

var (
	redriveOp = newQueueOp("redrive", once, (*broker.Queue).Redrive)
	replayOp  = newQueueOp("replay", once, (*broker.Queue).Replay)
	countOp   = newQueueOp("count", repeatable|untimed, (*broker.Queue).CountReplay)

	removeSelectedOp = newQueueOp("remove-selected", once, (*broker.Queue).RemoveSelected)
	countSelectedOp  = newQueueOp("count-selected", repeatable, (*broker.Queue).Count)
)

func (h handle) Redrive(ctx context.Context, r jobs.RedriveRequest) (jobs.Job, error) {
	return h.startJob(ctx, r.Rate, func(t target, id string, rate int) (jobs.Job, error) {
		return redriveOp.call(ctx, h.c, t, jobs.RedriveRequest{Filter: r.Filter, Into: r.Into, IntoID: r.IntoID, Rate: rate, Job: id})
	})
}

func (h handle) Replay(ctx context.Context, r jobs.ReplayRequest) (jobs.Job, error) {
	// Bound the range, or a late partition would copy the others' copies. A count has done so already.
	if r.Into == h.record.Name && h.parts() > 1 && r.Through == nil {
		newest, err := h.newest(ctx, scan.Filter{From: r.From, To: r.To, Group: r.Group, State: r.State})
		if err != nil {
			return jobs.Job{}, err
		}
		if newest != nil {
			r.To = newest.SentAt + 1
		}
	}
	return h.startJob(ctx, r.Rate, func(t target, id string, rate int) (jobs.Job, error) {
		return replayOp.call(ctx, h.c, t, jobs.ReplayRequest{Filter: r.Filter, Into: r.Into, IntoID: r.IntoID, Rate: rate, Job: id})
	})
}

func (h handle) RemoveSelected(ctx context.Context, r jobs.DeletionRequest) (jobs.Job, error) {
	return h.startJob(ctx, r.Rate, func(t target, id string, rate int) (jobs.Job, error) {
		return removeSelectedOp.call(ctx, h.c, t, jobs.DeletionRequest{Filter: r.Filter, Rate: rate, Job: id})
	})
}

func (h handle) Count(ctx context.Context, r jobs.CountRequest) (all jobs.Counted, err error) {
	parts, err := callPartitions(ctx, h, countSelectedOp, r)
	for _, part := range parts {
		all.Tallies = append(all.Tallies, part.Tallies...)
		all.Progress.Scanned += part.Progress.Scanned
		all.Progress.Total += part.Progress.Total
	}
	return all, err
}

func (h handle) CountReplay(ctx context.Context, r jobs.ReplayRequest) (int64, error) {
	counts, err := callPartitions(ctx, h, countOp, r)
	return sum(counts), err
}

// startJob starts a job on every partition, dividing the rate among them. If any refuses, it cancels the job on the others.
func (h handle) startJob(ctx context.Context, rate int, start func(t target, id string, rate int) (jobs.Job, error)) (jobs.Job, error) {
	id, n := jobs.NewID(), h.parts()
	if err := h.checkIdle(ctx); err != nil {
		return jobs.Job{}, err
	}
	started := make([]bool, n) // true also if the outcome is unknown
	parts, err := fanOut(n, func(i int) (jobs.Job, error) {
		own := rate
		if rate > 0 {
			own = max(1, (rate+i)/n)
		}
		j, err := start(h.part(i), id, own)
		started[i] = err == nil || fault.CodeOf(err) == fault.UnknownOutcome
		return j, err
	})
	if err == nil {
		return h.c.mergeJobs(parts)[0], nil
	}
	if n == 1 || !slices.Contains(started, true) {
		return jobs.Job{}, err
	}
	_, _ = fanOut(n, func(i int) ([]jobs.Job, error) { // where the cancellation fails, the job stays listed as running
		if !started[i] {
			return nil, nil
		}
		t := target{Shard: h.record.Parts[i].Shard}
		return jobsOp.call(context.WithoutCancel(ctx), h.c, t, jobQuery{Tenant: h.record.Tenant, ID: id, Cancel: true})
	})
	if fault.Retryable(err) {
		err = partialFailure("job "+id+" may have started on some partitions before it was cancelled", err)
	}
	return jobs.Job{}, err
}

// checkIdle refuses a new job while an earlier one runs on any partition. Each partition knows only its own jobs.
func (h handle) checkIdle(ctx context.Context) error {
	running, err := h.runningJobs(ctx, false)
	if len(running) > 0 {
		return jobs.StillRunning(running[0])
	}
	return err
}

// runningJobs lists the running jobs of the queue, and the erasures that have it as their dead-letter queue.
func (h handle) runningJobs(ctx context.Context, noRetry bool) ([]jobs.Job, error) {
	var shards []string
	for _, part := range h.record.Parts {
		shards = append(shards, part.Shard)
	}
	for _, source := range h.c.dir.Queues(h.record.Tenant, "", "", math.MaxInt) {
		if source.Settings.DeadLetter.Queue == h.record.Name {
			shards = append(shards, source.Parts[0].Shard) // an erasure runs on its queue's first partition
		}
	}
	shards = slices.Compact(slices.Sorted(slices.Values(shards)))
	lists, err := fanOut(len(shards), func(i int) ([]jobs.Job, error) {
		return jobsOp.call(ctx, h.c, target{Shard: shards[i], noRetry: noRetry}, jobQuery{Tenant: h.record.Tenant})
	})
	return slices.DeleteFunc(slices.Concat(lists...), func(j jobs.Job) bool {
		concerned := h.record.PartOf(j.QueueID) >= 0 || j.Erasure != nil && j.Erasure.DeadLetterQueue == h.Ref()
		return j.State != jobs.Running || j.Kind == jobs.KindEncrypt || !concerned
	}), err
}

type jobQuery struct {
	Tenant string
	ID     string // empty: all
	Cancel bool
	Forget bool
}

var jobsOp = newShardOp("jobs", repeatable, func(ctx context.Context, v shardCall, q jobQuery) ([]jobs.Job, error) {
	manager := v.broker.JobManager()
	find := manager.Job
	switch {
	case q.Forget:
		return nil, manager.ForgetJobs(ctx, q.Tenant)
	case q.ID == "":
		return manager.Jobs(ctx, q.Tenant)
	case q.Cancel:
		find = manager.CancelJob
	}
	j, err := find(ctx, q.Tenant, q.ID)
	if fault.CodeOf(err) == fault.NoJob {
		return nil, nil
	}
	return []jobs.Job{j}, err
})

// queryJobs asks every shard, since a job outlives its queue.
func (c *Cluster) queryJobs(ctx context.Context, q jobQuery) ([]jobs.Job, error) {
	shards := c.dir.Shards()
	lists, err := fanOut(len(shards), func(i int) ([]jobs.Job, error) { return jobsOp.call(ctx, c, target{Shard: shards[i].Name}, q) })
	if err != nil {
		return nil, err
	}
	return c.mergeJobs(slices.Concat(lists...)), nil
}

// mergeJobs combines the partitions' records of each job, and gives each the id of its whole queue.
func (c *Cluster) mergeJobs(parts []jobs.Job) []jobs.Job {
	merged := jobs.Merge(parts)
	for i := range merged {
		if record := c.record(queueOf(merged[i])); record != nil {
			merged[i].QueueID = record.Ref().ID
		}
	}
	return merged
}

func (c *Cluster) queryJob(ctx context.Context, q jobQuery) (jobs.Job, error) {
	if q.ID == "" {
		return jobs.Job{}, jobs.NotFound(q.ID)
	}
	found, err := c.queryJobs(ctx, q)
	if len(found) == 0 && err == nil {
		// A node that is cut off may not know yet that a shard has moved, and so may have asked an owner from before the job began.
		if _, err = c.update(ctx, func(*directory.Change) error { return nil }); err == nil {
			found, err = c.queryJobs(ctx, q)
		}
	}
	if len(found) == 0 {
		return jobs.Job{}, cmp.Or(err, jobs.NotFound(q.ID))
	}
	return found[0], nil
}

// Job returns one of a tenant's jobs.
func (c *Cluster) Job(ctx context.Context, tenant, id string) (jobs.Job, error) {
	return c.queryJob(ctx, jobQuery{Tenant: tenant, ID: id})
}

// CancelJob stops a job on every partition.
func (c *Cluster) CancelJob(ctx context.Context, tenant, id string) (jobs.Job, error) {
	return c.queryJob(ctx, jobQuery{Tenant: tenant, ID: id, Cancel: true})
}

// Jobs lists a tenant's jobs, newest first.
func (c *Cluster) Jobs(ctx context.Context, tenant string) ([]jobs.Job, error) {
	return c.queryJobs(ctx, jobQuery{Tenant: tenant})
}

// ForgetJobs drops a tenant's finished jobs.
func (c *Cluster) ForgetJobs(ctx context.Context, tenant string) error {
	_, err := c.queryJobs(ctx, jobQuery{Tenant: tenant, Forget: true})
	return err
}
