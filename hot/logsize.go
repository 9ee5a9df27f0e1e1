package hot

import (
	"context"
	"fmt"
	"strconv"
)

// LogSize describes Redis's append-only file, which grows with every change, even a deletion.
type LogSize struct {
	Now       int64
	Rewritten int64 // an estimate, from the memory that the data takes
}

// LogSize measures the log.
func (s *Store) LogSize(ctx context.Context) (LogSize, error) {
	client, err := s.link.primary()
	if err != nil {
		return LogSize{}, err
	}
	info := client.InfoMap(ctx, "persistence", "memory")
	if err := info.Err(); err != nil {
		return LogSize{}, fmt.Errorf("ask Redis about its log: %w", err)
	}
	number := func(section, field string) int64 {
		n, _ := strconv.ParseInt(info.Item(section, field), 10, 64) // missing while Redis loads
		return max(n, 0)
	}
	return LogSize{Now: number("Persistence", "aof_current_size"), Rewritten: number("Memory", "used_memory_dataset")}, nil
}

// ShrinkLog returns once the log has been replaced by a copy of the data. Both are on disk meanwhile.
func (s *Store) ShrinkLog(ctx context.Context) error {
	client, err := s.link.primary()
	if err != nil {
		return err
	}
	return rewriteLog.run(ctx, client)
}
