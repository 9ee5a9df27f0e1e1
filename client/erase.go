package client

import (
	"context"
	"net/http"

	"github.com/tierq/tierq/internal/wire"
)

// EraseRequest names the messages to erase: by their IDs, or else by their Group.
type EraseRequest = wire.EraseRequest

// Erase ends messages for good, and returns the id of a job that is done once no store holds their bytes.
func (q *Queue) Erase(ctx context.Context, request EraseRequest) (string, error) {
	var started wire.JobStarted
	err := q.client.do(ctx, http.MethodPost, q.path+"/erasures", request, &started)
	return started.Job, err
}
