// Package stream serves the Go client's sends, receives and acknowledgements over one WebSocket.
//
// Invariant: each call goes through the same handler as an HTTP request does, with the credential
// that the upgrade carried, and counts against the limit of connections while it is in progress.
package stream

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/frame"
)

const (
	idleTimeout = 2 * time.Minute
	readBuffer  = 16 << 10
	// maxIdleWorkers is how many goroutines wait for calls. Reusing them saves growing a new stack for each call.
	maxIdleWorkers = 64
)

// Server keeps track of the open streams, which an http.Server forgets once they are upgraded.
type Server struct {
	stopping context.Context
	stop     context.CancelFunc
	aborted  context.Context // ends when a stop has run out of time
	abort    context.CancelFunc

	mu      sync.Mutex // keeps streams.Add from racing with Shutdown's streams.Wait
	streams sync.WaitGroup

	work        chan *call // hands a call to an idle worker
	idleWorkers atomic.Int32
	endWorkers  func()
}

// NewServer returns a server without streams.
func NewServer() *Server {
	s := &Server{work: make(chan *call)}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.aborted, s.abort = context.WithCancel(context.Background())
	s.endWorkers = sync.OnceFunc(func() { close(s.work) })
	return s
}

// Handler upgrades a request to a stream whose calls go to router. The stream takes only the calls to
// /v1/queues/NAME/OPERATION for the given operations, and publishes to topics. It declines the rest.
func (s *Server) Handler(gate *exchange.Gate, router http.Handler, operations []string) http.HandlerFunc {
	upgrader := ws.HTTPUpgrader{Timeout: time.Until(gate.Deadline(time.Now())), Protocol: func(name string) bool { return name == frame.Protocol }}
	config := frame.Config{
		Side: ws.StateServerSide, ReadBuffer: readBuffer, MaxMessage: frame.HeaderBytes + frame.MaxCall, Allocate: exchange.Buffer,
		Idle: idleTimeout, Deadline: gate.Deadline, ChunkBytes: exchange.ChunkBytes,
	}
	return gate.Handler(func(x *exchange.Exchange) error {
		x.Label("native", http.MethodGet+" "+frame.Path)
		if err := checkUpgrade(x); err != nil {
			return err
		}
		slots := x.ConnectionSlots()
		if err := s.admit(slots); err != nil {
			return err
		}
		conn, buffered, _, err := upgrader.Upgrade(x.Request, x.Upgrading())
		if err != nil { // the upgrader has told the client why
			if conn != nil {
				_ = conn.Close()
			}
			s.leave(slots)
			x.Upgraded(http.StatusBadRequest)
			return err
		}
		x.Upgraded(http.StatusSwitchingProtocols)
		// The handler returns, so that the HTTP server's buffers are freed.
		go newStream(s, frame.NewConn(conn, buffered.Reader, config), router, operations, x.Request, slots).serve()
		return nil
	}, exchange.WriteProblem)
}

func checkUpgrade(x *exchange.Exchange) error {
	if err := x.CheckBearer(); err != nil {
		return err
	}
	// A browser lets any page open a WebSocket to any site, and always names the page's origin.
	if _, fromPage := x.Request.Header["Origin"]; fromPage {
		return fault.New(exchange.Forbidden, "a web page may not open a stream")
	}
	if x.Request.ContentLength != 0 || x.Request.Header.Get("Upgrade") == "" || !slices.Contains(x.Request.Header.Values("Sec-WebSocket-Protocol"), frame.Protocol) {
		return fault.New(fault.Invalid, "%s takes only a WebSocket upgrade with the subprotocol %s", frame.Path, frame.Protocol)
	}
	return nil
}

// admit takes a connection slot for the stream, because the connection's own slot is freed at the upgrade.
func (s *Server) admit(slots *exchange.ConnectionSlots) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		return fault.New(fault.Unavailable, "the server is stopping")
	}
	if err := slots.Take(1); err != nil {
		return err
	}
	s.streams.Add(1)
	return nil
}

func (s *Server) leave(slots *exchange.ConnectionSlots) {
	slots.Return(1)
	s.streams.Done()
}

// Shutdown declines new calls, and closes each stream once its calls have finished.
// If ctx ends first, it closes the streams at once and returns the context's error. It may be called again.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	ended := make(chan struct{})
	go func() {
		s.streams.Wait()
		s.endWorkers()
		close(ended)
	}()
	select {
	case <-ended:
		return nil
	case <-ctx.Done():
		s.abort()
		return ctx.Err()
	}
}

// dispatch gives a call to an idle worker or to a new one. It never waits, so that a long poll holds up no other call.
func (s *Server) dispatch(c *call) {
	select {
	case s.work <- c:
	default:
		go s.runWorker(c)
	}
}

func (s *Server) runWorker(c *call) {
	for c != nil {
		c.serve()
		if c = nil; s.idleWorkers.Add(1) <= maxIdleWorkers {
			c = <-s.work
		}
		s.idleWorkers.Add(-1)
	}
}
