package browse

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/servertest"
)

func TestActingOnASelection(t *testing.T) {
	s, r := start(t, server.Config{})
	for _, test := range []func(*rig, *servertest.Server){
		jobsResumeWithTheirSelection, actionsKeepToTheirCount, aRedriveLeavesWhatWasNotCounted, emptySelectionsAreRefused,
		longCountsGoOnAcrossARestart, idsFollowDeadLetters, oneGroup, damageIsLeftAndListed,
	} {
		test(r, s)
		for q, err := range r.Queues(t.Context(), "") {
			require.NoError(t, err)
			require.NoError(t, r.Queue(q.Name).Delete(t.Context()))
		}
		r.put("orders", native.Fields{})
	}
}

func (r *rig) count(action string, f client.Filter) client.Count {
	r.t.Helper()
	count, err := r.q.Count(r.t.Context(), client.CountOptions{Filter: f, For: action})
	require.NoError(r.t, err)
	return count
}

// finish returns how many messages a job has taken, once it is done.
func (r *rig) finish(id string, err error) int {
	r.t.Helper()
	require.NoError(r.t, err)
	job := r.await(id, ended)
	require.Equal(r.t, "done", job.State, job.Error)
	return int(job.Done)
}

func split(bodies []string, text string) (with, without []string) {
	for _, body := range bodies {
		if strings.Contains(body, text) {
			with = append(with, body)
		} else {
			without = append(without, body)
		}
	}
	return with, without
}

func jobsResumeWithTheirSelection(r *rig, s *servertest.Server) {
	t, f := r.t, client.Filter{Match: &client.Match{Contains: `"total":7`, Attributes: map[string]string{"kind": "order"}}}
	var sent []string
	for _, tier := range []string{"cold", "warm", ""} {
		var batch []client.Outgoing
		for i := range 200 {
			kind := []string{"order", "refund"}[i/100]
			sent = append(sent, fmt.Sprintf(`{"tier":%q,"kind":%q,"total":%d}`, tier, kind, i%100))
			batch = append(batch, client.Outgoing{Body: []byte(sent[len(sent)-1]), Attributes: []client.Attribute{{Name: "kind", Value: kind}}})
		}
		_, err := r.q.Send(t.Context(), batch...)
		require.NoError(t, err)
		if tier != "" {
			r.move(tier)
		}
	}
	picked, rest := split(sent, `"order","total":7`)
	copies, moved := r.put("copies", native.Fields{}), r.put("moved", native.Fields{})
	const rate = 60
	interrupted := func(id string, err error) {
		require.NoError(t, err)
		r.await(id, begun)
		s.Restart()
		require.Equal(t, len(picked), r.finish(id, nil))
		require.EqualValues(t, len(picked), r.await(id, ended).Total)
	}
	interrupted(r.q.Replay(t.Context(), "copies", f, rate))
	require.Equal(t, picked, r.contents(copies))
	interrupted(r.q.Redrive(t.Context(), client.RedriveOptions{Into: "moved", Rate: rate, Only: &f}))
	require.Equal(t, picked, r.contents(moved))
	require.Equal(t, rest, r.contents(r.q))

	r.finish(moved.Redrive(t.Context(), client.RedriveOptions{Into: "orders"}))
	interrupted(r.q.DeleteMessages(t.Context(), f, rate))
	require.Equal(t, rest, r.contents(r.q))
}

