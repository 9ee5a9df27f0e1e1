package native

import (
	"net/http"

	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/internal/wire"
)

// getHealth answers 200 whatever the status, so that clients tell a server that is down from one that they cannot reach.
func getHealth(c *call, _ *wire.Empty) error {
	return c.reply(http.StatusOK, new(c.Health.Account(health.Viewer(c.viewer()))))
}
