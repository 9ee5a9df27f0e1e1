package client

import (
	"context"
	"net/http"

	"github.com/tierq/tierq/internal/wire"
)

// Encryption describes the keys that encrypt a server's data.
type Encryption = wire.Encryption

// Encryption returns the state of the server's keys. Only the operator may call this.
func (c *Client) Encryption(ctx context.Context) (Encryption, error) {
	return fetch[Encryption](ctx, c, http.MethodGet, "/v1/encryption", nil)
}

// RotateEncryption replaces the master key and adds a data key. It rewrites no message. Only the operator may call this.
func (c *Client) RotateEncryption(ctx context.Context) (Encryption, error) {
	return fetch[Encryption](ctx, c, http.MethodPost, "/v1/encryption/rotations", nil)
}
