package model_test

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/model"
	"github.com/tierq/tierq/test/native"
)

const maxSubscriptions = 4

// topicRun is a topic and its model. Each subscription is a run of the queue model.
type topicRun struct {
	*world
	topic         native.Queue
	model         model.Topic
	published     []*model.Message // gone ones too
	ids           map[string]bool
	subscriptions []*model.Subscription // in the order of the world's queues
}

var topicOperations = []operation[*topicRun]{
	{40, (*topicRun).publish}, {240, (*topicRun).operateOnSubscription},
	{8, (*topicRun).subscribe}, {3, (*topicRun).unsubscribe}, {4, (*topicRun).changeFilter}, {6, (*topicRun).configure},
	{16, (*topicRun).advance}, {8, (*topicRun).move}, {5, (*topicRun).settle}, {2, (*topicRun).restart}, {4, (*topicRun).crash},
}

func checkTopic(t *testing.T, fifo bool) {
	r := &topicRun{world: newWorld(t), ids: map[string]bool{}}
	r.topic, r.model.Log.FIFO = r.client.Topic("events"), fifo
	r.entry, r.fifo = r.topic, fifo
	require.NoError(t, r.topic.Put(t.Context(), native.Fields{"fifo": fifo, "tiers": native.ManualMoves()}))
	r.configure()
	for r.step = range *steps {
		choose(r.world, topicOperations)(r)
		r.tick()
		if r.oneIn(4) { // A subscription takes messages from its topic when it is used, so some must go unused for a while.
			r.compareAll()
		}
	}
	r.restart()
	r.compareAll()
	for _, q := range r.queues {
		q.compareEveryMessage()
	}
	r.finish()
}

func (r *topicRun) tick() {
	for _, q := range r.queues {
		q.tick()
	}
	r.model.Log.Now = r.now
	r.model.Tick()
}

func (r *topicRun) operateOnSubscription() {
	if len(r.queues) == 0 {
		return
	}
	q := pick(r, r.queues...)
	r.note("in %s:", q.queue.Name)
	choose(r.world, deliveryOperations)(q)
	q.tick()
	q.compare()
}

func (r *topicRun) publish() {
	r.sendBatch(r.topic, r.model.Log.Delay, func(out native.Outgoing, id string) {
		r.model.Publish(out, func(m *model.Message) {
			if m.ID == "" {
				require.False(r.t, r.ids[id], "a new message was given the used id %s", id)
				m.ID, r.ids[id], r.published = id, true, append(r.published, m)
			}
			require.Equal(r.t, m.ID, id, "id of a duplicate")
		})
	})
	for _, q := range r.queues {
		q.noteArrivals()
	}
}

// anyFilter returns a filter policy, or nil for none, with what it means.
func (r *topicRun) anyFilter() (native.Fields, func(native.Content) bool) {
	color := pick(r, colors...)
	switch r.random.IntN(5) {
	case 0:
		return native.Fields{"color": []string{color}}, func(m native.Content) bool { return m.Attributes["color"] == color }
	case 1:
		policy := native.Fields{"color": []any{color, native.Fields{"exists": false}}, "name": []any{native.Fields{"exists": true}}}
		return policy, func(m native.Content) bool {
			return m.Attributes["name"] != "" && slices.Contains([]string{color, ""}, m.Attributes["color"])
		}
	case 2:
		return native.Fields{"color": []any{native.Fields{"exists": true}}}, func(m native.Content) bool { return m.Attributes["color"] != "" }
	}
	return nil, func(native.Content) bool { return true }
}

func (r *topicRun) subscribe() {
	if len(r.queues) == maxSubscriptions {
		return
	}
	r.compareAll() // so that the subscriptions have expired what the topic no longer keeps
	q := r.addQueue(fmt.Sprint("reader", r.step), r.model.Log.FIFO)
	request := q.chooseSettings()
	s, start := &model.Subscription{Queue: &q.model}, math.MaxInt
	request["filter"], s.Matches = r.anyFilter()
	switch r.random.IntN(3) {
	case 0:
		request["start"], start = "oldest", 0
	case 1:
		start = r.now - pick(r, 0, 2, 10, 50)
		request["start"] = r.timeOf(start)
	}
	r.note("subscribe %s: %v", q.queue.Name, request)
	require.NoError(r.t, r.topic.Subscribe(r.t.Context(), q.queue.Name, request))
	r.model.Subscribe(s, start)
	r.subscriptions = append(r.subscriptions, s)
	q.noteArrivals()
	require.Eventually(r.t, func() bool {
		var stats struct{ Unfiltered int }
		return q.queue.Call(r.t.Context(), http.MethodGet, "/stats", nil, &stats) == nil && stats.Unfiltered == 0
	}, time.Minute, time.Millisecond, "the filter did not read the older messages")
}

