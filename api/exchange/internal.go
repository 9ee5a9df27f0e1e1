package exchange

import (
	"context"
	"net/http"
)

// Internal returns an exchange for work that the server gives itself, so that the work can take the path that a request takes.
// It has no body and takes no reply.
func (g *Gate) Internal(ctx context.Context) *Exchange {
	r := &http.Request{Header: http.Header{}}
	return &Exchange{Request: r.WithContext(ctx), gate: g, ctx: ctx, unbind: func() {}}
}
