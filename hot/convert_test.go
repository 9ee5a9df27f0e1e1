package hot_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot"
)

func TestConvertedFilesHoldTheSameDataAndNoSnapshot(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	require.ErrorContains(t, hot.Convert(ctx, hot.ServerOptions{Dir: dir}), "no files")
	server, blocks := startIn(t, dir), []hot.Block{block(1, 100), block(2, large)}
	require.NoError(t, claim(t, server).Commit(ctx, commit(1, blocks...)))
	require.NoError(t, server.Close())

	require.NoError(t, hot.Convert(ctx, hot.ServerOptions{Dir: dir}))
	require.NotContains(t, strings.Join(hot.DataFiles(dir), " "), ".rdb")
	salvaged := t.TempDir()
	require.NoError(t, hot.CopySnapshotAndLog(ctx, dir, salvaged))
	for _, dir := range []string{dir, salvaged} {
		store := claim(t, startIn(t, dir))
		requireBlocks(t, store, blocks...)
		require.NoError(t, store.Journal(ctx, 0, func(uint64, []byte) error { return nil }))
	}
}

func TestASnapshotOfAnotherProgramIsNamed(t *testing.T) {
	for header, writer := range map[string]string{
		"REDIS0099\xfa\x09redis-ver\x0699.0.1\xfa":  "redis-server 99.0.1",
		"VALKEY999\xfa\x0avalkey-ver\x0699.1.0\xfa": "valkey-server 99.1.0",
	} {
		dir := t.TempDir()
		require.NoError(t, startIn(t, dir).Close())
		require.NoError(t, os.WriteFile(filepath.Join(dir, "appendonlydir", "appendonly.aof.1.base.rdb"), []byte(header), 0o600))
		_, err := hot.StartServer(t.Context(), hot.ServerOptions{Dir: dir})
		require.ErrorIs(t, err, hot.ErrOtherProgram)
		require.ErrorContains(t, err, writer)
	}
}
