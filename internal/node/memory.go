package node

import (
	"os"
	"runtime/debug"
)

const (
	// fixedMemory is the code and idle state of tierq, RocksDB and Redis, about
	// 52 MiB, and slack for the C allocator.
	fixedMemory = 60 << 20
	// leaseBytes is a generous figure for one message in flight.
	leaseBytes = 160
	// Beyond busyMemory, which the largest request can take up, each connectionBytes allow one connection.
	busyMemory, connectionBytes = 128 << 20, 38 << 10
	// gcPercent is high because the live heap is small and short-lived garbage
	// plentiful. The memory limit is what bounds the heap under load.
	gcPercent = 600
)

// memoryBudget is the whole budget, less fixedMemory, split three ways:
//
//	36%  Redis: hot blocks, with a fifth for the allocator, twice over, since a
//	     rewrite forks and at worst every page is then copied
//	18%  RocksDB
//	46%  the Go heap, of which about half may be live and the rest is room for garbage
type memoryBudget struct {
	redis, rocks, heap int64

	hot                           int64 // within redis
	requests, readAhead, sidecars int64 // within heap
	leases                        int   // a count, within heap
}

func splitMemory(total int64) memoryBudget {
	percent := (total - fixedMemory) / 100
	heap := 46 * percent
	return memoryBudget{
		redis: 36 * percent, rocks: 18 * percent, heap: heap,
		hot:      15 * percent,
		requests: heap / 4, readAhead: heap / 6, sidecars: heap / 32,
		leases: int(heap / 6 / leaseBytes),
	}
}

// MaxConnections is how many connections a memory budget can serve at once.
func MaxConnections(memory int64) int { return int((memory - busyMemory) / connectionBytes) }

// TuneRuntime holds this process's Go heap to its share of a memory budget.
// GOMEMLIMIT and GOGC, where set, are left in force.
func TuneRuntime(memory int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(splitMemory(memory).heap)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
