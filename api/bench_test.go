package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/internal/wire"
)

// BenchmarkRoundTrip sends, receives and acknowledges batches through HTTP, with fsync on.
// It is for profiling the handlers: its bodies are all alike, so storage has an easy time.
func BenchmarkRoundTrip(b *testing.B) {
	const size, workersPerCore = 100, 4
	s := start(b, api.Config{})
	s.Client().Transport = &http.Transport{MaxIdleConnsPerHost: 1000}
	batch := batchOf(size, strings.Repeat(`"customer":"5f0c1d7e92",`, 43))
	b.SetParallelism(workersPerCore)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			s.ok(send, batch)
			got := parse[wire.ReceiveReply](b, s.ok(receive, `{"max":100,"wait_seconds":10}`)).Messages
			require.Len(b, got, size)
			receipts := make([]string, size)
			for i := range got {
				receipts[i] = got[i].Receipt
			}
			s.ok(ack, `{"receipts":["`+strings.Join(receipts, `","`)+`"]}`)
		}
	})
	b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "messages/s")
}
