package cluster_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

// The node repeats a keyed send whose outcome is unknown, while its cache has the messages of the first attempt.
func testARepeatedSendLeavesTheFirstIntact(t *testing.T, engines *shared) {
	r, ctx := newRig(t, engines, 1), t.Context()
	q := r.queue("stalled", native.Fields{})
	require.Empty(t, r.drain(q)) // a send is cached only if a consumer has called

	require.NoError(t, clustertest.DialRedis(t, r.nodes[0].Config.DataDir).Do(ctx, "CLIENT", "PAUSE", 6000, "WRITE").Err())
	batch := []native.Outgoing{{Content: native.Content{Body: "a"}}, {Content: native.Content{Body: "b"}}}
	daemontest.Await(t, "the send", func() bool {
		_, err := q.Send(native.WithIdempotencyKey(ctx, "once"), batch...)
		return err == nil
	})
	got := r.drain(q)
	require.Len(t, got, 2)
	for i, m := range got {
		require.Equal(t, batch[i].Body, m.Body)
		require.True(t, r.clock.Now().Equal(m.SentAt), "sent at %v", m.SentAt)
	}
}

func testAReplayIsHeldToTheTenantsBytes(t *testing.T, engines *shared) {
	r, ctx := newRig(t, engines, 1), t.Context()
	q, copies := r.queue("kept", native.Fields{}), r.queue("copies", native.Fields{})
	r.fill(q, 3, 0)
	limit := func(bytes int) {
		require.NoError(t, r.client().Call(ctx, http.MethodPut, "/v1/tenants/default", native.Fields{"quota": native.Fields{"bytes": bytes}}, nil))
	}
	limit(1)
	require.NoError(t, q.Call(ctx, http.MethodPost, "/replays", native.Fields{"into": "copies"}, nil))
	r.awaitWarning("a job waits", "quota")
	require.Zero(t, r.counts(copies))
	limit(0)
	daemontest.Await(t, "the copies", func() bool { return r.counts(copies).Ready == 3 })
}

func testAReplayIntoItselfCopiesOnce(t *testing.T, engines *shared) {
	r := newRig(t, engines, 2)
	q := r.queue("looped", native.Fields{"partitions": 4})
	r.fill(q, 40, 0)
	_, err := q.RunJob(t.Context(), "replays", native.Fields{"into": "looped"})
	require.NoError(t, err)
	require.Equal(t, 80, r.counts(q).Ready)
}
