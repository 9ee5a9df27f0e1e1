package clustertest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/relay"
)

// DialRedis returns a client of the Redis of the node with a data folder. It is closed when the test ends.
func DialRedis(t testing.TB, dataDir string) *redis.Client {
	t.Helper()
	folder, err := os.Open(filepath.Join(dataDir, "hot"))
	require.NoError(t, err)
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: relay.SocketIn(folder, "redis.sock"), MaxRetries: -1})
	t.Cleanup(func() { _, _ = client.Close(), folder.Close() })
	return client
}
