package model_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/model"
	"github.com/tierq/tierq/test/native"
)

var (
	seed   = flag.Uint64("seed", rand.Uint64(), "seed of the random operations")
	steps  = flag.Int("steps", 1000, "operations on each kind of queue and topic")
	traced = flag.Int("traced", 40, "how many of the last operations a failure shows")
)

// deliveryOperations are the same for a queue and a subscription.
var deliveryOperations = []operation[*run]{
	{50, (*run).receive}, {20, (*run).ack}, {20, (*run).nack}, {10, (*run).extend}, {8, (*run).release},
	{6, (*run).remove}, {1, (*run).purge}, {8, (*run).configure}, {2, (*run).drainDeadLetters}, {3, (*run).redrive},
	{6, (*run).toggleGroup},
}

var queueOperations = slices.Concat(deliveryOperations, []operation[*run]{
	{40, (*run).send}, {24, (*run).advance}, {10, (*run).move}, {3, (*run).settle}, {2, (*run).restart}, {3, (*run).crash},
})

func TestServerMatchesModel(t *testing.T) {
	t.Logf("repeat with: go test ./test/model -seed %d -steps %d", *seed, *steps)
	for kind, check := range map[string]func(*testing.T, bool){"queue": checkQueue, "topic": checkTopic} {
		for order, fifo := range map[string]bool{"standard": false, "fifo": true} {
			t.Run(order+"_"+kind, func(t *testing.T) {
				t.Parallel()
				check(t, fifo)
			})
		}
	}
}

func checkQueue(t *testing.T, fifo bool) {
	r := newWorld(t).addQueue("work", fifo)
	r.entry, r.fifo = r.queue, fifo
	require.NoError(t, r.queue.Put(t.Context(), native.Fields{"fifo": fifo, "tiers": native.ManualMoves()}))
	r.configure()
	for r.step = range *steps {
		choose(r.world, queueOperations)(r)
		r.tick()
		r.compare()
	}
	r.restart()
	r.compareEveryMessage()
	r.drainDeadLetters()
}

// run is a queue or subscription and its model, taken through the same operations.
type run struct {
	*world
	queue, dead native.Queue
	model       model.Queue

	ids      []string // of gone messages too
	byID     map[string]*model.Message
	receipts []receipt // oldest first
}

type receipt struct {
	model.Receipt
	text string
}

// addQueue makes a run with its dead-letter queue. The caller creates the queue itself.
func (w *world) addQueue(name string, fifo bool) *run {
	r := &run{world: w, queue: w.client.Queue(name), dead: w.client.Queue(name + "-dead"), byID: map[string]*model.Message{}}
	r.model.FIFO, r.model.Now = fifo, w.now
	require.NoError(w.t, r.dead.Put(w.t.Context(), native.Fields{"fifo": fifo, "tiers": native.ManualMoves()}))
	w.queues = append(w.queues, r)
	return r
}

func (r *run) tick() {
	r.model.Now = r.now
	r.model.Tick()
	r.awaitDeadLetters()
}

// noteArrivals indexes the model's messages by their ids. A redriven message takes the place of its former self.
func (r *run) noteArrivals() {
	for _, m := range r.model.Messages {
		if r.byID[m.ID] == nil {
			r.ids = append(r.ids, m.ID)
		}
		r.byID[m.ID] = m
	}
}

func (r *run) compare() {
	r.compareStats()
	r.compareLookUp(r.queue, r.anyMessage())
}

func (r *run) compareEveryMessage() {
	for _, id := range r.ids {
		r.compareLookUp(r.queue, r.byID[id])
	}
}

// anyMessage picks a message that is there or, now and then, any ever sent. It is nil before the first send.
func (r *run) anyMessage() *model.Message {
	switch {
	case len(r.ids) == 0:
		return nil
	case len(r.model.Messages) == 0 || r.oneIn(4):
		return r.byID[pick(r, r.ids...)]
	}
	return pick(r, r.model.Messages...)
}

func (r *run) compareStats() {
	stats, err := r.queue.Stats(r.t.Context())
	require.NoError(r.t, err)
	got := model.Stats{Counts: stats.Counts, OldestReady: int(stats.OldestReady)}
	for i, tier := range native.Tiers {
		got.Tiers[i] = stats.Tiers[tier].Messages
	}
	for priority, depth := range stats.ByPriority {
		got.ByPriority[priority] = depth
	}
	if stats.ByPriority == nil {
		got.ByPriority[0] = stats.Live()
	}
	// The server keeps the times at which messages became ready in cohorts, which may overstate an age a little.
	want := r.model.Stats()
	if over := got.OldestReady - want.OldestReady; over > 0 && over <= 1+want.OldestReady/8 {
		want.OldestReady = got.OldestReady
	}
	require.Equal(r.t, want, got, "the counts of %s", r.queue.Name)

	stats, err = r.dead.Stats(r.t.Context())
	require.NoError(r.t, err)
	require.Equal(r.t, native.Counts{Ready: len(r.model.DeadLetters)}, stats.Counts, "dead letters")
}
