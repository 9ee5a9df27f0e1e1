package api_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/internal/wire"
)

const (
	put     = "PUT /v1/queues/q"
	send    = "POST /v1/queues/q/messages"
	receive = "POST /v1/queues/q/receive"
	ack     = "POST /v1/queues/q/ack"
	nack    = "POST /v1/queues/q/nack"
	release = "POST /v1/queues/q/release"
	extend  = "POST /v1/queues/q/extend"
)

// afterGood is a send whose first message is fine.
func afterGood(second string) string { return `{"messages":[{"body":"good"},` + second + `]}` }

var invalidRequests = []struct{ route, body, detail string }{
	{send, ``, "messages"},
	{send, `{"messages":[]}`, "messages"},
	{send, `[{"body":"a"}]`, "must be a JSON object"},
	{send, `{"body":"a"}`, "body is an unknown field"},
	{send, afterGood(`{"body":"a"}`) + `x`, "after top-level value"},
	{send, afterGood(`{}`), "messages[1] needs a body"},
	{send, afterGood(`null`), "messages[1] needs a body"},
	{send, afterGood(`{"body":null}`), "messages[1] needs a body"},
	{send, afterGood(`{"body":{"a":1}}`), "messages[1].body must be a string"},
	{send, afterGood(`{"body":"","body_base64":""}`), "messages[1] has both"},
	{send, afterGood(`{"body":"a","body":"b"}`), "messages[1].body is a duplicate"},
	{send, afterGood("{\"body\":\"\xc3\"}"), "messages[1].body is not valid JSON: invalid UTF-8"},
	{send, afterGood(`{"body":"\ud800"}`), "messages[1].body is not valid JSON: invalid surrogate"},
	{send, afterGood(`{"body":"a","delay_seconds":-1e-9}`), "messages[1].delay_seconds must not be negative"},
	{send, afterGood(`{"body":"a","delay_seconds":4e7}`), "delay_seconds"},
	{send, afterGood(`{"body":"a","ttl_seconds":1e18}`), "messages[1].ttl_seconds is too large"},
	{send, afterGood(`{"body":"a","attributes":{"n":1}}`), "messages[1].attributes.n must be a string"},
	{send, afterGood(`{"body":"a","attributes":{"n":{"type":"String","value_base64":"/w=="}}}`), "UTF-8"},
	{send, afterGood(`{"` + strings.Repeat("x", 5000) + `":1}`), "is an unknown field"},
	{send, `{"messages":` + strings.Repeat("[", 50_000), "messages[0]"},
	{receive, `{"max":0}`, "max"},
	{receive, `{"max":1001}`, "max"},
	{receive, `{"max":1.5}`, "max must be a whole number"},
	{receive, `{"max":99999999999999999999}`, "max is out of range"},
	{receive, `{"wait_seconds":61}`, "wait_seconds"},
	{receive, `{"wait_seconds":"1s"}`, "wait_seconds must be a number"},
	{receive, `{"visibility_seconds":-1}`, "visibility_seconds must not be negative"},
	{receive, `{"ack":["` + strings.Repeat("x", 2000) + `"]}`, "ack[0] is too long"},
	{receive + "?max=10", ``, `"max" is an unknown query parameter`},
	{ack, `{}`, "receipts is missing"},
	{ack, `{"receipts":"r"}`, "receipts must be an array"},
	{release, `{}`, "receipts is missing"},
	{nack, `{"receipts":["r"],"delay_seconds":NaN}`, "delay_seconds"},
	{extend, `{"receipts":["r"],"visibility_seconds":1e999}`, "visibility_seconds is out of range"},
	{put, `{"paused":true,"visibility":5}`, "visibility is an unknown field"},
	{put, `{"paused":"yes"}`, "paused must be true or false"},
	{put, `{"paused":true,"tags":{"a":"b"},"tiers":{"warm_seconds":-1}}`, "tiers.warm_seconds must not be negative"},
	{put, `{"tiers":{"archive_schedule":"often"}}`, "often"},
	{put, `{"tags":{"a":1}}`, "tags.a must be a string"},
	{put, `{"backoff":{}}`, "backoff.initial_seconds"},
	{put, `{"dead_letter":{}}`, "dead_letter.queue is missing"},
	{put, `{"dead_letter":"d"}`, "dead_letter must be an object"},
	{"PUT /v1/queues/new", `{"delay_seconds":-1}`, "delay_seconds must not be negative"},
	{"PUT /v1/queues/a%2Fb", ``, "name"},
	{"PUT /v1/queues/%2e%2e", ``, "name"},
	{"PUT /v1/queues/%ff%00", ``, "name"},
	{"PUT /v1/queues/" + strings.Repeat("n", 5000), ``, "name"},
	{"POST /v1/queues/q/purge", `{"older_than":60}`, "older_than is an unknown field"},
	{"DELETE /v1/queues/q?if_empty=true", ``, `"if_empty" is an unknown query parameter`},
	{"POST /v1/queues/q/moves", `{"to":"hot"}`, `to must be "warm" or "cold"`},
	{"POST /v1/queues/q/redrives", `{"rate":-1}`, "rate"},
	{"GET /v1/queues/q/messages/17", ``, "not a message id"},
	{"GET /v1/queues?limit=0", ``, "limit must be"},
	{"GET /v1/queues?prefix=a&prefix=b", ``, "duplicate"},
	{"GET /v1/queues?prefix=%zz", ``, "malformed"},
}

