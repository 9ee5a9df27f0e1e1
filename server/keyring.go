package server

import (
	"context"

	"github.com/tierq/tierq/internal/seal"
)

// openKeyring reads the keyring of a single node's data folder. It changes nothing.
func (c Config) openKeyring(ctx context.Context) (*seal.Keyring, error) {
	return seal.Open(ctx, seal.Folder(c.DataDir), c.MasterKeys)
}