func actionsKeepToTheirCount(r *rig, _ *servertest.Server) {
	t, f := r.t, client.Filter{State: "acknowledged"}
	sent, copies := r.send(0, 300, 1), r.put("copies", native.Fields{})
	held, _, err := r.q.Receive(t.Context(), client.ReceiveOptions{Max: 1})
	require.NoError(t, err)
	r.acknowledge(200)
	count := r.count("replay", f)
	require.EqualValues(t, 200, count.Messages)
	f.Through = count.Through

	r.acknowledge(90)
	require.Equal(t, 200, r.finish(r.q.Replay(t.Context(), "copies", f, 0)))
	require.Equal(t, sent[1:201], r.contents(copies))
	exported, err := r.export(r.q, f)
	require.NoError(t, err)
	require.Equal(t, sent[1:201], exported)

	for action, want := range map[string]int64{"": 300, "export": 300, "deletion": 10, "redrive": 9} {
		require.Equal(t, want, r.count(action, client.Filter{}).Messages, action)
	}
	_, err = r.q.Ack(t.Context(), held[0].Receipt)
	require.NoError(t, err)
	require.Equal(t, 200, r.finish(r.q.DeleteMessages(t.Context(), f, 0)), "though an older message has come to match")
	require.Equal(t, slices.Concat(sent[:1], sent[201:]), r.contents(r.q))

	none := client.Filter{Match: &client.Match{Contains: `"order":300,`}}
	none.Through = r.count("deletion", none).Through
	r.send(300, 301, 1)
	require.Zero(t, r.finish(r.q.DeleteMessages(t.Context(), none, 0)))
}

func aRedriveLeavesWhatWasNotCounted(r *rig, s *servertest.Server) {
	t, f := r.t, client.Filter{Match: &client.Match{Contains: "order"}}
	sent, moved := r.send(0, 8, 1), r.put("moved", native.Fields{})
	held, _, err := r.q.Receive(t.Context(), client.ReceiveOptions{Max: 4})
	require.NoError(t, err)
	release := func(i, j int) {
		_, err := r.q.Release(t.Context(), held[i].Receipt, held[j].Receipt)
		require.NoError(t, err)
	}
	release(0, 2)
	count := r.count("redrive", f)
	require.EqualValues(t, 6, count.Messages)
	release(1, 3)
	f.Through = count.Through
	id, err := r.q.Redrive(t.Context(), client.RedriveOptions{Into: "moved", Rate: 19, Only: &f})
	s.Restart()
	require.Equal(t, 6, r.finish(id, err))
	require.Equal(t, []string{sent[1], sent[3]}, r.contents(r.q))
	require.Len(t, r.contents(moved), 6)
}

func emptySelectionsAreRefused(r *rig, _ *servertest.Server) {
	t, sent := r.t, r.send(0, 2, 1)
	r.put("moved", native.Fields{})
	counted := r.count("deletion", client.Filter{Group: "customer-0"})
	for _, f := range []client.Filter{{}, {State: "ready", Match: &client.Match{}}, {Through: counted.Through}} {
		_, err := r.q.Redrive(t.Context(), client.RedriveOptions{Into: "moved", Only: &f})
		require.Equal(t, "invalid_request", client.CodeOf(err))
		_, err = r.q.DeleteMessages(t.Context(), f, 0)
		require.Equal(t, "invalid_request", client.CodeOf(err))
	}
	require.Equal(t, sent, r.contents(r.q))
}

func longCountsGoOnAcrossARestart(r *rig, s *servertest.Server) {
	const n = scan.TalliedAtOnce + 100
	r.send(0, n, 1)
	var parts []int64
	count, err := r.q.Count(r.t.Context(), client.CountOptions{Filter: client.Filter{Match: &client.Match{Contains: "order"}}, Progress: func(scanned, total int64) {
		require.EqualValues(r.t, n, total)
		if parts = append(parts, scanned); len(parts) == 1 {
			r.send(0, 10, 1)
			s.Restart()
		}
	}})
	require.NoError(r.t, err)
	require.EqualValues(r.t, n, count.Messages)
	require.Less(r.t, parts[0], int64(n))
	require.EqualValues(r.t, n, parts[len(parts)-1])
}

