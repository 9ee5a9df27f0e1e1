package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/internal/textfile"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/server/config"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:  "restore",
		Usage: "verify a backup and make a data folder of it",
		Flags: []cli.Flag{
			requiredFlag("from", "the backup's `FOLDER`, or s3://BUCKET/PREFIX"),
			&cli.StringFlag{Name: "data-dir", Usage: "a new or empty `FOLDER`", Required: true, Validator: notBlank, Sources: cli.EnvVars("TIERQ_DATA_DIR")},
			&cli.StringFlag{Name: "cold-url", Usage: "put the archive in the bucket at this `URL`", Sources: cli.EnvVars("TIERQ_COLD_URL")},
			&cli.StringFlag{Name: "encryption-key", Usage: "the master `KEY` that the server had, if you supplied one", Sources: cli.EnvVars("TIERQ_ENCRYPTION_KEY")},
			&cli.StringFlag{Name: "encryption-key-file", Usage: "read encryption-key from this `FILE`", Sources: cli.EnvVars("TIERQ_ENCRYPTION_KEY_FILE")},
			&cli.StringFlag{Name: "redis-program", Usage: "the Redis `PROGRAM`, which a cluster's backup needs", Sources: cli.EnvVars("TIERQ_REDIS_PROGRAM")},
			pausedFlag(),
		},
		Action: restore,
	}
}

func pausedFlag() cli.Flag {
	return boolFlag("paused", "pause every queue, so that nothing is delivered until you resume it")
}

func masterKeys(command *cli.Command) (string, error) {
	key, file := command.String("encryption-key"), command.String("encryption-key-file")
	switch {
	case file == "":
		return key, nil
	case key != "":
		return "", errors.New("encryption-key is set too: remove one")
	}
	return textfile.ReadSecret(file)
}

func restore(ctx context.Context, command *cli.Command) error {
	if err := checkArguments(command); err != nil {
		return err
	}
	from, err := parseBackupLocation(command.String("from"))
	if err != nil {
		return usageError(command, fmt.Errorf("--from: %w", err))
	}
	dir, err := config.ParsePath(command.String("data-dir"))
	if err != nil {
		return usageError(command, fmt.Errorf("--data-dir: %w", err))
	}
	keys, err := masterKeys(command)
	if err != nil {
		return usageError(command, fmt.Errorf("--encryption-key-file: %w", err))
	}
	bars := newProgressBars(command)
	restored, err := server.Restore(ctx, server.RestoreConfig{
		From: from, DataDir: dir, ColdURL: command.String("cold-url"), MasterKeys: keys, RedisProgram: command.String("redis-program"),
		Paused: command.Bool("paused"), Now: time.Now(), Progress: bars.start, Checking: verifying(bars),
	})
	bars.clear()
	if err != nil {
		return err
	}
	showRestored(command.Root().Writer, restored, command.Bool("paused"))
	if err := restored.Report.Err(); err != nil {
		return fmt.Errorf("the backup came with damage, so %w\nAll the rest is restored. "+
			`Restore another backup, or run "tierq repair --dry-run" on the folder to see what can be done`, err)
	}
	return nil
}

func showRestored(out io.Writer, restored server.Restored, paused bool) {
	fmt.Fprintf(out, "Restored to %s. Queues: %d.", showInstant(restored.At), restored.Queues)
	if restored.Report.Err() == nil {
		fmt.Fprintf(out, " Verified: %d messages, %s.", restored.Report.Messages, showFiles(len(restored.Files), restored.Bytes()))
	}
	fmt.Fprintln(out, "\nMessages sent since then are gone, and those acknowledged since will be delivered again.")
	fmt.Fprintf(out, "Any of the keys may have been revoked since, so all are suspended: %d stored, and any in the settings.\n", restored.SuspendedKeys)
	fmt.Fprintln(out, `Once the server runs, as the operator, review them with "tierq keys list", then run "tierq keys resume".`)
	if restored.TokenFile != "" {
		fmt.Fprintf(out, "Unless root-token is set, the operator's token is the new one in %s.\n", restored.TokenFile)
	}
	for _, split := range restored.Splits {
		fmt.Fprintf(out, "A partition of the %s %s/%s is now under the name %s.\n", split.From.Kind(), split.From.Tenant, split.From.ShortName(), split.Name)
	}
	if paused {
		fmt.Fprintln(out, `Every queue is paused. When you have looked at them, run "tierq resume --all".`)
	}
	for _, f := range restored.Report.Findings {
		fmt.Fprintln(out, f)
	}
}
