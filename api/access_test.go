package api_test

import (
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/server"
)

const rootToken = "the-operators-own-token"

var root = bearer(rootToken)

// startGuarded starts a server that has a root token, and returns a way to read its log.
func startGuarded(t *testing.T) (s *testServer, log func() string) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	n, err := server.Open(t.Context(), server.Config{
		DataDir: t.TempDir(), RootToken: rootToken, Log: slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	require.NoError(t, err)
	s = &testServer{Server: httptest.NewServer(n.Handler()), t: t}
	t.Cleanup(func() {
		n.Broker.Drain()
		s.Close()
		require.NoError(t, n.Close())
		require.NoError(t, file.Close())
	})
	return s, func() string {
		text, err := os.ReadFile(file.Name())
		require.NoError(t, err)
		return string(text)
	}
}

// key returns a new key and its header.
func (s *testServer) key(tenant, scope, prefix string) (wire.NewKey, string) {
	key := parse[wire.NewKey](s.t, s.ok("POST /v1/keys", fmt.Sprintf(`{"tenant":%q,"scopes":[%q],"prefix":%q}`, tenant, scope, prefix), root))
	return key, bearer(key.Token)
}

func TestEveryRouteNeedsItsScope(t *testing.T) {
	s, _ := startGuarded(t)
	doc, err := openapi3.NewLoader().LoadFromFile("openapi.yaml")
	require.NoError(t, err)
	headers := map[string]string{"operator": root}
	for _, scope := range []string{"send", "consume", "metrics", "read", "admin", "server-metrics"} {
		_, headers[scope] = s.key("acme", scope, "")
	}
	_, prefixed := s.key("acme", "admin", "other")
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			route := method + " " + strings.NewReplacer("{queue}", "q", "{topic}", "t", "{id}", "1", "{tenant}", "acme").Replace(path)
			if path == "/healthz" || path == "/readyz" {
				s.ok(route, "", "Host: queues.example", "X-Forwarded-For: 127.0.0.1")
				continue
			}
			requireProblem(t, s.do(route, ""), 401, "unauthenticated", "Bearer")
			requireProblem(t, s.do(route, "", root+"x"), 401, "unknown_key", "wrong")
			needed, _ := operation.Extensions["x-scope"].(string)
			for scope, header := range headers {
				allowed := needed == "" || needed == "any" || needed == scope || scope == "operator" || (scope == "admin" && needed != "operator") ||
					((scope == "read" || scope == "server-metrics") && needed == "metrics")
				want := map[bool][]int{true: {200, 400}, false: {403}}[allowed]
				// The unknown field keeps an allowed request from changing anything.
				require.Contains(t, want, s.do(route, `{"unknown":1}`, header).status, "%s with %s", route, scope)
			}
			if strings.Contains(path, "{queue}") || strings.Contains(path, "{topic}") ||
				strings.HasPrefix(path, "/v1/keys") || strings.HasPrefix(path, "/v1/tenants") {
				requireProblem(t, s.do(route, "", prefixed), 403, "forbidden", "")
			}
		}
	}
	requireProblem(t, s.do("GET /v1/nothing", ""), 401, "unauthenticated", "")
}

func TestAPrefixLimitsListingsTargetsAndJobs(t *testing.T) {
	s, _ := startGuarded(t)
	_, all := s.key("acme", "admin", "")
	_, some := s.key("acme", "admin", "my-")
	for _, name := range []string{"a", "my-1", "my-2", "z"} {
		s.ok("PUT /v1/queues/"+name, "", all)
	}
	for query, want := range map[string]int{"": 2, "prefix=m": 2, "prefix=my-1": 1, "prefix=z": 0, "cursor=my-1": 1} {
		require.Len(t, parse[wire.QueueList](t, s.ok("GET /v1/queues?"+query, "", some)).Queues, want, query)
	}
	for _, target := range []string{"z", "absent"} {
		requireProblem(t, s.do("PUT /v1/queues/my-1", `{"dead_letter":{"queue":"`+target+`","max_receives":1}}`, some), 403, "forbidden", "my-")
		requireProblem(t, s.do("POST /v1/queues/my-1/redrives", `{"into":"`+target+`"}`, some), 403, "forbidden", "my-")
	}
	requireProblem(t, s.do("POST /v1/queues/my-1/redrives", "", some), 403, "forbidden", "must give into")

	hidden := parse[wire.JobStarted](t, s.ok("POST /v1/queues/a/redrives", `{"into":"z"}`, all)).Job
	own := parse[wire.JobStarted](t, s.ok("POST /v1/queues/my-1/redrives", `{"into":"my-2"}`, some)).Job
	jobs := parse[wire.JobList](t, s.ok("GET /v1/jobs", "", some)).Jobs
	require.Len(t, jobs, 1)
	require.Equal(t, own, jobs[0].ID)
	requireProblem(t, s.do("GET /v1/jobs/"+hidden, "", some), 404, "job_not_found", "")
	requireProblem(t, s.do("DELETE /v1/jobs/"+hidden, "", some), 404, "job_not_found", "")
}

