package broker

import (
	"context"
	"fmt"

	"github.com/tierq/tierq/message"
)

// A jobStep does the next part of a job, about limit messages of it, given the job as it stands.
// It records its progress with advanceJob. After an error that is passing, it is called again.
type jobStep func(ctx context.Context, j Job, limit int) (more bool, err error)

// stepOf is the one place that knows every kind of job.
func (q *Queue) stepOf(kind string) jobStep {
	steps := map[string]jobStep{
		RedriveJob: q.redriveSome,
		EraseJob:   q.eraseSome,
		ReplayJob:  q.replaySome,
	}
	if step, ok := steps[kind]; ok {
		return step
	}
	return func(context.Context, Job, int) (bool, error) {
		return false, fmt.Errorf("a job of kind %q: %w", kind, message.ErrNewerFormat)
	}
}
