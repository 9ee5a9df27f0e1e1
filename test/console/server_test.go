package console

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/servertest"
)

const rootToken = "the-operators-own-token"

// testServer is a node on a clock that the test moves, with the operator's client.
type testServer struct {
	*servertest.Server
	t   *testing.T
	api *client.Client
}

func start(t *testing.T, c server.Config) *testServer {
	t.Helper()
	return (&testServer{Server: servertest.Start(t, c), t: t}).in("")
}

// in is the same server, with a client that acts in a tenant.
func (s *testServer) in(tenant string) *testServer {
	s.t.Helper()
	api, err := client.New(s.URL, client.Options{Token: s.Config.RootToken, Tenant: tenant})
	require.NoError(s.t, err)
	s.t.Cleanup(api.Close)
	return &testServer{Server: s.Server, t: s.t, api: api}
}

func (s *testServer) browse(address string) *browser {
	s.t.Helper()
	b := openBrowser(s.t, s.URL)
	if s.Config.RootToken != "" {
		b.expect("401 (Unauthorized) " + s.URL + "/v1/whoami")
		b.expect("401 (Unauthorized) " + s.URL + "/v1/health") // it may be the first call to meet a revocation
	}
	b.visit(address)
	return b
}

func (s *testServer) create(name string, settings client.Settings) *client.Queue {
	s.t.Helper()
	q := s.api.Queue(name)
	_, err := q.Put(s.t.Context(), settings)
	require.NoError(s.t, err)
	return q
}

func (s *testServer) send(q *client.Queue, messages ...client.Outgoing) []string {
	s.t.Helper()
	ids, err := q.Send(s.t.Context(), messages...)
	require.NoError(s.t, err)
	return ids
}

// numbered makes messages whose bodies are "label 1", "label 2" and so on, in the group label.
func numbered(label string, count int) []client.Outgoing {
	messages := make([]client.Outgoing, count)
	for i := range messages {
		messages[i] = client.Outgoing{Body: fmt.Appendf(nil, "%s %d", label, i+1), Group: label}
	}
	return messages
}

func (s *testServer) move(q *client.Queue, tier string) {
	s.t.Helper()
	_, err := q.Move(s.t.Context(), tier)
	require.NoError(s.t, err)
}

func (s *testServer) info(name string) client.QueueInfo {
	s.t.Helper()
	info, err := s.api.Queue(name).Info(s.t.Context())
	require.NoError(s.t, err)
	return info
}

// lease receives up to count messages, and returns their receipts.
func (s *testServer) lease(q *client.Queue, count int) (receipts []string) {
	s.t.Helper()
	messages, _, err := q.Receive(s.t.Context(), client.ReceiveOptions{Max: count})
	require.NoError(s.t, err)
	for _, m := range messages {
		receipts = append(receipts, m.Receipt)
	}
	return receipts
}

func (s *testServer) fail(q *client.Queue, count int, reason string) {
	s.t.Helper()
	refused, err := q.Nack(s.t.Context(), client.NackOptions{Error: reason}, s.lease(q, count)...)
	require.NoError(s.t, err)
	require.Empty(s.t, refused)
}

// diesInto are the settings of a queue whose messages become dead letters at their first failure.
func diesInto(name string) client.Settings {
	return client.Settings{DeadLetter: client.Removable[client.DeadLetter]{Given: true, Value: &client.DeadLetter{Queue: name, MaxReceives: 1}}}
}

func (s *testServer) key(tenant, prefix string, scopes ...string) client.NewKey {
	s.t.Helper()
	key, err := s.api.CreateKey(s.t.Context(), client.KeyRequest{Tenant: tenant, Prefix: prefix, Scopes: scopes})
	require.NoError(s.t, err)
	return key
}
