//go:build install

package install

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
)

// pollOnAStream passes a message through a new queue by way of nginx. It returns once a long poll is waiting.
func (p proxy) pollOnAStream(t *testing.T, token, queue string) (*client.Queue, <-chan error) {
	t.Helper()
	c, err := client.New(p.url, client.Options{Token: token, TLS: p.tls, RetryFor: -1})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	ctx, q := t.Context(), c.Queue(queue)
	daemontest.Await(t, "the queue", func() bool {
		if _, err = q.Put(ctx, client.Settings{}); err == nil {
			_, err = q.Stats(ctx)
		}
		return err == nil
	})
	_, err = q.SendOnce(ctx, "first", client.Outgoing{Body: []byte("hello")})
	require.NoError(t, err)
	got, _, err := q.Receive(ctx, client.ReceiveOptions{})
	require.NoError(t, err)
	require.Equal(t, "hello", string(got[0].Body))

	ended := make(chan error, 1)
	go func() {
		_, _, err := q.Receive(ctx, client.ReceiveOptions{Wait: new(time.Minute), Ack: []string{got[0].Receipt}})
		ended <- err
	}()
	daemontest.Await(t, "the poll", func() bool {
		stats, err := q.Stats(ctx)
		return err == nil && stats.Totals.Acknowledged == 1
	})
	p.token = token
	_, metrics := p.call(t, http.MethodGet, "/metrics", nil)
	require.Contains(t, metrics, `code="101",operation="GET /v1/stream"} 1`)
	return q, ended
}

func TestAStreamThroughNginxEndsCleanlyAtAStop(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Options{Env: []string{"TIERQ_ROOT_TOKEN=" + clustertest.Token}})
	_, ended := startProxy(t, d).pollOnAStream(t, clustertest.Token, "orders")
	require.Zero(t, d.Stop())
	require.NoError(t, <-ended)
	require.NotContains(t, d.Log(), "did not finish")
}

func TestAStreamThroughNginxToEachNodeOfACluster(t *testing.T) {
	t.Parallel()
	nodes := clustertest.Start(t, s3test.Start(t), 2, daemontest.Options{}).Nodes
	for i, node := range nodes {
		q, ended := startProxy(t, node).pollOnAStream(t, clustertest.Token, clustertest.NodeName(i))
		_, err := q.Send(t.Context(), client.Outgoing{})
		require.NoError(t, err)
		require.NoError(t, <-ended)
	}
}
