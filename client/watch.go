package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/tierq/tierq/internal/wire"
)

type (
	// Overview has the caller's Totals and a page of Queues and, for the operator, Tenants and Server.
	Overview = wire.Overview
	// Figures sum up one or more queues: depth by state, oldest age, rates and Tiers.
	Figures = wire.Figures
	// QueueFigures is a queue's Name and Figures.
	QueueFigures = wire.QueueFigures
	// TenantFigures is a tenant's Name and Figures.
	TenantFigures = wire.TenantFigures
	// ServerFigures has the server's Totals, and the state of its Disk, Mover and Scrub.
	ServerFigures = wire.ServerFigures
)

// OverviewOptions pick a page of queues. The zero value asks for the first 100 by name.
type OverviewOptions struct {
	Search string // part of a name, in any letter case
	Sort   string // name, ready, in_flight, delayed, oldest, bytes or send_rate
	Order  string // asc or desc; by default names rise and numbers fall
	Offset int
	Limit  int // at most 1,000
}

// Overview reports on all the queues that the client may see, as of a second ago at most.
func (c *Client) Overview(ctx context.Context, o OverviewOptions) (overview Overview, err error) {
	query := url.Values{}
	for name, value := range map[string]string{"search": o.Search, "sort": o.Sort, "order": o.Order} {
		if value != "" {
			query.Set(name, value)
		}
	}
	for name, value := range map[string]int{"offset": o.Offset, "limit": o.Limit} {
		if value != 0 {
			query.Set(name, strconv.Itoa(value))
		}
	}
	err = c.do(ctx, http.MethodGet, "/v1/overview?"+query.Encode(), nil, &overview)
	return overview, err
}
