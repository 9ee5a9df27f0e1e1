package hot_test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/hottest"
	"github.com/tierq/tierq/hot/redisproc"
)

// slowRewrites makes each rewrite last until the test ends it: Redis's child sleeps after every key.
func slowRewrites(t *testing.T, client *redis.Client) {
	t.Helper()
	if client.DBSize(t.Context()).Val() == 0 {
		require.NoError(t, client.Set(t.Context(), "somebody else's", "x", 0).Err())
	}
	require.NoError(t, client.ConfigSet(t.Context(), "rdb-key-save-delay", "600000000").Err())
}

// restartLog has Redis give up its append-only file, and any rewrite, and begin a first rewrite.
func restartLog(t *testing.T, client *redis.Client) {
	t.Helper()
	_, err := client.TxPipelined(t.Context(), func(tx redis.Pipeliner) error {
		tx.ConfigSet(t.Context(), "appendonly", "no")
		tx.ConfigSet(t.Context(), "appendonly", "yes")
		return nil
	})
	require.NoError(t, err)
}

// finishRewrite replaces a slow rewrite with one that takes a moment.
func finishRewrite(t *testing.T, client *redis.Client) {
	t.Helper()
	require.NoError(t, client.ConfigSet(t.Context(), "rdb-key-save-delay", "50000").Err())
	restartLog(t, client)
}

// polls counts the settings that anybody has asked Redis for.
func polls(t *testing.T, client *redis.Client) (calls int) {
	_, err := fmt.Sscanf(client.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_config|get"), "calls=%d", &calls)
	if err != nil {
		return 0
	}
	return calls
}

// awaitWaiting runs call, and returns once that has asked about Redis's settings many times without ending.
func awaitWaiting(t *testing.T, client *redis.Client, call func() error) <-chan error {
	t.Helper()
	before, ended := polls(t, client), make(chan error, 1)
	go func() { ended <- call() }()
	require.Eventually(t, func() bool { return len(ended) > 0 || polls(t, client) > before+24 }, time.Minute, time.Millisecond)
	require.Empty(t, ended, "the call ended during the first rewrite")
	return ended
}

func killAndAwait(t *testing.T, server *redisproc.Server, client *redis.Client) {
	t.Helper()
	pid := server.PID()
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	require.Eventually(t, func() bool { return server.PID() != pid && client.Ping(t.Context()).Err() == nil }, time.Minute, 5*time.Millisecond)
}

func TestOpenWaitsForTheFirstRewrite(t *testing.T) {
	server := hottest.Start(t)
	client := hottest.Client(t, server)
	slowRewrites(t, client)
	restartLog(t, client)
	ended := awaitWaiting(t, client, func() error {
		store, err := hot.Open(t.Context(), hot.Options{URL: server.URL()})
		if err == nil {
			err = store.Close()
		}
		return err
	})
	finishRewrite(t, client)
	require.NoError(t, <-ended)
}

func TestACommitDuringTheFirstRewriteIsConfirmedOnlyOnceItSurvivesAKill(t *testing.T) {
	for _, reconnect := range []bool{false, true} {
		forEachPath(t, func(t *testing.T, server *redisproc.Server, size int) {
			store, client := claim(t, server), hottest.Client(t, server)
			slowRewrites(t, client)
			if reconnect {
				require.NoError(t, client.ClientKillByFilter(t.Context(), "TYPE", "normal").Err())
			}
			restartLog(t, client)
			ended := awaitWaiting(t, client, func() error { return store.Commit(t.Context(), commit(1, block(1, size))) })
			finishRewrite(t, client)
			require.NoError(t, <-ended)
			killAndAwait(t, server, client)
			requireBlocks(t, hottest.Open(t, server, ""), block(1, size))
		})
	}
}

func TestSettingsThatChangeUnderAConnectionStopCommits(t *testing.T) {
	server := hottest.Start(t)
	store, client, ctx := claim(t, server), hottest.Client(t, server), t.Context()
	for name, values := range map[string][2]string{"appendonly": {"no", "yes"}, "appendfsync": {"everysec", "always"}} {
		require.NoError(t, client.ConfigSet(ctx, name, values[0]).Err())
		require.NoError(t, client.ConfigResetStat(ctx).Err())
		require.ErrorContains(t, store.Commit(ctx, commit(1, block(1, 10))), name+" is")
		require.NoError(t, client.ConfigSet(ctx, name, values[1]).Err())
		require.NoError(t, store.Commit(ctx, commit(1, block(1, 10))))
	}
}

func TestARoutineRewriteHoldsUpNoCommit(t *testing.T) {
	server := hottest.Start(t)
	client := hottest.Client(t, server)
	slowRewrites(t, client)
	store := claim(t, server)
	require.NoError(t, client.ClientKillByFilter(t.Context(), "TYPE", "normal").Err())
	require.NoError(t, client.BgRewriteAOF(t.Context()).Err())
	ctx := t.Context()
	require.NoError(t, store.Commit(ctx, commit(1, block(1, 10))))
	require.Equal(t, "1", client.InfoMap(ctx, "persistence").Item("Persistence", "aof_rewrite_in_progress"))
}
