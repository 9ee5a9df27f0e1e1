// Package exchange does what every HTTP API of tierq needs: it authenticates the caller, reads the request's body,
// writes the reply, and turns an error into a status.
//
// Invariant: a large body or reply is in memory only while it holds a share of the server's memory budget,
// and a client that stops reading or writing loses that share within seconds.
package exchange

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"runtime/debug"
	"time"

	"golang.org/x/time/rate"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/internal/wire"
)

const (
	defaultBytes = 64 << 20
	defaultStall = 5 * time.Second
)

// Config sets up a Gate. Zero values get defaults.
type Config struct {
	Bytes           int64          // the memory for large bodies and replies in progress; small ones get a quarter more
	Stall           time.Duration  // how long a client may take over each 256 KiB
	Auth            *auth.Registry // if nil, every caller is the local user
	MaxBody         int            // the largest request body; zero means wire.MaxBytes
	CheckMembership func() error   // optional; it fails while Auth may be out of date, and nobody is admitted then
	TrustedProxies  []netip.Prefix // see IsSecure
	Observer        Observer       // may be nil
	Refusals        *RefusalLog
	Log             *slog.Logger
}

// Gate admits requests. All of a server's APIs share one Gate, and so one memory budget.
type Gate struct {
	config       Config
	small, large *budget
	outageLog    rate.Sometimes // limits the log lines about an outage, which fails every request
}

// NewGate returns a gate with all of its budget free.
func NewGate(c Config) *Gate {
	c.Bytes, c.Stall = cmp.Or(c.Bytes, defaultBytes), cmp.Or(c.Stall, defaultStall)
	c.MaxBody, c.Log = cmp.Or(c.MaxBody, wire.MaxBytes), cmp.Or(c.Log, slog.Default())
	c.Refusals = cmp.Or(c.Refusals, NewRefusalLog(c.Log))
	return &Gate{config: c, small: newBudget(c.Bytes / 4), large: newBudget(c.Bytes), outageLog: rate.Sometimes{Interval: 10 * time.Second}}
}

// Exchange is one request and its reply. It belongs to the goroutine that serves it.
type Exchange struct {
	Request *http.Request

	gate       *Gate
	writer     http.ResponseWriter
	control    *http.ResponseController
	held       share // the part of the memory budget that this exchange holds
	unread     bool  // the client has more of the body to send
	readFailed bool  // reading the body failed, so there is no use in reading more
	replied    bool

	aborted bool // the connection must be reset, so that the client sees the reply as incomplete

	api, operation string // for the Observer
	status         int
	clientGone     bool // the client had disconnected before the request failed

	claimedKey string // what the request gave as a key's id, which may be anything; see auditRefusal

	ctx    context.Context
	keyCtx context.Context // ends when the caller's key is revoked; nil until the caller is authenticated
	unbind func()          // releases ctx
}

// Handler serves each request with serve. If that fails or panics before it has
// replied, refuse writes the failure in the API's own format.
func (g *Gate) Handler(serve func(*Exchange) error, refuse func(*Exchange, Failure)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x := &Exchange{Request: r, gate: g, writer: w, control: http.NewResponseController(w), unread: r.ContentLength != 0}
		x.ctx, x.unbind = r.Context(), func() {}
		defer func() { x.unbind() }()
		defer x.observe(time.Now())
		err := x.run(serve)
		x.ReleaseBudget()
		if err != nil && !x.replied {
			x.clientGone = r.Context().Err() != nil
			refuse(x, x.classify(err))
		}
		x.discardBody()
		if x.aborted {
			panic(http.ErrAbortHandler)
		}
	}
}

func (x *Exchange) run(serve func(*Exchange) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	if err := x.checkConnectionLimit(); err != nil {
		return err
	}
	return serve(x)
}

// Context ends when the client disconnects or, after authentication, when the caller's key is revoked or expires.
func (x *Exchange) Context() context.Context { return x.ctx }

// Header holds the reply's headers.
func (x *Exchange) Header() http.Header { return x.writer.Header() }

// StatusClientGone is nginx's status for a client that disconnected. Without it, an abandoned long poll would count as a 503.
const StatusClientGone = 499

// Observer is called at the end of each request, to record metrics.
type Observer func(api, operation string, status int, took time.Duration)

// Label names the request for the Observer. The names must come from a fixed set, never from the client.
func (x *Exchange) Label(api, operation string) { x.api, x.operation = api, operation }

// API returns the API that Label last named.
func (x *Exchange) API() string { return x.api }

func (x *Exchange) observe(began time.Time) {
	if x.gate.config.Observer == nil {
		return
	}
	status := cmp.Or(x.status, http.StatusOK)
	if status >= http.StatusInternalServerError && x.clientGone {
		status = StatusClientGone
	}
	x.gate.config.Observer(cmp.Or(x.api, "other"), cmp.Or(x.operation, "other"), status, time.Since(began))
}
