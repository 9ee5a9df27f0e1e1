package client

import (
	"context"
	"net/http"

	"github.com/tierq/tierq/internal/wire"
)

// Group is a group's share of the messages that a queue has yet to finish.
type Group = wire.Group

// Groups lists up to limit (0: 20) of the groups with the most unfinished messages, deepest first. Its time grows with the backlog.
func (q *Queue) Groups(ctx context.Context, limit int) ([]Group, error) {
	path := q.path + "/groups?" + encodeQuery(map[string]string{"limit": formatCount(limit)})
	var list wire.GroupList // unlike other reads it has no timeout, since it may take long
	err := q.client.retry(ctx, &call{method: http.MethodGet, path: path, codec: wire.JSON{}, repeatable: true, maxTries: managementTries}, &list)
	return list.Groups, err
}

// PauseGroup stops the deliveries of one group. Sends go on.
func (q *Queue) PauseGroup(ctx context.Context, group string) error {
	return q.client.do(ctx, http.MethodPost, q.path+"/groups/pause", wire.GroupRequest{Group: wire.Criterion(group)}, nil)
}

// ResumeGroup undoes PauseGroup.
func (q *Queue) ResumeGroup(ctx context.Context, group string) error {
	return q.client.do(ctx, http.MethodPost, q.path+"/groups/resume", wire.GroupRequest{Group: wire.Criterion(group)}, nil)
}

// PurgeGroup starts deleting the unfinished messages of one group, and returns the job's id.
func (q *Queue) PurgeGroup(ctx context.Context, group string) (jobID string, err error) {
	return q.startJob(ctx, "/groups/purge", wire.GroupRequest{Group: wire.Criterion(group)})
}

// ResumeAll resumes every paused queue that the key may administer, and returns how many there were.
// For the operator that is in every tenant, unless Options.Tenant names one. Paused groups stay paused.
func (c *Client) ResumeAll(ctx context.Context) (int64, error) {
	reply, err := fetch[wire.ResumeReply](ctx, c, http.MethodPost, "/v1/resume", nil)
	return reply.Resumed, err
}
