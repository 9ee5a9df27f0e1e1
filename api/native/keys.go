package native

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

// keySize bounds the encoded size of a key or a tenant.
const keySize = 768

// lastYear is the last that RFC 3339 can write.
const lastYear = 9999

func whoami(c *call, _ *wire.Empty) error {
	who := c.caller
	return c.reply(http.StatusOK, wire.Identity{
		Tenant: who.Tenant, Account: who.Account, Key: who.KeyID,
		Scopes: showScopes(who.Scopes), Prefix: who.Prefix, Operator: who.Operator, Cluster: c.Cluster != nil,
		KeyName: who.KeyName, ExpiresAt: wire.Time(who.ExpiresAt),
	})
}

// managedTenant returns the tenant whose keys the call manages. Only the operator can get "", which means all tenants.
// An admin key without a prefix can do anything in its tenant, so it cannot create a key with more rights than its own.
func (c *call) managedTenant(named string) (string, error) {
	switch {
	case c.caller.Operator:
		return cmp.Or(named, c.Request.Header.Get(wire.TenantHeader)), nil
	case c.caller.Prefix != "":
		return "", fault.New(exchange.Forbidden, "a key that is limited to a prefix cannot manage its tenant")
	case named != "" && named != c.caller.Tenant:
		return "", fault.New(exchange.Forbidden, "only the operator may name another tenant")
	}
	return c.caller.Tenant, nil
}

func createKey(c *call, request *wire.KeyRequest) error {
	tenant, err := c.managedTenant(request.Tenant)
	if err != nil {
		return err
	}
	scopes, err := auth.ParseScopes(request.Scopes)
	if err != nil {
		return err
	}
	expiry, err := readExpiry(request)
	if err != nil {
		return err
	}
	made, err := c.Auth.CreateKey(auth.Key{
		Tenant: cmp.Or(tenant, c.caller.Tenant), Scopes: scopes, Prefix: request.Prefix, CreatedBy: c.caller.KeyID,
		Name: request.Name, ExpiresAt: expiry,
	})
	if err != nil {
		return err
	}
	c.Audit(c.caller, "create key", made.Key.Tenant+"/"+made.Key.ID)
	reply := wire.NewKey{Key: showKey(made.Key, 0), Secret: made.Secret, Token: made.Token()}
	if made.OperatorTokenPlace != "" {
		reply.Notice = fmt.Sprintf("This is the server's first key, so every request now needs a credential. "+
			"The operator's token, which manages all tenants and keys, is on the server in %s.", made.OperatorTokenPlace)
	}
	c.Header().Set("Cache-Control", "no-store")
	return c.reply(http.StatusCreated, reply)
}

// readExpiry returns zero if the request gives none.
func readExpiry(request *wire.KeyRequest) (message.Time, error) {
	life, err := optionalDuration("expires_in_seconds", request.ExpiresIn)
	switch {
	case err != nil:
		return 0, err
	case life != nil && request.ExpiresAt != "":
		return 0, invalid("give expires_at or expires_in_seconds, not both")
	case life != nil && *life == 0:
		return 0, invalid("expires_in_seconds must be above 0: leave it out for a key that does not expire")
	case life != nil:
		return message.Time(time.Now().Add(*life).UnixMilli()), nil
	}
	at, err := wire.ParseTime(request.ExpiresAt)
	if err != nil {
		return 0, invalid("expires_at %v", err)
	} else if at.UTC().Year() > lastYear {
		return 0, invalid("expires_at must be before the end of %d in UTC", lastYear)
	}
	return message.Time(at), nil
}

func listKeys(c *call, _ *wire.Empty) error {
	tenant, err := c.managedTenant(c.query.Get("tenant"))
	if err != nil {
		return err
	}
	return c.replyKeys(c.Auth.Keys(tenant))
}

func revokeKey(c *call, _ *wire.Empty) error {
	tenant, err := c.managedTenant("")
	if err != nil {
		return err
	}
	err = c.Auth.Revoke(tenant, c.param("id"))
	return c.noContent(c.audited("revoke key", c.param("id"), err))
}

func resumeKeys(c *call, _ *wire.Empty) error {
	keys, err := c.Auth.Resume()
	if err != nil {
		return err
	}
	c.Audit(c.caller, "resume keys", "all tenants")
	return c.replyKeys(keys)
}

func (c *call) replyKeys(keys []auth.Key) error {
	uses, err := c.Auth.LastUses(c.Context())
	if err != nil {
		return err
	}
	shown := convert(keys, func(k auth.Key) wire.Key { return showKey(k, uses[k.ID]) })
	return c.replyLarge(wire.KeyList{Keys: shown}, keySize*len(keys))
}

func showKey(k auth.Key, lastUse message.Time) wire.Key {
	return wire.Key{
		ID: k.ID, Tenant: k.Tenant, Scopes: showScopes(k.Scopes), Prefix: k.Prefix,
		CreatedAt: wire.Time(k.CreatedAt), CreatedBy: k.CreatedBy, Suspended: k.Suspended,
		Name: k.Name, ExpiresAt: wire.Time(k.ExpiresAt), Expired: k.Expired(time.Now()), LastUsedAt: wire.Time(lastUse),
	}
}

func showScopes(scopes []auth.Scope) []string {
	return convert(scopes, func(s auth.Scope) string { return string(s) })
}
