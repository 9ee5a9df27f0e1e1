package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/server/config"
)

func clusterUpgradeCommand() *cli.Command {
	return &cli.Command{
		Name:        "upgrade",
		Usage:       "prepare a stopped cluster of the first release for nodes that run their own etcd and Redis",
		Description: "It takes the settings of the old nodes, copies their etcd and Redis to the bucket, and then shuts them out. If it is interrupted, run it again.",
		Flags:       append(config.Flags(), &cli.BoolFlag{Name: "undo", Usage: "let the old nodes in again, unless a new node has taken the cluster over"}),
		Action:      runUpgrade,
	}
}

func runUpgrade(ctx context.Context, command *cli.Command) error {
	if command.Args().Present() {
		return usageError(command, errors.New("upgrade takes only flags"))
	}
	c, err := config.Load(command)
	if err != nil {
		return err
	}
	if len(c.FormerRedis) == 0 || len(c.Cluster.Etcd.Endpoints) == 0 {
		return usageError(command, errors.New("give the old nodes' settings: cluster-etcd, cluster-redis, cold-url and root-token"))
	}
	done, err := server.Upgrade(ctx, serverConfig(c), c.FormerRedis, command.Bool("undo"))
	switch out := command.Root().Writer; {
	case err != nil:
		return err
	case command.Bool("undo"):
		fmt.Fprintln(out, "The old nodes can start again.")
	case done.Earlier:
		fmt.Fprintln(out, "The cluster has already been upgraded. Nothing was changed.")
	default:
		fmt.Fprintf(out, "Copied to the bucket and read back. Records: %d. Shards: %d. Hot tier: %s.\n", done.Records, done.Shards, showSize(done.HotBytes))
		fmt.Fprintln(out, "The old nodes can no longer start. Replace cluster-redis and cluster-etcd with cluster-peers, and start the new ones.\n"+
			"Once those are ready, you can delete the old etcd, Redis servers and Sentinels.")
	}
	return nil
}
