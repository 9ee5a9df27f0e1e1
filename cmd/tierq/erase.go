package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

func eraseCommand() *cli.Command {
	return &cli.Command{
		Name: "erase", Usage: "remove messages from every store, for good", ArgsUsage: "QUEUE",
		Flags: append(remoteFlags(),
			&cli.StringSliceFlag{Name: "id", Usage: "erase the message with this `ID`; repeat it, or separate ids with commas"},
			&cli.StringFlag{Name: "group", Usage: "erase every message of the group with this `NAME`"},
			&cli.BoolFlag{Name: "no-wait", Usage: "print the job's id without waiting for the bytes to go"},
		),
		Action: func(untimed context.Context, command *cli.Command) error {
			return remote(func(ctx context.Context, command *cli.Command, c *client.Client) error {
				job, err := startErasure(ctx, command, c)
				if err != nil {
					return err
				}
				if command.Bool("no-wait") {
					return show(command, map[string]string{"job": job}, [][]string{{job}})
				}
				return awaitErasure(untimed, command, c, job)
			})(untimed, command)
		},
	}
}

func startErasure(ctx context.Context, command *cli.Command, c *client.Client) (job string, err error) {
	request := client.EraseRequest{IDs: command.StringSlice("id"), Group: command.String("group")}
	if (len(request.IDs) == 0) == (request.Group == "") {
		return "", usageError(command, errors.New("give either --id or --group"))
	}
	return c.Queue(command.Args().First()).Erase(ctx, request)
}

func awaitErasure(ctx context.Context, command *cli.Command, c *client.Client, id string) error {
	const poll = 200 * time.Millisecond
	for {
		job, err := c.Job(ctx, id)
		switch {
		case err != nil:
			return fmt.Errorf("stopped waiting for job %s, which goes on: %w", id, err)
		case job.State == "done":
			return show(command, job, [][]string{{fmt.Sprintf("erased from %s; messages ended: %d", job.Queue, job.Done)}})
		case job.State != "running":
			return fmt.Errorf("job %s %s: %s", id, job.State, job.Error)
		}
		time.Sleep(poll)
	}
}
