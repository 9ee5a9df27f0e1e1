package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/server/config"
)

func clusterRestoreCommand() *cli.Command {
	return &cli.Command{
		Name:        "restore",
		Usage:       "verify a backup and put it into a new cluster",
		Description: "It takes the settings of the cluster's nodes, which must be running.",
		Flags: append([]cli.Flag{
			requiredFlag("from", "the backup's `FOLDER`, or s3://BUCKET/PREFIX"),
			&cli.StringFlag{Name: "work-dir", Usage: "a `FOLDER` with room for the largest shard, twice", Value: ".", Validator: localPath},
			pausedFlag(),
		}, config.Flags()...),
		Action: restoreCluster,
	}
}

func restoreCluster(ctx context.Context, command *cli.Command) error {
	c, err := importSettings(command)
	if err != nil {
		return err
	}
	from, err := parseBackupLocation(command.String("from"))
	if err != nil {
		return usageError(command, fmt.Errorf("--from: %w", err))
	}
	bars := newProgressBars(command)
	c.DataDir, c.Checking, c.Progress = command.String("work-dir"), verifying(bars), bars.start
	restored, err := server.RestoreCluster(ctx, c, from, command.Bool("paused"))
	if bars.clear(); err != nil {
		return err
	}
	showRestored(command.Root().Writer, restored, command.Bool("paused"))
	return nil
}
