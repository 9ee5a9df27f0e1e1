package api_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/internal/wire"
)

const (
	browse = "GET /v1/queues/q/messages"
	export = "GET /v1/queues/q/export"
	replay = "POST /v1/queues/q/replays"
)

func checkHistory(t *testing.T, d *described) {
	require.JSONEq(t, `{"messages":[]}`, d.call(browse, "", 200))
	require.Empty(t, d.call(export, "", 200))
	d.call(send, batchOf(2, "kept"), 200)
	page := parse[wire.MessagePage](t, d.call(browse+"?order=oldest&limit=1&from=2020-01-01&state=ready", "", 200))
	require.Equal(t, parse[wire.Message](t, d.call(browse+"/"+page.Messages[0].ID, "", 200)), page.Messages[0])
	require.Empty(t, parse[wire.MessagePage](t, d.call(browse+"?order=oldest&cursor="+page.Cursor, "", 200)).Cursor)
	require.Contains(t, d.call(browse+"?contains=kept&attribute=a:b&attribute=c:d&id="+page.Messages[0].ID, "", 200), `"progress":{"scanned":1,"total":1}`)
	require.Equal(t, 2, strings.Count(d.call(export+"?to=2200-01-01", "", 200), "\n"))
	require.JSONEq(t, `{"messages":2}`, d.call(replay, `{"into":"dead","from":"2020-01-01","dry_run":true}`, 200))
	job := parse[wire.JobStarted](t, d.call(replay, `{"into":"dead","state":"ready","rate":100}`, 202)).Job
	eventually(t, func() bool { return parse[wire.Job](t, d.call("GET /v1/jobs/"+job, "", 200)).State == "done" })
}

func TestHistoryRefusesBadInput(t *testing.T) {
	s := start(t, api.Config{})
	s.ok("PUT /v1/queues/other", "")
	s.ok(send, batchOf(2, "m"))
	cursor := parse[wire.MessagePage](t, s.ok(browse+"?limit=1", "")).Cursor
	for route, detail := range map[string]string{
		browse + "?order=latest":                         "newest or oldest",
		browse + "?limit=0":                              "from 1 to 1000",
		browse + "?limit=1001":                           "from 1 to 1000",
		browse + "?state=done":                           "acknowledged or damaged",
		browse + "?from=yesterday":                       "from must be a date",
		browse + "?to=2027-01-15T08:00:00":               "with Z or an offset",
		browse + "?from=2027-01-02&to=2027-01-01":        "from is later than to",
		browse + "?group=" + strings.Repeat("g", 257):    "the limit is 256",
		browse + "?cursor=" + cursor[1:]:                 "not one that a page gave",
		browse + "?order=oldest&cursor=" + cursor:        "the other order",
		"GET /v1/queues/other/messages?cursor=" + cursor: "another queue",
		export + "?to=2027-02-30":                        "not on the calendar",
		export + "?state=done":                           "acknowledged or damaged",
		export + "?limit=1":                              "unknown query parameter",
	} {
		requireProblem(t, s.do(route, ""), 400, "invalid_request", detail)
	}
	for body, detail := range map[string]string{
		`{}`:                                    "into must name",
		`{"into":"missing","dry_run":true}`:     "create it first",
		`{"into":"q","rate":-1,"dry_run":true}`: "rate",
		`{"into":"q","from":"noon"}`:            "from must be a date",
		`{"into":"q","from":1800000000}`:        "from must be a string",
		`{"into":"q","dryrun":true}`:            "dryrun is an unknown field",
	} {
		requireProblem(t, s.do(replay, body), 400, "invalid_request", detail)
	}
	require.EqualValues(t, 2, s.stats().Ready)
	require.JSONEq(t, `{"jobs":[]}`, s.ok("GET /v1/jobs", ""))
}

func TestAnOffsetNeedsNoEscapeInAQuery(t *testing.T) {
	s := start(t, api.Config{})
	s.ok(send, batchOf(1, "m"))
	sentAt := parse[wire.MessagePage](t, s.ok(browse, "")).Messages[0].SentAt
	ahead := (sentAt + 2*3600_000).UTC().Format("2006-01-02T15:04:05.000") + "+02:00"
	for _, typed := range []string{ahead, url.QueryEscape(ahead)} {
		require.Len(t, parse[wire.MessagePage](t, s.ok(browse+"?from="+typed, "")).Messages, 1)
		require.Empty(t, parse[wire.MessagePage](t, s.ok(browse+"?to="+typed, "")).Messages)
	}
	require.Empty(t, parse[wire.MessagePage](t, s.ok(browse+"?to=1970-01-01", "")).Messages)
}

func TestPagesStayWithinTheReplyLimitAndTheBudget(t *testing.T) {
	const count = 7
	for name, c := range map[string]struct {
		budget, most int
		letter       string
	}{
		"limit":  {most: wire.MaxBytes, letter: "\x01"},
		"budget": {budget: 4 << 20, most: 3 << 20, letter: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, api.Config{RequestBytes: int64(c.budget)})
			for range count {
				s.ok(send, batchOf(1, strings.Repeat(c.letter, 1<<20)))
			}
			seen := map[string]bool{}
			for cursor, more := "", true; more; more = cursor != "" {
				reply := s.ok(browse+"?cursor="+cursor, "")
				require.LessOrEqual(t, len(reply), c.most)
				page := parse[wire.MessagePage](t, reply)
				for _, m := range page.Messages {
					require.NotContains(t, seen, m.ID)
					seen[m.ID] = true
				}
				cursor = page.Cursor
			}
			require.Len(t, seen, count)
		})
	}
}

func TestReplayStaysWithinTheTenantAndThePrefix(t *testing.T) {
	s, _ := startGuarded(t)
	_, admin := s.key("acme", "admin", "")
	_, prefixed := s.key("acme", "admin", "q")
	s.ok("PUT /v1/queues/foreign", "", root)
	for _, name := range []string{"q", "q2", "outside"} {
		s.ok("PUT /v1/queues/"+name, "", admin)
	}
	requireProblem(t, s.do(replay, `{"into":"outside"}`, prefixed), 403, "forbidden", "outside")
	requireProblem(t, s.do(replay, `{"into":"outside","dry_run":true}`, prefixed), 403, "forbidden", "outside")
	requireProblem(t, s.do(replay, `{"into":"foreign"}`, admin), 400, "invalid_request", "no queue named")
	s.ok(replay, `{"into":"q2"}`, prefixed)
}
