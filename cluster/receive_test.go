package cluster_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/test/native"
)

// scarceMemory has so many bytes at once, and so many after a wait.
type scarceMemory struct{ atOnce, afterWait int }

var errNoMemory = errors.New("no memory")

func (m scarceMemory) TryReserve(bytes int) bool { return bytes <= m.atOnce }

func (m scarceMemory) Reserve(bytes int) error {
	if bytes > m.afterWait {
		return errNoMemory
	}
	return nil
}

// One of the two nodes owns the queue, and the other forwards. Both must answer alike.
func testAForwardedReceiveKeepsToItsMemory(t *testing.T, e *shared) {
	const size, count = 30_000, 6
	r := newRig(t, e, 2)
	r.settled()
	q := r.queue("q", native.Fields{})
	for range count {
		_, err := q.Send(t.Context(), native.Outgoing{Content: native.Content{Body: strings.Repeat("x", size)}})
		require.NoError(t, err)
	}
	for _, n := range r.nodes {
		handle, err := n.Cluster.Queue(broker.DefaultTenant, "q")
		require.NoError(t, err)
		for memory, want := range map[scarceMemory]int{{}: 0, {afterWait: 2 * size}: 1, {atOnce: 7 * size / 2}: 2} {
			deliveries, _, err := handle.Receive(t.Context(), broker.ReceiveRequest{Max: count, Memory: memory})
			require.Equal(t, want == 0, errors.Is(err, errNoMemory), err)
			require.Len(t, deliveries, want, memory)
			require.EqualValues(t, want, r.counts(q).InFlight)
			handle.Release(deliveries)
		}
	}
}
