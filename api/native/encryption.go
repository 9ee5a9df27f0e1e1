package native

import (
	"context"
	"net/http"

	"github.com/tierq/tierq/internal/wire"
)

// Encryption is the keys that encrypt a server's data.
type Encryption interface {
	Status() wire.Encryption
	Rotate(ctx context.Context) error
}

func getEncryption(c *call, _ *wire.Empty) error {
	return c.reply(http.StatusOK, c.Encryption.Status())
}

func rotateEncryption(c *call, _ *wire.Empty) error {
	c.Audit(c.caller, "rotate encryption keys", "all tenants")
	if err := c.Encryption.Rotate(c.Context()); err != nil {
		return err
	}
	return getEncryption(c, nil)
}
