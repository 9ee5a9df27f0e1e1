package crash

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/history"
	"github.com/tierq/tierq/test/native"
)

func TestMain(m *testing.M) { daemontest.Main(m) }

// recorded is a FIFO queue with a history.
type recorded struct{ history.Queue }

func newRecorded(t *testing.T, url func() string, name string) *recorded {
	t.Helper()
	q := &recorded{history.Queue{Queue: native.Client{URL: url}.Queue(name), History: history.New(history.FIFO)}}
	require.NoError(t, q.Put(t.Context(), native.Fields{"fifo": true, "visibility_seconds": 1}))
	return q
}

func (q *recorded) sendBatch(ctx context.Context) error {
	return q.Produce(ctx, history.NewBatch("", 5, 300))
}

// drainAndCheck empties the queue, then checks its whole history.
func (q *recorded) drainAndCheck(t *testing.T) {
	t.Helper()
	daemontest.Await(t, "queue "+q.Name+" to drain", func() bool {
		_, err := q.Consume(t.Context(), 1000)
		require.NoError(t, err)
		stats, err := q.Stats(t.Context())
		require.NoError(t, err)
		return stats.Live() == 0
	})
	require.NoError(t, q.History.Check())
}
