package model_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/hottest"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/model"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/servertest"
)

// world is one server, with the clock and the random choices that its queues share.
type world struct {
	t       *testing.T
	random  *rand.Rand
	server  *servertest.Server
	usurper *hot.Store // a second connection to the server's Redis
	client  native.Client
	entry   native.Queue // the queue or topic that takes sends
	fifo    bool
	queues  []*run

	start     time.Time
	now, step int
	trace     []string
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(*seed, 0))}
	redis := hottest.Start(t)
	w.server, w.usurper = servertest.Start(t, server.Config{RedisURL: redis.URL()}), hottest.Open(t, redis, "")
	w.start = w.server.Clock.Now()
	w.client = native.Client{URL: func() string { return w.server.URL }}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the last operations:\n%s", strings.Join(w.trace[max(0, len(w.trace)-*traced):], "\n"))
		}
	})
	return w
}

// An operation has its share of the steps.
type operation[R any] struct {
	weight int
	do     func(R)
}

func choose[R any](w *world, operations []operation[R]) func(R) {
	total := 0
	for _, op := range operations {
		total += op.weight
	}
	i := 0
	for n := w.random.IntN(total); n >= operations[i].weight; i++ {
		n -= operations[i].weight
	}
	return operations[i].do
}

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("step %d at %ds: ", w.step, w.now)+fmt.Sprintf(format, args...))
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) choice(count int) int { return w.random.IntN(count) }

func pick[T any](from interface{ choice(count int) int }, choices ...T) T {
	return choices[from.choice(len(choices))]
}

func (w *world) timeOf(seconds int) time.Time {
	return w.start.Add(time.Duration(seconds) * time.Second)
}

// sendBatch sends some messages, and calls sent for each. Their delay is usual unless they have their own.
func (w *world) sendBatch(to native.Queue, usual int, sent func(out native.Outgoing, id string)) {
	// Spells without groups take a standard queue on and off its ungrouped path.
	groups := []string{"", "a", "a", "b", "c", "d"}
	if w.step/200%2 == 1 {
		groups = []string{""}
	}
	batch := make([]native.Outgoing, pick(w, 1, 1, 2, 3, 5, 8, 30))
	for i := range batch {
		batch[i] = w.compose(fmt.Sprintf("%d.%d ", w.step, i), pick(w, groups...), usual)
	}
	ids, err := to.Send(w.t.Context(), w.withTimes(batch)...)
	require.NoError(w.t, err)
	require.Len(w.t, ids, len(batch))
	for i, out := range batch {
		w.note("send %s to group %q, TTL %d, priority %d", ids[i], out.Group, out.TTL, out.Priority)
		sent(out, ids[i])
	}
}

// withTimes gives some of the delays as times of delivery, which must have the same effect.
func (w *world) withTimes(batch []native.Outgoing) []native.Outgoing {
	batch = slices.Clone(batch)
	for i, out := range batch {
		if out.Delay != nil && w.oneIn(2) {
			batch[i].Delay, batch[i].DeliverAt = nil, w.timeOf(w.now+cmp.Or(*out.Delay, -5)).Truncate(time.Millisecond)
		}
	}
	return batch
}

// colors are the values of the attribute that filters read.
var colors = []string{"red", "green"}

func (w *world) compose(name, group string, delay int) native.Outgoing {
	out := native.Outgoing{Content: native.Content{Body: name, Group: group}}
	switch w.random.IntN(12) {
	case 0:
		out.Body, out.Binary = "", append([]byte{0xff, 0}, name...)
	case 1:
		out.Body = strings.Repeat(name, 5000) // a few of these fill a block
	case 2, 3:
		out.Attributes = map[string]string{"name": name, "é": "\"\n"}
	case 4, 5, 6, 7:
		out.Attributes = map[string]string{"name": name, "color": pick(w, colors...)}
	}
	if w.oneIn(6) {
		delay = pick(w, 0, 1, 5, 20)
		out.Delay = &delay
	}
	if w.oneIn(6) {
		out.TTL = delay + pick(w, 1, 5, 20, 100)
	}
	if w.oneIn(6) {
		out.DedupID = fmt.Sprint("id", w.random.IntN(20))
	}
	if !w.fifo && w.step/130%3 != 0 { // in the other spells, the queue loses its priorities as it drains
		out.Priority = pick(w, 0, 0, 0, 1, 5, 9)
	}
	if w.oneIn(6) {
		out.Traceparent = fmt.Sprintf("00-%032x-%016x-01", w.step+1, w.random.Uint64()|1)
	}
	return out
}

func (w *world) advance() { w.pass(pick(w, 1, 1, 2, 3, 5, 10)) }

func (w *world) pass(seconds int) {
	w.note("advance %ds", seconds)
	w.server.Clock.Advance(time.Duration(seconds) * time.Second)
	w.now += seconds
}

// settle checkpoints, reclaims and merges now, which no client may notice.
func (w *world) settle() {
	w.note("settle")
	require.NoError(w.t, w.server.Broker.RunPending(w.t.Context()))
}

func (w *world) restart() {
	w.note("restart")
	w.server.Restart()
}

// crash is a restart that must replay the journal. A clean stop writes a last
// checkpoint, but a server that finds itself fenced does not.
func (w *world) crash() {
	w.note("crash")
	ctx := w.t.Context()
	head, err := w.usurper.Head(ctx)
	require.NoError(w.t, err)
	_, err = w.usurper.Claim(ctx, head.Store, head.Commit)
	require.NoError(w.t, err)
	_, err = w.entry.Send(ctx, native.Outgoing{Content: native.Content{Body: "must not be stored"}})
	require.Error(w.t, err)
	w.server.Restart()
	for _, q := range w.queues {
		stats, err := q.queue.Stats(ctx)
		require.NoError(w.t, err)
		if stats.InFlight > q.model.Stats().InFlight { // what was reserved for consumers is back after the longest lease
			w.pass(31)
			return
		}
	}
}

// compareLookUp looks a message up in a queue or topic.
func (w *world) compareLookUp(in native.Queue, m *model.Message) {
	if m == nil {
		return
	}
	got, err := in.Get(w.t.Context(), m.ID)
	if m.State == model.Gone {
		require.Equal(w.t, "message_not_found", native.Code(err), "%s is gone from %s, but got %+v, %v", m.ID, in.Name, got, err)
		return
	}
	require.NoError(w.t, err, "%s is %s in %s", m.ID, m.State, in.Name)
	w.compareMessage(m, got)
	require.Equal(w.t, m.State, got.State, "%s in %s", m.ID, in.Name)
	require.Equal(w.t, native.Tiers[m.Tier], got.Tier, m.ID)
	if due := w.timeOf(m.DueAt()).Truncate(time.Millisecond); m.State != model.Delayed {
		require.Zero(w.t, got.DueAt, m.ID)
	} else if m.Receives == 0 {
		require.WithinDuration(w.t, due, got.DueAt, 0, m.ID)
	} else { // a back-off has jitter
		require.WithinRange(w.t, got.DueAt, due.Add(-time.Second), due, m.ID)
	}
}

func (w *world) compareMessage(want *model.Message, got native.Message) {
	require.Equal(w.t, want.ID, got.ID)
	require.Equal(w.t, want.Content, got.Content, want.ID)
	require.WithinDuration(w.t, w.timeOf(want.SentAt), got.SentAt, time.Millisecond, want.ID)
	if want.State != model.Acknowledged { // history keeps no counts
		require.Equal(w.t, want.Receives, got.Receives, "receive count of %s", want.ID)
	}
}
