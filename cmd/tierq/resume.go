package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

func resumeCommand() *cli.Command {
	return &cli.Command{
		Name: "resume", Usage: "deliver again from one paused queue, or from all", ArgsUsage: "[QUEUE]",
		Flags:  queueFlags(boolFlag("all", "resume every queue; for the operator, in every tenant unless --tenant names one")),
		Action: remoteUntimed(resumeQueues),
	}
}

func resumeQueues(ctx context.Context, command *cli.Command, c *client.Client) error {
	switch all := command.Bool("all"); {
	case !all && command.Args().First() != "":
		return actOnQueue("resumed", (*client.Queue).Resume)(ctx, command, c)
	case !all || command.Args().Present():
		return usageError(command, errors.New("give either a QUEUE or --all"))
	}
	resumed, err := c.ResumeAll(ctx)
	if err != nil {
		return err
	}
	return show(command, map[string]int64{"resumed": resumed}, sentence(fmt.Sprint("queues resumed: ", resumed)))
}
