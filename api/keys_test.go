package api_test

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/api/sns"
	"github.com/tierq/tierq/api/sqs"
	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/wire"
)

func TestKeysAndTheAuditLog(t *testing.T) {
	s, log := startGuarded(t)
	t.Run("bad requests", func(t *testing.T) { testBadKeyRequests(s.in(t)) })
	t.Run("expiry", func(t *testing.T) { testExpiry(t, s.in(t)) })
	t.Run("last use", func(t *testing.T) { testLastUse(s.in(t)) })
	t.Run("metrics", func(t *testing.T) { testAMetricsKeySeesOnlyFigures(s.in(t)) })
	t.Run("server metrics", func(t *testing.T) { testOnlyAScrapeSeesOtherTenants(s.in(t)) })
	t.Run("audit", func(t *testing.T) { testAudit(s.in(t), log) })
}

func (s *testServer) newKey(request string, header string) wire.NewKey {
	s.t.Helper()
	return parse[wire.NewKey](s.t, s.ok("POST /v1/keys", request, header))
}

func (s *testServer) listed(key wire.NewKey) wire.Key {
	keys := parse[wire.KeyList](s.t, s.ok("GET /v1/keys", "", root)).Keys
	return keys[slices.IndexFunc(keys, func(k wire.Key) bool { return k.ID == key.ID })]
}

// signed makes a call to SQS or SNS.
func (s *testServer) signed(service, id, secret, form string) reply {
	return s.signedAt("POST /", service, id, secret, form)
}

func (s *testServer) signedAt(route, service, id, secret, form string) reply {
	s.t.Helper()
	r := s.request(route, form, "Content-Type: application/x-www-form-urlencoded")
	credentials := aws.Credentials{AccessKeyID: id, SecretAccessKey: secret}
	require.NoError(s.t, signer.NewSigner().SignHTTP(s.t.Context(), credentials, r, fmt.Sprintf("%x", sha256.Sum256([]byte(form))), service, "x", time.Now()))
	return s.send(r)
}

func testBadKeyRequests(s *testServer) {
	for fields, detail := range map[string]string{
		`"expires_at":"2020-01-01"`:                        "has passed",
		`"expires_at":"1970-01-01T00:00:00Z"`:              "has passed",
		`"expires_at":"9999-12-31T23:00:00-05:00"`:         "before the end of 9999",
		`"expires_at":"2999-01-01T00:00:00"`:               "with Z or an offset",
		`"expires_in_seconds":0`:                           "above 0",
		`"expires_in_seconds":-1`:                          "negative",
		`"expires_in_seconds":1,"expires_at":"2999-01-01"`: "not both",
		`"name":"two\nlines"`:                              "printable",
		`"name":"` + strings.Repeat("n", 101) + `"`:        "100 bytes",
	} {
		requireProblem(s.t, s.do("POST /v1/keys", `{"scopes":["read"],`+fields+`}`, root), 400, "invalid_request", detail)
	}
	require.JSONEq(s.t, `{"keys":[]}`, s.ok("GET /v1/keys", "", root))
}

func testExpiry(t *testing.T, s *testServer) {
	parent := s.newKey(`{"tenant":"brief","scopes":["admin"],"expires_in_seconds":3600}`, root)
	header := bearer(parent.Token)
	require.Equal(t, parent.ExpiresAt, parse[wire.Identity](t, s.ok("GET /v1/whoami", "", header)).ExpiresAt)
	require.Equal(t, parent.ExpiresAt, s.newKey(`{"scopes":["admin"]}`, header).ExpiresAt)
	requireProblem(t, s.do("POST /v1/keys", `{"scopes":["read"],"expires_in_seconds":7200}`, header), 400, "invalid_request", "outlives")
	s.ok(put, "", header)

	// Each poll would last a minute, unless the expiry ends it. On a slow machine, the key may have expired before it begins.
	key := s.newKey(`{"scopes":["consume"],"expires_in_seconds":0.3}`, header)
	streaming, err := client.New(s.URL, client.Options{Token: key.Token})
	require.NoError(t, err)
	defer streaming.Close()
	polled := make(chan error)
	go func() {
		_, _, err := streaming.Queue("q").Receive(t.Context(), client.ReceiveOptions{Wait: new(time.Minute)})
		polled <- err
	}()
	requireProblem(t, s.do(receive, `{"wait_seconds":60}`, bearer(key.Token)), 401, "expired_key", "expired")
	require.Equal(t, "expired_key", client.CodeOf(<-polled))

	eventually(t, func() bool { return s.listed(key).Expired })
	_, _, err = streaming.Queue("q").Receive(t.Context(), client.ReceiveOptions{})
	require.Equal(t, "expired_key", client.CodeOf(err))
	for _, route := range []string{"GET /v1/whoami", "GET /v1/stream", "GET /v1/health"} {
		requireProblem(t, s.do(route, "", bearer(key.Token)), 401, "expired_key", key.ID+" expired at 20")
	}
	for service, form := range map[string]string{"sqs": "Action=ListQueues", "sns": "Action=ListTopics"} {
		require.Regexp(t, "InvalidClientTokenId.*"+key.ID+" expired at 20", s.signed(service, key.ID, key.Secret, form).body)
		require.NotContains(t, s.signed(service, key.ID, "wrong", form).body, "expired at", "a stranger learns nothing")
	}
}

