package metrics_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/metrics"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/server"
)

type idleTiers struct{ metrics.Tiers }

func (idleTiers) Activity() mover.Activity { return mover.Activity{} }

// scrapeAsNode is the scrape of node a, in a cluster that has a shard in every state.
func (r *rig) scrapeAsNode(v metrics.Viewer) string {
	r.t.Helper()
	text, err := metrics.New(metrics.Config{
		Queues: r.Broker, Tiers: idleTiers{}, Disk: r.Disk, State: memory.New(0, 0), Meters: metrics.NewMeters(), Memory: 1 << 30, Health: r.Health,
		Tenants: func() []string { return nil }, LastBackup: func() time.Time { return time.Time{} },
		Node: "a", Cluster: func(context.Context) wire.Cluster {
			return wire.Cluster{Shards: []wire.Shard{{Owner: "a", Serving: true}, {Owner: "a"}, {Owner: "b", Serving: true}, {Owner: "b"}, {}}}
		},
	}).Prometheus(v)
	require.NoError(r.t, err)
	return string(text)
}

// clusterLines are those that a node of a cluster adds to a scrape.
func (r *rig) clusterLines() string {
	return strings.Join(regexp.MustCompile(`.*tierq_cluster_.*\n`).FindAllString(r.scrapeAsNode(metrics.Viewer{Operator: true}), -1), "")
}

func TestANodeCountsShardsAndReportsTheLastBackup(t *testing.T) {
	r := start(t, server.Config{})
	text := r.scrapeAsNode(metrics.Viewer{Operator: true})
	for _, line := range []string{"owned 2", "served 1", "unserved 3"} {
		require.Contains(t, text, "\ntierq_cluster_shards_"+line+"\n")
	}
	require.Contains(t, text, "tierq_last_backup")
	require.NotContains(t, r.scrapeAsNode(metrics.Viewer{Tenant: "acme"}), "tierq_cluster")
	require.NotContains(t, r.ok(operator, "GET", "/metrics", ""), "tierq_cluster")
}
