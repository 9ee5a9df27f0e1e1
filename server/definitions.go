package server

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/definitions"
	"github.com/tierq/tierq/internal/wire"
)

// Definitions is a definitions file to apply at start.
type Definitions struct {
	File   *definitions.File
	Tenant string
	Prune  bool
}

// ApplyDefinitions applies Config.Definitions, if there are any. The caller must already be serving Handler at origin, since the
// other nodes of a cluster take part. Clients' requests wait until it has succeeded.
func (n *Node) ApplyDefinitions(ctx context.Context, origin string) error {
	const patience = 2 * time.Minute // for a cluster whose nodes all start at once
	d, log := n.config.Definitions, n.config.Log
	if d == nil {
		return nil
	}
	defer close(n.defined)
	plan, err := backoff.Retry(ctx, func() (wire.Plan, error) {
		plan, err := api.ApplyDefinitions(ctx, n.api, origin, d.Tenant, &d.File.Definitions, d.Prune)
		if code := fault.CodeOf(err); code != fault.Unavailable && code != fault.UnknownOutcome && code != fault.Overloaded {
			return plan, backoff.Permanent(err)
		}
		log.Warn("applying the definitions again", "error", err)
		return plan, err
	}, backoff.WithMaxElapsedTime(patience))
	if err != nil {
		n.undefined = true
		return errors.New("apply " + d.File.Name + ": " + d.File.Locate(err.Error()))
	}
	log.Info("applied the definitions", "file", d.File.Name, "changes", len(plan.Changes), "skipped", len(plan.Skipped))
	for _, change := range plan.Skipped {
		if change.Action == "update" && change.Drops {
			log.Warn(`kept a longer retention or history than the definitions have, so as to drop no message: "tierq apply" can shorten it`,
				change.Kind, change.Name)
		}
	}
	return nil
}

// afterDefinitions holds clients' requests until the definitions are in place, so that none finds a declared queue missing.
func (n *Node) afterDefinitions(next http.Handler) http.Handler {
	if n.config.Definitions == nil {
		return next
	}
	n.defined = make(chan struct{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/healthz" && !strings.HasPrefix(r.URL.Path, wire.PeerPath) {
			if <-n.defined; n.undefined {
				http.Error(w, "the server is stopping", http.StatusServiceUnavailable)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}
