package erasure

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

func (r *rig) subscribe(name string, settings native.Fields) native.Queue {
	require.NoError(r.t, r.q.Subscribe(r.t.Context(), name, settings))
	return r.q.Client.Queue(name)
}

func (r *rig) requireLive(want int, queues ...native.Queue) {
	r.t.Helper()
	for _, q := range queues {
		stats, err := q.Stats(r.t.Context())
		require.NoError(r.t, err)
		require.Equal(r.t, want, stats.Live(), q.Name)
	}
}

func TestErasingATopicLeavesNoTrace(t *testing.T) {
	for _, by := range []string{"ids", "group"} {
		t.Run(by, func(t *testing.T) {
			t.Parallel()
			r, s := start(t, server.Config{})
			ctx, fed := t.Context(), r.q
			r.q = fed.Client.Topic("q")
			require.NoError(t, r.q.Put(ctx, native.Fields{"tiers": native.ManualMoves(), "history_seconds": 3600}))
			r.requireDone(r.begin(r.q, r.request("group"))) // the first erasure after a start clears more than it must
			idle, nacking := r.subscribe("idle", native.Fields{}), r.subscribe("nacking", native.Fields{})
			acking, deleted := r.subscribe("acking", native.Fields{"history_seconds": 3600}), r.subscribe("deleted", native.Fields{})
			failing := r.subscribe("failing", native.Fields{"dead_letter": native.Fields{"queue": "dead", "max_receives": 1}})
			s.Forward(t, "q", fed.Name, "")
			for _, tier := range []string{"cold", "warm", "hot"} {
				id := r.plant(tier, native.Outgoing{})
				r.answer(acking, "ack", r.receive(acking, id), nil)
				for _, q := range []native.Queue{nacking, deleted} {
					r.answer(q, "nack", r.receive(q, id), native.Fields{"delay_seconds": 3000, "error": r.markedText(tier + " error in " + q.Name)})
				}
				r.answer(failing, "nack", r.receive(failing, id), nil)
				r.receive(r.dead, id)
				r.move(tier)
			}
			r.markers["group"] = []byte(r.group)
			r.requireLive(3, r.dead)
			r.requireFound()
			require.NoError(t, deleted.Delete(ctx))

			require.Equal(t, 9, r.requireDone(r.begin(r.q, r.request(by))).Done, "three in each of the topic, dead and q")
			r.requireErased()
			s.Restart()
			r.requireEnded()
			r.requireErased()
			r.requireLive(0, r.dead)
			r.requireLive(len(r.neighbours), idle, nacking, acking, failing)
		})
	}
}

func TestErasureFollowsATopicsCopiesAndStaysInItsPrefix(t *testing.T) {
	t.Parallel()
	r, s := start(t, server.Config{})
	ctx, fed := t.Context(), r.q
	r.q = fed.Client.Topic("q.fifo")
	require.NoError(t, r.q.Put(ctx, native.Fields{"fifo": true}))
	s.Forward(t, "q.fifo", fed.Name, "")
	publish := func(group string) string {
		ids, err := r.q.Send(ctx, native.Outgoing{Content: native.Content{Body: r.markedText(group), Group: group}, DedupID: group})
		require.NoError(t, err)
		return ids[0]
	}

	// The topic has finished with these, so only the standard queue's copies are left to find.
	publish("by-group")
	byID := publish("by-id")
	r.requireLive(2, fed)
	require.Equal(t, 1, r.requireDone(r.begin(r.q, native.Fields{"group": "by-group"})).Done)
	require.Equal(t, 1, r.requireDone(r.begin(fed, native.Fields{"ids": []string{byID}})).Done)
	r.requireErased()

	inside, outside := r.subscribe("q-inside.fifo", native.Fields{}), r.subscribe("outside.fifo", native.Fields{})
	publish("copy")
	r.requireDone(r.begin(fed, native.Fields{"group": "copy"}))
	r.requireLive(0, fed)
	r.requireLive(1, inside, outside) // erasing a copy spares its original

	topic, err := s.Broker.Service().Topic(broker.DefaultTenant, r.q.Name)
	require.NoError(t, err)
	job, err := topic.Erase(ctx, jobs.EraseRequest{Group: "copy", Prefix: "q"})
	require.NoError(t, err)
	require.Contains(t, r.await(job.ID).Error, "wider prefix")
	r.requireLive(0, inside)
	r.requireLive(1, outside)
	r.requireDone(r.begin(r.q, native.Fields{"group": "copy"}))
	r.requireLive(0, outside)
	r.requireErased()
}

// The subscriptions are made while the job sweeps, and have older messages to filter before they reach the victims.
func TestASubscriptionMadeDuringAnErasureDoesNotEscape(t *testing.T) {
	t.Parallel()
	r, s := start(t, server.Config{})
	ctx := t.Context()
	r.q = r.q.Client.Topic("q")
	require.NoError(t, r.q.Put(ctx, native.Fields{"history_seconds": 3600}))
	const each = 5000
	for _, group := range []string{"others", r.group} {
		for range each / 1000 {
			m := native.Outgoing{Content: native.Content{Body: "x", Group: group, Attributes: map[string]string{"a": "b"}}}
			_, err := r.q.Send(ctx, slices.Repeat([]native.Outgoing{m}, 1000)...)
			require.NoError(t, err)
		}
	}
	topic, err := s.Broker.Service().Topic(broker.DefaultTenant, "q")
	require.NoError(t, err)
	started := make(chan string, 1)
	go func() {
		job, _ := topic.Erase(ctx, jobs.EraseRequest{Group: r.group})
		started <- job.ID
	}()
	var late []native.Queue
	for _, name := range []string{"a", "b", "y", "z"} {
		late = append(late, r.subscribe(name, native.Fields{"start": "oldest", "filter": native.Fields{"a": []string{"b"}}}))
	}
	require.Equal(t, each, r.requireDone(<-started).Done)
	for _, q := range late {
		daemontest.Await(t, "the filter", func() bool {
			var stats struct{ Unfiltered int }
			require.NoError(t, q.Call(ctx, http.MethodGet, "/stats", nil, &stats))
			return stats.Unfiltered == 0
		})
	}
	r.requireLive(each, late...)
}
