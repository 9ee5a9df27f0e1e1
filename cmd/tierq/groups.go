package main

import (
	"context"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

func groupsCommand() *cli.Command {
	return &cli.Command{
		Name: "groups", Usage: "list a queue's deepest groups; pause, resume or purge one", Flags: queueFlags(),
		Commands: []*cli.Command{{
			Name: "list", Usage: "list the groups with the most unfinished messages", ArgsUsage: "QUEUE", Action: remoteUntimed(listGroups),
			Flags: []cli.Flag{textFlag("limit", "show this `NUMBER` of groups, up to 100 (default: 20)", "n")},
		}, {
			Name: "pause", Usage: "stop one group's deliveries; sends go on", ArgsUsage: "QUEUE GROUP",
			Action: remote(actOnGroup("paused", (*client.Queue).PauseGroup)),
		}, {
			Name: "resume", Usage: "deliver the group again", ArgsUsage: "QUEUE GROUP",
			Action: remote(actOnGroup("resumed", (*client.Queue).ResumeGroup)),
		}, {
			Name: "purge", Usage: "remove the group's messages, but not its history", ArgsUsage: "QUEUE GROUP",
			Flags: jobFlags(), Action: remoteUntimed(purgeGroup),
		}},
	}
}

func listGroups(ctx context.Context, command *cli.Command, c *client.Client) error {
	r := &flagReader{Command: command}
	limit := valueOr(r, "limit", parseCount, 0)
	if r.err != nil {
		return r.err
	}
	groups, err := c.Queue(command.Args().First()).Groups(ctx, limit)
	if err != nil {
		return err
	}
	rows := [][]string{{"GROUP", "MESSAGES", "IN FLIGHT", "NOTES"}}
	for _, g := range groups {
		row := []string{g.Group, humanize.Comma(g.Messages), humanize.Comma(g.InFlight), ""}
		if g.Paused {
			row[3] = "paused"
		}
		rows = append(rows, row)
	}
	if len(groups) == 0 {
		rows = sentence("No unfinished message has a group.")
	}
	return show(command, map[string][]client.Group{"groups": groups}, rows)
}

func actOnGroup(done string, act func(*client.Queue, context.Context, string) error) remoteCall {
	return func(ctx context.Context, command *cli.Command, c *client.Client) error {
		group := command.Args().Get(1)
		if err := act(c.Queue(command.Args().First()), ctx, group); err != nil {
			return err
		}
		return showDone(command, done, group)
	}
}

func purgeGroup(ctx context.Context, command *cli.Command, c *client.Client) error {
	return deleteSelected(ctx, command, c, client.Filter{Group: command.Args().Get(1)})
}
