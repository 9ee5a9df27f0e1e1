package mirror

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/rocks"
)

func TestAManifestOlderThanTheBucketsIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	n := r.withoutBodies("a", "body")
	number := r.register.number
	older, _ := n.Manifest(t.Context())
	early, err := LoadSaved(t.Context(), r.objects)
	require.NoError(t, err)
	require.NoError(t, n.put(rocks.Index, "k", "v"))
	require.NoError(t, n.Close())
	late, err := LoadSaved(t.Context(), r.objects)
	require.NoError(t, err)
	leads := func(from Saved, to []byte) bool {
		leads, err := from.LeadsTo(to)
		require.NoError(t, err)
		return leads
	}
	require.Equal(t, []bool{true, true, false, false},
		[]bool{leads(early, late.Data), leads(late, late.Data), leads(late, older), leads(late, nil)})

	r.register.number, r.register.manifest = number, older
	_, err = r.fresh().Lead(t.Context())
	require.ErrorIs(t, err, hot.ErrBehind)
}

func TestTheBucketFencesAnOwnerThatHasAnotherRedis(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	former := r.withoutBodies("a", "body")
	former.settle(t)
	saved, err := LoadSaved(t.Context(), r.objects)
	require.NoError(t, err)
	recovered := &rig{t: t, objects: r.objects, limits: r.limits, register: register{number: saved.Number, manifest: saved.Data}}
	next := recovered.lead(recovered.fresh())
	require.NoError(t, next.put(rocks.Index, "k", "v"))
	next.settle(t) // or its sweep could remove the former owner's upload while that is being written
	require.ErrorIs(t, former.delete(rocks.Blocks, "a"), hot.ErrFenced)
	require.Equal(t, contents{{"k": "v"}, {"a": "body"}}, r.readBucketAlone(next))

	forked, _ := former.Manifest(t.Context())
	saved, err = LoadSaved(t.Context(), r.objects)
	require.NoError(t, err)
	leads, err := saved.LeadsTo(forked)
	require.NoError(t, err)
	require.False(t, leads)
}

func TestAWriteFailsWithWhatMustPrecedeIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	n := r.fresh()
	n.BeforeCommit = func(context.Context) error { return errOutage }
	require.ErrorIs(t, r.lead(n).put(rocks.Index, "k", "v"), errOutage)
	require.NoError(t, n.Err())
	require.Empty(t, r.names(manifestFolder))
}

func TestAnOwnerSavesTheManifestThatTheFormerLeftOnlyInRedis(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	require.NoError(t, r.withoutBodies("a", "body").Close())
	for _, name := range r.names(manifestFolder) {
		require.NoError(t, r.objects.Remove(t.Context(), name))
	}
	next := r.fresh()
	next.BeforeCommit = func(context.Context) error { return errOutage } // so that it stores no manifest of its own
	require.Equal(t, contents{{}, {"a": "body"}}, r.readBucketAlone(r.lead(next)))
}
