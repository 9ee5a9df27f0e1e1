package api_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/internal/wire"
)

func TestPrioritiesTimesAndTraces(t *testing.T) {
	const ofRequest, own = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01", "00-0123456789abcdef0123456789abcdef-00000000000000aa-00"
	s := start(t, api.Config{})
	s.ok("PUT /v1/queues/q", `{"delay_seconds": 60}`)
	s.ok(send, `{"messages": [{"body": "a", "deliver_at": "1970-01-01T00:00:00Z"},
		{"body": "b", "deliver_at": "2020-01-01", "priority": 9, "traceparent": "`+own+`"}]}`, "traceparent: "+ofRequest, "tracestate: k=v")
	s.ok(send, `{"messages": [{"body": "c", "delay_seconds": 0}]}`, "traceparent: garbled")
	require.Contains(t, s.ok("GET /v1/queues/q/stats", ""), `"by_priority":{"0":2,"9":1}`)
	var got []string
	received := parse[wire.ReceiveReply](t, s.ok("POST /v1/queues/q/receive", `{"max": 5}`)).Messages
	for _, m := range received {
		got = append(got, fmt.Sprintf("%s%d%s%s", *m.Text, m.Priority, m.Traceparent, m.Tracestate))
	}
	require.Equal(t, []string{"b9" + own, "a0" + ofRequest + "k=v", "c0"}, got)

	s.ok("PUT /v1/queues/f", `{"fifo": true}`)
	require.NotContains(t, s.ok("GET /v1/queues/f/stats", ""), "by_priority")
	nextYear := received[0].SentAt.UTC().AddDate(0, 11, 0).Format("2006-01-02")
	for fields, detail := range map[string]string{
		`"priority": 1`:                                      "FIFO",
		`"priority": 256`:                                    "from 0 to 9",
		`"priority": -1`:                                     "from 0 to 9",
		`"deliver_at": "2030-01-01T08:00:00"`:                "Z or an offset",
		`"deliver_at": "9999-01-01"`:                         "366 days",
		`"deliver_at": "2020-01-01", "delay_seconds": 0`:     "give one",
		`"ttl_seconds": 5, "deliver_at": "` + nextYear + `"`: "past deliver_at",
		`"traceparent": "abc"`:                               "00-TRACE-SPAN-FLAGS",
		`"tracestate": "k=v"`:                                "needs a traceparent",
	} {
		requireProblem(t, s.do("POST /v1/queues/f/messages", `{"messages": [{"body": "m", `+fields+`}]}`), 400, "invalid_request", detail)
	}
}