func idsFollowDeadLetters(r *rig, _ *servertest.Server) {
	t, dead := r.t, r.put("dead", native.Fields{})
	r.put("orders", native.Fields{"dead_letter": native.Fields{"queue": "dead", "max_receives": 1}})
	sent := r.send(0, 4, 1)
	got, _, err := r.q.Receive(t.Context(), client.ReceiveOptions{Max: 4})
	require.NoError(t, err)
	for _, m := range got {
		_, err := r.q.Nack(t.Context(), client.NackOptions{}, m.Receipt)
		require.NoError(t, err)
	}
	require.Equal(t, 2, r.finish(dead.Redrive(t.Context(), client.RedriveOptions{Only: &client.Filter{Match: &client.Match{IDs: []string{got[3].ID, got[1].ID}}}})))
	require.Equal(t, []string{sent[1], sent[3]}, r.contents(r.q))
	require.Zero(t, r.finish(dead.DeleteMessages(t.Context(), client.Filter{Match: &client.Match{IDs: []string{got[1].ID}}}, 0)), "it has left")
	require.Equal(t, 1, r.finish(dead.DeleteMessages(t.Context(), client.Filter{Match: &client.Match{IDs: []string{got[0].ID}}}, 0)))
	require.Equal(t, []string{sent[2]}, r.contents(dead))
}

func oneGroup(r *rig, s *servertest.Server) {
	const odd = ".." // no path could name it
	t := r.t
	r.send(0, 1, 1)
	history := r.acknowledge(1)
	sent := r.spread(3, 2) // five of customer-0, and four of customer-1
	_, err := r.q.Send(t.Context(), client.Outgoing{Body: []byte("odd"), Group: odd}, client.Outgoing{Body: []byte("no group")})
	require.NoError(t, err)
	require.NoError(t, r.q.PauseGroup(t.Context(), "customer-1"))
	require.NoError(t, r.q.PauseGroup(t.Context(), odd))
	s.Restart()
	got, _, err := r.q.Receive(t.Context(), client.ReceiveOptions{Max: 20})
	require.NoError(t, err)
	require.Len(t, got, 6)
	groups, err := r.q.Groups(t.Context(), 0)
	require.NoError(t, err)
	require.Equal(t, []client.Group{
		{Group: "customer-0", Messages: 5, InFlight: 5}, {Group: "customer-1", Messages: 4, Paused: true}, {Group: odd, Messages: 1, Paused: true},
	}, groups)

	require.Equal(t, 5, r.finish(r.q.PurgeGroup(t.Context(), "customer-0")))
	require.Equal(t, slices.Concat(history, []string{sent[1], sent[3], sent[5], sent[7], "odd", "no group"}), r.contents(r.q))
	require.NoError(t, r.q.ResumeGroup(t.Context(), odd))
	got, _, err = r.q.Receive(t.Context(), client.ReceiveOptions{Max: 20})
	require.NoError(t, err)
	require.Len(t, got, 1)
	require.Equal(t, odd, got[0].Group)
}

// A damaged message may or may not match, so a job neither takes it nor keeps quiet about it.
func damageIsLeftAndListed(r *rig, s *servertest.Server) {
	t, f := r.t.(*testing.T), client.Filter{Match: &client.Match{Contains: "order"}}
	r.send(0, 5, 1)
	s.Advance(0)
	r.move("cold")
	r.send(5, 8, 1)
	r.put("moved", native.Fields{})
	s.Stop()
	damageArchive(t, s)
	s.Restart()
	leaves := func(id string, err error) {
		require.NoError(t, err)
		job := r.await(id, ended)
		require.Equal(t, "failed", job.State)
		require.EqualValues(t, []int64{3, 5}, []int64{job.Done, job.Left.Count})
		require.Equal(t, "damaged", job.Left.Reasons[0].Code)
	}
	leaves(r.q.DeleteMessages(t.Context(), f, 0))
	r.send(5, 8, 1)
	leaves(r.q.Redrive(t.Context(), client.RedriveOptions{Into: "moved", Only: &f}))
	require.Equal(t, 5, r.finish(r.q.DeleteMessages(t.Context(), client.Filter{State: "damaged"}, 0)))
}
