package api_test

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/servertest"
)

// These peers are only written into requests. Every connection is on loopback.
const (
	localPeer  = "127.0.0.1:4000"
	proxyPeer  = "192.0.2.7:4000"
	remotePeer = "203.0.113.5:4000"
)

const (
	denyPlain  = `{"Sid":"tls","Effect":"Deny","Principal":"*","Action":"*","Condition":{"Bool":{"aws:SecureTransport":"false"}}}`
	tlsPolicy  = `{"Version":"2012-10-17","Statement":[` + denyPlain + `]}`
	oneMessage = `{"messages":[{"body":"x"}]}`
)

// network is a server that has credentials, and that can be approached from anywhere.
type network struct {
	*testServer // on loopback
	node        *servertest.Server
	posts       *atomic.Int32
}

// from returns the server as seen from a peer, through whatever adds the headers.
func (n network) from(t *testing.T, listen func(http.Handler) *httptest.Server, peer string, headers ...string) *testServer {
	front := listen(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			r.Header.Add(name, value)
		}
		if r.RemoteAddr = peer; r.Method == http.MethodPost {
			n.posts.Add(1)
		}
		n.node.Handler().ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	return &testServer{Server: front, t: t}
}

// amazon makes a call in the Query protocol. Its parameters are names and values in turn.
func (s *testServer) amazon(credential, action string, parameters ...string) reply {
	s.t.Helper()
	form := url.Values{"Action": {action}}
	for i := 0; i < len(parameters); i += 2 {
		form.Set(parameters[i], parameters[i+1])
	}
	return s.do("POST /", form.Encode(), credential, "Content-Type: application/x-www-form-urlencoded")
}

func requireReply(t *testing.T, r reply, status int, part string) {
	t.Helper()
	require.Equal(t, status, r.status, r.body)
	require.Contains(t, r.body, part)
}

func topicARN(name string) string { return "arn:aws:sns:us-east-1:000000000000:" + name }

func (s *testServer) setQueuePolicy(name, policy string) reply {
	return s.amazon(root, "SetQueueAttributes", "QueueUrl", name, "Attribute.1.Name", "Policy", "Attribute.1.Value", policy)
}

func (s *testServer) setTopicPolicy(name, policy string) reply {
	return s.amazon(root, "SetTopicAttributes", "TopicArn", topicARN(name), "AttributeName", "Policy", "AttributeValue", policy)
}

func TestAServerOnANetwork(t *testing.T) {
	n := network{posts: new(atomic.Int32), node: servertest.Start(t, server.Config{
		RootToken: rootToken, TrustedProxies: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/28")},
	})}
	n.testServer = n.from(t, httptest.NewServer, localPeer)
	for _, path := range []string{"queues/q", "queues/free", "topics/t", "topics/t/subscriptions/sub"} {
		n.ok("PUT /v1/"+path, "", root)
	}
	requireReply(t, n.setQueuePolicy("q", tlsPolicy), 200, "")
	requireReply(t, n.setTopicPolicy("t", tlsPolicy), 200, "")
	for name, test := range map[string]func(*testing.T, network){
		"what is secure": whatIsSecure, "every route": everyRouteNeedsTLS, "side doors": sideDoorsNeedTLS,
		"policy and setting": policyAndSettingAgree, "accounts": accountsAreChosen, "other sites": otherSitesNeedAKey,
	} {
		t.Run(name, func(t *testing.T) { test(t, network{n.in(t), n.node, n.posts}) })
	}
}

