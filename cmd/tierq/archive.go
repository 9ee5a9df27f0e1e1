package main

import (
	"context"
	"errors"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

func archiveCommand() *cli.Command {
	return &cli.Command{
		Name: "archive", Usage: "show the cold tier by the date on which its messages were sent", ArgsUsage: "[QUEUE]",
		Flags:  queueFlags(boolFlag("all-tenants", "as the operator, count the whole server"), topicFlag()),
		Action: remote(showArchive),
	}
}

func showArchive(ctx context.Context, command *cli.Command, c *client.Client) error {
	options := client.ArchiveOptions{Queue: command.Args().First(), AllTenants: command.Bool("all-tenants")}
	if options.AllTenants && options.Queue != "" {
		return usageError(command, errors.New("give either a QUEUE or --all-tenants"))
	}
	if command.Bool("topic") {
		options.Queue, options.Topic = "", options.Queue
	}
	archive, err := c.Archive(ctx, options)
	if err != nil {
		return err
	}
	return show(command, archive, archiveRows(archive.Days))
}

func archiveRows(days []client.ArchiveDay) [][]string {
	if len(days) == 0 {
		return sentence(`Nothing is archived. Messages turn cold on the archive-schedule once they reach the warm-age, or with "tierq move QUEUE --to cold".`)
	}
	row := func(d client.ArchiveDay) []string {
		return []string{d.Date, humanize.Comma(d.Segments), humanize.Comma(d.Messages), showSize(d.Bytes)}
	}
	rows, total := [][]string{{"DATE (UTC)", "FILES", "MESSAGES", "BYTES"}}, client.ArchiveDay{Date: "total"}
	for _, d := range days {
		rows = append(rows, row(d))
		total.Segments, total.Messages, total.Bytes = total.Segments+d.Segments, total.Messages+d.Messages, total.Bytes+d.Bytes
	}
	return append(rows, row(total))
}
