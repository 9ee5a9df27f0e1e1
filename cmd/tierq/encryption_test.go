package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/remains"
	"github.com/tierq/tierq/test/servertest"
)

func TestAnEncryptedBackupRestoresWithItsKey(t *testing.T) {
	const body, rootToken = "a-body-that-nobody-may-find", "the-operators-own-token"
	for _, supplied := range []string{"", strings.TrimSpace(mustRun(t, "encryption new-key"))} {
		s, dir := servertest.Start(t, server.Config{MasterKeys: supplied, RootToken: rootToken}), t.TempDir()
		t.Setenv("TIERQ_URL", s.URL)
		t.Setenv("TIERQ_TOKEN", rootToken)
		secret := []byte(newKey(t, "--tenant default --scope send").Secret)
		require.NotEmpty(t, remains.Read(t, s.Config.DataDir).Holding(secret))
		_, err := run(t, "encryption rotate")
		require.ErrorContains(t, err, "nothing is encrypted")

		mustRun(t, "queues create q --encrypted")
		mustRun(t, "send q "+body)
		mustRun(t, "move q --to cold")
		mustRun(t, "backup --to "+dir)
		require.Equal(t, 2, runJSON[client.Encryption](t, "encryption rotate --json").DataKeys)
		mustRun(t, "send q "+body)
		daemontest.Await(t, "the key's secret to be encrypted", func() bool { return remains.Read(t, s.Config.DataDir).Holding(secret) == nil })
		mustRun(t, "backup --to "+dir)
		stored := remains.Read(t, dir)
		require.Empty(t, append(stored.Holding([]byte(body)), stored.Holding(secret)...))
		require.Equal(t, supplied == "", len(stored.Holding([]byte("AGE-SECRET-KEY-1"))) == 1)

		into := filepath.Join(t.TempDir(), "restored")
		restore := "restore --from " + dir + " --data-dir " + into
		if supplied != "" {
			_, err = run(t, restore)
			require.ErrorIs(t, err, seal.ErrKey)
			left, _ := os.ReadDir(into)
			require.Empty(t, left)
			restore += " --encryption-key " + supplied
		}
		mustRun(t, restore)
		restored := servertest.Start(t, server.Config{DataDir: into, MasterKeys: supplied, RootToken: rootToken})
		require.Equal(t, body+"\n"+body+"\n", mustRun(t, "receive q --max 2 --url "+restored.URL))
	}
}