func whatIsSecure(t *testing.T, n network) {
	plain, encrypted := httptest.NewServer, httptest.NewTLSServer
	for name, c := range map[string]struct {
		s      *testServer
		secure bool
	}{
		"loopback":                  {n.from(t, plain, "[::1]:4000"), true},
		"TLS":                       {n.from(t, encrypted, remotePeer), true},
		"TLS proxy on loopback":     {n.from(t, plain, localPeer, "X-Forwarded-Proto: https"), true},
		"trusted TLS proxy":         {n.from(t, plain, proxyPeer, `Forwarded: for=a;Proto="HTTPS"`), true},
		"trusted tunnel":            {n.from(t, plain, "[::ffff:192.0.2.7]:4000"), true},
		"network":                   {n.from(t, plain, remotePeer), false},
		"untrusted proxy":           {n.from(t, plain, remotePeer, "X-Forwarded-Proto: https"), false},
		"plain proxy on loopback":   {n.from(t, plain, localPeer, "X-Forwarded-Proto: http"), false},
		"proxy that does not say":   {n.from(t, plain, proxyPeer, "X-Forwarded-For: 203.0.113.5"), false},
		"plain, then TLS":           {n.from(t, encrypted, proxyPeer, "X-Forwarded-Proto: http"), false},
		"claim that was appended":   {n.from(t, plain, proxyPeer, "X-Forwarded-Proto: https, http"), false},
		"claim in the other header": {n.from(t, plain, proxyPeer, "X-Forwarded-Proto: https", `Forwarded: for=", proto=http`), false},
	} {
		status, code := map[bool]int{true: 200, false: 403}[c.secure], map[bool]string{false: "tls_required"}[c.secure]
		require.Equal(t, status, c.s.do(send, oneMessage, root).status, name)
		require.Equal(t, status, c.s.amazon(root, "SendMessage", "QueueUrl", "q", "MessageBody", "x").status, name)
		require.Equal(t, status, c.s.amazon(root, "Publish", "TopicArn", topicARN("t"), "Message", "x").status, name)
		c.s.ok("POST /v1/queues/free/messages", oneMessage, root)

		streaming, err := client.New(c.s.URL, client.Options{Token: rootToken, TLS: c.s.Client().Transport.(*http.Transport).TLSClientConfig})
		require.NoError(t, err)
		before := n.posts.Load()
		_, err = streaming.Queue("q").Send(t.Context(), client.Outgoing{Body: []byte("x")})
		streaming.Close()
		require.Equal(t, c.secure, err == nil, "%s: %v", name, err)
		require.Equal(t, code, client.CodeOf(err), name)
		require.Equal(t, before, n.posts.Load(), "%s: the send went on the stream", name)
	}
}

func everyRouteNeedsTLS(t *testing.T, n network) {
	remote := n.from(t, httptest.NewServer, remotePeer)
	doc, err := openapi3.NewLoader().LoadFromFile("openapi.yaml")
	require.NoError(t, err)
	for path, item := range doc.Paths.Map() {
		if !strings.Contains(path, "{queue}") && !strings.Contains(path, "{topic}") {
			continue
		}
		for method := range item.Operations() {
			for _, name := range []string{"q", "sub"} {
				route := method + " " + strings.NewReplacer("{queue}", name, "{topic}", "t").Replace(path)
				requireProblem(t, remote.do(route, "", root), 403, "tls_required", "takes only requests over TLS")
			}
		}
	}
	for _, action := range []string{"CreateQueue", "GetQueueUrl", "ReceiveMessage", "DeleteQueue"} {
		requireReply(t, remote.amazon(root, action, "QueueName", "q", "QueueUrl", "sub"), 403, "<Code>AccessDenied<")
	}
	for _, action := range []string{"CreateTopic", "GetTopicAttributes", "Subscribe", "DeleteTopic"} {
		requireReply(t, remote.amazon(root, action, "Name", "t", "TopicArn", topicARN("t")), 403, "<Code>AuthorizationError<")
	}
	require.Contains(t, remote.ok("GET /v1/queues?prefix=q", "", root), `"require_tls":true`)
}

