package server

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/health"
)

const (
	// redisGrace covers a restart of the private Redis, which callers wait for.
	redisGrace = 2 * time.Second
	// bucketPoll is long, because each request to a bucket may be billed.
	bucketPoll = 10 * time.Second
	// crowdedFor is how long a connection over the limit is remembered.
	crowdedFor = 10 * time.Second
)

// watchRedis finds an outage that no commit has met, as on a server without traffic.
func (n *Node) watchRedis(store *hot.Store) {
	n.Health.Probe(health.Probe{
		Find: health.Ping(health.RedisDown, "", "Redis failed a check", store.Confirm), Every: time.Second, Timeout: journal.Timeout, Grace: redisGrace,
	})
}

// watchBucket does nothing for an archive in a local folder.
func (n *Node) watchBucket(objects cold.Objects) {
	if remote, ok := objects.(*bucket.Bucket); ok {
		ping := health.Ping(health.BucketDown, "", "The bucket cannot be read", remote.Ping)
		n.Health.Probe(health.Probe{Find: ping, Every: bucketPoll, Timeout: bucketPoll})
	}
}

// startHealth adds the checks that every node has, and starts all of them.
func (n *Node) startHealth() {
	n.Health.Watch(checkFiles)
	n.Health.Watch(n.Disk.Findings)
	n.watchConnections()
	n.Health.Probe(health.Probe{Find: func(context.Context) []health.Finding { return n.Metrics.Findings() }, Every: time.Second})
	n.runUntilClosed(n.Health.Run)
}

func (n *Node) watchConnections() {
	var crowded atomic.Pointer[time.Time]
	n.Connections.Exceeded = func() { crowded.Store(new(time.Now())) }
	limit := n.Connections
	n.Health.Watch(func() []health.Finding {
		if at := crowded.Load(); at == nil || time.Since(*at) > crowdedFor {
			return nil
		}
		return []health.Finding{health.Found(health.ConnectionsFull, "", "The server has the %d connections that its %s allows.", limit.Persistent, limit.Cause)}
	})
}

// checkFiles finds that the machine has run out of descriptors, or that the process's limit was lowered.
func checkFiles() []health.Finding {
	file, err := os.Open(os.DevNull)
	if err != nil {
		return []health.Finding{health.Found(health.OutOfFiles, "", "The server cannot open another file: %v.", err)}
	}
	_ = file.Close() // nothing was written
	return nil
}
