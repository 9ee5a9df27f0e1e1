package api_test

import (
	"fmt"
	"testing"

	json "github.com/goccy/go-json/v2"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/wire"
)

const formType = "Content-Type: application/x-www-form-urlencoded"

func checkTopics(t *testing.T, d *described) {
	const topic, subscription = "/v1/topics/q", "/v1/topics/q/subscriptions/billing" // a queue is called q too
	require.Contains(t, d.call("GET "+topic, "", 404), "topic_not_found")
	require.Contains(t, d.call("PUT "+subscription, "", 404), "topic_not_found")
	checkRepeatable(t, d, topic, `{"history_seconds":60,"max_message_bytes":4096,"tiers":{"hot_seconds":100},"tags":{"a":"b"}}`)
	checkRepeatable(t, d, subscription, `{"filter":{"kind": ["order"]},"start":"2020-01-01T01:00:00+01:00","visibility_seconds":5}`)
	shown := parse[wire.Queue](t, d.call("GET /v1/queues/billing", "", 200))
	require.Equal(t, []string{"q", `{"kind":["order"]}`, "attributes", "2020-01-01T00:00:00Z"},
		[]string{*shown.Topic, string(shown.Filter), *shown.FilterScope, *shown.Start})
	checkRepeatable(t, d, "/v1/queues/billing", `{"filter_scope":"body"}`)
	for _, none := range []string{"null", "{ }"} {
		d.call("PUT "+subscription, `{"filter":{"a":[1]}}`, 200)
		require.Equal(t, "{}", string(parse[wire.Queue](t, d.call("PUT "+subscription, `{"filter":`+none+`}`, 200)).Filter))
	}
	checkTopicRefusals(t, d.testServer)

	id := parse[wire.SendReply](t, d.call("POST "+topic+"/messages", batchOf(2, "news"), 200)).IDs[0]
	stats := parse[wire.TopicStats](t, d.call("POST "+topic+"/moves", `{"to":"cold"}`, 200))
	require.EqualValues(t, []int64{2, 2, 2}, []int64{stats.Published, stats.Unfinished, stats.Tiers.Cold.Messages})
	stats = parse[wire.TopicStats](t, d.call("GET "+topic+"/stats", "", 200))
	require.Equal(t, []wire.SubscriptionStats{{Name: "billing", Ready: 2, OldestReady: stats.Subscriptions[0].OldestReady}}, stats.Subscriptions)
	require.Equal(t, "q", parse[wire.Message](t, d.call("GET "+topic+"/messages/"+id, "", 200)).Queue)
	require.Len(t, parse[wire.MessagePage](t, d.call("GET "+topic+"/messages", "", 200)).Messages, 2)
	require.Contains(t, d.call("GET "+topic+"/export", "", 200), id)
	for _, job := range [][2]string{{"/replays", `{"into":"billing"}`}, {"/erasures", `{"ids":["` + id + `"]}`}} {
		route := "GET /v1/jobs/" + parse[wire.JobStarted](t, d.call("POST "+topic+job[0], job[1], 202)).Job
		eventually(t, func() bool { return parse[wire.Job](t, d.call(route, "", 200)).State != "running" })
		require.Regexp(t, `"queue":"q","topic":true,.*"state":"done"`, d.call(route, "", 200))
	}

	d.call("PUT /v1/topics/q-2", "", 200)
	page := parse[wire.TopicList](t, d.call("GET /v1/topics?limit=1", "", 200))
	require.Equal(t, []any{"q", "q", 1}, []any{page.Topics[0].Name, page.Cursor, page.Topics[0].Stats.SubscriptionCount})
	require.Equal(t, "q-2", parse[wire.TopicList](t, d.call("GET /v1/topics?cursor=q", "", 200)).Topics[0].Name)
	d.call("PUT "+topic+"/subscriptions/email", "", 200)
	require.Equal(t, "billing", parse[wire.SubscriptionList](t, d.call("GET "+topic+"/subscriptions?limit=1", "", 200)).Cursor)
	require.Len(t, parse[wire.SubscriptionList](t, d.call("GET "+topic+"/subscriptions?cursor=billing", "", 200)).Subscriptions, 1)
	d.call("DELETE /v1/topics/q-2/subscriptions/billing", "", 404)
	d.call("DELETE "+topic+"/subscriptions/dead", "", 404)
	d.call("DELETE "+subscription, "", 204)
	checkForwarder(t, d)
	d.call("DELETE "+topic, "", 204)
	d.call("GET /v1/queues/email", "", 404)
}

// checkForwarder subscribes a queue through SNS and deletes the queue, so that a publish cannot be delivered.
func checkForwarder(t *testing.T, d *described) {
	const arn = "arn:aws:%s:us-east-1:000000000000:%s"
	d.call("PUT /v1/queues/fed", "", 200)
	d.ok("POST /", fmt.Sprintf("Action=Subscribe&Version=2010-03-31&Protocol=sqs&TopicArn="+arn+"&Endpoint="+arn, "sns", "q-2", "sqs", "fed"), formType)
	d.call("DELETE /v1/queues/fed", "", 204)
	d.call("POST /v1/topics/q-2/messages", batchOf(1, "lost"), 200)
	shown := parse[wire.TopicStats](t, d.call("GET /v1/topics/q-2/stats", "", 200)).Subscriptions[0]
	require.Equal(t, &wire.Forward{Queue: "fed", Dropped: 1}, shown.Forward)
	require.NotContains(t, shown.Name, "+")
	require.JSONEq(t, `{"subscriptions":[]}`, d.call("GET /v1/topics/q-2/subscriptions", "", 200))
}

