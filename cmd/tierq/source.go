package main

import (
	"context"
	"io"
	"iter"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

// source is a queue or a topic, for the commands that work on the stored messages or the schedules of either.
type source interface {
	Message(ctx context.Context, id string) (client.Found, error)
	Browse(ctx context.Context, options client.BrowseOptions) ([]client.Found, string, error)
	Search(ctx context.Context, options client.BrowseOptions) iter.Seq2[client.Page, error]
	Export(ctx context.Context, f client.Filter, w io.Writer) error
	Replay(ctx context.Context, into string, f client.Filter, rate int) (string, error)
	CountReplay(ctx context.Context, into string, f client.Filter) (int64, error)
	Count(ctx context.Context, options client.CountOptions) (client.Count, error)
	Erase(ctx context.Context, request client.EraseRequest) (string, error)
	Schedules(ctx context.Context) ([]client.Schedule, error)
	Schedule(ctx context.Context, name string) (client.Schedule, error)
	PutSchedule(ctx context.Context, s client.Schedule) (client.Schedule, error)
	DeleteSchedule(ctx context.Context, name string) error
}

func topicFlag() cli.Flag { return boolFlag("topic", "take QUEUE as the name of a topic") }

// sourceOf returns the queue or, with --topic, the topic that the command's first argument names.
func sourceOf(command *cli.Command, c *client.Client) source {
	if command.Bool("topic") {
		return c.Topic(command.Args().First())
	}
	return c.Queue(command.Args().First())
}