func TestTenantsLearnNothingOfEachOther(t *testing.T) {
	s, _ := startGuarded(t)
	acmeKey, acme := s.key("acme", "admin", "")
	_, zeta := s.key("zeta", "admin", "")
	s.ok(put, "", acme)
	s.ok(put, "", zeta)
	s.ok("PUT /v1/queues/private", "", acme)
	s.ok(send, batchOf(1, "acme's"), acme)
	m := parse[wire.ReceiveReply](t, s.ok(receive, "", acme)).Messages[0]
	job := parse[wire.JobStarted](t, s.ok("POST /v1/queues/private/redrives", `{"into":"q"}`, acme)).Job

	require.JSONEq(t, `{"messages":[]}`, s.ok(receive, "", zeta))
	s.ok(send, batchOf(1, "zeta's"), zeta)
	s.ok(receive, "", zeta)
	require.Contains(t, s.ok(ack, `{"receipts":["`+m.Receipt+`"]}`, zeta), "invalid_receipt")
	for _, route := range []string{
		"GET /v1/queues/private", "GET /v1/queues/q/messages/" + m.ID, "DELETE /v1/queues/q/messages/" + m.ID,
		"GET /v1/jobs/" + job, "DELETE /v1/jobs/" + job, "DELETE /v1/keys/" + acmeKey.ID,
	} {
		require.Equal(t, 404, s.do(route, "", zeta).status, route)
	}
	for _, ask := range []func(name string) reply{
		func(name string) reply {
			return s.do(put, `{"dead_letter":{"queue":"`+name+`","max_receives":1}}`, zeta)
		},
		func(name string) reply { return s.do("POST /v1/queues/q/redrives", `{"into":"`+name+`"}`, zeta) },
	} {
		require.GreaterOrEqual(t, ask("private").status, 400)
		require.Equal(t, strings.ReplaceAll(ask("absent").body, "absent", "private"), ask("private").body)
	}
	for _, path := range []string{"queues", "jobs", "keys", "tenants"} {
		require.NotRegexp(t, "acme|private|default", s.ok("GET /v1/"+path, "", zeta))
	}
	for _, name := range []string{"acme", "absent"} {
		requireProblem(t, s.do("GET /v1/tenants/"+name, "", zeta), 403, "forbidden", "only the operator")
		requireProblem(t, s.do("GET /v1/keys?tenant="+name, "", zeta), 403, "forbidden", "only the operator")
		requireProblem(t, s.do("POST /v1/keys", `{"tenant":"`+name+`","scopes":["read"]}`, zeta), 403, "forbidden", "only the operator")
		requireProblem(t, s.do("GET /v1/queues", "", zeta, "Tierq-Tenant: "+name), 403, "forbidden", "only the operator")
	}

	require.JSONEq(t, `{"queues":[]}`, s.ok("GET /v1/queues", "", root))
	require.Contains(t, s.ok("GET /v1/queues/q/messages/"+m.ID, "", root, "Tierq-Tenant: acme"), "in_flight")
	requireProblem(t, s.do("GET /v1/queues", "", root, "Tierq-Tenant: absent"), 404, "tenant_not_found", "absent")
}

