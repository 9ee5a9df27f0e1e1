package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/loss"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

func TestARecoveredShardHasJustTheCatalogsPartitions(t *testing.T) {
	db, err := rocks.Open(t.TempDir(), rocks.Options{})
	require.NoError(t, err)
	defer db.Close()
	load := func() *broker.Stopped {
		state, err := broker.LoadStopped(db)
		require.NoError(t, err)
		return state
	}
	state := load()
	state.Create(message.QueueRef{ID: 1, Tenant: "t", Name: "unknown"}, queue.DefaultSettings(), 1)
	state.Create(message.QueueRef{ID: 2, Tenant: "t", Name: "deleted"}, queue.DefaultSettings(), 1)
	require.NoError(t, state.Save())
	at := state.Meta().At.UTC()
	view, _, err := directory.Records{
		"gone/2": stored.Encode(directory.Part{ID: 2, Shard: "s0"}),
		"queue/t/new": stored.Encode(&directory.Queue{
			Tenant: "t", Name: "new", Settings: queue.DefaultSettings(), Parts: []directory.Part{{ID: 3, Shard: "s1"}, {ID: 4, Shard: "s0"}},
		}),
	}.View(t.Context(), "")
	require.NoError(t, err)

	state = load()
	report, err := matchCatalog(state, view, "s0", false)
	require.NoError(t, err)
	require.Equal(t, []loss.Queue{
		{Tenant: "t", Name: "new", Kind: "queue", SendsFrom: at, AcksFrom: at},
		{Tenant: "t", Name: "unknown", Kind: "queue", SendsFrom: at, AcksFrom: at, Dropped: true},
	}, report.Queues)
	require.NoError(t, state.Save())
	_, err = broker.Rewind(db, broker.RewindOptions{Now: time.Now()})
	require.NoError(t, err)
	views := load().Views()
	require.Len(t, views, 1)
	require.Greater(t, views[4].Next, message.Seq(1<<32), "a queue that no checkpoint had may have given out ids")
}
