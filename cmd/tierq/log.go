package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/tierq/tierq/internal/config"
)

func newLogger(to io.Writer, c config.Config) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogJSON {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}

// redisLogger takes the Redis client's remarks, which repeat errors that tierq
// reports anyway.
type redisLogger struct{ log *slog.Logger }

func (l redisLogger) Printf(ctx context.Context, format string, values ...any) {
	l.log.DebugContext(ctx, fmt.Sprintf(format, values...))
}