func TestRevokingEndsAWaitingPollAndLeaksNoSecret(t *testing.T) {
	s, log := startGuarded(t)
	key, header := s.key("default", "admin", "")
	s.ok(put, "", header)
	s.ok("POST /v1/queues/q/purge", "", header)
	s.ok(send, batchOf(1, "x"), header)
	receipt := parse[wire.ReceiveReply](t, s.ok(receive, "", header)).Messages[0].Receipt
	listing := s.ok("GET /v1/keys", "", header)

	// The acknowledgement that rides on the poll shows that the poll has been let in.
	poll, ended := s.request(receive, `{"wait_seconds":60,"ack":["`+receipt+`"]}`, header), httptest.NewRecorder()
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.Config.Handler.ServeHTTP(ended, poll)
	}()
	eventually(t, func() bool { return parse[wire.Stats](t, s.ok("GET /v1/queues/q/stats", "", root)).InFlight == 0 })
	s.ok("DELETE /v1/keys/"+key.ID, "", root)
	<-done
	requireProblem(t, reply{ended.Code, ended.Header(), ended.Body.String()}, 401, "unknown_key", "revoked during")
	requireProblem(t, s.do(receive, "", header), 401, "unknown_key", "revoked")

	require.Contains(t, log(), `action="purge queue" target=q tenant=default key=`+key.ID)
	require.Contains(t, listing, key.ID)
	require.NotRegexp(t, key.Secret+"|"+rootToken, log()+listing)
}

func TestQuotas(t *testing.T) {
	s, _ := startGuarded(t)
	_, acme := s.key("acme", "admin", "")
	s.ok("PUT /v1/tenants/acme", `{"quota":{"queues":1}}`, root)
	s.ok(put, "", acme)
	requireProblem(t, s.do("PUT /v1/queues/second", "", acme), 429, "over_quota", "")
	requireProblem(t, s.do("DELETE /v1/tenants/acme", "", root), 409, "conflict", "still has queues")

	tenant := parse[wire.Tenant](t, s.ok("PUT /v1/tenants/acme", `{"quota":{"requests_per_second":0.001}}`, root))
	require.Equal(t, 1, *tenant.Quota.Queues)
	require.Equal(t, 1, tenant.Usage.Queues)
	s.ok("GET /v1/whoami", "", acme)
	refused := s.do("GET /v1/whoami", "", acme)
	requireProblem(t, refused, 429, "over_quota", "requests a second")
	require.Equal(t, "tenant_requests", parse[wire.Problem](t, refused.body).Quota)
	require.Len(t, refused.header.Values("Retry-After"), 1)

	s.ok("DELETE /v1/queues/q", "", root, "Tierq-Tenant: acme")
	s.ok("DELETE /v1/tenants/acme", "", root)
	requireProblem(t, s.do("GET /v1/whoami", "", acme), 401, "unknown_key", "")
}

func TestRefusingToDeleteTheDefaultTenantKeepsItsJobs(t *testing.T) {
	s, _ := startGuarded(t)
	s.ok(put, "", root)
	job := "GET /v1/jobs/" + parse[wire.JobStarted](t, s.ok("POST /v1/queues/q/redrives", "", root)).Job
	eventually(t, func() bool { return parse[wire.Job](t, s.ok(job, "", root)).State == "done" })
	requireProblem(t, s.do("DELETE /v1/tenants/default", "", root), 409, "conflict", "cannot be deleted")
	s.ok(job, "", root)
}

func TestOneKeyServesBothAPIs(t *testing.T) {
	s, _ := startGuarded(t)
	key, header := s.key("acme", "admin", "")
	s.ok(put, "", header)
	signed := func(route, secret string) reply {
		return s.signedAt(route, "sqs", key.ID, secret, "Action=GetQueueUrl&QueueName=q")
	}
	account := parse[wire.Identity](t, s.ok("GET /v1/whoami", "", header)).Account
	require.Regexp(t, `^[1-9]\d{11}$`, account)
	require.Contains(t, signed("POST /", key.Secret).body, "/"+account+"/q<")
	wrong := signed("POST /", "wrong")
	require.Equal(t, 403, wrong.status)
	require.Contains(t, wrong.body, s.Listener.Addr().String())
	requireProblem(t, signed("GET /v1/whoami", key.Secret), 401, "unauthenticated", "only")
}
