package stream

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/internal/frame"
	"github.com/tierq/tierq/internal/wire"
)

const (
	// A call counts as one more connection for each bytesPerSlot bytes of its request.
	bytesPerSlot = 16 << 10
	// linger gives a client time to read its last replies and close first. If the server
	// closed with a call unread, the reset could destroy those replies.
	linger = 500 * time.Millisecond
)

// stream is one client's connection.
type stream struct {
	server     *Server
	conn       *frame.Conn
	router     http.Handler
	operations []string      // the last parts of the paths that the stream serves
	template   *http.Request // what all calls have in common; read-only
	slots      *exchange.ConnectionSlots
	running    sync.WaitGroup // counts the calls in progress

	mu        sync.Mutex // guards the fields below
	calls     map[uint64]*call
	slotsUsed int // by all calls. The stream's own slot covers the first, so a lone call costs the same as over HTTP.
}

func newStream(server *Server, conn *frame.Conn, router http.Handler, operations []string, upgrade *http.Request, slots *exchange.ConnectionSlots) *stream {
	packed := []string{wire.MessagePack{}.ContentType()}
	header := http.Header{"Content-Type": packed, "Accept": packed}
	for _, name := range []string{"Authorization", wire.TenantHeader} {
		if value := upgrade.Header.Get(name); value != "" {
			header.Set(name, value)
		}
	}
	for _, name := range exchange.ProxyHeaders { // each call is as secure as the upgrade was
		if values := upgrade.Header[name]; values != nil {
			header[name] = values
		}
	}
	return &stream{
		server: server, conn: conn, router: router, operations: operations, slots: slots, calls: map[uint64]*call{},
		template: &http.Request{Method: http.MethodPost, Host: upgrade.Host, RemoteAddr: upgrade.RemoteAddr, TLS: upgrade.TLS, Header: header},
	}
}

// serve reads frames until the connection ends, and then cancels the calls in progress.
func (s *stream) serve() {
	defer s.server.leave(s.slots)
	defer context.AfterFunc(s.server.stopping, s.goAway)()
	defer context.AfterFunc(s.server.aborted, s.conn.Close)()
	for {
		message, err := s.conn.Read()
		if errors.Is(err, frame.ErrIdle) && s.inProgress() > 0 {
			continue
		}
		if err != nil || s.handle(message) != nil {
			break
		}
	}
	s.conn.Close()
	s.mu.Lock()
	for _, c := range s.calls {
		c.cancel()
	}
	s.mu.Unlock()
	s.running.Wait()
}

func (s *stream) handle(message []byte) error {
	f, err := frame.Parse(message)
	switch {
	case err != nil:
		return err
	case f.Kind == frame.Cancel:
		s.cancel(f.ID)
		exchange.Recycle(message)
		return nil
	case f.Kind != frame.Call:
		return frame.ErrMalformed
	}
	c := newCall(s, &f, message)
	if c == nil || !s.begin(c) {
		exchange.Recycle(message)
		return s.conn.Send(&frame.Frame{Kind: frame.Decline, ID: f.ID}, frame.SendOptions{})
	}
	s.server.dispatch(c)
	return nil
}

// begin registers a call and takes its slots. It returns false if the call must be declined.
func (s *stream) begin(c *call) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.server.stopping.Err() != nil || s.calls[c.id] != nil || !s.useSlots(s.slotsUsed+c.slots) {
		return false
	}
	s.calls[c.id] = c
	s.running.Add(1)
	return true
}

func (s *stream) finish(c *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.calls, c.id)
	s.useSlots(s.slotsUsed - c.slots)
	s.running.Done()
}

// useSlots takes or returns connection slots until the calls have the given total. Lowering the total always succeeds.
func (s *stream) useSlots(total int) bool {
	more := max(total, 1) - max(s.slotsUsed, 1)
	if more < 0 {
		s.slots.Return(-more)
	} else if more > 0 && s.slots.Take(more) != nil {
		return false
	}
	s.slotsUsed = total
	return true
}

func (s *stream) cancel(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.calls[id]; c != nil {
		c.cancel()
	}
}

func (s *stream) inProgress() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.calls)
}

// goAway tells the client that the server is stopping, and closes the connection once the calls in progress have finished.
func (s *stream) goAway() {
	_ = s.conn.Send(&frame.Frame{Kind: frame.GoAway}, frame.SendOptions{}) // a failure closes the connection
	if s.inProgress() > 0 {
		s.running.Wait()
	}
	time.AfterFunc(linger, s.conn.Close)
}
