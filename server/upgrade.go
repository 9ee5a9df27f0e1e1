package server

import (
	"context"
	"errors"
	"os"

	"github.com/tierq/tierq/cluster"
)

// Upgrade prepares a stopped cluster of the first release, whose Redis groups are at formerRedis. It needs no data folder.
func Upgrade(ctx context.Context, c Config, formerRedis []string, undo bool) (cluster.Upgraded, error) {
	if c.RootToken == "" {
		return cluster.Upgraded{}, errors.New("give the old nodes' root-token too")
	}
	return cluster.Upgrade(ctx, cluster.UpgradeConfig{
		Engines: c.withSecrets(c.Cluster.Engines), Redis: formerRedis, RedisTLS: c.RedisTLS, Scratch: os.TempDir(), Undo: undo,
	})
}
