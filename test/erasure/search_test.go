package erasure

import (
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/remains"
)

func exhume(t *testing.T, redisURL string, dirs ...string) remains.Remains {
	t.Helper()
	found := remains.Read(t, dirs...)
	found["redis"] = dump(t, dial(t, redisURL))
	return found
}

func dial(t *testing.T, url string) *redis.Client {
	options, err := redis.ParseURL(url)
	require.NoError(t, err)
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func dump(t *testing.T, client *redis.Client) (all []byte) {
	keys, err := client.Keys(t.Context(), "*").Result()
	require.NoError(t, err)
	require.NotEmpty(t, keys)
	for _, key := range keys {
		value, err := client.Dump(t.Context(), key).Bytes()
		if !errors.Is(err, redis.Nil) {
			require.NoError(t, err)
		}
		all = append(all, value...)
	}
	return all
}
