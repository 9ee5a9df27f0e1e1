package exchange

import (
	"context"
	"net"
	"net/http"
	"sync"

	"golang.org/x/net/netutil"

	"github.com/tierq/tierq/broker/fault"
)

// ConnectionLimit is how many connections a server can have open. Any more wait in the kernel's backlog.
type ConnectionLimit struct {
	// Persistent is how many connections may wait for messages and stay open between requests.
	Persistent int
	// Spare is how many more are accepted and then closed after one request. Half of them serve any call that does not wait,
	// so that idle consumers cannot shut producers out. The other half only get an error.
	Spare int
	// Cause names what sets the limit, such as "memory".
	Cause string
	// Exceeded, if set, is called for each connection beyond the persistent ones.
	Exceeded func()
}

// connectionClass says what a connection may do. It is decided when the connection is accepted.
type connectionClass int

const (
	persistentConnection connectionClass = iota
	oneRequestConnection
	refusedConnection
)

// admission records a connection's class. It is stored in the connection's context.
type admission struct {
	class   connectionClass
	refusal error // nil for a persistent connection
	slots   *ConnectionSlots
}

type admissionKey struct{}

// ConnectionSlots counts open connections, and puts each new one in the first class that has room. A stream and its calls
// take the slots of persistent connections. A nil *ConnectionSlots has no limit.
type ConnectionSlots struct {
	refusal error

	mu    sync.Mutex // guards the fields below
	room  [refusedConnection + 1]int
	spare map[net.Conn]connectionClass
}

func (c *ConnectionSlots) opened(conn net.Conn) (class connectionClass) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for class < refusedConnection && c.room[class] <= 0 {
		class++
	}
	if c.room[class]--; class != persistentConnection {
		c.spare[conn] = class
	}
	return class
}

func (c *ConnectionSlots) closed(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.room[c.spare[conn]]++
	delete(c.spare, conn)
}

// Take occupies the given number of slots for persistent connections, or fails as overloaded.
func (c *ConnectionSlots) Take(slots int) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.room[persistentConnection] < slots {
		return c.refusal
	}
	c.room[persistentConnection] -= slots
	return nil
}

// Return frees slots that Take occupied.
func (c *ConnectionSlots) Return(slots int) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.room[persistentConnection] += slots
}

// ConnectionSlots returns the slots of the server that received the request.
func (x *Exchange) ConnectionSlots() *ConnectionSlots { return x.admission().slots }

// LimitConnections applies a limit to a server. The server must then use the returned listener.
func LimitConnections(server *http.Server, listener net.Listener, limit ConnectionLimit) net.Listener {
	count := &ConnectionSlots{spare: map[net.Conn]connectionClass{}}
	count.room[persistentConnection], count.room[oneRequestConnection] = limit.Persistent, limit.Spare/2
	count.refusal = fault.New(fault.Overloaded, "the server has the %d connections that its %s allows: try again", limit.Persistent, limit.Cause)
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		a := admission{class: count.opened(conn), slots: count}
		if a.class != persistentConnection {
			if a.refusal = count.refusal; limit.Exceeded != nil {
				limit.Exceeded()
			}
		}
		return context.WithValue(ctx, admissionKey{}, a)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			count.closed(conn)
		}
	}
	return netutil.LimitListener(listener, limit.Persistent+limit.Spare)
}

func (x *Exchange) admission() admission {
	a, _ := x.Request.Context().Value(admissionKey{}).(admission)
	return a
}

// checkConnectionLimit closes a spare connection after its request, and refuses the request if the connection is over the limit.
// /healthz is exempt, because a busy server must not be taken for a dead one. /readyz is refused whenever a send would be.
func (x *Exchange) checkConnectionLimit() error {
	a := x.admission()
	if a.class != persistentConnection {
		x.Header().Set("Connection", "close")
	}
	if a.class == refusedConnection && x.Request.URL.Path != "/healthz" {
		return a.refusal
	}
	return nil
}

// AllowWait fails as overloaded if the request came on a spare connection. Call it before waiting for messages.
func (x *Exchange) AllowWait() error { return x.admission().refusal }
