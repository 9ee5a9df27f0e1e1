package api_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/wire"
)

func checkSchedules(t *testing.T, d *described) {
	const all = `{"name":"s","cron":"0 9 29 feb *","time_zone":"Europe/Berlin","missed":"skip","paused":false,
		"message":{"body":"run","attributes":{"a":"b"},"group":"g","delay_seconds":0,"ttl_seconds":60,"priority":7,
		"traceparent":"00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"}}`
	for _, owner := range []string{"/v1/queues/scheduled", "/v1/topics/scheduled"} {
		d.call("PUT "+owner, "", 200)
		require.JSONEq(t, `{"schedules":[]}`, d.call("GET "+owner+"/schedules", "", 200))
		path := owner + "/schedules/s"
		reply := d.call("PUT "+path, all, 200)
		got, want := parse[wire.Schedule](t, reply), parse[wire.Schedule](t, all)
		require.NotZero(t, got.NextAt)
		want.NextAt = got.NextAt
		require.Equal(t, want, got)
		require.Equal(t, reply, d.call("PUT "+path, reply, 200))
		require.Equal(t, reply, d.call("GET "+path, "", 200))
		require.JSONEq(t, `{"schedules":[`+reply+`]}`, d.call("GET "+owner+"/schedules", "", 200))
		requireProblem(t, d.do("PUT "+owner+"/schedules/other", all), 400, "invalid_request", "the path names")
		requireProblem(t, d.do("PUT "+path, `{"cron":"@daily"}`), 400, "invalid_request", "message needs a body")
		d.call("DELETE "+path, "", 204)
		d.call("GET "+path, "", 404)
		d.call("DELETE "+owner, "", 204)
	}
}
