package browse

import (
	"flag"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/server"
)

var messages = flag.Int("messages", 1_000_000, "how many messages BenchmarkHistory sends")

const benchGroups, benchPage = 10_000, 50

// BenchmarkHistory asks over HTTP for the latest 50 of a queue, and of a different group each time.
// Groups take turns, so each message of a group is in another block.
func BenchmarkHistory(b *testing.B) {
	s, r := start(b, server.Config{})
	q, err := s.Broker.Queue(broker.DefaultTenant, "orders")
	require.NoError(b, err)
	measure := func(name string) {
		require.NoError(b, s.Broker.RunPending(b.Context()))
		b.Run(name+"/queue", func(b *testing.B) { latest(b, r, func(int) string { return "" }) })
		b.Run(name+"/group", func(b *testing.B) {
			latest(b, r, func(i int) string { return fmt.Sprint("customer-", i*7919%benchGroups) })
		})
	}
	export := func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, r.q.Export(b.Context(), client.Filter{}, io.Discard))
		}
		b.ReportMetric(float64(b.N**messages)/b.Elapsed().Seconds(), "messages/s")
	}

	fill(b, q, *messages, 0)
	measure("as-sent")
	r.move("warm")
	measure("warm")
	b.Run("warm/export", export)

	// Half as many again, which expire and leave no history.
	fill(b, q, *messages/2, time.Second)
	r.move("warm")
	s.Advance(2 * time.Second)
	require.EqualValues(b, *messages, r.stats(r.q).Ready)
	measure("warm-behind-deleted")

	r.move("cold")
	measure("cold-behind-deleted")
	b.Run("cold/export", export)
}

func fill(b testing.TB, q *broker.Queue, n int, ttl time.Duration) {
	for sent := 0; sent < n; {
		batch := make([]message.Message, min(n-sent, broker.MaxBatch))
		for i := range batch {
			body := fmt.Appendf(nil, `{"order":%d,"total":%d}`, sent+i, (sent+i)*7919%10007)
			batch[i] = message.Message{Body: body, Group: fmt.Sprint("customer-", (sent+i)%benchGroups), TTL: ttl}
		}
		if _, err := q.Send(b.Context(), batch, ""); fault.CodeOf(err) != fault.Overloaded {
			require.NoError(b, err)
			sent += len(batch)
		}
	}
}

func latest(b *testing.B, r *rig, group func(int) string) {
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		page, _, err := r.q.Browse(b.Context(), client.BrowseOptions{Filter: client.Filter{Group: group(len(times))}, Limit: benchPage})
		times = append(times, time.Since(began))
		require.NoError(b, err)
		require.Len(b, page, benchPage)
		require.EqualValues(b, queue.Ready, page[0].State)
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
}
