package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/cluster/loss"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/server/config"
)

func clusterRecoverCommand() *cli.Command {
	return &cli.Command{
		Name:        "recover",
		Usage:       "accept the loss of too many disks, go on from the bucket, and say what was lost",
		Description: "It takes the settings of the cluster's nodes, which must be running. If it is interrupted, run it again.",
		Flags:       append([]cli.Flag{boolFlag("dry-run", "only say the most that would be lost")}, config.Flags()...),
		Action:      runRecover,
	}
}

func runRecover(ctx context.Context, command *cli.Command) error {
	c, err := loadSettings(command, "data-dir")
	if err != nil {
		return err
	}
	if c.Cluster == nil {
		return usageError(command, errors.New("give the cluster's settings: cluster-peers, cold-url and root-token"))
	}
	settings, dryRun := serverConfig(c), command.Bool("dry-run")
	c.LogLevel = max(c.LogLevel, slog.LevelWarn)
	settings.Log = startLogging(command.Root().ErrWriter, c)
	done, err := server.RecoverCluster(ctx, settings, dryRun, func(why string) { tell(command, "tierq: waiting: "+why) })
	if err != nil {
		return err
	}
	return show(command, done, recoverySummary(done, dryRun), lossRows(done.Queues))
}

func recoverySummary(done cluster.Recovered, dryRun bool) (lines [][]string) {
	say := func(format string, arguments ...any) {
		lines = append(lines, []string{fmt.Sprintf(format, arguments...)})
	}
	for _, found := range done.Found {
		say("%s", found)
	}
	switch {
	case len(done.Found) > 0 && dryRun:
		say("Nothing was changed. A recovery would lose at most the following, and less if a Redis server still has the hot tail.")
	case len(done.Found) > 0:
		say("The cluster has been recovered.")
	case done.Recovery != "":
		say("Found no new loss. This is the report of the last recovery, %s.", done.Recovery)
	default:
		say("Found no loss. Nothing was changed.")
	}
	if at := done.CatalogAt; !at.IsZero() {
		say("The catalog is as of %s, %s ago. Later changes to queues and keys are lost.", showInstant(at), time.Since(at).Round(time.Second))
		say(`A recovery of the catalog suspends every key: review them with "tierq keys list", then run "tierq keys resume".`)
	}
	return lines
}

func lossRows(queues []loss.Queue) [][]string {
	if len(queues) == 0 {
		return nil
	}
	rows := [][]string{{"TENANT", "NAME", "KIND", "SENDS MAY BE MISSING FROM", "ACKS MAY BE UNDONE FROM", "KNOWN MISSING", "HOT TAIL"}}
	for _, q := range queues {
		sends, tail := showInstant(q.SendsFrom), "lost"
		if q.Dropped {
			sends = "all: not in the catalog"
		} else if q.KeptHot {
			tail = "kept"
		}
		rows = append(rows, []string{q.Tenant, q.Name, q.Kind, sends, showInstant(q.AcksFrom), humanize.Comma(q.Missing), tail})
	}
	return rows
}
