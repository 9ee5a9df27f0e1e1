package model_test

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/model"
	"github.com/tierq/tierq/test/native"
)

func (r *run) send() {
	r.sendBatch(r.queue, r.model.Delay, func(out native.Outgoing, id string) {
		m := r.model.Send(out)
		if m.ID == "" {
			require.Nil(r.t, r.byID[id], "a new message was given the used id %s", id)
			m.ID, r.byID[id], r.ids = id, m, append(r.ids, id)
		}
		require.Equal(r.t, m.ID, id, "id of a duplicate")
	})
}

func (r *run) remove() {
	m := r.anyMessage()
	if m == nil {
		return
	}
	r.note("remove %s, which is %s", m.ID, m.State)
	if err := r.queue.Remove(r.t.Context(), m.ID); m.State == model.Gone {
		require.Equal(r.t, "message_not_found", native.Code(err), err)
	} else {
		require.NoError(r.t, err)
	}
	m.State = model.Gone
}

func (r *run) purge() {
	r.note("purge")
	require.NoError(r.t, r.queue.Act(r.t.Context(), "purge"))
	r.model.Purge()
}

// toggleGroup mostly resumes a paused group, and otherwise pauses one.
func (r *run) toggleGroup() {
	group := pick(r, "a", "b", "c")
	if len(r.model.PausedGroups) > 0 && !r.oneIn(3) {
		group = pick(r, r.model.PausedGroups...)
	}
	action := "pause"
	if i := slices.Index(r.model.PausedGroups, group); i >= 0 {
		action, r.model.PausedGroups = "resume", slices.Delete(r.model.PausedGroups, i, i+1)
	} else {
		r.model.PausedGroups = append(r.model.PausedGroups, group)
	}
	r.note("%s group %q", action, group)
	require.NoError(r.t, r.queue.Call(r.t.Context(), "POST", "/groups/"+action, native.Fields{"group": group}, nil))
}

const longestHistory = 100

func (r *run) configure() { require.NoError(r.t, r.queue.Put(r.t.Context(), r.chooseSettings())) }

// chooseSettings gives the model new settings, and returns the request that gives them to the server.
func (r *run) chooseSettings() native.Fields {
	s := model.Settings{
		FIFO: r.model.FIFO, Paused: r.oneIn(12), PausedGroups: r.model.PausedGroups,
		Visibility: pick(r, 2, 5, 30), Retention: pick(r, 0, 0, 0, 4, 30, 200), History: pick(r, 0, 0, 20, longestHistory),
		Delay: pick(r, 0, 0, 0, 3), DedupWindow: pick(r, 5, 60),
		Backoff: pick(r, 0, 0, 1, 2), MaxBackoff: 4, MaxReceives: pick(r, 0, 1, 2, 3, 5),
	}
	if !s.FIFO {
		s.GroupCap = pick(r, 0, 0, 1, 3)
	}
	request := native.Fields{
		"paused": s.Paused, "visibility_seconds": s.Visibility, "retention_seconds": s.Retention, "history_seconds": s.History,
		"delay_seconds": s.Delay, "dedup_window_seconds": s.DedupWindow, "group_max_in_flight": s.GroupCap,
		"backoff": nil, "dead_letter": nil,
	}
	if s.Backoff > 0 {
		request["backoff"] = native.Fields{"initial_seconds": 0.8 * float64(s.Backoff), "max_seconds": s.MaxBackoff, "factor": 2}
	}
	if s.MaxReceives > 0 {
		request["dead_letter"] = native.Fields{"queue": r.dead.Name, "max_receives": s.MaxReceives}
	}
	if r.entry.Name != r.queue.Name { // these are a topic's settings
		s.History, s.Delay, s.DedupWindow = 0, 0, 0
		delete(request, "history_seconds")
		delete(request, "delay_seconds")
		delete(request, "dedup_window_seconds")
	}
	r.note("configure %+v", s)
	r.model.Settings = s
	return request
}

func (r *run) move() {
	tier, q := pick(r, 1, 1, 2), pick(r, r.queue, r.queue, r.queue, r.dead)
	r.note("move %s to %s", q.Name, native.Tiers[tier])
	require.NoError(r.t, q.Move(r.t.Context(), native.Tiers[tier]))
	if q.Name == r.queue.Name {
		r.model.Move(tier)
	}
}

// redrive sends the dead letters back, in the order in which the server lists them.
func (r *run) redrive() {
	listed, err := r.dead.Export(r.t.Context(), nil)
	require.NoError(r.t, err)
	job, err := r.dead.RunJob(r.t.Context(), "redrives", native.Fields{})
	require.NoError(r.t, err)
	require.Equal(r.t, "done", job.State, job.Error)
	for _, m := range listed {
		r.note("redrive %s", m.ID)
		require.Contains(r.t, r.model.DeadLetters, r.byID[m.ID])
		r.model.Redrive(r.byID[m.ID])
	}
	r.noteArrivals()
}

func (r *run) drainDeadLetters() {
	r.note("drain %d dead letters", len(r.model.DeadLetters))
	var want, got []native.Content
	for _, m := range r.model.DeadLetters {
		want = append(want, m.Content)
	}
	for request := (native.Fields{"max": 1000}); ; {
		reply, err := r.dead.Receive(r.t.Context(), request)
		require.NoError(r.t, err)
		require.Empty(r.t, reply.Failed)
		if len(reply.Messages) == 0 {
			break
		}
		var receipts []string
		for _, m := range reply.Messages {
			got, receipts = append(got, m.Content), append(receipts, m.Receipt)
		}
		request["ack"] = receipts
	}
	require.ElementsMatch(r.t, want, got)
	r.model.DeadLetters = nil
}
