// Package api is tierq's HTTP front: the root router, the health checks and the local-only guard.
//
// Invariant: handlers decode, call the broker and encode. They hold no queue state,
// and every one of them runs behind the guard and inside one exchange.Gate.
package api

import (
	_ "embed"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/api/native"
	"github.com/tierq/tierq/api/sqs"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
)

//go:embed openapi.yaml
var openAPI []byte

// Config sets up the handler. All but Broker have defaults.
type Config struct {
	Broker       *broker.Broker
	RequestBytes int64         // the budget for requests and replies in progress
	Stall        time.Duration // how long a client may take over each 256 KiB of either
	Log          *slog.Logger
	SQS          sqs.Config // its Broker is filled in
}

// New returns the handler of every route. It sets the deadlines of bodies and replies itself:
// its http.Server needs a ReadHeaderTimeout and an IdleTimeout, and no other.
func New(c Config) http.Handler {
	gate := exchange.NewGate(exchange.Config{Bytes: c.RequestBytes, Stall: c.Stall, Log: c.Log})
	handler := func(serve func(*exchange.Exchange) error) http.HandlerFunc {
		return gate.Handler(serve, exchange.WriteProblem)
	}
	router := chi.NewRouter()
	router.Use(localOnly(gate))
	router.NotFound(handler(noRoute(router)))
	router.MethodNotAllowed(handler(noRoute(router)))
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		router.Method(method, "/healthz", handler(alive))
		router.Method(method, "/readyz", handler(ready(c.Broker)))
	}
	router.Get("/v1/openapi.yaml", handler(func(x *exchange.Exchange) error {
		return x.Write(http.StatusOK, "application/yaml", openAPI)
	}))
	native.Mount(router, gate, c.Broker)
	c.SQS.Broker = c.Broker
	sqs.Mount(router, gate, c.SQS)
	return router
}

func alive(x *exchange.Exchange) error {
	body, err := wire.JSON{}.Append(nil, wire.Health{Status: "ok"})
	if err != nil {
		return err
	}
	return x.Write(http.StatusOK, wire.JSON{}.ContentType(), body)
}

func ready(b *broker.Broker) func(*exchange.Exchange) error {
	return func(x *exchange.Exchange) error {
		if err := b.Ready(); err != nil {
			return exchange.Errorf(broker.Unavailable, "not ready: %v", err)
		}
		return alive(x)
	}
}

// noRoute tells an unknown path from a known one that was asked with the wrong method.
func noRoute(router chi.Routes) func(*exchange.Exchange) error {
	return func(x *exchange.Exchange) error {
		path := x.Request.URL.EscapedPath()
		methods := []string{http.MethodGet, http.MethodHead, http.MethodPut, http.MethodPost, http.MethodDelete}
		methods = slices.DeleteFunc(methods, func(method string) bool { return !router.Match(chi.NewRouteContext(), method, path) })
		if len(methods) == 0 {
			return exchange.Errorf(exchange.NoRoute, "nothing is served at %.200s: /v1/openapi.yaml lists the routes", path)
		}
		allowed := strings.Join(methods, ", ")
		x.Header().Set("Allow", allowed)
		return exchange.Errorf(exchange.BadMethod, "%.200s takes %s, not %.20s", path, allowed, x.Request.Method)
	}
}
