package sqs

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
)

func TestReceiveAttemptsStayWithinTheirMemory(t *testing.T) {
	const memory, longestID, receiptBytes = 4 << 20, 128, 64
	liveHeap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second one empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, a := liveHeap(), newAttempts(memory)
	for i := range 3 * memory / attemptBytes {
		deliveries := make([]broker.Delivery, amazon.MaxEntries)
		for j := range deliveries {
			deliveries[j].Receipt = fmt.Sprintf("%0*d", receiptBytes, i*amazon.MaxEntries+j)
		}
		a.remember(attemptKey{1, fmt.Sprintf("%0*d", longestID, i)}, deliveries)
		a.noteChange(deliveries[0].Receipt)
	}
	require.Less(t, liveHeap()-before, int64(memory))
	require.Equal(t, memory/attemptBytes, a.recent.Len())
}
