//go:build faults

package cluster

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/history"
	"github.com/tierq/tierq/test/native"
)

// pauseTarget is the longest that the loss of a node should pause a queue.
const pauseTarget = 5 * time.Second

// A probe is a queue on which the rig itself sends. Each shard has one, since the load's clients may all be waiting for a victim.
type probe struct{ history.Queue }

func (r *rig) openProbes() {
	for covered, n := map[string]bool{}, 0; len(covered) < r.shardCount(); n++ {
		require.Less(r.t, n, 1000, "new queues go to only some shards")
		q := r.clientOf(0).Queue(fmt.Sprint("probe-", n))
		require.NoError(r.t, q.Put(r.t.Context(), native.Fields{}))
		var found struct{ Placement []struct{ Shard string } }
		require.NoError(r.t, q.Call(r.t.Context(), http.MethodGet, "", nil, &found))
		if shard := found.Placement[0].Shard; !covered[shard] {
			covered[shard] = true
			r.probes = append(r.probes, probe{history.Queue{Queue: q, History: history.New(history.Standard), Rules: history.Rules{Visibility: time.Hour}}})
		}
	}
}

func (p probe) send(ctx context.Context, through native.Client) error {
	p.Client = through
	return p.Produce(ctx, history.NewBatch("", 1, 100))
}

// probing is a sender on each probe.
type probing struct {
	stopped   atomic.Bool
	senders   sync.WaitGroup
	confirmed []atomic.Int64
	pauses    []time.Duration // the longest that each has waited for a send to be confirmed
}

// startProbing sends through a node until it is told to finish.
func (r *rig) startProbing(node int, since time.Time) *probing {
	all := &probing{confirmed: make([]atomic.Int64, len(r.probes)), pauses: make([]time.Duration, len(r.probes))}
	for i, p := range r.probes {
		all.senders.Go(func() {
			for last := since; !all.stopped.Load() && r.t.Context().Err() == nil; time.Sleep(pace / 2) {
				if p.send(r.t.Context(), r.clientOf(node)) == nil {
					all.pauses[i], last = max(all.pauses[i], time.Since(last)), time.Now()
					all.confirmed[i].Add(1)
				}
			}
		})
	}
	return all
}

// finish returns the longest pause of any probe.
func (p *probing) finish() time.Duration {
	p.stopped.Store(true)
	p.senders.Wait()
	return slices.Max(p.pauses)
}

// awaitSends returns once every shard has confirmed several sends through a node, with the longest wait for one since a moment.
func (r *rig) awaitSends(node int, since time.Time) time.Duration {
	r.t.Helper()
	const enough = 4 // a second pause may follow the first
	p := r.startProbing(node, since)
	for i := range r.probes {
		daemontest.Await(r.t, "sends to "+r.probes[i].Name+" to succeed", func() bool {
			r.supervise()
			return p.confirmed[i].Load() >= enough
		})
	}
	return p.finish()
}

// checkProbes drains the probes, and fails the test unless they have kept every promise.
func (r *rig) checkProbes() {
	for _, p := range r.probes {
		daemontest.Await(r.t, p.Name+" to drain", func() bool {
			_, err := p.Consume(r.t.Context(), 1000)
			stats, statsErr := p.Stats(r.t.Context())
			if err != nil || statsErr != nil {
				r.awaitBalance() // it fails the test if a shard reports a loss
				return false
			}
			require.Zero(r.t, stats.Damaged, "broken promise: damaged messages in %s", p.Name)
			return stats.Live() == 0
		})
		require.NoError(r.t, p.History.Check(), p.Name)
	}
	for i := range r.probes {
		r.probes[i].History = history.New(history.Standard)
	}
}

func (r *rig) reportPauses() {
	for _, kind := range slices.Sorted(maps.Keys(r.pauses)) {
		all := slices.Sorted(slices.Values(r.pauses[kind]))
		within, _ := slices.BinarySearch(all, pauseTarget+1)
		r.t.Logf("pauses after %d %s: median %s, longest %s, %d over %s", len(all), kind, all[len(all)/2], all[len(all)-1], len(all)-within, pauseTarget)
	}
}
