package crash

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/corpus"
	"github.com/tierq/tierq/internal/daemontest"
	"github.com/tierq/tierq/test/history"
	"github.com/tierq/tierq/test/native"
)

func TestMain(m *testing.M) { daemontest.Main(m) }

// recorded is a queue whose sends, receives and acks go into a history.
type recorded struct {
	native.Queue
	history *history.History
	batches atomic.Uint64
}

func newRecorded(t *testing.T, url func() string, name string, order history.Order) *recorded {
	t.Helper()
	q := &recorded{Queue: native.Client{URL: url}.Queue(name), history: history.New(order)}
	require.NoError(t, q.Put(t.Context(), native.Fields{"fifo": order == history.FIFO, "visibility_seconds": 1}))
	return q
}

func (q *recorded) send(ctx context.Context, group string, count int) error {
	number := q.batches.Add(1)
	bodies, batch := corpus.New(number), make([]native.Outgoing, count)
	for i := range batch {
		batch[i].Content = native.Content{
			Body:       fmt.Sprintf("%d.%d %s", number, i, bodies.JSON(300)),
			Attributes: map[string]string{"place": strconv.Itoa(i)},
			Group:      group,
		}
	}
	ended := q.history.Send(batch)
	ids, err := q.Send(ctx, batch...)
	ended(ids, err)
	return err
}

func (q *recorded) receive(ctx context.Context, limit int) ([]native.Message, error) {
	ended := q.history.Receive()
	reply, err := q.Receive(ctx, native.Fields{"max": limit})
	if err != nil {
		return nil, err
	}
	ended(reply.Messages)
	return reply.Messages, nil
}

// consume receives and acknowledges, and says how many messages it got.
func (q *recorded) consume(ctx context.Context, limit int) (int, error) {
	messages, err := q.receive(ctx, limit)
	if len(messages) == 0 {
		return 0, err
	}
	receipts := make([]string, len(messages))
	for i, m := range messages {
		receipts[i] = m.Receipt
	}
	ended := q.history.Ack(messages)
	failed, err := q.Answer(ctx, "ack", receipts, nil)
	ended(failed, err)
	return len(messages), err
}

// drainAndCheck empties the queue, then checks its whole history.
func (q *recorded) drainAndCheck(t *testing.T) {
	t.Helper()
	daemontest.Await(t, "queue "+q.Name+" to drain", func() bool {
		_, err := q.consume(t.Context(), 1000)
		require.NoError(t, err)
		stats, err := q.Stats(t.Context())
		require.NoError(t, err)
		return stats.Counts == native.Counts{}
	})
	require.NoError(t, q.history.Check())
}
