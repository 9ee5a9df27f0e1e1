// Package api assembles tierq's HTTP server: the root router, the health checks and the local-only guard.
//
// Invariant: handlers decode a request, call the broker and encode the reply. They hold no queue state,
// and every one of them runs behind the local-only guard and inside an exchange.Gate.
package api

import (
	"cmp"
	_ "embed"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/api/console"
	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/api/native"
	"github.com/tierq/tierq/api/sns"
	"github.com/tierq/tierq/api/sqs"
	"github.com/tierq/tierq/api/stream"
	"github.com/tierq/tierq/api/sts"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/frame"
	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/metrics"
)

//go:embed openapi.yaml
var openAPI []byte

// attemptDivisor gives SQS's cache of receive attempts an eighth as much memory as the budget for requests.
const attemptDivisor = 8

// Config sets up the handler. All but Broker, Auth, Backups, Encryption, Metrics and Health have defaults.
type Config struct {
	Broker       broker.Service
	Cluster      Cluster // nil on a single node
	Auth         *auth.Registry
	Backups      native.Backups
	Encryption   native.Encryption
	Metrics      *metrics.Sampler
	Health       *health.Monitor
	Streams      *stream.Server // the caller shuts it down when the server stops
	Observer     exchange.Observer
	Refusals     *exchange.RefusalLog // the caller ends its periods
	RequestBytes int64                // the budget for requests and replies in progress
	MaxBody      int                  // the largest request body; zero means wire.MaxBytes
	Stall        time.Duration        // how long a client may take over each 256 KiB of a request or a reply
	Log          *slog.Logger
	Amazon       amazon.Config

	TrustedProxies []netip.Prefix // see exchange.Exchange.IsSecure
}

// New returns the handler of every route. The handler sets its own deadlines for reading bodies and writing replies,
// so its http.Server needs a ReadHeaderTimeout and an IdleTimeout, and no other timeout.
func New(c Config) http.Handler {
	attemptBytes := c.RequestBytes / attemptDivisor
	admission := exchange.Config{Bytes: c.RequestBytes, MaxBody: c.MaxBody, Stall: c.Stall, Auth: c.Auth, Observer: c.Observer, Log: c.Log}
	admission.TrustedProxies, admission.Refusals = c.TrustedProxies, c.Refusals
	if c.Cluster != nil {
		c.RequestBytes /= 2 // calls from other nodes get the other half
		admission.Bytes, admission.CheckMembership = c.RequestBytes, c.Cluster.CheckMembership
	}
	gate := exchange.NewGate(admission)
	guarded := func(serve func(*exchange.Exchange) error) http.HandlerFunc {
		return gate.Handler(func(x *exchange.Exchange) error {
			if _, err := x.AuthenticateBearer(); err != nil {
				return err
			}
			return serve(x)
		}, exchange.WriteProblem)
	}
	router := chi.NewRouter()
	sqsAPI := sqs.New(c.Broker, c.Amazon, attemptBytes)
	amazonAPIs := amazon.NewRouter(gate, c.Amazon, sqsAPI.Service(), sns.New(c.Broker), sts.New())
	// Requests for Amazon's APIs are taken out before routing, since they may come to any path.
	router.Use(localOnly(gate, sqsAPI.Handles, amazonAPIs), crossOrigin(gate))
	router.Use(divert(console.IsBrowserAtRoot, console.Redirect), divert(sqsAPI.Handles, amazonAPIs.ServeHTTP))
	router.NotFound(guarded(noRoute(router)))
	router.MethodNotAllowed(guarded(noRoute(router)))
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		router.Method(method, "/healthz", gate.Handler(alive, exchange.WriteProblem))
		router.Method(method, "/readyz", gate.Handler(ready(c.Health, gate), exchange.WriteProblem))
	}
	router.Get("/v1/openapi.yaml", guarded(func(x *exchange.Exchange) error {
		return x.Write(http.StatusOK, "application/yaml", openAPI)
	}))
	mountDebug(router, gate)
	console.Mount(router, gate)
	nativeServer := *c.nativeServer()
	native.Mount(router, gate, nativeServer)
	// Calls on a stream skip the middleware, because the upgrade has passed the local-only guard and a stream never carries SQS.
	streamed := chi.NewRouter()
	streamed.NotFound(router.NotFoundHandler())
	native.Mount(streamed, gate, nativeServer)
	router.Get(frame.Path, cmp.Or(c.Streams, stream.NewServer()).Handler(gate, streamed, native.StreamOperations()))
	return router
}

func (c Config) nativeServer() *native.Server {
	return &native.Server{
		Broker: c.Broker, Auth: c.Auth, Backups: c.Backups, Encryption: c.Encryption, Metrics: c.Metrics, Health: c.Health, Cluster: c.Cluster,
		Amazon: c.Amazon.WithDefaults(),
	}
}

// Starting returns the handler of a node that is alive, but cannot serve yet.
func Starting() http.Handler {
	return exchange.NewGate(exchange.Config{}).Handler(func(x *exchange.Exchange) error {
		if x.Request.URL.Path == "/healthz" {
			return alive(x)
		}
		return fault.Transient(fault.Unavailable, "the node is waiting for its cluster, and its log says why; nothing was changed", nil)
	}, exchange.WriteProblem)
}

// divert returns a middleware that has serve answer the requests which match, in place of the router.
func divert(matches func(*http.Request) bool, serve http.HandlerFunc) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if matches(r) {
				serve(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

func alive(x *exchange.Exchange) error {
	return x.Write(http.StatusOK, wire.JSON{}.ContentType(), []byte(`{"status":"ok"}`+"\n"))
}

// ready answers /readyz. It gives the cause of a failure only on a server without credentials, since that may name a queue or a file.
func ready(account *health.Monitor, gate *exchange.Gate) func(*exchange.Exchange) error {
	return func(x *exchange.Exchange) error {
		if err := account.Ready(); err != nil {
			if !gate.Open() {
				return fault.New(fault.Unavailable, "not ready")
			}
			return fault.New(fault.Unavailable, "not ready: %v", err)
		}
		return alive(x)
	}
}

// noRoute answers 404 for an unknown path, and 405 for a known path that was requested with the wrong method.
func noRoute(router chi.Routes) func(*exchange.Exchange) error {
	return func(x *exchange.Exchange) error {
		path := x.Request.URL.EscapedPath()
		methods := []string{http.MethodGet, http.MethodHead, http.MethodPut, http.MethodPost, http.MethodDelete}
		methods = slices.DeleteFunc(methods, func(method string) bool { return !router.Match(chi.NewRouteContext(), method, path) })
		if len(methods) == 0 {
			return fault.New(exchange.NoRoute, "nothing is served at %.200s: /v1/openapi.yaml lists the routes", path)
		}
		allowed := strings.Join(methods, ", ")
		x.Header().Set("Allow", allowed)
		return fault.New(exchange.BadMethod, "%.200s takes %s, not %.20s", path, allowed, x.Request.Method)
	}
}
