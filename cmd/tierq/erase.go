package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

func eraseCommand() *cli.Command {
	return &cli.Command{
		Name: "erase", Usage: "remove messages from every store, for good", ArgsUsage: "QUEUE",
		Flags: queueFlags(
			&cli.StringSliceFlag{Name: "id", Usage: "erase the message with this `ID`; repeat it, or separate ids with commas"},
			textFlag("group", "erase every message of the group with this `NAME`"), topicFlag(), noWaitFlag(), yesFlag(),
		),
		Action: remoteUntimed(erase),
	}
}

func erase(ctx context.Context, command *cli.Command, c *client.Client) error {
	name, request := command.Args().First(), client.EraseRequest{IDs: command.StringSlice("id"), Group: command.String("group")}
	if (len(request.IDs) == 0) == (request.Group == "") {
		return usageError(command, errors.New("give either --id or --group"))
	}
	target := showMessages(int64(len(request.IDs)))
	if request.Group != "" {
		target = fmt.Sprintf("group %q", request.Group)
	}
	if err := confirm(ctx, command, "erase "+target+" from "+name+" for good"); err != nil {
		return err
	}
	id, err := sourceOf(command, c).Erase(ctx, request)
	if err != nil {
		return err
	}
	return followJob(ctx, command, c, id, func(job client.Job) string {
		return fmt.Sprintf("erased from %s; messages ended: %d", job.Queue, job.Done)
	})
}
