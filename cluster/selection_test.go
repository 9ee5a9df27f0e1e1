package cluster_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/test/native"
)

func selectionsCross(t *testing.T, r *rig) {
	q, into := r.queue("picked", native.Fields{"partitions": 3}), r.queue("picked-into", native.Fields{"partitions": 2})
	ids := r.fill(q, 40, 4)
	var counted wire.CountReply
	require.NoError(t, q.Call(t.Context(), http.MethodPost, "/counts", native.Fields{"contains": "3", "for": "redrive"}, &counted))
	require.Equal(t, wire.CountReply{Count: 13, Through: counted.Through, Progress: wire.Progress{Scanned: 40, Total: 40}}, counted)
	r.fill(q, 4, 4)
	run := func(kind string, request native.Fields) {
		job, err := q.RunJob(t.Context(), kind, request)
		require.NoError(t, err)
		require.Equal(t, "done", job.State)
	}
	run("replays", native.Fields{"into": "picked-into", "ids": ids[:5]})
	require.Equal(t, 5, r.counts(into).Ready)
	run("redrives", native.Fields{"into": "picked-into", "contains": "3", "through": counted.Through})
	require.Equal(t, 5+13, r.counts(into).Ready)
	run("deletions", native.Fields{"contains": "3"})
	require.Equal(t, 44-13-1, r.counts(q).Ready)

	require.NoError(t, q.Call(t.Context(), http.MethodPost, "/groups/pause", native.Fields{"group": "g0"}, nil))
	var list wire.GroupList
	require.NoError(t, q.Call(t.Context(), http.MethodGet, "/groups", nil, &list))
	require.Equal(t, []wire.Group{
		{Group: "g0", Messages: 9, Paused: true}, {Group: "g1", Messages: 8}, {Group: "g2", Messages: 8}, {Group: "g3", Messages: 5},
	}, list.Groups)
	all := list.Groups
	list = wire.GroupList{}
	require.NoError(t, q.Call(t.Context(), http.MethodGet, "/groups?limit=1", nil, &list))
	require.Len(t, list.Groups, 1)
	require.Contains(t, all, list.Groups[0], "it is counted in every partition, not only where it is deepest")
	require.Len(t, r.drain(q), 21)
	run("groups/purge", native.Fields{"group": "g0"})
	require.Zero(t, r.counts(q))
}
