package hot

import (
	"context"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tierq/tierq/hot/redisconn"
)

// EraseDeleted returns once Redis's files hold nothing that was dropped or trimmed
// before the call. Commits go on meanwhile.
func (s *Store) EraseDeleted(ctx context.Context) error {
	if err := s.runAsOwner(ctx, repackScript); err != nil {
		return fmt.Errorf("repack the journal: %w", err)
	}
	return s.link.RewriteFiles(ctx)
}

// LogSize describes Redis's append-only file, which grows with every change, even a deletion.
type LogSize struct {
	Now       int64
	Rewritten int64 // the size after a rewrite, estimated from the memory that the data takes
}

// LogSize measures the append-only file.
func (s *Store) LogSize(ctx context.Context) (LogSize, error) {
	client, err := s.link.Primary()
	if err != nil {
		return LogSize{}, err
	}
	return Log{client}.LogSize(ctx)
}

// Log is the append-only file of one Redis, which may be a replica.
type Log struct{ client *redis.Client }

// OpenLog connects on demand to the Redis at a Unix socket.
func OpenLog(socket string) Log {
	return Log{redis.NewClient(redisconn.Tune(&redis.Options{Network: "unix", Addr: socket, PoolSize: 1}))}
}

// Close drops the connection.
func (l Log) Close() error { return l.client.Close() }

// ShrinkLog is as for a Store.
func (l Log) ShrinkLog(ctx context.Context) error { return redisconn.RewriteLog(ctx, l.client) }

// LogSize is as for a Store.
func (l Log) LogSize(ctx context.Context) (LogSize, error) {
	info := l.client.InfoMap(ctx, "persistence", "memory")
	if err := info.Err(); err != nil {
		return LogSize{}, fmt.Errorf("ask Redis about its log: %w", err)
	}
	number := func(section, field string) int64 {
		n, _ := strconv.ParseInt(info.Item(section, field), 10, 64) // missing while Redis loads
		return max(n, 0)
	}
	return LogSize{Now: number("Persistence", "aof_current_size"), Rewritten: number("Memory", "used_memory_dataset")}, nil
}

// ShrinkLog returns once Redis has rewritten its append-only file. The old and the new file are both on disk meanwhile.
func (s *Store) ShrinkLog(ctx context.Context) error {
	client, err := s.link.Primary()
	if err != nil {
		return err
	}
	return redisconn.RewriteLog(ctx, client)
}