func testLastUse(s *testServer) {
	key := s.newKey(`{"tenant":"used","scopes":["send"],"name":"checkout, Zürich"}`, root)
	s.do("GET /v1/whoami", "", bearer(key.ID+".wrong"))
	s.signed("sqs", key.ID, "wrong", "Action=ListQueues")
	require.Equal(s.t, key.Key, s.listed(key), "a wrong secret is no use")
	require.Equal(s.t, "checkout, Zürich", key.Name)

	before := time.Now().Truncate(time.Second)
	require.Equal(s.t, 200, s.signed("sqs", key.ID, key.Secret, "Action=ListQueues").status)
	require.WithinRange(s.t, s.listed(key).LastUsedAt.UTC(), before, time.Now())
}

func testAMetricsKeySeesOnlyFigures(s *testServer) {
	_, admin := s.key("watched", "admin", "")
	_, reader := s.key("watched", "read", "")
	key, watcher := s.key("watched", "metrics", "")
	const message = `{"body":"private-body","group":"private-group","attributes":{"private-name":"private-value"}}`
	s.ok("PUT /v1/topics/t", "", admin)
	s.ok("PUT /v1/topics/t/subscriptions/q", "", admin)
	s.ok("PUT /v1/queues/plain", "", admin)
	id := parse[wire.SendReply](s.t, s.ok("POST /v1/topics/t/messages", `{"messages":[`+message+`]}`, admin)).IDs[0]
	s.ok("POST /v1/queues/plain/messages", `{"messages":[`+message+`]}`, admin)
	receipt := parse[wire.ReceiveReply](s.t, s.ok(receive, `{"wait_seconds":30}`, admin)).Messages[0].Receipt
	s.ok("POST /v1/queues/q/nack", `{"receipts":["`+receipt+`"],"error":"private-error"}`, admin)
	s.ok(put, `{"paused_groups":["private-paused"]}`, admin)
	for _, path := range []string{"topics/t", "queues/plain"} {
		s.ok("PUT /v1/"+path+"/schedules/s", `{"cron":"@yearly","message":{"body":"private-tick"}}`, admin)
	}

	doc, err := openapi3.NewLoader().LoadFromFile("openapi.yaml")
	require.NoError(s.t, err)
	var figures, read strings.Builder
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			for _, queue := range []string{"q", "plain"} {
				route := method + " " + strings.NewReplacer("{queue}", queue, "{topic}", "t", "{id}", id, "{schedule}", "s").Replace(path)
				r := s.do(route, "", watcher)
				figures.WriteString(r.body)
				switch needed, _ := operation.Extensions["x-scope"].(string); needed {
				case "", "any":
				case "metrics":
					require.True(s.t, r.status == 200 || route == "GET /v1/topics/t/subscriptions/plain", "%s: %s", route, r.body)
					require.Equal(s.t, "GET", method)
				default:
					requireProblem(s.t, r, 403, "forbidden", "")
				}
				if method == "GET" {
					read.WriteString(s.do(route, "", reader).body)
				}
			}
		}
	}
	account := parse[wire.Identity](s.t, s.ok("GET /v1/whoami", "", watcher)).Account
	names := url.Values{"QueueName": {"q"}, "QueueUrl": {s.URL + "/" + account + "/q"}, "TopicArn": {"arn:aws:sns:us-east-1:" + account + ":t"}}
	var allowed []string
	for _, service := range []*amazon.Service{sqs.New(nil, amazon.Config{}, 0).Service(), sns.New(nil)} {
		for _, action := range service.Actions {
			r := s.signed(service.Name, key.ID, key.Secret, "Action="+action+"&AttributeName.1=All&"+names.Encode())
			if figures.WriteString(r.body); r.status == 200 {
				allowed = append(allowed, action)
			} else {
				require.Regexp(s.t, "needs the scope|does not serve", r.body, action)
			}
		}
	}
	require.ElementsMatch(s.t, []string{"GetQueueUrl", "ListQueues", "GetQueueAttributes", "ListTopics", "GetTopicAttributes"}, allowed)

	markers := func(text string) []string {
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`private-\w+`).FindAllString(text, -1))))
	}
	require.Len(s.t, markers(read.String()), 7, "the control: a reader sees them all")
	require.Empty(s.t, markers(figures.String()))
	require.Contains(s.t, figures.String(), `tierq_tenant_queues{tenant="watched"}`)
}

