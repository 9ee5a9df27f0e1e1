package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

func clusterCheckCommand() *cli.Command {
	return &cli.Command{
		Name:        "check",
		Usage:       "verify all that the bucket has of each shard, while the cluster runs",
		Description: "The exit status is 0 only if there is no damage.",
		Flags:       []cli.Flag{boolFlag("mend", "first replace damaged objects from the nodes' disks, where those have the data")},
		Action:      remoteUntimed(checkCluster),
	}
}

func checkCluster(ctx context.Context, command *cli.Command, c *client.Client) error {
	cluster, err := c.Cluster(ctx)
	if err != nil {
		return err
	}
	checks, rows, findings := []client.ShardCheck{}, [][]string{{"SHARD", "MESSAGES", "READ", "FINDINGS"}}, 0
	for _, shard := range cluster.Shards {
		found, err := c.CheckShard(ctx, shard.Name, command.Bool("mend"))
		if err != nil {
			return fmt.Errorf("the check did not finish: %w", err)
		}
		for _, f := range found.Findings {
			if findings++; !command.Bool("json") {
				fmt.Fprintf(command.Root().Writer, "shard %s: %s\n", shard.Name, f.Text)
			}
		}
		checks = append(checks, found)
		rows = append(rows, []string{shard.Name, fmt.Sprint(found.Messages), showSize(found.Bytes), fmt.Sprint(len(found.Findings))})
	}
	if err := show(command, checks, rows); err != nil || findings == 0 {
		return err
	}
	return fmt.Errorf("the cluster is damaged (findings: %d)\nTry \"tierq cluster check --mend\", or copy the files back from a backup", findings)
}
