package cluster_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/mover/diskguard"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

// The second node serves no shard, and its Redis is a replica.
func testANodeWithAFullDiskRefusesSends(t *testing.T, engines *shared) {
	r, ctx := newRig(t, engines, 0), t.Context()
	var free atomic.Int64
	free.Store(10 << 30)
	r.editNode = func(c *server.Config) {
		c.MeasureDisk = func(string) (diskguard.Usage, error) { return diskguard.Usage{Free: free.Load(), Total: 20 << 30}, nil }
	}
	r.add()
	q := r.queue("orders", native.Fields{})
	r.fill(q, 1, 0)
	r.add()
	replica := clustertest.DialRedis(t, r.nodes[1].Config.DataDir)
	logSize := func() string { return replica.InfoMap(ctx, "persistence").Item("Persistence", "aof_current_size") }
	primary := clustertest.DialRedis(t, r.nodes[0].Config.DataDir)
	for range 40 { // these writes leave nothing behind but a long log
		require.NoError(t, primary.Set(ctx, "filler", make([]byte, 400_000), 0).Err())
	}
	daemontest.Await(t, "the replica's log to pass 10 MB", func() bool { return len(logSize()) == 8 })

	free.Store(20 << 20)
	sendGets := func(code string) func() bool {
		return func() bool { return native.Code(send(t, q, 10)) == code }
	}
	daemontest.Await(t, "a refusal", sendGets("disk_full"))
	require.NotEmpty(t, r.drain(q))
	daemontest.Await(t, "the replica's log to shrink", func() bool { size := logSize(); return size != "" && len(size) < 8 })
	free.Store(10 << 30)
	daemontest.Await(t, "sends to resume", func() bool { return send(t, q, 10) == nil })
}
