package cluster_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

// send sends about so many bytes that do not compress. They are always in the same group, so a FIFO queue keeps them in one partition.
func send(t *testing.T, q native.Queue, size int) error {
	body := make([]byte, size)
	_, _ = rand.Read(body)
	m := native.Outgoing{Content: native.Content{Body: base64.StdEncoding.EncodeToString(body)}}
	m.Group, m.DedupID = "busy", rand.Text()
	_, err := q.Send(t.Context(), m)
	return err
}

// admitted makes calls from several goroutines, and counts those that are not over a quota.
func admitted(t *testing.T, calls int, call func(i int) error) int {
	const callers = 6
	var next, passed atomic.Int64
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for i := int(next.Add(1)); i <= calls; i = int(next.Add(1)) {
				if err := call(i); err == nil {
					passed.Add(1)
				} else {
					assert.Equal(t, "over_quota", native.Code(err), err)
				}
			}
		})
	}
	all.Wait()
	return int(passed.Load())
}

const byteQuota, sendSize = 100_000, 3000

// requireFillsToQuota first sends from all sides, and then alone until the quota has no room for one more.
func requireFillsToQuota(t *testing.T, queues []native.Queue, stored func() int64) {
	admitted(t, 2*byteQuota/sendSize, func(i int) error { return send(t, queues[i%len(queues)], sendSize) })
	daemontest.Await(t, "the whole quota to be used", func() bool { return send(t, queues[0], sendSize) != nil && stored() > byteQuota-2*sendSize })
	require.LessOrEqual(t, stored(), int64(byteQuota))
}

// requireRate counts on the rig's clock standing still. The nodes' stocks may hold back a quarter of the rate.
func requireRate(t *testing.T, r *rig, perSecond int, call func(int) error) {
	passed := admitted(t, 3*perSecond, call)
	require.LessOrEqual(t, passed, perSecond)
	require.GreaterOrEqual(t, passed, perSecond*3/4)
	r.Advance(time.Second)
	daemontest.Await(t, "the next second's calls", func() bool { return call(0) == nil })
}

func sendWhileNodesRestart(t *testing.T, r *rig, q native.Queue) {
	ctx, stop := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	defer sending.Wait()
	defer stop()
	sending.Go(func() {
		for await.Pause(ctx, 5*time.Millisecond, nil) {
			_ = send(t, q, sendSize) // any answer will do, since the caller checks what is stored
		}
	})
	for range r.nodes {
		r.Restart()
	}
	r.settled()
}

func aSkewedQueueGetsItsWholeQuota(t *testing.T, r *rig) {
	q := r.queue("skewed", native.Fields{"fifo": true, "partitions": 4, "quota": native.Fields{"bytes": byteQuota}})
	stored := func(q native.Queue) func() int64 {
		return func() (bytes int64) {
			stats, err := q.Stats(t.Context())
			require.NoError(t, err)
			for _, tier := range stats.Tiers {
				bytes += int64(tier.Bytes)
			}
			return bytes
		}
	}
	requireFillsToQuota(t, []native.Queue{q}, stored(q))
	even := r.queue("even", native.Fields{"partitions": 4, "quota": native.Fields{"bytes": byteQuota}})
	requireFillsToQuota(t, []native.Queue{even}, stored(even))
	sendWhileNodesRestart(t, r, even)
	require.LessOrEqual(t, stored(even)(), int64(byteQuota), "the account has changed hands")

	require.NoError(t, q.Put(t.Context(), native.Fields{"quota": native.Fields{"bytes": 0, "requests_per_second": 24}}))
	requireRate(t, r, 24, func(i int) error {
		if i%2 == 0 {
			return send(t, q, 10)
		}
		_, err := q.Receive(t.Context(), native.Fields{})
		return err
	})
	require.NoError(t, q.Call(t.Context(), http.MethodDelete, "", nil, nil))
}

func aTenantsQuotasHoldAcrossNodes(t *testing.T, r *rig) {
	limit := func(quota auth.Quota) {
		_, err := r.nodes[0].Auth.PutTenant("metered", func(q *auth.Quota) { *q = quota })
		require.NoError(t, err)
	}
	limit(auth.Quota{Queues: 3, Bytes: byteQuota})
	var key struct{ Token string }
	require.NoError(t, r.client().Call(t.Context(), http.MethodPost, "/v1/keys", native.Fields{"tenant": "metered", "scopes": []string{"admin"}}, &key))
	user, made := native.Client{URL: r.URL, Token: key.Token}, make(chan native.Queue, 9)
	require.Equal(t, 3, admitted(t, cap(made), func(i int) error {
		q := user.Queue(fmt.Sprint("q", i))
		err := q.Put(t.Context(), native.Fields{"partitions": 4})
		if err == nil {
			made <- q
		}
		return err
	}))
	queues := []native.Queue{<-made, <-made, <-made}
	requireFillsToQuota(t, queues, func() int64 { return r.nodes[0].Cluster.Usages("metered")[0].Bytes })

	for _, q := range queues[1:] {
		require.NoError(t, q.Call(t.Context(), http.MethodDelete, "", nil, nil))
	}
	daemontest.Await(t, "the room that was freed", func() bool { return send(t, queues[0], 3*sendSize) == nil })

	limit(auth.Quota{Rate: 24})
	requireRate(t, r, 24, func(int) error { return user.Call(t.Context(), http.MethodGet, "/v1/whoami", nil, nil) })
}
