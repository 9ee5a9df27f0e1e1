package api_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/server"
)

// testServer is the API over a real node that has one queue, q.
type testServer struct {
	*httptest.Server
	t testing.TB
}

func start(t testing.TB, config api.Config) *testServer {
	t.Helper()
	n, err := server.Open(t.Context(), server.Config{DataDir: t.TempDir()})
	require.NoError(t, err)
	config.Broker, config.Auth, config.Backups, config.Metrics = n.Broker.Service(), n.Auth, n.Backups, n.Metrics
	config.Health, config.Encryption = n.Health, n.Encryption()
	s := &testServer{Server: httptest.NewServer(api.New(config)), t: t}
	t.Cleanup(func() {
		n.Broker.Drain()
		s.Close()
		require.NoError(t, n.Close())
	})
	s.ok("PUT /v1/queues/q", "")
	return s
}

// in is the same server, failing the given subtest.
func (s *testServer) in(t *testing.T) *testServer { return &testServer{Server: s.Server, t: t} }

type reply struct {
	status int
	header http.Header
	body   string
}

// request takes a route such as "GET /healthz", and headers such as "Host: localhost".
func (s *testServer) request(route, body string, headers ...string) *http.Request {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, strings.NewReader(body))
	require.NoError(s.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if r.Header.Set(name, value); name == "Host" {
			r.Host = value
		}
	}
	return r
}

func (s *testServer) send(r *http.Request) reply {
	s.t.Helper()
	response, err := s.Client().Do(r)
	require.NoError(s.t, err)
	defer response.Body.Close()
	return readReply(s.t, response)
}

func readReply(t testing.TB, response *http.Response) reply {
	t.Helper()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return reply{status: response.StatusCode, header: response.Header, body: string(body)}
}

func (s *testServer) do(route, body string, headers ...string) reply {
	s.t.Helper()
	return s.send(s.request(route, body, headers...))
}

func (s *testServer) ok(route, body string, headers ...string) string {
	s.t.Helper()
	r := s.do(route, body, headers...)
	require.Less(s.t, r.status, 300, "%s: %s", route, r.body)
	return r.body
}

func (s *testServer) stats() wire.Stats {
	s.t.Helper()
	return parse[wire.Stats](s.t, s.ok("GET /v1/queues/q/stats", ""))
}

func parse[T any](t testing.TB, body string) (value T) {
	t.Helper()
	require.NoError(t, wire.JSON{}.DecodeRequest([]byte(body), &value))
	return value
}

func requireProblem(t testing.TB, r reply, status int, code, detail string) {
	t.Helper()
	require.Equal(t, status, r.status, r.body)
	require.Equal(t, "application/problem+json", r.header.Get("Content-Type"))
	problem := parse[wire.Problem](t, r.body)
	require.Equal(t, wire.Problem{Title: http.StatusText(status), Status: status, Code: code, Detail: problem.Detail, Quota: problem.Quota}, problem)
	require.Contains(t, problem.Detail, detail)
	require.Less(t, len(problem.Detail), 1000)
}

// batchOf is a send of count messages with the same body.
func batchOf(count int, body string) string {
	quoted, _ := json.Marshal(body)
	return listOf("messages", count, `{"body":`+string(quoted)+`}`)
}

func listOf(name string, count int, item string) string {
	return `{"` + name + `":[` + strings.Repeat(item+",", count-1) + item + `]}`
}
