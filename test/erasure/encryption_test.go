package erasure

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/recovery/repair"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/remains"
)

// plantInSettings leaves markers in what a queue keeps beside its messages.
func (r *rig) plantInSettings() {
	require.NoError(r.t, r.q.Put(r.t.Context(), native.Fields{"paused_groups": []string{r.markedText("paused group")}}))
	schedule := native.Fields{"cron": "0 0 1 6 *", "message": native.Fields{"body": r.markedText("scheduled body")}}
	require.NoError(r.t, r.q.Call(r.t.Context(), http.MethodPut, "/schedules/yearly", schedule, nil))
	r.plant("deduplicated", native.Outgoing{DedupID: r.markedText("dedup id"), Delay: new(3000)})
}

// requireEncrypted requires that no message is found, and that the neighbours read back intact.
func (r *rig) requireEncrypted() {
	for id, content := range r.neighbours {
		r.markers["neighbour "+id] = content.Binary
	}
	r.requireAbsent(r.exhume())
	r.requireNeighbours()
}

func (r *rig) awaitEncryptions(want int) {
	var list struct{ Jobs []struct{ ID, Kind string } }
	require.NoError(r.t, r.q.Client.Call(r.t.Context(), http.MethodGet, "/v1/jobs", nil, &list))
	require.Len(r.t, list.Jobs, want)
	for _, job := range list.Jobs {
		require.Equal(r.t, "encrypt", job.Kind)
		r.requireDone(job.ID)
	}
}

// The dead-letter queue is not encrypted, and so shows that messages stay encrypted wherever they go.
func TestAnEncryptedQueueStoresNoMarker(t *testing.T) {
	r, s := start(t, server.Config{})
	require.NoError(t, r.q.Put(t.Context(), native.Fields{"encrypted": true}))
	r.awaitEncryptions(0)
	r.plantInSettings()
	r.plantEverywhere()
	r.requireEncrypted()
	require.NoError(t, r.q.Client.Call(t.Context(), http.MethodPost, "/v1/encryption/rotations", nil, nil))
	s.Restart()
	r.requireEncrypted()
	r.requireDone(r.begin(r.q, r.request("group")))
	r.requireEnded()
	r.requireEncrypted()
}

func TestTurningEncryptionOnConvertsWhatIsStored(t *testing.T) {
	r, s := start(t, server.Config{})
	r.plantInSettings()
	r.plantEverywhere()
	r.requireFound()
	before, err := r.q.Export(t.Context(), nil)
	require.NoError(t, err)

	s.Config.Encrypt = true
	s.Restart()
	s.Restart() // the jobs resume
	r.awaitEncryptions(2)
	r.requireEncrypted()
	after, err := r.q.Export(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, before, after)
	require.Equal(t, "invalid_request", native.Code(r.q.Put(t.Context(), native.Fields{"encrypted": false})))
}

func TestAMissingKeyStopsEverythingAndHarmsNothing(t *testing.T) {
	first, second := seal.NewKey(), seal.NewKey()
	r, s := start(t, server.Config{Encrypt: true, MasterKeys: first})
	r.plantEverywhere()
	s.Config.MasterKeys = second + " " + first
	s.Restart()
	s.Stop()
	r.markers["first key"], r.markers["second key"] = []byte(first[20:]), []byte(second[20:])

	requireRefused := func(masterKeys string) {
		c := s.Config
		c.MasterKeys = masterKeys
		_, openErr := server.Open(t.Context(), c)
		_, checkErr := server.Check(t.Context(), c, nil)
		for _, err := range []error{openErr, checkErr, server.Repair(t.Context(), c, repair.Options{})} {
			require.ErrorIs(t, err, seal.ErrKey)
		}
	}
	before := remains.Read(t, s.Config.DataDir)
	requireRefused("")
	requireRefused(first)
	require.Equal(t, before, remains.Read(t, s.Config.DataDir))

	keyring, aside := filepath.Join(s.Config.DataDir, seal.KeyringName), filepath.Join(t.TempDir(), "keyring")
	require.NoError(t, os.Rename(keyring, aside))
	requireRefused(second)
	require.NoFileExists(t, keyring)
	require.NoError(t, os.Rename(aside, keyring))

	s.Config.MasterKeys = second
	report, err := server.Check(t.Context(), s.Config, nil)
	require.NoError(t, err)
	require.NoError(t, report.Err())
	s.Restart()
	r.requireEncrypted()
}
