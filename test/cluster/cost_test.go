//go:build faults

package cluster

import (
	"context"
	"flag"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/corpus"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
)

var backlog = flag.Int("backlog", 2_000_000, "the messages that wait during BenchmarkCluster's handovers and failovers")

const callers, batchSize, bodySize = 8, 100, 1024

// BenchmarkCluster compares the speed of a cluster with that of a single node. Run it with -benchtime=3x.
func BenchmarkCluster(b *testing.B) {
	require.NoError(b, exec.CommandContext(b.Context(), "ip", "link", "set", "lo", "up").Run())
	single := queueAt(b, daemontest.Start(b, daemontest.Options{}))
	cluster := clustertest.Start(b, s3test.Start(b), 3, daemontest.Options{})
	defer cluster.Kill()
	nodes := cluster.Nodes
	for _, q := range []*client.Queue{single, queueAt(b, nodes[0])} {
		_, err := q.Put(b.Context(), client.Settings{})
		require.NoError(b, err)
	}
	owner, other := roles(b, nodes)
	b.Run("one node", func(b *testing.B) { measureTraffic(b, single) })
	b.Run("at the owner", func(b *testing.B) { measureTraffic(b, queueAt(b, owner)) })
	b.Run("forwarded", func(b *testing.B) { measureTraffic(b, queueAt(b, other)) })

	fill(b, queueAt(b, owner), *backlog)
	b.Run("handover", func(b *testing.B) { measurePause(b, nodes, func(d *daemontest.Daemon) { d.Stop() }) })
	b.Run("failover", func(b *testing.B) { measurePause(b, nodes, (*daemontest.Daemon).Kill) })
}

func clientAt(b *testing.B, node *daemontest.Daemon) *client.Client {
	c, err := client.New(node.URL(), client.Options{Token: clustertest.Token})
	require.NoError(b, err)
	b.Cleanup(c.Close)
	return c
}

func queueAt(b *testing.B, node *daemontest.Daemon) *client.Queue {
	return clientAt(b, node).Queue("bench")
}

// roles waits for the one shard to be where it is wanted, and picks a node that has to forward.
func roles(b *testing.B, nodes []*daemontest.Daemon) (owner, other *daemontest.Daemon) {
	daemontest.Await(b, "the shard to settle", func() bool {
		status, err := clientAt(b, nodes[0]).Cluster(b.Context())
		if err != nil || status.MovesLeft > 0 || len(status.Nodes) < len(nodes) {
			return false
		}
		for i := range nodes {
			if clustertest.NodeName(i) == status.Shards[0].Owner {
				owner, other = nodes[i], nodes[(i+1)%len(nodes)]
			}
		}
		return true
	})
	return owner, other
}

var batches = sync.OnceValue(func() (all [][]client.Outgoing) {
	bodies := corpus.New(1)
	for range 200 {
		batch := make([]client.Outgoing, batchSize)
		for i := range batch {
			batch[i].Body = bodies.JSON(bodySize)
		}
		all = append(all, batch)
	}
	return all
})

// repeat has every caller do work until n batches have been done.
func repeat(b *testing.B, n int, work func(ctx context.Context, batch []client.Outgoing) error) {
	group, ctx := errgroup.WithContext(b.Context())
	var taken atomic.Int64
	for range callers {
		group.Go(func() (err error) {
			for i := int(taken.Add(1)); i <= n && err == nil; i = int(taken.Add(1)) {
				err = work(ctx, batches()[i%len(batches())])
			}
			return err
		})
	}
	require.NoError(b, group.Wait())
}

func fill(b *testing.B, q *client.Queue, messages int) {
	repeat(b, messages/batchSize, func(ctx context.Context, batch []client.Outgoing) error {
		_, err := q.Send(ctx, batch...)
		return err
	})
}

// measureTraffic times lone sends, and then batches that are each sent, received and acknowledged.
func measureTraffic(b *testing.B, q *client.Queue) {
	const loneSends, batchesPerRun = 300, 2000
	var lone []time.Duration
	var busy time.Duration
	for b.Loop() {
		for range loneSends {
			start := time.Now()
			_, err := q.Send(b.Context(), batches()[0][0])
			require.NoError(b, err)
			lone = append(lone, time.Since(start))
		}
		_, err := q.Purge(b.Context())
		require.NoError(b, err)
		start := time.Now()
		repeat(b, batchesPerRun, func(ctx context.Context, batch []client.Outgoing) error { return passThrough(ctx, q, batch) })
		busy += time.Since(start)
		stats, err := q.Stats(b.Context())
		require.NoError(b, err)
		require.Zero(b, stats.Ready+stats.InFlight)
	}
	slices.Sort(lone)
	b.ReportMetric(float64(b.N*batchesPerRun*batchSize)/busy.Seconds(), "messages/s")
	b.ReportMetric(lone[len(lone)/2].Seconds()*1000, "lone-send-p50-ms")
}

func passThrough(ctx context.Context, q *client.Queue, batch []client.Outgoing) error {
	_, err := q.Send(ctx, batch...)
	for left := len(batch); left > 0 && err == nil; {
		var got []client.Message
		if got, _, err = q.Receive(ctx, client.ReceiveOptions{Max: left}); len(got) > 0 {
			receipts := make([]string, len(got))
			for i := range got {
				receipts[i] = got[i].Receipt
			}
			_, err = q.Ack(ctx, receipts...)
		}
		left -= len(got)
	}
	return err
}

// measurePause reports the slowest send and receive, retries included, while the owner goes away.
func measurePause(b *testing.B, nodes []*daemontest.Daemon, remove func(*daemontest.Daemon)) {
	var longest time.Duration
	for b.Loop() {
		owner, other := roles(b, nodes)
		q, removed := queueAt(b, other), atomic.Bool{}
		var caller sync.WaitGroup
		caller.Go(func() {
			for last := false; !last; {
				last = removed.Load()
				start := time.Now()
				assert.NoError(b, passThrough(b.Context(), q, batches()[0][:1]))
				longest = max(longest, time.Since(start))
			}
		})
		time.Sleep(2 * time.Second)
		remove(owner)
		removed.Store(true)
		caller.Wait()
		owner.Restart()
	}
	b.ReportMetric(longest.Seconds(), "longest-pause-s")
}