func testOnlyAScrapeSeesOtherTenants(s *testServer) {
	_, admin := s.key("neighbour", "admin", "")
	_, scraper := s.key("ops", "server-metrics", "")
	s.ok(put, "", admin)
	eventually(s.t, func() bool {
		return strings.Contains(s.ok("GET /metrics?queue=neighbour/q", "", scraper), `queue="q",state="ready",tenant="neighbour"`)
	})
	require.Contains(s.t, s.ok("GET /metrics", "", scraper), "tierq_memory_used_bytes")
	require.NotContains(s.t, s.ok("GET /metrics", "", admin), "tierq_memory_used_bytes")
	require.NotContains(s.t, s.ok("GET /v1/overview", "", scraper), "neighbour")
	requireProblem(s.t, s.do("GET /v1/queues", "", scraper, "Tierq-Tenant: neighbour"), 403, "forbidden", "only the operator")
	requireProblem(s.t, s.do("POST /v1/keys", `{"scopes":["server-metrics"]}`, admin), 400, "invalid_request", "only the operator")
	requireProblem(s.t, s.do("POST /v1/keys", `{"scopes":["server-metrics"],"prefix":"a"}`, root), 400, "invalid_request", "no prefix")
}

func testAudit(s *testServer, log func() string) {
	key := s.newKey(`{"tenant":"audited","scopes":["admin"],"name":"a \"job\""}`, root)
	header := bearer(key.Token)
	account := parse[wire.Identity](s.t, s.ok("GET /v1/whoami", "", header)).Account
	audits := func(call func(), want ...string) {
		s.t.Helper()
		before := len(log())
		call()
		var got []string
		for _, match := range regexp.MustCompile(`msg=audit action=(.*) peer=\S+(.*)`).FindAllStringSubmatch(log()[before:], -1) {
			got = append(got, strings.Replace(match[1]+match[2], ` tenant=audited key=`+key.ID+` key_name="a \"job\""`, "", 1))
		}
		require.Equal(s.t, want, got)
	}
	native := func(route, body string) func() { return func() { s.ok(route, body, header) } }
	amazon := func(service, form string) func() {
		return func() { require.Equal(s.t, 200, s.signed(service, key.ID, key.Secret, form).status) }
	}
	audits(native(put, ""), `"create queue" target=q`)
	audits(native("PUT /v1/topics/t", ""), `"create topic" target=t`)
	audits(native("PUT /v1/topics/t/subscriptions/sub", ""), `"subscribe queue" target="sub to t"`)
	audits(native("PUT /v1/topics/t/schedules/s", `{"cron":"@yearly","message":{"body":"x"}}`), `"put schedule of topic" target=t/s`)
	audits(amazon("sqs", "Action=CreateQueue&QueueName=r"), `"create queue" target=r`)
	audits(amazon("sqs", "Action=CreateQueue&QueueName=r"))
	audits(amazon("sns", "Action=CreateTopic&Name=u"), `"create topic" target=u`)
	arn := "arn:aws:%s:us-east-1:" + account + ":%s"
	audits(amazon("sns", "Action=Subscribe&Protocol=sqs&TopicArn="+fmt.Sprintf(arn, "sns", "u")+"&Endpoint="+fmt.Sprintf(arn, "sqs", "r")),
		`"subscribe queue" target="u r"`)

	id := parse[wire.SendReply](s.t, s.ok(send, batchOf(1, "sought"), header)).IDs[0]
	audits(native("GET /v1/queues/q/messages", ""), `"browse queue" target=q`)
	audits(native("GET /v1/queues/q/messages?contains=sought", ""), `"search queue" target=q`)
	audits(native("POST /v1/queues/q/counts", `{"contains":"sought"}`), `"search queue" target=q`)
	audits(native("GET /v1/queues/q/messages/"+id, ""), `"read message" target=q/`+id)
	audits(native("GET /v1/topics/t/export?contains=sought", ""), `"export topic" target=t`)
	audits(native(receive, ""))

	const revoked = "TQAAAAAAAAAAAAAAAAAA"
	whoami := func(headers ...string) func() { return func() { s.do("GET /v1/whoami", "", headers...) } }
	audits(whoami())
	audits(whoami(bearer(revoked+".x")), `"refuse credential" target="GET /v1/whoami" tenant="" key=`+revoked+` reason=unknown_key`)
	audits(whoami(bearer(revoked + ".y")))
	audits(func() { s.signed("sqs", key.Secret, key.ID, "Action=ListQueues") }, `"refuse credential" target=other tenant="" key="" reason=unknown_key`)
	audits(func() { s.signed("sqs", key.ID, "wrong", "Action=ListQueues") },
		`"refuse credential" target=other tenant=audited key=`+key.ID+` reason=bad_signature key_name="a \"job\""`)
	require.Regexp(s.t, "reason=expired_key(?s:.*)reason=forbidden", log())
	require.NotRegexp(s.t, "sought|"+key.Secret, log())
}
