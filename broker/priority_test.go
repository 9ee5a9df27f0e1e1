package broker_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/servertest"
)

// The backlog is long enough for the first receives to decode only their own priority, and the later ones every message.
func TestAMixedBacklogDrainsFromColdInOrder(t *testing.T) {
	const batches, priorities = 24, 4
	q := create(t, servertest.Start(t, server.Config{}), "q", queue.DeadLetter{})
	for batch := range batches {
		messages := make([]message.Message, broker.MaxBatch)
		for i := range messages {
			messages[i] = message.Message{Body: []byte(strconv.Itoa(batch*broker.MaxBatch + i)), Priority: message.Priority(i % priorities)}
		}
		_, err := q.Send(t.Context(), messages, "")
		require.NoError(t, err)
	}
	require.NoError(t, q.Move(t.Context(), message.Cold))
	for priority := priorities - 1; priority >= 0; priority-- {
		next, err := q.NextPriority(t.Context())
		require.NoError(t, err)
		require.EqualValues(t, priority, next)
		var want, got []string
		for n := priority; n < batches*broker.MaxBatch; n += priorities {
			want = append(want, strconv.Itoa(n))
		}
		for range batches / priorities {
			bodies, _ := receive(t, q)
			got = append(got, bodies...)
		}
		require.Equal(t, want, got)
	}
}
