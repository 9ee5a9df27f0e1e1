package client

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/tierq/tierq/internal/wire"
)

// RedriveOptions say which messages move, where to and how fast. The zero value moves all back at once.
type RedriveOptions struct {
	Into string  `json:"into,omitzero"` // empty: each message's origin
	Rate int     `json:"rate,omitzero"` // messages a second; zero: unlimited
	Only *Filter `json:"only,omitzero"` // nil: every ready message; the zero Filter is refused
}

// Redrive starts moving this queue's dead letters out again, and returns the job's id.
func (q *Queue) Redrive(ctx context.Context, options RedriveOptions) (string, error) {
	if options.Only != nil && *options.Only == (Filter{}) {
		return "", errInvalid("the filter in Only is empty: select something, or leave it nil to move every message")
	}
	filter, err := cmp.Or(options.Only, new(Filter)).toWire()
	if err != nil {
		return "", err
	}
	return q.startJob(ctx, "/redrives", wire.RedriveRequest{Filter: filter, Into: options.Into, Rate: options.Rate})
}

// Replay starts copying messages into a queue, which may be this one, at up
// to rate a second (0: unlimited). It returns the job's id.
func (q *store) Replay(ctx context.Context, into string, f Filter, rate int) (jobID string, err error) {
	filter, err := f.toWire()
	if err != nil {
		return "", err
	}
	return q.startJob(ctx, "/replays", wire.ReplayRequest{Filter: filter, Into: into, Rate: rate})
}

// CountReplay is how many messages Replay would copy. It changes nothing.
func (q *store) CountReplay(ctx context.Context, into string, f Filter) (int64, error) {
	filter, err := f.toWire()
	if err != nil {
		return 0, err
	}
	count, err := fetch[wire.ReplayCount](ctx, q.client, http.MethodPost, q.path+"/replays", wire.ReplayRequest{Filter: filter, Into: into, DryRun: true})
	return count.Messages, err
}

// DeleteMessages starts deleting the messages that f selects, at up to rate a second (0: unlimited), and returns the job's id.
// It leaves the history unless f.State is "acknowledged". The zero Filter is refused.
func (q *Queue) DeleteMessages(ctx context.Context, f Filter, rate int) (jobID string, err error) {
	filter, err := f.toWire()
	if err != nil {
		return "", err
	}
	return q.startJob(ctx, "/deletions", wire.DeletionRequest{Filter: filter, Rate: rate})
}

// CountOptions say what to count.
type CountOptions struct {
	Filter
	For      string                     // "redrive", "replay", "deletion" or "export": count what that would take
	Progress func(scanned, total int64) // if not nil, it is called after each part of the count
}

// Count is how many messages a filter selects.
type Count struct {
	Messages int64
	Through  string // as a Filter's Through, it keeps an action to these messages
}

// Count counts the messages that were sent before it began, in as many calls as that takes. It changes nothing.
func (q *store) Count(ctx context.Context, options CountOptions) (count Count, err error) {
	request := wire.CountRequest{For: options.For}
	if request.Filter, err = options.toWire(); err != nil {
		return Count{}, err
	}
	for more := true; more; more = request.Cursor != "" {
		part, err := fetch[wire.CountReply](ctx, q.client, http.MethodPost, q.path+"/counts", request)
		if err != nil {
			return Count{}, err
		}
		if options.Progress != nil {
			options.Progress(part.Progress.Scanned, part.Progress.Total)
		}
		count, request.Cursor = Count{count.Messages + part.Count, part.Through}, part.Cursor
	}
	return count, nil
}

// EraseRequest names the messages to erase: by their IDs, or else by their Group.
type EraseRequest = wire.EraseRequest

// Erase permanently erases messages. It returns the id of a job that is done once no store holds their bytes.
func (q *store) Erase(ctx context.Context, request EraseRequest) (string, error) {
	return q.startJob(ctx, "/erasures", request)
}

func (q *store) startJob(ctx context.Context, path string, request any) (jobID string, err error) {
	started, err := fetch[wire.JobStarted](ctx, q.client, http.MethodPost, q.path+path, request)
	return started.Job, err
}

// Jobs lists the latest jobs, newest first.
func (c *Client) Jobs(ctx context.Context) ([]Job, error) {
	list, err := fetch[wire.JobList](ctx, c, http.MethodGet, "/v1/jobs", nil)
	return list.Jobs, err
}

// Job describes one job.
func (c *Client) Job(ctx context.Context, id string) (job Job, err error) {
	return fetch[Job](ctx, c, http.MethodGet, "/v1/jobs/"+url.PathEscape(id), nil)
}

// CancelJob stops a job if it is running.
func (c *Client) CancelJob(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, "/v1/jobs/"+url.PathEscape(id), nil, nil)
}
