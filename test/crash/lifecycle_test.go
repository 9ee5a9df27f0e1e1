package crash

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot/hottest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

func TestKilledDaemonLeavesNoRedis(t *testing.T) {
	d := daemontest.Start(t, daemontest.Options{})
	d.Redis().Kill() // so that the one left is from a restart by the supervisor
	redis := d.Redis()
	d.Kill()
	redis.Wait()

	d.Restart()
	redis = d.Redis()
	d.Kill()
	redis.Wait()
}

func TestSecondDaemonIsRefused(t *testing.T) {
	d := daemontest.Start(t, daemontest.Options{})
	redis, q := d.Redis(), newRecorded(t, d.URL, "jobs")
	require.NoError(t, q.sendBatch(t.Context()))

	said := daemontest.Refusal(t, d.Options)
	require.Contains(t, said, d.DataDir)
	require.Contains(t, said, "another")

	require.True(t, redis.Running())
	require.NoError(t, q.sendBatch(t.Context()))
	q.drainAndCheck(t)
}

func TestSIGTERMEndsLongPollsAndExitsCleanly(t *testing.T) {
	d := daemontest.Start(t, daemontest.Options{})
	redis, q := d.Redis(), newRecorded(t, d.URL, "jobs")
	require.NoError(t, q.sendBatch(t.Context()))

	// An ack rides on the poll: once that shows in the counts, the poll is under way.
	idle := q.Client.Queue("idle")
	require.NoError(t, idle.Put(t.Context(), native.Fields{"visibility_seconds": 3600}))
	_, err := idle.Send(t.Context(), native.Outgoing{Content: native.Content{Body: "marker"}})
	require.NoError(t, err)
	reply, err := idle.Receive(t.Context(), native.Fields{})
	require.NoError(t, err)
	request, ended := native.Fields{"wait_seconds": 60, "ack": []string{reply.Messages[0].Receipt}}, make(chan error, 1)
	go func() {
		var err error
		reply, err = idle.Receive(t.Context(), request)
		ended <- err
	}()
	daemontest.Await(t, "the poll to begin", func() bool {
		stats, err := idle.Stats(t.Context())
		require.NoError(t, err)
		return stats.InFlight == 0
	})

	require.Zero(t, d.Stop(), "exit status")
	require.NoError(t, <-ended)
	require.Empty(t, reply.Messages)
	require.False(t, redis.Running())
	d.Restart()
	q.drainAndCheck(t)
}

func TestUnsafeOutsideRedisIsRefused(t *testing.T) {
	for setting, value := range map[string]string{"appendonly": "no", "appendfsync": "everysec", "maxmemory-policy": "allkeys-lru"} {
		t.Run(setting, func(t *testing.T) {
			server := hottest.Start(t)
			redis := hottest.Client(t, server)
			require.NoError(t, redis.ConfigSet(t.Context(), setting, value).Err())

			said := daemontest.Refusal(t, daemontest.Options{Args: []string{"--redis-url", server.URL()}})
			require.Contains(t, said, setting)
			keys, err := redis.DBSize(t.Context()).Result()
			require.NoError(t, err)
			require.Zero(t, keys)
		})
	}
}

func TestFlushedOutsideRedisIsRefused(t *testing.T) {
	server := hottest.Start(t)
	d := daemontest.Start(t, daemontest.Options{Args: []string{"--redis-url", server.URL()}})
	q := newRecorded(t, d.URL, "jobs")
	require.NoError(t, q.sendBatch(t.Context()))
	d.Kill()
	d.Restart() // an intact one is accepted
	q.drainAndCheck(t)
	require.NoError(t, q.sendBatch(t.Context()))
	d.Kill()

	require.NoError(t, hottest.Client(t, server).FlushAll(t.Context()).Err())
	for range 2 { // a refusal must not itself prepare Redis for the next start
		require.Regexp(t, `(?i)redis.*(lost|behind|empty|flushed)`, daemontest.Refusal(t, d.Options))
	}
}
