package exchange

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"

	"golang.org/x/net/netutil"

	"github.com/tierq/tierq/broker"
)

// spareConnections are accepted past the limit, only to be refused. Any more wait in the kernel's backlog.
const spareConnections = 128

var errCrowded = Errorf(broker.Overloaded, "the server has as many connections as its memory allows: try again")

type excessKey struct{}

// LimitConnections makes server answer 503 on each connection that arrives while limit others are open,
// and then close it. The server must be given the listener that is returned.
func LimitConnections(server *http.Server, listener net.Listener, limit int) net.Listener {
	var open atomic.Int64
	server.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		if open.Add(1) > int64(limit) {
			return context.WithValue(ctx, excessKey{}, true)
		}
		return ctx
	}
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			open.Add(-1)
		}
	}
	return netutil.LimitListener(listener, limit+spareConnections)
}

// checkCrowding lets health checks through: a busy server must not be taken for a dead one.
func (x *Exchange) checkCrowding() error {
	if x.ctx.Value(excessKey{}) == nil {
		return nil
	}
	x.Header().Set("Connection", "close")
	if path := x.Request.URL.Path; path == "/healthz" || path == "/readyz" {
		return nil
	}
	return errCrowded
}