// checkRepeatable puts settings twice, and then puts the settings that a GET shows. Only the first call may change anything.
func checkRepeatable(t *testing.T, d *described, path, settings string) {
	call := func(method, body string) (shown wire.Settings) {
		require.NoError(t, json.Unmarshal([]byte(d.call(method+" "+path, body, 200)), &shown))
		return shown
	}
	want := call("PUT", settings)
	require.Equal(t, want, call("PUT", settings))
	shown, err := wire.JSON{}.Append(nil, call("GET", ""))
	require.NoError(t, err)
	require.Equal(t, want, call("PUT", string(shown)))
}

func checkTopicRefusals(t *testing.T, s *testServer) {
	const topic, subscription, fresh = "PUT /v1/topics/q", "PUT /v1/topics/q/subscriptions/billing", "PUT /v1/topics/q/subscriptions/new"
	for _, c := range []struct{ route, body, detail string }{
		{topic, `{"visibility_seconds":30}`, "visibility_seconds is not a setting of a topic"},
		{topic, `{"dead_letter":null}`, "dead_letter is not"},
		{topic, `{"filter":{}}`, "filter is not"},
		{subscription, `{"content_dedup":true}`, "content_dedup is not a setting of a subscription"},
		{subscription, `{"encrypted":true}`, "encrypted is not a setting of a subscription"},
		{fresh, `{"tiers":{"hot_seconds":5}}`, "tiers is not"},
		{"PUT /v1/queues/billing", `{"max_message_bytes":5}`, "max_message_bytes is not"},
		{fresh, `{"filter":"{}"}`, "filter must be a JSON object"},
		{fresh, `{"filter":{"kind":"order"}}`, "kind"},
		{fresh, `{"filter_scope":"MessageBody"}`, "filter_scope must be"},
		{fresh, `{"start":""}`, "start"},
		{fresh, `{"start":"soon"}`, "start"},
		{fresh, `{"fifo":true}`, "fifo must be false"},
		{fresh, `{"topic":"other"}`, "as in the path"},
		{"PUT /v1/queues/new", `{"topic":"q"}`, "topic is a setting of a subscription"},
		{put, `{"filter":{"a":[1]}}`, "filter is a setting of a subscription"},
		{"POST /v1/queues/billing/messages", batchOf(1, "x"), `publish to the topic "q"`},
		{"GET /v1/queues/q+topic", "", "name"},
	} {
		requireProblem(t, s.do(c.route, c.body), 400, "invalid_request", c.detail)
	}
	requireProblem(t, s.do(subscription, `{"start":"oldest"}`), 409, "conflict", "start cannot change")
	requireProblem(t, s.do("PUT /v1/topics/q/subscriptions/dead", ""), 409, "conflict", "is not a subscription")
	refused := s.do("POST /", "Action=SendMessage&MessageBody=x&QueueUrl="+s.URL+"/000000000000/billing", formType)
	require.Equal(t, 400, refused.status)
	require.Contains(t, refused.body, "publish to the topic")
}

func TestAPrefixMustCoverATopicAndItsSubscriptions(t *testing.T) {
	s, log := startGuarded(t)
	_, all := s.key("acme", "admin", "")
	_, some := s.key("acme", "admin", "my-")
	_, publisher := s.key("acme", "send", "my-")
	for _, path := range []string{"my-news", "secret", "my-news/subscriptions/secret", "secret/subscriptions/my-share"} {
		s.ok("PUT /v1/topics/"+path, "", all)
	}
	s.ok("PUT /v1/topics/my-news/subscriptions/my-own", "", some)
	s.ok("POST /v1/topics/my-news/messages", batchOf(1, "x"), publisher)
	requireProblem(t, s.do("POST /v1/topics/secret/messages", batchOf(1, "x"), publisher), 403, "forbidden", "my-")
	for _, route := range []string{"PUT /v1/topics/secret/subscriptions/my-new", "PUT /v1/topics/my-news/subscriptions/new"} {
		requireProblem(t, s.do(route, "", some), 403, "forbidden", "my-")
	}
	s.ok("PUT /v1/queues/my-share", `{"visibility_seconds":5,"filter":{}}`, some)
	requireProblem(t, s.do("PUT /v1/queues/my-share", `{"filter":{"a":[1]}}`, some), 403, "forbidden", "my-")
	for _, path := range []string{"", "/my-news/stats", "/my-news/subscriptions"} {
		require.NotContains(t, s.ok("GET /v1/topics"+path, "", some), "secret")
	}
	refused := s.do("DELETE /v1/topics/my-news", "", some)
	requireProblem(t, refused, 403, "forbidden", "has a subscription outside")
	require.NotContains(t, refused.body, "secret")
	s.ok("DELETE /v1/queues/secret", "", all)
	s.ok("DELETE /v1/topics/my-news", "", some)
	require.Contains(t, log(), `action="subscribe queue" target="my-own to my-news"`)
	require.Contains(t, log(), `action="delete topic" target=my-news`)

	s.ok("DELETE /v1/queues/my-share", "", some)
	requireProblem(t, s.do("DELETE /v1/tenants/acme", "", root), 409, "conflict", "still has")
	s.ok("DELETE /v1/topics/secret", "", all)
	s.ok("DELETE /v1/tenants/acme", "", root)
}
