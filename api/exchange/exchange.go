// Package exchange is the plumbing that every HTTP API of tierq shares: who is
// calling, reading a body, writing a reply, and what an error looks like.
//
// Invariant: a large body or reply is in memory only while it holds its share of one
// byte budget, and a client that stops reading or writing loses that share within seconds.
package exchange

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tierq/tierq/access"
	"github.com/tierq/tierq/broker"
)

const (
	defaultBytes = 64 << 20
	defaultStall = 5 * time.Second
	// freeBytes need no budget. They cost no more than the connection does, and this way
	// acknowledgements and health checks get through an overload.
	freeBytes = 16 << 10
	// budgetWait rides out a burst, yet keeps a refusal quick.
	budgetWait = 500 * time.Millisecond
)

// Config sets up a Gate. Zero values get defaults.
type Config struct {
	Bytes  int64            // the budget for bodies and replies in progress
	Stall  time.Duration    // how long a client may take over each 256 KiB
	Access *access.Registry // nil: every caller is the local one
	Log    *slog.Logger
}

// Gate admits requests. A server has one, whatever the number of APIs.
type Gate struct {
	budget   *semaphore.Weighted
	maxShare int64 // so that no one request shuts out the rest, or is too large ever to fit
	stall    time.Duration
	access   *access.Registry
	log      *slog.Logger
}

// NewGate returns a gate with all of its budget free.
func NewGate(c Config) *Gate {
	bytes := cmp.Or(c.Bytes, defaultBytes)
	return &Gate{
		budget:   semaphore.NewWeighted(bytes),
		maxShare: bytes / 2,
		stall:    cmp.Or(c.Stall, defaultStall),
		access:   c.Access,
		log:      cmp.Or(c.Log, slog.Default()),
	}
}

// Exchange is one request and its reply. It belongs to the goroutine that serves it.
type Exchange struct {
	Request *http.Request

	gate    *Gate
	writer  http.ResponseWriter
	control *http.ResponseController
	held    int64 // of the budget
	unread  bool  // the client has more of the body to send
	broken  bool  // reading the body failed, so there is no use in reading more
	replied bool

	ctx    context.Context
	life   context.Context // of the caller's credential, once that is known
	unbind func()          // releases ctx
}

// Handler serves each request with serve. If that fails or panics before it has
// replied, refuse writes the failure in the API's own format.
func (g *Gate) Handler(serve func(*Exchange) error, refuse func(*Exchange, Failure)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x := &Exchange{Request: r, gate: g, writer: w, control: http.NewResponseController(w), unread: r.ContentLength != 0}
		x.ctx, x.unbind = r.Context(), func() {}
		defer func() { x.unbind() }()
		err := x.run(serve)
		x.ReleaseBudget()
		if err != nil && !x.replied {
			refuse(x, x.classify(err))
		}
		x.discardBody()
	}
}

func (x *Exchange) run(serve func(*Exchange) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return serve(x)
}

// Context ends when the client goes away or, once it is authenticated, when its key is revoked.
func (x *Exchange) Context() context.Context { return x.ctx }

// Header holds the reply's headers.
func (x *Exchange) Header() http.Header { return x.writer.Header() }

// Reserve makes the exchange's share of the budget this many bytes, or fails as overloaded.
func (x *Exchange) Reserve(bytes int) error {
	want := min(int64(bytes), x.gate.maxShare)
	if bytes <= freeBytes {
		want = 0
	}
	switch more := want - x.held; {
	case more < 0:
		x.gate.budget.Release(-more)
	case more > 0 && !x.gate.budget.TryAcquire(more):
		ctx, cancel := context.WithTimeout(x.Context(), budgetWait)
		defer cancel()
		if x.gate.budget.Acquire(ctx, more) != nil {
			return Errorf(broker.Overloaded, "too many bytes of requests and replies are in progress: try again")
		}
	}
	x.held = want
	return nil
}

// ReleaseBudget gives the exchange's share back. Call it before a long wait.
func (x *Exchange) ReleaseBudget() {
	if x.held > 0 {
		x.gate.budget.Release(x.held)
		x.held = 0
	}
}
