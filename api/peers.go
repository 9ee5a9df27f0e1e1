package api

import (
	"context"
	"crypto/subtle"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/api/native"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
)

// peerOverhead is how much larger than a client's request its forwarded form may be.
const peerOverhead = 1 << 20

// Cluster is what the API needs from a node of a cluster.
type Cluster interface {
	native.Cluster
	// CheckMembership fails if this node has lost contact with its cluster, so that its keys and catalog may be out of date.
	CheckMembership() error
	// Secret is the bearer token that proves that a call comes from another node.
	Secret() string
	// Waits reports whether an operation holds its connection while it waits for messages.
	Waits(operation string) bool
	// Serve carries out a call from another node. If undo is not nil, it must be called when the reply cannot be delivered.
	Serve(ctx context.Context, operation string, request []byte, memory broker.Memory) (reply []byte, undo func(), err error)
}

// NewPeers returns the handler of calls between nodes. It has its own gate, with half of RequestBytes: if it shared the clients' memory budget,
// two nodes that were both full of clients' calls would wait for each other.
func NewPeers(c Config) http.Handler {
	router := chi.NewRouter()
	gate := exchange.NewGate(exchange.Config{Bytes: c.RequestBytes / 2, Stall: c.Stall, MaxBody: wire.MaxBytes + peerOverhead, Refusals: c.Refusals, Log: c.Log})
	authorization := []byte("Bearer " + c.Cluster.Secret())
	router.Post(wire.PeerPath+"{operation}", gate.Handler(func(x *exchange.Exchange) error {
		if subtle.ConstantTimeCompare([]byte(x.Request.Header.Get("Authorization")), authorization) != 1 {
			return fault.New(exchange.Unauthenticated, "this route is for the nodes of the cluster")
		}
		operation := chi.URLParam(x.Request, "operation")
		if err := x.AllowWait(); err != nil && c.Cluster.Waits(operation) {
			return err
		}
		request, err := x.ReadBody()
		if err != nil {
			return err
		}
		defer exchange.Recycle(request)
		reply, undo, err := c.Cluster.Serve(x.Context(), operation, request, x)
		if err != nil {
			return err
		}
		if err = x.Context().Err(); err == nil { // a write to a closed connection can succeed
			err = x.Write(http.StatusOK, "application/cbor", reply)
		}
		if err != nil && undo != nil {
			undo()
		}
		return err
	}, exchange.WriteProblem))
	return router
}
