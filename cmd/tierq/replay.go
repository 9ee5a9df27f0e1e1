package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

func rateFlag() cli.Flag {
	return textFlag("rate", "go no faster than this `NUMBER` of messages a second")
}

func redriveCommand() *cli.Command {
	return &cli.Command{
		Name: "redrive", Usage: "move the messages of a dead-letter queue out again", ArgsUsage: "QUEUE",
		Flags:                     selectionFlags(textFlag("into", "move them to this `QUEUE`, instead of each to where it came from")),
		DisableSliceFlagSeparator: true, Action: remoteUntimed(redrive),
	}
}

func redrive(ctx context.Context, command *cli.Command, c *client.Client) error {
	r := &flagReader{Command: command}
	options, filter := client.RedriveOptions{Into: r.String("into"), Rate: valueOr(r, "rate", parseCount, 0)}, r.filter()
	if r.err != nil {
		return r.err
	}
	name := command.Args().First()
	moved := func(count string) string {
		return fmt.Sprintf("%s from %s to %s", count, name, cmp.Or(options.Into, "where they came from"))
	}
	move := action{kind: "redrive", describe: func(count string) string { return "move " + moved(count) }}
	if goAhead, err := move.announce(ctx, command, c, &filter); !goAhead {
		return err
	}
	if filter != (client.Filter{}) {
		options.Only = &filter
	}
	q := c.Queue(name)
	id, err := q.Redrive(ctx, options)
	if err != nil {
		return err
	}
	return followJob(ctx, command, c, id, func(job client.Job) string {
		if job.Done == 0 {
			pointToDeadLetters(ctx, command, q)
		}
		return "moved " + moved(showMessages(job.Done))
	})
}

// pointToDeadLetters helps a user who named the source queue instead of its dead-letter queue.
func pointToDeadLetters(ctx context.Context, command *cli.Command, q *client.Queue) {
	if info, err := q.Info(ctx); err == nil && info.DeadLetter.Value != nil {
		tell(command, fmt.Sprintf(`tierq: the dead letters of %s are in %s; "tierq redrive %[2]s" brings them back`, info.Name, info.DeadLetter.Value.Queue))
	}
}

func replayCommand() *cli.Command {
	return &cli.Command{
		Name: "replay", Usage: "send copies of stored messages, history included, to a queue", ArgsUsage: "QUEUE",
		DisableSliceFlagSeparator: true,
		Flags:                     filterFlags(jobFlags(requiredFlag("into", "send the copies to this `QUEUE`, which may be the same one"))...),
		Action:                    remoteUntimed(replay),
	}
}

func replay(ctx context.Context, command *cli.Command, c *client.Client) error {
	r := &flagReader{Command: command}
	filter, rate := r.filter(), valueOr(r, "rate", parseCount, 0)
	if r.err != nil {
		return r.err
	}
	name, into := command.Args().First(), command.String("into")
	replayed := func(count int64) string {
		text := fmt.Sprintf("%s from %s into %s", showMessages(count), name, into)
		if count == 0 {
			return text + ". " + noMatches
		}
		return text
	}
	if command.Bool("dry-run") {
		count, err := sourceOf(command, c).CountReplay(ctx, into, filter)
		if err != nil {
			return err
		}
		return show(command, map[string]int64{"messages": count}, sentence("would replay", replayed(count)))
	}
	copying := action{kind: "replay", describe: func(count string) string { return fmt.Sprintf("replay %s from %s into %s", count, name, into) }}
	if goAhead, err := copying.announce(ctx, command, c, &filter); !goAhead {
		return err
	}
	id, err := sourceOf(command, c).Replay(ctx, into, filter, rate)
	if err != nil {
		return err
	}
	return followJob(ctx, command, c, id, func(job client.Job) string {
		return "replayed " + replayed(job.Done)
	})
}