func TestBadInputIsRefusedAndChangesNothing(t *testing.T) {
	s := start(t, api.Config{})
	s.ok(send, batchOf(2, "kept"))
	state := func(t *testing.T) wire.QueueList {
		list := parse[wire.QueueList](t, s.in(t).ok("GET /v1/queues", ""))
		list.Queues[0].Stats.OldestReady = 0
		return list
	}
	before := state(t)
	refused := func(route, body string, status int, code, detail string) {
		t.Run(route[:min(len(route), 40)]+" "+detail, func(t *testing.T) {
			requireProblem(t, s.in(t).do(route, body), status, code, detail)
			require.Equal(t, before, state(t))
		})
	}
	for _, c := range invalidRequests {
		refused(c.route, c.body, 400, "invalid_request", c.detail)
	}
	refused(send, batchOf(1, strings.Repeat("x", 1<<20+1)), 413, "too_large", "1048576")
	refused(send, batchOf(17, strings.Repeat("x", 1<<20)), 413, "too_large", "16777216")
	refused(send, batchOf(1001, "x"), 413, "too_large", "1000")
	refused(send, batchOf(100_000, "x"), 413, "too_large", "messages has more than 1000")
	refused(ack, listOf("receipts", 1001, `"r"`), 413, "too_large", "1000")
	refused(put, `{"fifo":true}`, 409, "conflict", "fifo")
	refused("POST /v1/queues/other/messages", batchOf(1, "x"), 404, "queue_not_found", "other")
	refused("GET /v1/queues/q/messages/00000000-0000-4000-8000-000000000001", ``, 404, "message_not_found", "")
	refused("GET /v1/jobs/none", ``, 404, "job_not_found", "")
	refused("GET /v1/queue", ``, 404, "not_found", "/v1/queue")
	refused("POST /v1/queues/q", ``, 405, "method_not_allowed", "GET, PUT, DELETE")
	refused("BREW /v1/queues/q", ``, 405, "method_not_allowed", "BREW")
	require.Equal(t, "POST", s.do("GET /v1/queues/q/receive", "").header.Get("Allow"))
}

func TestRequestsAsPeopleSendThem(t *testing.T) {
	s := start(t, api.Config{})
	s.ok(send, "\ufeff"+batchOf(1, "marked")+"\r\n")
	s.ok(send, batchOf(1, "curl -d"), "Content-Type: application/x-www-form-urlencoded")
	s.ok("POST /v1/queues/%71/messages", batchOf(1, ""))
	long := strings.Repeat("chunked", 100_000)
	chunked := s.request(send, batchOf(1, long), "Expect: 100-continue")
	chunked.ContentLength = -1
	require.Equal(t, 200, s.send(chunked).status)

	for _, want := range []string{"marked", "curl -d", "", long} {
		got := parse[wire.ReceiveReply](t, s.ok(receive, "")).Messages
		require.Len(t, got, 1)
		require.Equal(t, wire.Body{Text: &want}, got[0].Body)
	}
	require.JSONEq(t, `{"messages":[]}`, s.ok(receive, ""))
}

func TestRepliesStayWithinTheLimit(t *testing.T) {
	s := start(t, api.Config{})
	for range 2 {
		s.ok(send, batchOf(2, strings.Repeat("\x01", 1<<20)))
	}
	for range 2 {
		body := s.ok(receive, `{"max":4}`)
		require.LessOrEqual(t, len(body), wire.MaxBytes)
		require.Len(t, parse[wire.ReceiveReply](t, body).Messages, 2)
	}
}

// FuzzRequests holds that no body, on any route that takes one, is the server's fault.
func FuzzRequests(f *testing.F) {
	routes := []string{send, "PUT /v1/queues/other", ack, nack, release, extend, "POST /v1/queues/q/redrives"}
	for i := range routes {
		for _, c := range invalidRequests {
			if c.route == routes[i] || i == 1 && c.route == put {
				f.Add(uint8(i), c.body)
			}
		}
	}
	s := start(f, api.Config{})
	f.Fuzz(func(t *testing.T, route uint8, body string) {
		recorder := httptest.NewRecorder()
		method, path, _ := strings.Cut(routes[int(route)%len(routes)], " ")
		r := httptest.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body))
		r.RemoteAddr = "127.0.0.1:1"
		s.Config.Handler.ServeHTTP(recorder, r)
		require.Less(t, recorder.Code, http.StatusInternalServerError, recorder.Body.String())
	})
}

func TestPartitionsStartAtOne(t *testing.T) {
	s := start(t, api.Config{})
	for _, route := range []string{"PUT /v1/queues/q", "PUT /v1/queues/new"} {
		requireProblem(t, s.do(route, `{"partitions":0}`), 400, "invalid_request", "partitions must be from 1 to 64, not 0")
	}
}
