package client

import (
	"context"
	"net/http"

	"github.com/tierq/tierq/internal/wire"
)

type (
	// Health has the server's Status, which is "ok", "degraded" or "down", and its Problems.
	Health = wire.Health
	// HealthProblem has a problem's Code, Severity and Cause, the Action to take, and Since when it has lasted.
	HealthProblem = wire.HealthProblem
)

// Health asks the server what is wrong with it. An error means that no account came, not that the status is bad.
func (c *Client) Health(ctx context.Context) (health Health, err error) {
	return fetch[Health](ctx, c, http.MethodGet, wire.HealthPath, nil)
}
