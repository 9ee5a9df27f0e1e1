package peer_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/cluster/peer"
)

// A reset, unlike an orderly close, shows that the kernel has stopped trying to deliver the call.
func TestAnAbandonedCallIsNotDeliveredLater(t *testing.T) {
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	keys, err := link.NewKeys("secret")
	require.NoError(t, err)
	port := link.Share(tcp)
	defer port.Close()
	listener := port.Listen(keys, link.Calls)
	client := peer.New(keys, "http://"+listener.Addr().String(), "secret", 1)
	defer client.Close()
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
