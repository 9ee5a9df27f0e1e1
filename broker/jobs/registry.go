package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

// Registry has the record of every job, and tracks which records the next checkpoint must write.
type Registry struct {
	mu      sync.Mutex // guards the rest
	byID    map[string]Job
	waiting map[string]string // by id, why the last step of a running job failed
	dirty   []string
	changed chan struct{} // closed at the next change; nil while nobody waits
}

// Put stores the records of jobs. If commit is not nil, it runs in the same critical section and must add the records to
// the journal. A checkpoint then never has progress that is in no commit, and never misses progress that is in one.
func (r *Registry) Put(commit func(), jobs ...Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byID == nil {
		r.byID = map[string]Job{}
	}
	for _, j := range jobs {
		if r.byID[j.ID] = j; !slices.Contains(r.dirty, j.ID) {
			r.dirty = append(r.dirty, j.ID)
		}
	}
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
	if commit != nil {
		commit()
	}
}

// RunningOn returns the running job that has a queue to itself, if any. An erasure has its dead-letter queue as well as its own.
func (r *Registry) RunningOn(queues ...message.QueueID) (Job, bool) {
	running := slices.DeleteFunc(r.AllRunningOn(queues...), func(j Job) bool { return j.Kind == KindEncrypt })
	if len(running) == 0 {
		return Job{}, false
	}
	return running[0], true
}

// AllRunningOn is RunningOn that also lists encryptions, which run beside other jobs.
func (r *Registry) AllRunningOn(queues ...message.QueueID) []Job {
	return r.list(func(j Job) bool {
		return j.State == Running && slices.ContainsFunc(queuesOf(j), func(id message.QueueID) bool { return slices.Contains(queues, id) })
	})
}

func queuesOf(j Job) []message.QueueID {
	if j.Erasure != nil && j.Erasure.DeadLetters != 0 {
		return []message.QueueID{j.QueueID, j.Erasure.DeadLetters}
	}
	return []message.QueueID{j.QueueID}
}

func (r *Registry) get(id string) (Job, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j, ok := r.byID[id]
	return j, ok
}

// setWaiting records the retryable error that holds a job up. Any other result clears it.
func (r *Registry) setWaiting(id string, result error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting == nil {
		r.waiting = map[string]string{}
	}
	delete(r.waiting, id)
	if cause, ok := errors.AsType[*fault.Error](result); ok && fault.Retryable(cause) {
		r.waiting[id] = cause.Detail
	}
}

// report adds to a job's record what is never stored.
func (r *Registry) report(j Job) Job {
	r.mu.Lock()
	defer r.mu.Unlock()
	if j.State == Running {
		j.Waiting = r.waiting[j.ID]
	}
	return j
}

// await returns a job's record once reached is true of it, or as it stands when ctx ends.
func (r *Registry) await(ctx context.Context, id string, reached func(Job) bool) Job {
	for {
		r.mu.Lock()
		if r.changed == nil {
			r.changed = make(chan struct{})
		}
		j, changed := r.byID[id], r.changed
		r.mu.Unlock()
		if reached(j) || ctx.Err() != nil {
			return j
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// list returns the jobs that match, newest first.
func (r *Registry) list(match func(Job) bool) (list []Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, j := range r.byID {
		if match(j) {
			list = append(list, j)
		}
	}
	slices.SortFunc(list, func(a, b Job) int { return cmp.Compare(b.ID, a.ID) })
	return list
}

// prune drops a tenant's finished jobs, except for the newest keep.
func (r *Registry) prune(tenant string, keep int) {
	finished := r.list(func(j Job) bool { return j.Tenant == tenant && j.State != Running })
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, j := range finished[min(len(finished), keep):] {
		delete(r.byID, j.ID)
		r.dirty = append(r.dirty, j.ID)
	}
}

// Snapshot adds the changed records to a checkpoint, and returns their ids.
func (r *Registry) Snapshot(cp *index.Checkpoint) (ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ids, r.dirty = r.dirty, nil
	for _, id := range ids {
		if j, ok := r.byID[id]; ok {
			cp.PutJob(j)
		} else {
			cp.DeleteJob(id)
		}
	}
	return ids
}

// MarkDirty takes back the ids from a Snapshot whose checkpoint could not be written.
func (r *Registry) MarkDirty(ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dirty = append(r.dirty, ids...)
}
