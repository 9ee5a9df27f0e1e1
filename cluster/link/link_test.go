package link_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/internal/relay"
)

func keysOf(t *testing.T, secrets ...string) *link.Keys {
	keys, err := link.NewKeys(secrets...)
	require.NoError(t, err)
	return keys
}

func hear(conn net.Conn, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer conn.Close()
	text, err := io.ReadAll(conn)
	return string(text), err
}

func TestOnePortServesClientsAndOnlyTheClustersNodes(t *testing.T) {
	for _, start := range []func(*httptest.Server){(*httptest.Server).Start, (*httptest.Server).StartTLS} {
		front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "page") }))
		port, own := link.Share(front.Listener), keysOf(t, "new", "old")
		front.Listener = port
		start(front)
		t.Cleanup(front.Close)
		t.Cleanup(relay.Serve(port.Listen(own, link.Hello), func(_ context.Context, conn net.Conn) { _, _ = io.WriteString(conn, "hello") }))
		address := link.Address(front.URL)

		page, err := front.Client().Get(front.URL)
		require.NoError(t, err)
		require.NoError(t, page.Body.Close())
		require.Equal(t, http.StatusOK, page.StatusCode)

		for _, keys := range []*link.Keys{own, keysOf(t, "old", "new")} {
			text, err := hear(keys.Dial(t.Context(), address, link.Hello))
			require.NoError(t, err)
			require.Equal(t, "hello", text)
		}
		_, err = keysOf(t, "wrong").Dial(t.Context(), address, link.Hello)
		require.ErrorIs(t, err, link.ErrOtherSecret)
		text, _ := hear(own.Dial(t.Context(), address, link.Redis))
		require.Empty(t, text, "nothing listens for that service")

		stranger := keysOf(t, "wrong")
		forged, err := tls.X509KeyPair(stranger.CertificatePEM, stranger.KeyPEM)
		require.NoError(t, err)
		for _, certificates := range [][]tls.Certificate{nil, {forged}} {
			careless := tls.Dialer{Config: &tls.Config{ServerName: link.Hello.ServerName(), InsecureSkipVerify: true, Certificates: certificates}}
			text, err = hear(careless.DialContext(t.Context(), "tcp", address))
			require.Error(t, err)
			require.Empty(t, text)
		}
	}
}

func TestAnotherServerIsNotTakenForANode(t *testing.T) {
	for _, other := range []*httptest.Server{httptest.NewServer(nil), httptest.NewTLSServer(nil)} {
		t.Cleanup(other.Close)
		_, err := keysOf(t, "secret").Dial(t.Context(), link.Address(other.URL), link.Hello)
		require.ErrorIs(t, err, link.ErrNotANode)
	}
}
