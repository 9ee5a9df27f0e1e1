package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

// A watcher surveys the queues only when the stamp has changed.
func testAnIdleClusterIsNotSurveyed(t *testing.T, e *shared) {
	r := newRig(t, e, 2)
	r.settled()
	steady := func() (stamp broker.Stamp) {
		daemontest.Await(t, "the stamp to hold still", func() bool {
			stamp = r.nodes[0].Cluster.Stamp()
			return stamp == r.nodes[0].Cluster.Stamp()
		})
		return stamp
	}
	before := steady()
	q := r.queue("q", native.Fields{"fifo": true, "partitions": 4, "content_dedup": true})
	for _, group := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		after := steady()
		require.NotEqual(t, before, after)
		_, err := q.Send(t.Context(), native.Outgoing{Content: native.Content{Body: group, Group: group}})
		require.NoError(t, err)
		before = after
	}
}
