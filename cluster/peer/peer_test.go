package peer_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/cluster/peer"
)

// connect returns the listener of a node, and a client of that node.
func connect(t *testing.T) (net.Listener, *peer.Client) {
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	keys, err := link.NewKeys("secret")
	require.NoError(t, err)
	port := link.Share(tcp)
	t.Cleanup(func() { _ = port.Close() })
	listener := port.Listen(keys, link.Calls)
	client := peer.New(keys, "http://"+listener.Addr().String(), "secret", 1)
	t.Cleanup(client.Close)
	return listener, client
}

func TestAStallBetweenNodesIsNotBlamedOnTheClient(t *testing.T) {
	listener, client := connect(t)
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusRequestTimeout)
			_, _ = io.WriteString(w, `{"code": "request_timeout", "detail": "the request's body arrived too slowly"}`)
		}))
	}()
	defer listener.Close()
	_, err := client.Call(t.Context(), "send", nil)
	assert.Equal(t, fault.Unavailable, fault.CodeOf(err))
}

// A reset, unlike an orderly close, shows that the kernel has stopped trying to deliver the call.
func TestAnAbandonedCallIsNotDeliveredLater(t *testing.T) {
	listener, client := connect(t)
	ctx, abandon := context.WithCancel(t.Context())
	defer abandon()
	ended := make(chan error, 1)
	go func() {
		_, err := client.Call(ctx, "purge", nil)
		ended <- err
	}()

	conn, err := listener.Accept()
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Read(make([]byte, 1))
	require.NoError(t, err)
	abandon()
	assert.Error(t, <-ended)
	_, err = io.ReadAll(conn.(*tls.Conn).NetConn())
	require.ErrorIs(t, err, syscall.ECONNRESET)
}
