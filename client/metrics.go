package client

import (
	"context"
	"net/http"

	"github.com/tierq/tierq/internal/wire"
)

type (
	// Overview has the caller's Totals and a page of Queues and, for the operator, Tenants and Server.
	Overview = wire.Overview
	// Figures sum up one or more queues: depth by state, oldest age, rates and Tiers.
	Figures = wire.Figures
	// QueueFigures is a queue's Name and Figures.
	QueueFigures = wire.QueueFigures
	// SubscriptionFigures are a subscription's Topic and Lag, and whether it seems Forgotten.
	SubscriptionFigures = wire.SubscriptionFigures
	// TenantFigures is a tenant's Name and Figures.
	TenantFigures = wire.TenantFigures
	// ServerFigures has the server's Totals, and the state of its Disk, Mover and Scrub.
	ServerFigures = wire.ServerFigures
	// ArchiveRun has the time At which a run ended, the Messages and Bytes that it archived, and any Error.
	ArchiveRun = wire.ArchiveRun
	// Archive has the cold tier's Days, oldest first.
	Archive = wire.Archive
	// ArchiveDay counts the Segments, Messages and Bytes that were sent on one UTC Date.
	ArchiveDay = wire.ArchiveDay
)

// OverviewOptions pick a page of queues. The zero value asks for the first 100 by name.
type OverviewOptions struct {
	Search string // part of a name, in any letter case
	Sort   string // name, ready, in_flight, delayed, oldest, bytes or send_rate
	Order  string // asc or desc; by default names rise and numbers fall
	Offset int
	Limit  int // at most 1,000

	SourcesOf string // list only what sends its dead letters to this queue
}

// Overview reports on all the queues that the client may see, as of a second ago at most.
func (c *Client) Overview(ctx context.Context, o OverviewOptions) (overview Overview, err error) {
	query := encodeQuery(map[string]string{
		"search": o.Search, "sort": o.Sort, "order": o.Order, "offset": formatCount(o.Offset), "limit": formatCount(o.Limit),
		"sources_of": o.SourcesOf,
	})
	return fetch[Overview](ctx, c, http.MethodGet, "/v1/overview?"+query, nil)
}

// ArchiveOptions say whose archive to sum. The zero value means all the queues that the client may see.
type ArchiveOptions struct {
	Queue, Topic string // at most one of them
	AllTenants   bool   // for the operator; not with Queue or Topic
}

// Archive sums the cold tier by date.
func (c *Client) Archive(ctx context.Context, o ArchiveOptions) (archive Archive, err error) {
	query := map[string]string{"queue": o.Queue, "topic": o.Topic}
	if o.AllTenants {
		query["scope"] = "server"
	}
	return fetch[Archive](ctx, c, http.MethodGet, "/v1/archive?"+encodeQuery(query), nil)
}
