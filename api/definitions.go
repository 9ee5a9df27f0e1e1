package api

import (
	"cmp"
	"context"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/api/native"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/internal/wire"
)

// ApplyDefinitions does what PUT /v1/definitions does, for the server itself, which is at origin. Unless it prunes, it leaves out
// whatever would drop messages. Refusing that would keep a server from restarting because someone had raised a retention.
func ApplyDefinitions(ctx context.Context, c Config, origin, tenant string, given *wire.Definitions, prune bool) (wire.Plan, error) {
	if _, err := c.Auth.Tenant(tenant); err != nil {
		return wire.Plan{}, err
	}
	c.Amazon.PublicURL = cmp.Or(c.Amazon.PublicURL, origin)
	x := exchange.NewGate(exchange.Config{Auth: c.Auth, Log: c.Log}).Internal(ctx)
	caller := exchange.Caller{Tenant: tenant, Account: c.Auth.AccountOf(tenant), KeyID: auth.SettingsID, Scopes: []auth.Scope{auth.Admin}}
	return c.nativeServer().Apply(x, caller, given, native.ApplyOptions{Prune: prune, DropMessages: prune, SkipDrops: !prune})
}
