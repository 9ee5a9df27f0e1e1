// Package servertest runs a whole server inside a test: real Redis, RocksDB and
// archives in a temporary folder, behind HTTP on loopback.
package servertest

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/server"
)

// Clock stands still until it is moved. It is safe for concurrent use.
type Clock struct{ nanoseconds atomic.Int64 }

// Now is the clock's time.
func (c *Clock) Now() time.Time { return time.Unix(0, c.nanoseconds.Load()).UTC() }

// Set moves the clock to t.
func (c *Clock) Set(t time.Time) { c.nanoseconds.Store(t.UnixNano()) }

// Advance moves the clock by d.
func (c *Clock) Advance(d time.Duration) { c.nanoseconds.Add(int64(d)) }

// Server is a node that stops when its test ends. Only the test's own goroutine
// may stop or restart it.
type Server struct {
	*server.Node               // replaced by each Restart
	URL          string        // stays the same across restarts
	Clock        *Clock        // the node's time, unless Config.Now was given
	Config       server.Config // may be changed before a Restart

	t       testing.TB
	running atomic.Pointer[server.Node]
}

// Start starts a node. Without a DataDir it gets a temporary one. Without a Now it
// runs on Server.Clock, which starts at noon UTC on 1 January 2030; give time.Now
// for the real clock. A node of a cluster needs an outside etcd, and without Peers is its own only peer.
func Start(t testing.TB, c server.Config) *Server {
	t.Helper()
	s := &Server{t: t, Clock: &Clock{}, Config: c}
	s.Clock.Set(time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC))
	if c.DataDir == "" {
		s.Config.DataDir = t.TempDir()
	}
	if c.Now == nil {
		s.Config.Now = s.Clock.Now
	}
	front := httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	if s.URL = "http://" + front.Listener.Addr().String(); c.Cluster != nil {
		c.Cluster.URL, c.Cluster.Port = s.URL, link.Share(front.Listener)
		if front.Listener = c.Cluster.Port; c.Cluster.Peers == nil {
			c.Cluster.Peers = []string{s.URL}
		}
	}
	front.Start()
	t.Cleanup(front.Close)
	t.Cleanup(s.Stop) // first, to end the long polls that front would wait for
	s.Restart()
	return s
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	if n := s.running.Load(); n != nil {
		n.Handler().ServeHTTP(w, r)
		return
	}
	http.Error(w, "the node is stopped", http.StatusServiceUnavailable)
}

// Stop closes the node cleanly, if it is running.
func (s *Server) Stop() {
	s.t.Helper()
	if n := s.running.Load(); n != nil {
		require.NoError(s.t, n.Drain())
		s.running.Store(nil)
		require.NoError(s.t, n.Close())
	}
}

// Restart stops the node, if it is running, and opens its data folder again.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	n, err := server.Open(s.t.Context(), s.Config)
	require.NoError(s.t, err)
	s.Node = n
	s.running.Store(n)
}

// Advance moves the clock and does all that has become due: expiry, moves and reclaiming.
func (s *Server) Advance(d time.Duration) {
	s.t.Helper()
	s.Clock.Advance(d)
	require.NoError(s.t, s.Broker.RunPending(s.t.Context()))
}
