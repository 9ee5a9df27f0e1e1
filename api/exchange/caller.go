package exchange

import (
	"log/slog"
	"strings"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/message"
)

// Caller is who made a request.
type Caller struct {
	Tenant, KeyID string
	Account       string // the tenant's AWS account number
	Prefix        string // the caller may use only queues whose names start with it
	Scopes        []auth.Scope
	Operator      bool
	KeyName       string
	ExpiresAt     message.Time // of the key; zero: never
}

// Has reports whether the caller has the scope, or one that implies it.
func (c Caller) Has(scope auth.Scope) bool { return auth.Grants(c.Scopes, scope) }

// Allow refuses a caller that lacks the scope, or whose prefix excludes the queue.
// If the queue's name is empty, it checks only the scope.
func (c Caller) Allow(scope auth.Scope, queue string) error {
	if !c.Has(scope) {
		return fault.New(Forbidden, "this request needs the scope %q, which the key %s lacks", scope, c.KeyID)
	}
	if queue != "" && !c.CanSee(queue) {
		return fault.New(Forbidden, "the key %s is limited to queues whose names start with %q, unlike %.100q", c.KeyID, c.Prefix, queue)
	}
	return nil
}

// AllowSubscriptions refuses a caller whose prefix excludes any of the queues that are a topic's subscriptions,
// which are deleted with the topic. The error does not name that queue.
func (c Caller) AllowSubscriptions(catalog broker.TopicCatalog, topic string) error {
	for _, s := range catalog.Subscriptions(c.Tenant, topic) {
		if !c.CanSee(s.Ref().Name) { // the stored name of an SNS subscription starts with its topic's
			return fault.New(Forbidden, "the key %s is limited to names that start with %q, and the topic %q has a subscription outside them",
				c.KeyID, c.Prefix, topic)
		}
	}
	return nil
}

// CanSee reports whether the queue's name is within the caller's prefix.
func (c Caller) CanSee(queue string) bool { return strings.HasPrefix(queue, c.Prefix) }

// NarrowPrefix combines a listing's prefix with the caller's own. It reports false if no name can start with both.
func (c Caller) NarrowPrefix(prefix string) (narrowed string, some bool) {
	if c.CanSee(prefix) {
		return prefix, true
	}
	return c.Prefix, strings.HasPrefix(c.Prefix, prefix)
}

// IsAnothersAccount reports whether the account number is that of a tenant other than the caller's.
func (x *Exchange) IsAnothersAccount(c Caller, account string) bool {
	return account != c.Account && c.KeyID != auth.LocalID && x.gate.config.Auth.OtherOwner(account, c.Tenant) != ""
}

func (g *Gate) accountOf(tenant string) string {
	if g.config.Auth == nil {
		return auth.Tenant{Name: tenant}.AccountNumber()
	}
	return g.config.Auth.AccountOf(tenant)
}

// Audit logs a call that creates or destroys something, changes who may do what, or reads messages without receiving them.
func (x *Exchange) Audit(c Caller, action, target string, more ...slog.Attr) {
	if c.KeyName != "" {
		more = append(more, slog.String("key_name", c.KeyName))
	}
	x.gate.config.Log.LogAttrs(x.ctx, slog.LevelInfo, "audit", append([]slog.Attr{
		slog.String("action", action), slog.String("target", target), slog.String("tenant", c.Tenant), slog.String("key", c.KeyID),
		slog.String("peer", x.Request.RemoteAddr),
	}, more...)...)
}

// PutQueue creates or changes a queue of the caller's tenant. It fails if the tenant has been deleted since the caller was admitted.
func (x *Exchange) PutQueue(catalog broker.Catalog, c Caller, name string, edit broker.Edit) (broker.Handle, bool, error) {
	return x.Put(c, func() (broker.Handle, bool, error) { return catalog.PutQueue(x.Context(), c.Tenant, name, edit) })
}

// PutTopic is PutQueue for a topic.
func (x *Exchange) PutTopic(catalog broker.TopicCatalog, c Caller, name string, edit broker.Edit) (broker.Handle, bool, error) {
	return x.Put(c, func() (broker.Handle, bool, error) { return catalog.PutTopic(x.Context(), c.Tenant, name, edit) })
}

// Put runs change, which may create something in the caller's tenant, and keeps the tenant from being deleted meanwhile.
// It audits the creation of a queue or a topic. A subscription is left to its API, which can name its topic and its queue.
func (x *Exchange) Put(c Caller, change func() (broker.Handle, bool, error)) (q broker.Handle, created bool, err error) {
	put := func() (err error) {
		// The context ends with the caller's key, so this also refuses a later tenant of the same name.
		if err = x.Context().Err(); err == nil {
			q, created, err = change()
		}
		return err
	}
	if x.gate.config.Auth == nil {
		err = put()
	} else {
		err = x.gate.config.Auth.WithTenant(c.Tenant, put)
	}
	if err == nil && created && q.Settings().Subscription.Topic == "" {
		x.Audit(c, "create "+q.Ref().Kind().String(), q.Ref().ShortName())
	}
	return q, created, err
}
