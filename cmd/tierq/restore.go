package main

import (
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/internal/node"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:  "restore",
		Usage: "verify a backup and make a data folder of it",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "from", Usage: "the backup's `FOLDER`", Required: true, Validator: notBlank},
			&cli.StringFlag{Name: "data-dir", Usage: "a new or empty `FOLDER`", Required: true, Validator: notBlank, Sources: cli.EnvVars("TIERQ_DATA_DIR")},
			&cli.StringFlag{Name: "cold-url", Usage: "put the archive in the bucket at this `URL`", Sources: cli.EnvVars("TIERQ_COLD_URL")},
			&cli.BoolFlag{Name: "paused", Usage: "pause every queue, so that nothing is delivered until you resume it"},
		},
		Action: restore,
	}
}

func restore(ctx context.Context, command *cli.Command) error {
	if command.Args().Present() {
		return usageError(command, fmt.Errorf("unexpected argument %.24q", command.Args().First()))
	}
	bars := newProgressBars(command)
	restored, err := node.Restore(ctx, node.RestoreConfig{
		From: command.String("from"), DataDir: command.String("data-dir"), ColdURL: command.String("cold-url"),
		Paused: command.Bool("paused"), Now: time.Now(), Progress: bars.start,
	})
	bars.clear()
	if err != nil {
		return err
	}
	out := command.Root().Writer
	fmt.Fprintf(out, "Restored to %s. Queues: %d. Verified: %s.\n",
		showInstant(restored.At), len(restored.Queues), showFiles(len(restored.Files), restored.Bytes()))
	fmt.Fprintln(out, "Messages sent since then are gone, and those acknowledged since will be delivered again.")
	for _, path := range restored.Missing {
		fmt.Fprintf(out, "The server had lost %s before the backup: its messages will be reported as damaged.\n", path)
	}
	if command.Bool("paused") {
		fmt.Fprintln(out, "Every queue is paused.")
	}
	return nil
}
