package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

// These records are stored by package index, which the APIs may not import.
type (
	// Job is long work on a queue, with all that is needed to resume it.
	Job = index.Job
	// State is how far a job has got.
	State = index.JobState
	// Left is the messages that a job has skipped for one reason.
	Left = index.Left
)

// The states of a job.
const (
	Running   = index.JobRunning
	Done      = index.JobDone
	Failed    = index.JobFailed
	Cancelled = index.JobCancelled
)

// The kinds of job.
const (
	KindRedrive  = "redrive"
	KindReplay   = "replay"
	KindErase    = "erase"
	KindDeletion = "deletion"
	KindEncrypt  = "encrypt"
)

// NewID returns a job id that sorts after earlier ones.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// NotFound is the error for an unknown job id.
func NotFound(id string) error { return fault.New(fault.NoJob, "there is no job %.100q", id) }

// StillRunning refuses a job because an earlier one has its queue.
func StillRunning(earlier Job) error {
	return fault.New(fault.Conflict,
		"job %s is still running on this queue or its dead-letter queue: wait for it, or cancel it", earlier.ID)
}

// ErasureMustFinish refuses an action that would stop an erasure.
func ErasureMustFinish(j Job) error {
	if j.Kind == KindEncrypt {
		return fault.New(fault.Conflict, "job %s stops only if encryption is turned off again: wait for it", j.ID)
	}
	return fault.New(fault.Conflict, "job %s is an erasure, which cannot be stopped: wait for it", j.ID)
}

// Ended returns the final record of a job. The cause is nil if the job ran to its end.
func Ended(j Job, now message.Time, cause error) Job {
	if cause == nil && !remainingOf(j).Pattern().Empty() && !j.Selection.Counted {
		j.Total = handled(j) // until now it was all the messages to look through
	}
	j.EndedAt, j.Erasure, j.Replay, j.Selection = now, nil, nil, nil
	if cause == nil {
		cause = leftError(j.Left)
	}
	switch {
	case cause == nil:
		j.State = Done
	case errors.Is(cause, context.Canceled):
		j.State = Cancelled
	default:
		j.State, j.Error, j.ErrorCode = Failed, cause.Error(), string(fault.CodeOf(cause))
	}
	return j
}

// Merge combines the records that the partitions of a queue have for each job, and returns the jobs newest first.
func Merge(parts []Job) (merged []Job) {
	precedence := []State{Running, Failed, Cancelled, Done} // the job has the first of these that any partition has
	slices.SortFunc(parts, func(a, b Job) int {
		return cmp.Or(cmp.Compare(b.ID, a.ID), slices.Index(precedence, a.State)-slices.Index(precedence, b.State))
	})
	for _, part := range parts {
		if len(merged) == 0 || merged[len(merged)-1].ID != part.ID {
			merged = append(merged, part)
		} else {
			addPart(&merged[len(merged)-1], part)
		}
	}
	return merged
}

func addPart(j *Job, part Job) {
	j.Rate, j.Done, j.Total = j.Rate+part.Rate, j.Done+part.Done, j.Total+part.Total
	j.StartedAt, j.Waiting = min(j.StartedAt, part.StartedAt), cmp.Or(j.Waiting, part.Waiting)
	if j.State != Running {
		j.EndedAt = max(j.EndedAt, part.EndedAt)
	}
	for _, l := range part.Left {
		j.Left = addLeft(j.Left, l)
	}
	if fault.Code(j.ErrorCode) != fault.Incomplete {
		return
	}
	if j.Error = DescribeLeft(j.Left); part.State == Failed && fault.Code(part.ErrorCode) != fault.Incomplete {
		j.Error, j.ErrorCode = part.Error, part.ErrorCode // this partition stopped early, which matters more
	}
}
