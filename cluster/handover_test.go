package cluster_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/s3test"
)

func testAShardStaysUntilItsNextOwnerCanOpenIt(t *testing.T, engines *shared) {
	r, ctx := newRig(t, engines, 0, func(c *cluster.Config) { c.Shards = 1 }), t.Context()
	var buckets []*s3test.Server         // as each node sees it
	var cutAfterProof atomic.Bool        // a node has its bucket only while it is asked whether it could take a shard
	cutOff := func(own *s3test.Server) { // and then it needs the bucket to catch up
		own.Set(s3test.Down)
		bulk := r.at(0, clustertest.Token).Queue("bulk")
		assert.NoError(t, errors.Join(send(t, bulk, 150_000), bulk.Move(ctx, "warm")))
	}
	r.editNode = func(c *server.Config) {
		own := engines.Bucket.Proxied(t)
		buckets, c.Cluster.Bucket.Endpoint = append(buckets, own), strings.TrimPrefix(own.Endpoint, "http://")
		c.WrapPeers = func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				if !strings.HasSuffix(request.URL.Path, "/prepare") || !cutAfterProof.Load() {
					next.ServeHTTP(w, request)
					return
				}
				own.Set(s3test.Up)
				proof := httptest.NewRecorder() // the owner must not hear the answer before the cut
				next.ServeHTTP(proof, request)
				cutOff(own)
				w.WriteHeader(proof.Code)
				_, _ = proof.Body.WriteTo(w)
			})
		}
	}
	r.add()
	q := r.queue("orders", native.Fields{})
	r.queue("bulk", native.Fields{})
	ids := r.fill(q, 3, 0)
	r.add()
	r.settled()

	buckets[0].Set(s3test.Down)
	buckets[1].Set(s3test.Down)
	before := r.nodes[0].Cluster.Grant("s0")
	require.NoError(t, r.client().Call(ctx, http.MethodPut, "/v1/cluster/drains/n0", nil, nil))
	awaitServedDespite := func(cause string) {
		daemontest.Await(t, "n0 to serve the shard, and say: "+cause, func() bool {
			shard := r.status().Shards[0]
			return shard.Owner == "n0" && shard.Serving && strings.Contains(shard.Error, cause)
		})
	}
	awaitServedDespite("hand over to n1")
	ids = append(ids, r.fill(q, 3, 0)...)
	assert.Equal(t, before, r.nodes[0].Cluster.Grant("s0"), "the shard never changed hands")

	cutAfterProof.Store(true)
	buckets[0].Set(s3test.Up)
	awaitServedDespite("taken back from n1")
	cutAfterProof.Store(false)
	buckets[1].Set(s3test.Up)
	ids = append(ids, r.fill(q, 3, 0)...)

	r.settled()
	assert.Equal(t, "n1", r.status().Shards[0].Owner)
	assert.Equal(t, ids, idsOf(r.drain(q)))
}

// A new shard cannot open without the bucket, so the reply to the creation of its first queue has no stats to show.
func testAStoredChangeIsNotDenied(t *testing.T, engines *shared) {
	r, bucket := newRig(t, engines, 0), engines.Bucket.Proxied(t)
	r.editNode = func(c *server.Config) { c.Cluster.Bucket.Endpoint = strings.TrimPrefix(bucket.Endpoint, "http://") }
	r.add()
	bucket.Set(s3test.Down)
	q := r.client().Queue("orders")
	assert.Equal(t, "unknown_outcome", native.Code(q.Put(t.Context(), native.Fields{})))

	bucket.Set(s3test.Up)
	daemontest.Await(t, "the queue to take a message", func() bool { return send(t, q, 1) == nil })
}

// The test plays a later owner, which claims the shard and trims its journal while the node is reading the bucket.
func testAnOvertakenTakeoverReportsNoLoss(t *testing.T, engines *shared) {
	r, ctx := newRig(t, engines, 0, func(c *cluster.Config) { c.Shards = 1 }), t.Context()
	var overtake atomic.Pointer[func()]
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: engines.Bucket.Process.Address})
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if do := overtake.Load(); do != nil && strings.Contains(request.URL.Query().Get("prefix"), "mirror/manifest") {
			(*do)()
		}
		proxy.ServeHTTP(w, request)
	}))
	t.Cleanup(bucket.Close)
	r.editNode = func(c *server.Config) { c.Cluster.Bucket.Endpoint = bucket.Listener.Addr().String() }
	r.add()
	q := r.queue("orders", native.Fields{})
	ids := r.fill(q, 3, 0)
	redis := clustertest.DialRedis(t, r.nodes[0].Config.DataDir)
	heads := redis.Keys(ctx, "tierq:{*}:head").Val()
	require.Len(t, heads, 1)
	awaitError := func(cause string) {
		daemontest.Await(t, "the shard to say: "+cause, func() bool { return strings.Contains(r.status().Shards[0].Error, cause) })
	}

	const trimmed = 1000
	r.nodes[0].Stop()
	trim := sync.OnceFunc(func() { redis.HIncrBy(ctx, heads[0], "trimmed", trimmed) })
	overtake.Store(new(func() {
		trim()
		redis.HIncrBy(ctx, heads[0], "epoch", 1)
	}))
	r.nodes[0].Restart()
	awaitError(hot.ErrFenced.Error())
	overtake.Store(nil)
	awaitError("has lost it") // with no later owner, the same gap is a loss

	require.NoError(t, redis.HIncrBy(ctx, heads[0], "trimmed", -trimmed).Err())
	r.settled()
	assert.Equal(t, ids, idsOf(r.drain(q)))
}
