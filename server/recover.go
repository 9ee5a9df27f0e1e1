package server

import (
	"context"
	"errors"
	"os"

	"github.com/tierq/tierq/cluster"
)

// RecoverCluster accepts what the cluster with these settings has lost. It needs no data folder.
func RecoverCluster(ctx context.Context, c Config, dryRun bool, waiting func(why string)) (cluster.Recovered, error) {
	c = c.withDefaults()
	scratch, err := os.MkdirTemp("", "tierq-recover-")
	if err != nil {
		return cluster.Recovered{}, err
	}
	done, err := cluster.Recover(ctx, cluster.RecoverConfig{
		Engines: c.withSecrets(c.Cluster.Engines), DryRun: dryRun, Scratch: scratch, Memory: splitMemory(c.Memory).rocks, Waiting: waiting, Log: c.Log,
	})
	return done, errors.Join(err, os.RemoveAll(scratch))
}
