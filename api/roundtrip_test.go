package api_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// checkRoundTrips sends back what a GET returns, which must succeed and change nothing.
func checkRoundTrips(t *testing.T, d *described) {
	for _, made := range [][2]string{
		{"/v1/queues/again-dead", ``},
		{"/v1/queues/again", `{"backoff":{"initial_seconds":0.5},"dead_letter":{"queue":"again-dead","max_receives":2},"tags":{"a":"b"}}`},
		{"/v1/topics/again.fifo", `{"partitions":2,"history_seconds":60}`},
		{"/v1/topics/again.fifo/subscriptions/again-sub", `{"filter":{"kind":["a"]},"start":"2020-01-02T03:04:05.678Z"}`},
		{"/v1/queues/again-sub", ``},
		{"/v1/queues/again/schedules/s", `{"cron":"@yearly","message":{"body_base64":"/w==","attributes":{"n":{"type":"Number","value":"1"}}}}`},
	} {
		d.call("PUT "+made[0], made[1], 200)
		got := d.call("GET "+made[0], "", 200)
		require.JSONEq(t, got, d.call("PUT "+made[0], got, 200))
	}
	all := d.call("GET /v1/definitions", "", 200)
	require.Contains(t, d.call("PUT /v1/definitions?prune=true", all, 200), `"changes":[]`)
	require.Contains(t, d.call("PUT /v1/definitions?dry_run=true", `{"queues":{"again":{"dead_letter":null}}}`, 200), `"to":null`)
	requireProblem(t, d.do("PUT /v1/queues/other", d.ok("GET /v1/queues/again", "")), 400, "invalid_request", `name is "again"`)
	for _, path := range []string{"/v1/queues/again", "/v1/queues/again-dead", "/v1/topics/again.fifo"} {
		d.call("DELETE "+path, "", 204)
	}
}
