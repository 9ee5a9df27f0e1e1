package server

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/server/config"
)

const (
	// fixedMemory is the code and idle state of tierq, RocksDB and Redis, about
	// 63 MiB, and slack for the C allocator.
	fixedMemory = 72 << 20
	// The largest request can take up busyMemory. Each connectionBytes of the budget beyond that allows one connection.
	busyMemory, connectionBytes = 136 << 20, 38 << 10
)

// memoryBudget is the whole budget, less fixedMemory, split three ways:
//
//	36%  Redis: hot blocks, with a fifth for the allocator, twice over, since a
//	     rewrite forks and at worst every page is then copied
//	18%  RocksDB
//	46%  the Go heap, of which about half may be live and the rest is room for garbage
type memoryBudget struct {
	redis, rocks, heap int64
	etcd               int64 // the file that a cluster's node maps

	hot                int64 // within redis
	requests, sidecars int64 // within heap

	state *memory.Accountant // accounts for the queues' state: its pool is within heap, and its journal within redis
}

func splitMemory(total int64) memoryBudget {
	percent := (total - fixedMemory) / 100
	heap := 46 * percent
	return memoryBudget{
		redis: 36 * percent, rocks: 18 * percent, heap: heap,
		hot:      15 * percent,
		requests: heap / 4, sidecars: heap / 32,
		state: memory.New(heap*5/12, 4*percent),
	}
}

// nodeMemory is what a node of a cluster needs beyond fixedMemory: etcd's code and idle state, and those of each open shard.
const nodeMemory = 48 << 20

// splitNodeMemory is splitMemory for a node of a cluster. Package cluster divides hot, the journal and rocks among the shards.
//
//	40%  Redis: the hot blocks of its whole group, counted as on a single node, the journals, and the replicas' buffer
//	15%  RocksDB
//	 8%  etcd's database
//	37%  the Go heap, which also has etcd's index and log. Half of requests is for calls from other nodes.
func splitNodeMemory(total int64) memoryBudget {
	percent := (total - fixedMemory - nodeMemory) / 100
	heap := 37 * percent
	return memoryBudget{
		redis: 40 * percent, rocks: 15 * percent, etcd: 8 * percent, heap: heap,
		hot:      21 * percent / 2,
		requests: heap / 4, sidecars: heap / 32,
		state: memory.New(heap/3, 4*percent),
	}
}

func (c Config) memoryBudget() memoryBudget {
	if c.Cluster != nil {
		return splitNodeMemory(c.Memory)
	}
	return splitMemory(c.Memory)
}

// clientMemory is the budget of a single node that could take the same requests and connections. A node of a cluster has
// its clients' calls to forward, and those of the other nodes to serve.
func (c Config) clientMemory() int64 {
	if c.Cluster != nil {
		return busyMemory + (c.Memory-nodeMemory-busyMemory)/2
	}
	return c.Memory
}

func (c Config) checkMemory() error {
	least, what := int64(config.MinMemory), "a server"
	if c.Cluster != nil {
		least, what = config.MinNodeMemory, "a node of a cluster"
	}
	if c.Memory < least {
		return fmt.Errorf("a memory budget of %d MiB is below the least for %s: set memory to %dMiB or more", c.Memory>>20, what, least>>20)
	}
	return nil
}

// MaxRequest is the size of the largest request that a memory budget allows, given that tierq and Redis together hold many copies
// of a request. Even the smallest budget has room for the largest SQS batch, percent-encoded.
func MaxRequest(total int64) int {
	const overhead, copies = 128 << 20, 10
	return int(min(wire.MaxBytes, (total-overhead)/copies))
}

// MaxConnections is how many connections a memory budget can serve at once.
func MaxConnections(total int64) int { return int((total - busyMemory) / connectionBytes) }

const (
	// gcPercent is high because the live heap is small and short-lived garbage
	// plentiful. The memory limit is what bounds the heap under load.
	gcPercent = 600
	// garbageShare is the part of the heap's budget that is always left for garbage: an eighth.
	garbageShare = 8
	retuneEvery  = 250 * time.Millisecond
)

// TuneRuntime holds this process's Go heap to its share of a memory budget, until ctx ends.
// GOMEMLIMIT and GOGC, where set, are left in force.
//
// Thousands of waiting connections can fill that share with memory that no collection frees. The limit is then kept just above
// what they need, or the collector would run constantly and gain nothing.
func TuneRuntime(ctx context.Context, c Config) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	share := c.memoryBudget().heap
	debug.SetMemoryLimit(share)
	go func() {
		for limit := share; await.Pause(ctx, retuneEvery, nil); {
			if want := max(share, neededMemory()+share/garbageShare); want != limit {
				limit = want
				debug.SetMemoryLimit(limit)
			}
		}
	}()
}

// neededMemory is what the runtime would hold right after a collection.
func neededMemory() (bytes int64) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/metadata/other:bytes"}, {Name: "/memory/classes/other:bytes"},
	}
	metrics.Read(samples)
	for _, s := range samples {
		bytes += int64(s.Value.Uint64())
	}
	return bytes
}