func (r *topicRun) unsubscribe() {
	if len(r.queues) == 0 {
		return
	}
	i := r.random.IntN(len(r.queues))
	q := r.queues[i]
	r.note("unsubscribe %s", q.queue.Name)
	require.NoError(r.t, q.queue.Delete(r.t.Context()))
	require.NoError(r.t, q.dead.Delete(r.t.Context()))
	r.model.Unsubscribe(r.subscriptions[i])
	r.queues, r.subscriptions = slices.Delete(r.queues, i, i+1), slices.Delete(r.subscriptions, i, i+1)
}

func (r *topicRun) changeFilter() {
	if len(r.queues) == 0 {
		return
	}
	i := r.random.IntN(len(r.queues))
	policy, matches := r.anyFilter()
	r.note("filter %s by %v", r.queues[i].queue.Name, policy)
	require.NoError(r.t, r.topic.Subscribe(r.t.Context(), r.queues[i].queue.Name, native.Fields{"filter": policy}))
	r.subscriptions[i].Matches = matches
}

func (r *topicRun) configure() {
	r.compareAll() // so that the subscriptions have applied the former retention
	s := model.Settings{
		FIFO: r.model.Log.FIFO, Retention: pick(r, 0, 0, 0, 0, 4, 30, 200), History: pick(r, 0, 0, 20, 100),
		Delay: pick(r, 0, 0, 0, 2), DedupWindow: pick(r, 5, 60),
	}
	r.note("configure the topic %+v", s)
	require.NoError(r.t, r.topic.Put(r.t.Context(), native.Fields{
		"retention_seconds": s.Retention, "history_seconds": s.History, "delay_seconds": s.Delay, "dedup_window_seconds": s.DedupWindow,
	}))
	r.model.Log.Settings = s
	r.compareAll() // A subscription learns of the new one when it is next read, or a moment later, but not from an ack.
}

func (r *topicRun) move() {
	tier := pick(r, 1, 1, 2)
	r.note("move the topic to %s", native.Tiers[tier])
	require.NoError(r.t, r.topic.Move(r.t.Context(), native.Tiers[tier]))
	r.model.Move(tier)
}

// topicStats are the numbers that the server must report of a topic.
type topicStats struct {
	Unfinished, History, Published, Dropped int
	InTiers                                 [3]int
}

func (r *topicRun) compareAll() {
	r.tick()
	for _, q := range r.queues {
		q.compare()
	}
	log := r.model.Log.Stats()
	want := topicStats{log.Ready, len(r.model.Log.Messages) - log.Ready, r.model.Published, r.model.Dropped, log.Tiers}
	var reply struct {
		topicStats
		native.Stats
	}
	require.NoError(r.t, r.topic.Call(r.t.Context(), http.MethodGet, "/stats", nil, &reply))
	got := reply.topicStats
	for i, tier := range native.Tiers {
		got.InTiers[i] = reply.Tiers[tier].Messages
	}
	require.Equal(r.t, want, got, "the topic's counts")
	if len(r.published) > 0 {
		r.compareLookUp(r.topic, pick(r, r.published[max(0, len(r.published)-pick(r, 20, 200)):]...))
	}
}

// finish ends every message and the history, after which the topic must store nothing.
func (r *topicRun) finish() {
	for _, q := range r.queues {
		q.drainDeadLetters()
		q.purge()
	}
	r.pass(longestHistory)
	r.compareAll()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		require.NoError(t, r.server.Broker.RunPending(r.t.Context()))
		stats, err := r.topic.Stats(r.t.Context())
		require.NoError(t, err)
		for name, tier := range stats.Tiers {
			require.Zero(t, tier, name)
		}
	}, 20*time.Second, 10*time.Millisecond)
}
