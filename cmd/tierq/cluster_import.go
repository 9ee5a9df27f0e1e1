package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/recovery/check"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/server/config"
)

func clusterImportCommand() *cli.Command {
	return &cli.Command{
		Name:        "import",
		Usage:       "copy a stopped single node's data into the cluster, and verify it",
		Description: "It takes the settings of the cluster's nodes. If it is interrupted, run it again.",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "from", Usage: "the single node's data `FOLDER`", Required: true, Validator: localPath},
			&cli.StringFlag{
				Name: "from-redis-url", Usage: "the single node's redis-url, if it had such a `URL`", Sources: cli.EnvVars("TIERQ_FROM_REDIS_URL"),
			},
			textFlag("from-cold-url", "the single node's cold-url, if its bucket has a new `URL`"),
			boolFlag("merge-tenants", "let a tenant's keys from either side reach its queues from both"),
		}, config.Flags()...),
		Action: runImport,
	}
}

func importSettings(command *cli.Command) (server.ImportConfig, error) {
	c, err := loadSettings(command, "from")
	if err != nil {
		return server.ImportConfig{}, err
	}
	if c.Cluster == nil {
		return server.ImportConfig{}, usageError(command, errors.New("give the cluster's settings: cluster-peers, cold-url and root-token"))
	}
	redisURL, coldURL := command.String("from-redis-url"), command.String("from-cold-url")
	if err := hot.CheckURL(redisURL); err != nil && redisURL != "" {
		return server.ImportConfig{}, usageError(command, fmt.Errorf("--from-redis-url: %w", err))
	}
	if _, err := bucket.Parse(coldURL); err != nil && coldURL != "" {
		return server.ImportConfig{}, usageError(command, fmt.Errorf("--from-cold-url: %w", err))
	}
	if c.LogLevel == slog.LevelInfo { // routine log lines would break up the progress bars
		c.LogLevel = slog.LevelWarn
	}
	return server.ImportConfig{Into: c.Cluster.Engines, MergeTenants: command.Bool("merge-tenants"), Config: server.Config{
		DataDir: command.String("from"), RedisURL: redisURL, RedisTLS: c.RedisTLS, RedisProgram: c.RedisProgram, ColdURL: coldURL,
		Memory: c.Memory, Tiers: c.Tiers, Seeds: c.Seeds, RootToken: c.RootToken, MasterKeys: c.MasterKeys,
		Log: startLogging(command.Root().ErrWriter, c),
	}}, nil
}

func runImport(ctx context.Context, command *cli.Command) error {
	c, err := importSettings(command)
	if err != nil {
		return err
	}
	bars := newProgressBars(command)
	c.Checking, c.Progress = verifying(bars), bars.start
	done, err := server.Import(ctx, c)
	if bars.clear(); errors.Is(err, check.ErrOtherRedis) {
		return fmt.Errorf("%w\nFor an import, the single node's redis-url is --from-redis-url", err)
	} else if err != nil {
		return err
	}
	showImport(command.Root().Writer, done)
	return nil
}

func showImport(out io.Writer, done server.Imported) {
	if done.Earlier {
		fmt.Fprintf(out, "Already imported into the cluster %s as shard %s. Nothing was changed.\n", done.Cluster, done.Shard)
		return
	}
	v := done.Verified
	fmt.Fprintf(out, "Imported into the cluster %s as shard %s. Queues: %d. Messages: %d. Keys: %d.\n",
		done.Cluster, done.Shard, done.Queues, done.Messages, done.Keys)
	fmt.Fprintf(out, "Read back from the cluster and equal to the source: %s. Index records: %d. Blocks: %d. Archive files: %d.\n",
		showSize(v.Bytes), v.Records, v.Blocks, v.Files)
	for _, tenant := range done.OtherQuotas {
		fmt.Fprintf(out, "The cluster already had the tenant %s, which keeps the cluster's quotas and account number.\n", tenant)
	}
	fmt.Fprintln(out, `The folder keeps its messages, but "tierq serve" now refuses it.`)
}
