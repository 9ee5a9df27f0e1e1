package main

import (
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/backup"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:  "backup",
		Usage: "copy a running server, as it is at one instant, to a folder",
		Flags: append(remoteFlags(),
			&cli.StringFlag{Name: "to", Usage: "a new or empty `FOLDER`, or an earlier backup to bring up to date", Required: true, Validator: notBlank}),
		Action: remoteUntimed(takeBackup),
	}
}

type backupReport struct {
	At        time.Time `json:"at"`
	Files     int       `json:"files"`
	Bytes     int64     `json:"bytes"`
	SentFiles int       `json:"sent_files"`
	SentBytes int64     `json:"sent_bytes"`
}

func takeBackup(ctx context.Context, command *cli.Command, c *client.Client) error {
	bars := newProgressBars(command)
	result, err := backup.Take(ctx, c, command.String("to"), bars.start)
	bars.clear()
	if result.Damaged > 0 {
		fmt.Fprintf(command.Root().ErrWriter, "tierq: %d files of the previous backup were damaged, and were not reused: check its disk\n", result.Damaged)
	}
	if err != nil {
		return err
	}
	report := backupReport{At: result.At, Files: len(result.Files), Bytes: result.Bytes(), SentFiles: result.SentFiles, SentBytes: result.SentBytes}
	return show(command, report, [][]string{
		{"instant", showInstant(report.At)},
		{"backup", showFiles(report.Files, report.Bytes)},
		{"copied", showFiles(report.SentFiles, report.SentBytes)},
	})
}

func showFiles(files int, bytes int64) string {
	return fmt.Sprintf("%s in %d files", showSize(bytes), files)
}
