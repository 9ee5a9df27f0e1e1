package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// The calls go below the API, as if each node had made its own checks just before the other's change.
func testNoQueueOutlivesItsTenant(t *testing.T, engines *shared) {
	r, ctx := newRig(t, engines, 2), t.Context()
	here, there := r.nodes[0], r.nodes[1]
	vacant, defaults := func() error { return nil }, func(*queue.Settings, bool) error { return nil }
	_, err := here.Auth.PutTenant("acme", func(*auth.Quota) {})
	require.NoError(t, err)
	q, _, err := there.Cluster.PutQueue(ctx, "acme", "q", defaults)
	require.NoError(t, err)
	require.ErrorIs(t, here.Auth.DeleteTenant("acme", vacant), auth.ErrConflict)

	_, err = q.Send(ctx, []message.Message{{Body: []byte("x")}}, "")
	require.NoError(t, err)
	usages := here.Cluster.Usages(auth.DefaultTenant, "acme")
	require.Zero(t, usages[0])
	require.Equal(t, 1, usages[1].Queues)
	require.Positive(t, usages[1].Bytes)

	require.NoError(t, q.Delete(ctx))
	require.NoError(t, here.Auth.DeleteTenant("acme", vacant))
	_, _, err = there.Cluster.PutQueue(ctx, "acme", "q", defaults)
	require.ErrorIs(t, err, auth.ErrNoTenant)
}
