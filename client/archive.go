package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/tierq/tierq/internal/wire"
)

type (
	// Archive has the cold tier's Days, oldest first.
	Archive = wire.Archive
	// ArchiveDay counts the Segments, Messages and Bytes that were sent on one UTC Date.
	ArchiveDay = wire.ArchiveDay
)

// ArchiveOptions say whose archive to sum. The zero value means all the queues that the client may see.
type ArchiveOptions struct {
	Queue      string
	AllTenants bool // for the operator; not with Queue
}

// Archive sums the cold tier by date.
func (c *Client) Archive(ctx context.Context, o ArchiveOptions) (archive Archive, err error) {
	query := url.Values{}
	if o.Queue != "" {
		query.Set("queue", o.Queue)
	}
	if o.AllTenants {
		query.Set("scope", "server")
	}
	err = c.do(ctx, http.MethodGet, "/v1/archive?"+query.Encode(), nil, &archive)
	return archive, err
}
