package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/internal/config"
	"github.com/tierq/tierq/internal/node"
)

// The handler sets the deadlines of bodies and replies itself, since one limit for
// the whole request would cut long polls and moves short.
const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 32 << 10
	shutdownGrace  = 5 * time.Second
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:  "serve",
		Usage: "run the server",
		Flags: config.Flags(),
		Action: func(ctx context.Context, command *cli.Command) error {
			if command.Args().Present() {
				return usageError(command, errors.New("serve takes only flags: quote a value that has spaces"))
			}
			c, err := config.Load(command)
			if err != nil {
				return err
			}
			log := newLogger(command.Root().ErrWriter, c)
			redis.SetLogger(redisLogger{log})
			node.TuneRuntime(c.Memory)
			return serve(ctx, c, log)
		},
	}
}

// serve runs the server until ctx ends or its storage fails.
func serve(ctx context.Context, c config.Config, log *slog.Logger) error {
	// Binding comes first, so that a busy port leaves the data folder untouched.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("%w; stop what is using the address, or choose another with --listen", err)
	}
	defer listener.Close()

	n, err := node.Open(ctx, node.Config{
		DataDir: c.DataDir, RedisURL: c.RedisURL, RedisProgram: c.RedisProgram,
		Memory: c.Memory, Tiers: c.Tiers, Defaults: c.Defaults, Log: log,
	})
	if err != nil && ctx.Err() != nil {
		log.Info("stopped while starting", "cause", err)
		return nil
	} else if err != nil {
		return err
	}
	log.Info("ready", "url", "http://"+listener.Addr().String(), "data_dir", c.DataDir, "version", buildVersion())
	if err := errors.Join(serveHTTP(ctx, n, listener, log), n.Close()); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}

func serveHTTP(ctx context.Context, n *node.Node, listener net.Listener, log *slog.Logger) (cause error) {
	server := &http.Server{
		Handler:           n.Handler(),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	select {
	case <-ctx.Done():
		log.Info("stopping")
	case <-n.Broker.Failed():
		cause = fmt.Errorf("storage failed: %w", n.Broker.Err())
	case err := <-ended:
		cause = fmt.Errorf("serve HTTP: %w", err)
	}

	n.Broker.Drain()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		log.Warn("closing connections whose requests did not finish", "waited", shutdownGrace)
		_ = server.Close() // it can only repeat the listener's error
	}
	return cause
}
