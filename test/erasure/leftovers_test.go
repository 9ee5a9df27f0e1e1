package erasure

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/node"
	"github.com/tierq/tierq/internal/s3test"
	"github.com/tierq/tierq/test/native"
)

func TestFilesThatAMoveToABucketLeftBehindAreNotOverlooked(t *testing.T) {
	bucket := s3test.Start(t)
	for _, folder := range []string{"set-aside", "archives"} {
		t.Run(folder, func(t *testing.T) {
			r, s := start(t, node.Config{})
			r.plant("archived", native.Outgoing{})
			r.move("cold")
			s.Stop()
			segments, err := filepath.Glob(filepath.Join(s.Config.DataDir, "cold/archives/*/*/*/*/*/*.gz"))
			require.NoError(t, err)
			left := filepath.Join(s.Config.DataDir, "cold", folder, "left")
			require.NoError(t, os.MkdirAll(left, 0o700))
			require.NoError(t, os.Link(segments[0], filepath.Join(left, filepath.Base(segments[0]))))
			s.Config.ColdURL = bucket.URL(folder)
			s.Restart()

			job := r.await(r.begin(r.q, r.request("ids")))
			require.Equal(t, "failed", job.State)
			require.Contains(t, job.Error, folder+"/left")
			require.NoError(t, os.RemoveAll(left))
			r.requireDone(r.begin(r.q, r.request("ids")))
		})
	}
}

func TestARedrivenCopyIsErasedByItsGroupOnly(t *testing.T) {
	r, _ := start(t, node.Config{})
	id := r.plant("original", native.Outgoing{})
	for range 2 {
		r.answer(r.q, "nack", r.receive(r.q, id), native.Fields{"delay_seconds": 0})
	}
	r.answer(r.dead, "nack", r.receive(r.dead, ""), native.Fields{"delay_seconds": 0})
	var redrive struct{ Job string }
	require.NoError(t, r.dead.Call(t.Context(), http.MethodPost, "/redrives", nil, &redrive))
	require.Equal(t, 1, r.requireDone(redrive.Job).Done)

	require.Zero(t, r.requireDone(r.begin(r.q, r.request("ids"))).Done)
	r.requireFound()
	require.Equal(t, 1, r.requireDone(r.begin(r.q, r.request("group"))).Done)
	r.requireErased()
}
