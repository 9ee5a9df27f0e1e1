package erasure

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/remains"
	"github.com/tierq/tierq/test/servertest"
)

// rig is a queue "q", whose dead letters go to "dead", with the messages planted in it.
type rig struct {
	t       *testing.T
	random  *rand.ChaCha8
	q, dead native.Queue
	exhume  func() remains.Remains

	group      string            // of the victims
	victims    []string          // their ids
	markers    map[string][]byte // what must go, by description
	neighbours map[string]native.Content
}

func start(t *testing.T, c server.Config) (*rig, *servertest.Server) {
	s := servertest.Start(t, c)
	return newRig(t, s.URL, func() remains.Remains { return exhume(t, s.Redis.URL(), s.Config.DataDir) }), s
}

func newRig(t *testing.T, url string, exhume func() remains.Remains) *rig {
	r := &rig{t: t, random: rand.NewChaCha8([32]byte{1}), exhume: exhume, markers: map[string][]byte{}, neighbours: map[string]native.Content{}}
	r.connect(url)
	r.group = r.text()
	require.NoError(t, r.dead.Put(t.Context(), native.Fields{"tiers": native.ManualMoves()}))
	require.NoError(t, r.q.Put(t.Context(), native.Fields{
		"tiers": native.ManualMoves(), "history_seconds": 3600, "dead_letter": native.Fields{"queue": "dead", "max_receives": 2},
	}))
	return r
}

func (r *rig) connect(url string) {
	client := native.Client{URL: func() string { return url }}
	r.q, r.dead = client.Queue("q"), client.Queue("dead")
}

func (r *rig) bytes(n int) []byte {
	data := make([]byte, n)
	_, _ = r.random.Read(data)
	return data
}

func (r *rig) text() string { return base64.RawURLEncoding.EncodeToString(r.bytes(30)) }

func (r *rig) markedText(what string) string {
	text := r.text()
	r.markers[what] = []byte(text)
	return text
}

// plant sends a victim in one block with two neighbours, which are delayed so that a receive gets the victim.
func (r *rig) plant(what string, m native.Outgoing) string {
	m.Content = native.Content{Binary: r.bytes(600), Group: r.group, Attributes: map[string]string{"a": r.markedText(what + " attribute")}}
	r.markers[what+" body"] = m.Binary
	batch := []native.Outgoing{r.neighbour(), m, r.neighbour()}
	ids, err := r.q.Send(r.t.Context(), batch...)
	require.NoError(r.t, err)
	r.neighbours[ids[0]], r.neighbours[ids[2]] = batch[0].Content, batch[2].Content
	r.victims = append(r.victims, ids[1])
	return ids[1]
}

func (r *rig) neighbour() native.Outgoing {
	return native.Outgoing{Content: native.Content{Binary: r.bytes(600), Group: "others"}, Delay: new(3000)}
}

func (r *rig) receive(q native.Queue, id string) []string {
	got, err := q.Receive(r.t.Context(), native.Fields{"visibility_seconds": 3000, "wait_seconds": 10})
	require.NoError(r.t, err)
	require.Len(r.t, got.Messages, 1)
	if id != "" {
		require.Equal(r.t, id, got.Messages[0].ID)
	}
	return native.Receipts(got.Messages)
}

func (r *rig) answer(q native.Queue, action string, receipts []string, more native.Fields) {
	failed, err := q.Answer(r.t.Context(), action, receipts, more)
	require.NoError(r.t, err)
	require.Empty(r.t, failed)
}

// plantEveryState leaves a victim in each state, but for a ready one, in a tier.
func (r *rig) plantEveryState(tier string) {
	ctx := r.t.Context()
	for _, state := range []string{"acknowledged dead letter", "dead letter"} {
		id := r.plant(tier+" "+state, native.Outgoing{})
		r.answer(r.q, "nack", r.receive(r.q, id), native.Fields{"delay_seconds": 0})
		r.answer(r.q, "nack", r.receive(r.q, id), native.Fields{"error": r.markedText(tier + " " + state + " error")})
		if copied := r.receive(r.dead, ""); state != "dead letter" {
			r.answer(r.dead, "ack", copied, nil)
			delete(r.markers, tier+" "+state+" error") // it may be reclaimed at once, which would fail the control
		}
	}
	r.receive(r.q, r.plant(tier+" in flight", native.Outgoing{}))
	r.answer(r.q, "ack", r.receive(r.q, r.plant(tier+" history", native.Outgoing{})), nil)
	r.answer(r.q, "nack", r.receive(r.q, r.plant(tier+" nacked", native.Outgoing{})),
		native.Fields{"delay_seconds": 3000, "error": r.markedText(tier + " nack error")})
	r.plant(tier+" delayed", native.Outgoing{Delay: new(3000)})
	deleted := r.plant(tier+" deleted", native.Outgoing{})
	r.move(tier)
	require.NoError(r.t, r.q.Remove(ctx, deleted))
}

func (r *rig) move(tier string) {
	if tier != "hot" {
		require.NoError(r.t, r.q.Move(r.t.Context(), tier))
		require.NoError(r.t, r.dead.Move(r.t.Context(), tier))
	}
}

func (r *rig) plantEverywhere() {
	for _, tier := range []string{"cold", "warm", "hot"} {
		r.plantEveryState(tier)
	}
	r.plant("ready", native.Outgoing{})
	r.markers["group"] = []byte(r.group)
}

func (r *rig) request(by string) native.Fields {
	if by == "group" {
		return native.Fields{"group": r.group}
	}
	return native.Fields{"ids": r.victims}
}

func (r *rig) begin(q native.Queue, request native.Fields) (job string) {
	var reply struct{ Job string }
	require.NoError(r.t, q.Call(r.t.Context(), http.MethodPost, "/erasures", request, &reply))
	return reply.Job
}

func (r *rig) await(job string) native.Job {
	ended, err := r.q.Client.AwaitJob(r.t.Context(), job)
	require.NoError(r.t, err)
	return ended
}

func (r *rig) requireDone(job string) native.Job {
	ended := r.await(job)
	require.Equal(r.t, "done", ended.State, ended.Error)
	return ended
}

func (r *rig) requireEnded() {
	for _, id := range r.victims {
		_, err := r.q.Get(r.t.Context(), id)
		require.Equal(r.t, "message_not_found", native.Code(err))
	}
}

func (r *rig) requireFound() {
	stored := r.exhume()
	for what, marker := range r.markers {
		require.NotEmpty(r.t, stored.Holding(marker), "the search misses the %s", what)
	}
}

// requireErased also requires that the same search finds every neighbour, and that each reads back intact.
func (r *rig) requireErased() {
	stored := r.exhume()
	r.requireAbsent(stored)
	r.requireNeighbours()
	for _, want := range r.neighbours {
		require.NotEmpty(r.t, stored.Holding(want.Binary), "the search misses a neighbour")
	}
}

func (r *rig) requireAbsent(stored remains.Remains) {
	var left []string
	for what, marker := range r.markers {
		if places := stored.Holding(marker); len(places) > 0 {
			left = append(left, fmt.Sprint(what, " in ", places))
		}
	}
	require.Empty(r.t, left)
}

func (r *rig) requireNeighbours() {
	for id, want := range r.neighbours {
		got, err := r.q.Get(r.t.Context(), id)
		require.NoError(r.t, err)
		require.Equal(r.t, [2]string{string(want.Binary), want.Group}, [2]string{string(got.Binary), got.Group})
	}
}
