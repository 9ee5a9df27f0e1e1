package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/server/config"
)

// loadSettings reads the server's settings for a command that takes no arguments, but a data folder in the named flag.
func loadSettings(command *cli.Command, folderFlag string) (config.Config, error) {
	if command.Args().Present() {
		return config.Config{}, usageError(command, fmt.Errorf("unexpected argument %.24q: name the folder with --%s", command.Args().First(), folderFlag))
	}
	return config.Load(command)
}

func serverConfig(c config.Config) server.Config {
	return server.Config{
		Cluster: c.Cluster, DataDir: c.DataDir, RedisURL: c.RedisURL, RedisTLS: c.RedisTLS, RedisProgram: c.RedisProgram, ColdURL: c.ColdURL,
		Memory: c.Memory, DiskReserve: c.DiskReserve, ScrubRate: c.ScrubRate, Tiers: c.Tiers, Defaults: c.Defaults,
		TrustedProxies: c.TrustedProxies,
		RootToken:      c.RootToken, Seeds: c.Seeds, Exposed: c.Exposed(), MetricQueues: c.MetricQueues, Version: buildVersion(),
		Encrypt: c.Encrypt, MasterKeys: c.MasterKeys,
		Amazon: amazon.Config{PublicURL: c.PublicURL, Region: c.Region, StorageEncrypted: c.StorageEncrypted},
	}
}

// offline makes the action of a command that works on a stopped server's data folder.
func offline(work func(context.Context, *cli.Command, server.Config) error) cli.ActionFunc {
	return func(ctx context.Context, command *cli.Command) error {
		c, err := loadSettings(command, "data-dir")
		if err != nil {
			return err
		}
		startLogging(command.Root().ErrWriter, c)
		return work(ctx, command, serverConfig(c))
	}
}

// startLogging returns the server's logger, and sends the Redis client's log to it too.
func startLogging(to io.Writer, c config.Config) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	log := slog.New(slog.NewTextHandler(to, options))
	if c.LogJSON {
		log = slog.New(slog.NewJSONHandler(to, options))
	}
	redis.SetLogger(redisLogger{log})
	return log
}

// redisLogger logs the Redis client's messages at debug level, since they repeat errors that tierq reports anyway.
type redisLogger struct{ log *slog.Logger }

func (l redisLogger) Printf(ctx context.Context, format string, values ...any) {
	l.log.DebugContext(ctx, fmt.Sprintf(format, values...))
}
