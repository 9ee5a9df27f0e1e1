package datafolder

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/recovery/backup"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/servertest"
)

func TestEveryKilledFolderOpensWhole(t *testing.T) {
	t.Parallel()
	eachArchive(t, "killed", generateKilled, func(t *testing.T, dir string) {
		saved := takeJSON[notes](t, filepath.Join(dir, notesFile))
		requireUncoveredJournal(t, dir)
		openSample(t, dir, saved, leasesKept)
	})
}

func TestEveryBackupRestoresWhole(t *testing.T) {
	t.Parallel()
	eachArchive(t, "backup", generateBackup, func(t *testing.T, from string) {
		saved, dir := takeJSON[notes](t, filepath.Join(from, notesFile)), filepath.Join(t.TempDir(), "restored")
		restored, err := server.Restore(t.Context(), server.RestoreConfig{From: from, DataDir: dir, Now: sampleTime})
		require.NoError(t, err)
		for _, q := range restored.Rewound {
			require.True(t, q.Lost.Empty(), q.Queue)
		}
		openSample(t, dir, saved, leasesEnded)
	})
}

// openSample restarts the server once, so that what this build made of the old state is read back too.
func openSample(t *testing.T, dir string, saved notes, held leases) {
	report, err := server.Check(t.Context(), server.Config{DataDir: dir}, nil)
	require.NoError(t, err)
	require.Empty(t, report.Findings)
	srv, s := startSample(t, dir)
	srv.Restart()
	s.notes = saved
	s.verify(held, srv.Advance)
}

func startSample(t *testing.T, dir string) (*servertest.Server, *sample) {
	srv := servertest.Start(t, server.Config{DataDir: dir, RootToken: clustertest.Token})
	require.Equal(t, sampleTime, srv.Clock.Now())
	return srv, newSample(t, srv.URL)
}

// generateKilled copies the folder while checkpoints are held back, which is how a kill would leave it.
func generateKilled(t *testing.T, archive string) {
	srv, s := startSample(t, "")
	s.writeCheckpointed()
	_, err := srv.Broker.Freeze(t.Context(), func() error {
		s.writeJournaled()
		s.writeNotes(srv.Config.DataDir)
		pack(t, srv.Config.DataDir, archive)
		return nil
	})
	require.NoError(t, err)
	s.requireRunningJobs()
}

func requireUncoveredJournal(t *testing.T, dir string) {
	db, err := rocks.OpenReadOnly(filepath.Join(dir, "warm"), rocks.Options{})
	require.NoError(t, err)
	defer db.Close()
	state, err := broker.LoadStopped(db)
	require.NoError(t, err)
	require.NotEmpty(t, state.Views())
	for _, view := range state.Views() {
		require.False(t, strings.HasPrefix(view.Queue.Name, journaled), "the checkpoint has %s", view.Queue)
	}
}

func generateBackup(t *testing.T, archive string) {
	_, s := startSample(t, "")
	s.writeCheckpointed()
	s.writeJournaled()
	dir := t.TempDir()
	_, err := backup.Take(t.Context(), s.client, dir, nil)
	require.NoError(t, err)
	s.requireRunningJobs()
	s.writeNotes(dir)
	pack(t, dir, archive)
}
