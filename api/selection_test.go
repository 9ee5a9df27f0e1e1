package api_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/wire"
)

func checkSelections(t *testing.T, d *described) {
	const q = "/v1/queues/picked"
	finish := func(route, body string) int64 {
		id := parse[wire.JobStarted](t, d.call(route, body, 202)).Job
		var job wire.Job
		eventually(t, func() bool { job = parse[wire.Job](t, d.call("GET /v1/jobs/"+id, "", 200)); return job.State == "done" })
		return job.Done
	}
	d.call("PUT "+q, `{"paused":true,"paused_groups":["z","b","z"]}`, 200)
	d.call("POST "+q+"/messages", `{"messages":[{"body":"x","group":"a"},{"body":"y","group":"b"},{"body":"x","group":"b"}]}`, 200)
	require.Equal(t, []string{"a", "b", "z"}, parse[wire.Queue](t, d.call("POST "+q+"/groups/pause", `{"group":"a"}`, 200)).PausedGroups)
	require.Equal(t, []string{"a", "z"}, parse[wire.Queue](t, d.call("POST "+q+"/groups/resume", `{"group":"b"}`, 200)).PausedGroups)
	require.JSONEq(t, `{"groups":[{"group":"b","messages":2,"in_flight":0,"paused":false},{"group":"a","messages":1,"in_flight":0,"paused":true}]}`,
		d.call("GET "+q+"/groups?limit=2", "", 200))

	counted := parse[wire.CountReply](t, d.call("POST "+q+"/counts", `{"contains":"x","for":"deletion"}`, 200))
	require.Equal(t, wire.CountReply{Count: 2, Through: counted.Through, Progress: wire.Progress{Scanned: 3, Total: 3}}, counted)
	require.EqualValues(t, 2, finish("POST "+q+"/deletions", `{"contains":"x","through":"`+counted.Through+`"}`))
	require.EqualValues(t, 1, finish("POST "+q+"/groups/purge", `{"group":"b"}`))
	require.JSONEq(t, `{"groups":[]}`, d.call("GET "+q+"/groups", "", 200))

	d.call("PUT /v1/topics/picked", "", 200)
	require.Zero(t, parse[wire.CountReply](t, d.call("POST /v1/topics/picked/counts", `{"attribute":"a:b"}`, 200)).Count)
	for _, refused := range [][3]string{
		{"POST " + q + "/deletions", `{}`, "purge the queue"},
		{"POST " + q + "/groups/purge", "", "group is required"},
		{"POST " + q + "/groups/pause", "", "group is required"},
		{"POST " + q + "/redrives", `{"contains":5}`, "contains must be a string"},
		{"POST " + q + "/deletions", `{"contains":"y","through":"` + counted.Through + `"}`, "another selection"},
		{"POST " + q + "/redrives", `{"state":"delayed"}`, "only ready messages"},
		{"POST " + q + "/deletions", `{"through":"gA"}`, "through is not one that a count gave"},
		{"POST " + q + "/counts", `{"for":"erasure"}`, "for must be"},
		{"GET " + q + "/groups?limit=101", "", "from 1 to 100"},
		{"POST /v1/queues/dead/deletions", `{"contains":"x","through":"` + counted.Through + `"}`, "another queue"},
		{"POST /v1/queues/dead/counts", `{"contains":"x","cursor":"` + counted.Through + `"}`, "another queue"},
		{"PUT /v1/topics/picked", `{"paused_groups":["a"]}`, "paused_groups"},
	} {
		requireProblem(t, d.do(refused[0], refused[1]), 400, "invalid_request", refused[2])
	}
	for name, empty := range map[string]string{
		"from": `""`, "to": `""`, "group": `""`, "state": `""`, "contains": `""`, "through": `""`, "attribute": `[]`, "ids": `[]`,
	} {
		for _, action := range []string{"redrives", "deletions", "replays", "counts"} {
			for _, value := range []string{empty, "null"} {
				requireProblem(t, d.do("POST "+q+"/"+action, `{"`+name+`":`+value+`}`), 400, "invalid_request", name+" is empty")
			}
		}
	}
	require.Positive(t, parse[wire.ResumeReply](t, d.call("POST /v1/resume", "", 200)).Resumed)
	require.False(t, *parse[wire.Queue](t, d.call("GET "+q, "", 200)).Paused)
	d.call("DELETE "+q, "", 204)
	d.call("DELETE /v1/topics/picked", "", 204)
}

func TestResumingAllKeepsToWhatTheCallerMayChange(t *testing.T) {
	s, _ := startGuarded(t)
	_, acme := s.key("acme", "admin", "")
	_, prefixed := s.key("acme", "admin", "my-")
	_, other := s.key("other", "admin", "")
	_, third := s.key("third", "admin", "")
	for _, key := range []string{acme, other, third, root} {
		for _, name := range []string{"a", "my-1", "z"} {
			s.ok("PUT /v1/queues/"+name, `{"paused":true}`, key)
		}
	}
	require.JSONEq(t, `{"resumed":1}`, s.ok("POST /v1/resume", "", prefixed))
	require.JSONEq(t, `{"resumed":2}`, s.ok("POST /v1/resume", "", acme))
	require.JSONEq(t, `{"resumed":3}`, s.ok("POST /v1/resume", "", root, wire.TenantHeader+": other"))
	require.JSONEq(t, `{"resumed":6}`, s.ok("POST /v1/resume", "", root))
	require.False(t, *parse[wire.Queue](t, s.ok("GET /v1/queues/z", "", third)).Paused)
}
