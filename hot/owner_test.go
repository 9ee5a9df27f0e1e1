package hot_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/hottest"
)

// checkGrants and checkManifests take a maker of Stores on one empty namespace.
func checkGrants(t *testing.T, open func() *hot.Store) {
	ctx, first, second := t.Context(), open(), open()
	require.Error(t, first.Confirm(ctx))
	_, err := first.TakeOver(ctx, "store", 9)
	require.NoError(t, err)
	require.True(t, first.Claimed())
	require.NoError(t, first.Commit(ctx, commit(1, block(1, large))))

	_, err = second.TakeOver(ctx, "store", 8)
	require.ErrorIs(t, err, hot.ErrFenced)
	_, err = second.TakeOver(ctx, "other", 10)
	require.ErrorIs(t, err, hot.ErrForeign)
	_, err = second.TakeOver(ctx, "store", -1)
	require.ErrorContains(t, err, "grant -1")
	require.False(t, second.Claimed())
	require.NoError(t, first.Confirm(ctx))

	for i, grant := range []int64{9, 10} {
		head, err := second.TakeOver(ctx, "store", grant)
		require.NoError(t, err)
		require.Equal(t, hot.Head{Store: "store", Epoch: uint64(2 + i), Commit: 1}, head)
	}
	_, err = first.TakeOver(ctx, "store", 9)
	require.ErrorIs(t, err, hot.ErrFenced)
	require.ErrorIs(t, first.Confirm(ctx), hot.ErrFenced)
	require.ErrorIs(t, first.Commit(ctx, commit(2, block(2, large))), hot.ErrFenced)
	require.ErrorIs(t, first.SwapManifest(ctx, 1, []byte("late")), hot.ErrFenced)
	require.NoError(t, first.Close())
	require.NoError(t, second.Confirm(ctx))
	requireBlocks(t, second, block(1, large))
}

func checkManifests(t *testing.T, open func() *hot.Store) {
	ctx, owner, reader := t.Context(), open(), open()
	requireManifest := func(want []byte) {
		t.Helper()
		got, err := reader.Manifest(ctx)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	one, two := []byte("one\x00"), []byte("two")
	require.Error(t, owner.SwapManifest(ctx, 1, one))
	_, err := owner.TakeOver(ctx, "store", 1)
	require.NoError(t, err)
	require.ErrorIs(t, owner.SwapManifest(ctx, 0, nil), hot.ErrFenced)
	require.ErrorIs(t, owner.SwapManifest(ctx, 2, two), hot.ErrBehind)
	requireManifest(nil)
	require.NoError(t, owner.SwapManifest(ctx, 1, one))
	require.NoError(t, owner.SwapManifest(ctx, 1, one))
	require.ErrorIs(t, owner.SwapManifest(ctx, 1, two), hot.ErrFenced)
	requireManifest(one)
	require.NoError(t, owner.SwapManifest(ctx, 2, two))
	require.ErrorIs(t, owner.SwapManifest(ctx, 1, one), hot.ErrFenced)
	requireManifest(two)
}

func TestOwnershipOnASingleRedis(t *testing.T) {
	server := hottest.Start(t)
	checkGrants(t, func() *hot.Store { return hottest.Open(t, server, "grants") })
	checkManifests(t, func() *hot.Store { return hottest.Open(t, server, "manifests") })

	store := claim(t, server)
	before, err := store.LogSize(t.Context())
	require.NoError(t, err)
	require.NoError(t, store.Confirm(t.Context()))
	after, err := store.LogSize(t.Context())
	require.NoError(t, err)
	require.Equal(t, before.Now, after.Now, "Confirm must not write")
}