func sideDoorsNeedTLS(t *testing.T, n network) {
	remote := n.from(t, httptest.NewServer, remotePeer)
	const dying = `{"dead_letter":{"queue":"q","max_receives":1}}`
	n.ok("PUT /v1/queues/source", dying, root)
	id := parse[wire.SendReply](t, remote.ok("POST /v1/queues/source/messages", oneMessage, root)).IDs[0]
	receipt := parse[wire.ReceiveReply](t, remote.ok("POST /v1/queues/source/receive", "", root)).Messages[0].Receipt
	remote.ok("POST /v1/queues/source/nack", `{"receipts":["`+receipt+`"]}`, root)
	eventually(t, func() bool {
		return strings.Contains(n.do("GET /v1/queues/source/messages/"+id, "", root).body, `"queue":"q"`)
	})
	job := parse[wire.JobStarted](t, n.ok("POST /v1/topics/t/replays", `{"into":"free"}`, root)).Job
	for route, body := range map[string]string{
		"GET /v1/queues/source/messages/" + id: "", "PUT /v1/queues/free": dying, "PUT /v1/queues/new": `{"require_tls":true}`,
		"POST /v1/queues/free/redrives": `{"into":"q"}`, "POST /v1/queues/free/replays": `{"into":"q"}`,
		"DELETE /v1/jobs/" + job: "", "POST /v1/backups": "",
	} {
		requireProblem(t, remote.do(route, body, root), 403, "tls_required", "TLS")
	}
	requireReply(t, remote.setQueuePolicy("free", tlsPolicy), 403, "lock its sender out")
	remote.ok("PUT /v1/topics/free", "", root)
	requireReply(t, remote.amazon(root, "Subscribe", "TopicArn", topicARN("free"), "Protocol", "sqs", "Endpoint", "arn:aws:sqs:r:0:q"), 403, "TLS")
	remote.ok("GET /v1/queues/free", "", root)
}

func policyAndSettingAgree(t *testing.T, n network) {
	const allow = `{"Sid":"all","Effect":"Allow"}`
	expect := func(required bool, statements ...string) {
		t.Helper()
		require.Equal(t, required, *parse[wire.Queue](t, n.ok("GET /v1/queues/p", "", root)).RequireTLS)
		want := `{}`
		if len(statements) > 0 {
			want = `{"Attributes":{"Policy":"` + strings.ReplaceAll(`{"Statement":[`+strings.Join(statements, ",")+`]}`, `"`, `\"`) + `"}}`
		}
		require.JSONEq(t, want, n.ok("POST /", `{"QueueUrl":"p","AttributeNames":["Policy"]}`, root,
			"Content-Type: application/x-amz-json-1.0", "X-Amz-Target: AmazonSQS.GetQueueAttributes"))
	}
	both := `{"Statement":[` + denyPlain + `,` + allow + `]}`
	n.ok("PUT /v1/queues/p", "", root)
	n.setQueuePolicy("p", both)
	expect(true, denyPlain, allow)
	n.amazon(root, "RemovePermission", "QueueUrl", "p", "Label", "tls")
	expect(false, allow)
	n.setQueuePolicy("p", both)
	n.ok("PUT /v1/queues/p", `{"require_tls":false}`, root)
	expect(false, allow)
	n.setQueuePolicy("p", both)
	n.setQueuePolicy("p", "")
	expect(false)
	n.ok("PUT /v1/queues/p", `{"require_tls":true}`, root)
	n.setQueuePolicy("p", `{"Statement":[`+allow+`]}`)
	expect(true, allow)

	// Terraform retries SQS's usual words for a bad policy, and SNS's usual code.
	for _, policy := range []string{`{"Statement":{"Effect":"Deny"}}`, `{"Colour":1}`, strings.Repeat(" ", 30<<10)} {
		refusal := n.setQueuePolicy("p", policy)
		requireReply(t, refusal, 400, "<Code>InvalidAttributeValue<")
		require.NotContains(t, refusal.body, "Invalid value for the parameter Policy")
		requireReply(t, n.setTopicPolicy("t", policy), 400, "<Code>ValidationError<")
	}
}
