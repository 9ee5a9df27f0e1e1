package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/await"
)

func clusterCommand() *cli.Command {
	return &cli.Command{
		Name: "cluster", Usage: "show a cluster, drain its nodes, and pin queues to them", Flags: remoteFlags(), Action: remoteUntimed(showCluster),
		Commands: []*cli.Command{
			{
				Name: "status", Usage: "show nodes, shards, what is moving, and pins", Action: remoteUntimed(showCluster),
				Flags: []cli.Flag{watchFlag(), intervalFlag()},
			},
			{
				Name: "drain", Usage: "move every shard off a node, and keep it empty", ArgsUsage: "NODE", Action: remoteUntimed(drainNode),
				Flags:         []cli.Flag{boolFlag("undo", "let the node take shards again"), boolFlag("no-wait", "return before the shards have moved")},
				ShellComplete: completeWith(nodeNames),
			},
			{
				Name: "remove", Usage: "take a stopped node off the list, once you have wiped its data folder",
				ArgsUsage: "NODE", Action: remote(actOn("removed", (*client.Client).RemoveNode)),
			},
			{
				Name: "pin", Usage: "keep a tenant's queues, or one of them, on a node", ArgsUsage: "TENANT [QUEUE]", Action: remote(pin),
				Flags: []cli.Flag{
					requiredFlag("node", "the node's `NAME`"),
					boolFlag("with-neighbours", "let other queues in the same shards move too"),
				},
				ShellComplete: completeWith(tenantNames),
			},
			{Name: "unpin", Usage: "remove a pin", ArgsUsage: "TENANT [QUEUE]", Action: remote(unpin), ShellComplete: completeWith(tenantNames)},
			clusterRecoverCommand(),
			clusterImportCommand(), clusterRestoreCommand(), clusterCheckCommand(),
			clusterUpgradeCommand(),
		},
	}
}

func showCluster(ctx context.Context, command *cli.Command, c *client.Client) error {
	return showOrWatch(ctx, command, clusterTables, func() (client.Cluster, error) { return c.Cluster(ctx) })
}

func drainNode(ctx context.Context, command *cli.Command, c *client.Client) error {
	switch {
	case command.Bool("undo"):
		return actOn("undrained", (*client.Client).Undrain)(ctx, command, c)
	case command.Bool("no-wait"):
		return actOn("draining", (*client.Client).Drain)(ctx, command, c)
	}
	name := command.Args().First()
	if err := c.Drain(ctx, name); err != nil {
		return err
	}
	if err := awaitEmpty(ctx, command, c, name); err != nil {
		return err
	}
	return showDone(command, "drained", name)
}

// awaitEmpty returns nil only once the node has no shards. It prints why a shard is stuck, once for each shard.
func awaitEmpty(ctx context.Context, command *cli.Command, c *client.Client, name string) error {
	bars := newProgressBars(command)
	defer bars.clear()
	reported := map[string]bool{}
	for total := 0; ; {
		await.Pause(ctx, progressPoll, nil) // pause first: behind a load balancer, the next node may not know of the drain yet
		cluster, err := c.Cluster(ctx)
		if err != nil {
			return fmt.Errorf("%w\nThe drain goes on: \"tierq cluster drain %s\" follows it, and with --undo ends it", explain(err), name)
		}
		i := slices.IndexFunc(cluster.Nodes, func(n client.ClusterNode) bool { return n.Name == name && n.Draining })
		if i < 0 {
			return fmt.Errorf("the drain of %s was undone", name)
		}
		left := cluster.Nodes[i].Shards
		if left == 0 {
			return nil
		}
		for _, shard := range cluster.Shards {
			if shard.Owner == name && shard.Error != "" && !reported[shard.Name] {
				reported[shard.Name] = true
				tell(command, fmt.Sprintf("tierq: still trying shard %s: %s", shard.Name, shard.Error))
			}
		}
		if left > total {
			total = left
			bars.begin("shards handed over", int64(total))
		}
		bars.set(int64(total - left))
	}
}

func pin(ctx context.Context, command *cli.Command, c *client.Client) error {
	request := client.PinRequest{
		Tenant: command.Args().First(), Queue: command.Args().Get(1), Node: command.String("node"), WithNeighbours: command.Bool("with-neighbours"),
	}
	if request.Node == "" {
		return usageError(command, errors.New("--node is empty"))
	}
	if err := c.Pin(ctx, request); err != nil {
		if strings.Contains(err.Error(), "with_neighbours") {
			return fmt.Errorf("%w; the flag is --with-neighbours", err)
		}
		return err
	}
	name := path.Join(request.Tenant, request.Queue)
	return show(command, map[string]string{"pinned": name, "node": request.Node}, sentence("pinned", name, "to", request.Node))
}

// unpin first checks that the pin exists, since the server would take a mistyped name for a pin that is already gone.
func unpin(ctx context.Context, command *cli.Command, c *client.Client) error {
	tenant, queue := command.Args().First(), command.Args().Get(1)
	name := path.Join(tenant, queue)
	cluster, err := c.Cluster(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(cluster.Pins, func(p client.Pin) bool { return p.Tenant == tenant && p.Queue == queue }) {
		return statusError{fmt.Errorf(`%.150q is not pinned; see "tierq cluster status"`, name), exitNotFound}
	}
	if err := c.Unpin(ctx, tenant, queue); err != nil {
		return err
	}
	return showDone(command, "unpinned", name)
}
