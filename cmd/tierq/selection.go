package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

// selectionFlags pick the messages of a queue, and not of a topic, for a job.
func selectionFlags(own ...cli.Flag) []cli.Flag {
	return slices.DeleteFunc(filterFlags(jobFlags(own...)...), func(flag cli.Flag) bool { return flag.Names()[0] == "topic" })
}

func jobFlags(own ...cli.Flag) []cli.Flag {
	return append(own, rateFlag(), dryRunFlag(), noWaitFlag(), yesFlag())
}

func dryRunFlag() cli.Flag { return boolFlag("dry-run", "count the messages, and change nothing") }

// An action is a job on selected messages, before it starts.
type action struct {
	kind     string                    // what the server counts for
	describe func(count string) string // as in "delete 3 messages from q"
	destroys bool                      // it needs --yes where nobody can be asked
}

// announce counts what the action would take, and asks. It then keeps the filter to those messages. With --dry-run it only prints
// the count. An action that destroys nothing goes ahead uncounted where there is nobody to ask.
func (a action) announce(ctx context.Context, command *cli.Command, c *client.Client, f *client.Filter) (goAhead bool, err error) {
	unasked := command.Bool("yes") || terminalOf(command.Root().Reader) == nil
	if unasked && !a.destroys && !command.Bool("dry-run") {
		return true, nil
	}
	count, err := countSelected(ctx, command, c, client.CountOptions{Filter: *f, For: a.kind})
	if err != nil {
		return false, err
	}
	described := a.describe(showMessages(count.Messages))
	if command.Bool("dry-run") {
		return false, show(command, map[string]int64{"messages": count.Messages}, sentence("would", described))
	}
	if f.Through = count.Through; count.Messages > 0 {
		err = confirm(ctx, command, described)
	}
	return err == nil, err
}

func countSelected(ctx context.Context, command *cli.Command, c *client.Client, options client.CountOptions) (client.Count, error) {
	bars := newProgressBars(command)
	defer bars.clear()
	options.Progress = func(scanned, total int64) {
		if bars.current == nil && scanned < total {
			bars.startMessages("counting", total)
		}
		bars.set(scanned)
	}
	return sourceOf(command, c).Count(ctx, options)
}

func deleteCommand() *cli.Command {
	return &cli.Command{
		Name: "delete", Usage: "remove one message, or all that a filter picks, leased or not", ArgsUsage: "QUEUE [ID]",
		Flags: selectionFlags(), DisableSliceFlagSeparator: true, Action: remoteUntimed(deleteMessages),
	}
}

func deleteMessages(ctx context.Context, command *cli.Command, c *client.Client) error {
	r := &flagReader{Command: command}
	filter := r.filter()
	filtered := filter != client.Filter{}
	switch id := command.Args().Get(1); {
	case r.err != nil:
		return r.err
	case filtered && command.NArg() == 1:
		return deleteSelected(ctx, command, c, filter)
	case filtered || id == "":
		return usageError(command, errors.New("expected one ID, or else a filter such as --group or --contains"))
	case command.Bool("dry-run") || command.Bool("no-wait") || command.IsSet("rate"):
		return usageError(command, errors.New("--dry-run, --no-wait and --rate need a filter: give the ID as --id"))
	default:
		return deleteMessage(ctx, command, c)
	}
}

func deleteSelected(ctx context.Context, command *cli.Command, c *client.Client, filter client.Filter) error {
	r, name := &flagReader{Command: command}, command.Args().First()
	rate := valueOr(r, "rate", parseCount, 0)
	if r.err != nil {
		return r.err
	}
	deletion := action{kind: "deletion", destroys: true, describe: func(count string) string { return fmt.Sprintf("delete %s from %s", count, name) }}
	if goAhead, err := deletion.announce(ctx, command, c, &filter); !goAhead {
		return err
	}
	id, err := c.Queue(name).DeleteMessages(ctx, filter, rate)
	if err != nil {
		return err
	}
	return followJob(ctx, command, c, id, func(job client.Job) string { return fmt.Sprintf("deleted %s from %s", showMessages(job.Done), name) })
}
