package main

import (
	"context"
	"sync"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/await"
)

func moveCommand() *cli.Command {
	return &cli.Command{
		Name: "move", Usage: "move the messages of a queue or a topic to a colder tier now", ArgsUsage: "QUEUE",
		Flags:  queueFlags(requiredFlag("to", "the `TIER`: warm or cold"), topicFlag()),
		Action: remoteUntimed(move),
	}
}

func move(ctx context.Context, command *cli.Command, c *client.Client) error {
	name := command.Args().First()
	if command.Bool("topic") {
		return moveWithProgress(ctx, command, c.Topic(name), func(s client.TopicStats) client.Tiers { return s.Tiers })
	}
	return moveWithProgress(ctx, command, c.Queue(name), func(s client.Stats) client.Tiers { return s.Tiers })
}

// movable is a queue or a topic, whose stats are of the type S.
type movable[S any] interface {
	Stats(ctx context.Context) (S, error)
	Move(ctx context.Context, tier string) (S, error)
}

func moveWithProgress[S any](ctx context.Context, command *cli.Command, q movable[S], tiersOf func(S) client.Tiers) error {
	r := &flagReader{Command: command}
	tier := valueOr(r, "to", oneOf("warm", "cold"), "")
	if r.err != nil {
		return r.err
	}
	moving, moved := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { showMoveProgress(moving, newProgressBars(command), q, tiersOf, tier) })
	stats, err := q.Move(ctx, tier)
	moved()
	if watcher.Wait(); err != nil {
		return err
	}
	return show(command, stats, tierRows(tiersOf(stats)))
}

// showMoveProgress shows the tiers above the destination emptying, until ctx ends.
func showMoveProgress[S any](ctx context.Context, bars *progressBars, q movable[S], tiersOf func(S) client.Tiers, tier string) {
	defer bars.clear()
	for total := int64(0); bars.terminal != nil && ctx.Err() == nil; await.Pause(ctx, progressPoll, nil) {
		stats, err := q.Stats(ctx)
		if err != nil {
			return // the move itself reports what is wrong
		}
		left := tiersOf(stats).Hot.Messages
		if tier == "cold" {
			left += tiersOf(stats).Warm.Messages
		}
		if total == 0 && left > 0 {
			total = left
			bars.startMessages("moving", total)
		}
		bars.set(max(total-left, 0))
	}
}
