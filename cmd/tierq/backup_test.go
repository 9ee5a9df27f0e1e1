package main

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/node"
	"github.com/tierq/tierq/internal/node/nodetest"
)

func TestBackupAndPausedRestore(t *testing.T) {
	s, dir, into := nodetest.Start(t, node.Config{}), t.TempDir(), t.TempDir()
	t.Setenv("TIERQ_URL", s.URL)
	key := newKey(t, "--tenant acme --scope send,consume,admin")
	queueAt := func(url string) *client.Queue {
		c, err := client.New(url, client.Options{Token: key.Token})
		require.NoError(t, err)
		return c.Queue("q")
	}
	_, err := queueAt(s.URL).Put(t.Context(), client.Settings{})
	require.NoError(t, err)
	_, err = queueAt(s.URL).Send(t.Context(), client.Outgoing{Body: []byte("hello")})
	require.NoError(t, err)

	_, err = run(t, "backup --to "+dir)
	require.ErrorContains(t, err, "set TIERQ_TOKEN")
	_, err = run(t, "restore --from "+dir+" --data-dir "+into)
	require.ErrorContains(t, err, "holds no finished backup")
	token, err := os.ReadFile(filepath.Join(s.Config.DataDir, node.OperatorTokenName))
	require.NoError(t, err)
	t.Setenv("TIERQ_TOKEN", string(token))
	require.Contains(t, mustRun(t, "backup --to "+dir), "2030-01-01T12:00:00.000Z")
	var again backupReport
	require.NoError(t, json.Unmarshal([]byte(mustRun(t, "backup --json --to "+dir)), &again))
	require.Less(t, again.SentFiles, again.Files)

	require.Contains(t, mustRun(t, "restore --paused --from "+dir+" --data-dir "+into), "Restored to 2030-01-01T12:00:00.000Z")
	restored := nodetest.Start(t, node.Config{DataDir: into})
	require.Contains(t, mustRun(t, "keys list --url "+restored.URL), key.ID)
	q := queueAt(restored.URL)
	messages, _, err := q.Receive(t.Context(), client.ReceiveOptions{})
	require.NoError(t, err)
	require.Empty(t, messages)
	require.NoError(t, q.Resume(t.Context()))
	messages, _, err = q.Receive(t.Context(), client.ReceiveOptions{})
	require.NoError(t, err)
	require.Equal(t, "hello", string(messages[0].Body))
}

// Only root can give a folder away: for anybody else this shows that the restore stays theirs.
func TestARestoreBelongsToTheOwnerOfItsPlace(t *testing.T) {
	serveQueue(t)
	mustRun(t, "send q a")
	backup, home := t.TempDir(), t.TempDir()
	service := cmp.Or(os.Geteuid(), 54321)
	require.NoError(t, os.Chown(home, service, -1))
	mustRun(t, "backup --to "+backup)
	mustRun(t, "restore --from "+backup+" --data-dir "+filepath.Join(home, "data"))
	require.NoError(t, filepath.Walk(home, func(path string, info os.FileInfo, err error) error {
		require.NoError(t, err)
		stat, ok := info.Sys().(*syscall.Stat_t)
		require.True(t, ok)
		require.EqualValues(t, service, stat.Uid, path)
		return nil
	}))
}
