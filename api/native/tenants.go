package native

import (
	"math"
	"net/http"
	"slices"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/queue"
)

func listTenants(c *call, _ *wire.Empty) error {
	only, err := c.managedTenant("")
	if err != nil {
		return err
	}
	tenants := slices.DeleteFunc(c.Auth.Tenants(), func(t auth.Tenant) bool { return only != "" && t.Name != only })
	return c.replyLarge(wire.TenantList{Tenants: c.showTenants(tenants...)}, keySize*len(tenants))
}

func getTenant(c *call, _ *wire.Empty) error {
	name, err := c.managedTenant(c.param("tenant"))
	if err != nil {
		return err
	}
	tenant, err := c.Auth.Tenant(name)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, c.showTenants(tenant)[0])
}

func putTenant(c *call, request *wire.TenantRequest) error {
	tenant, err := c.Auth.ConfigureTenant(c.param("tenant"), request.Account, func(q *auth.Quota) {
		set(&q.Queues, request.Quota.Queues)
		set(&q.Bytes, request.Quota.Bytes)
		set(&q.Rate, request.Quota.Rate)
	})
	if err != nil {
		return err
	}
	c.Audit(c.caller, "set tenant", tenant.Name)
	if request.Account != nil {
		if err := c.renumberEnvelopes(tenant); err != nil {
			return fault.Transient(fault.UnknownOutcome, "the account number is stored; repeat the call so that every SNS subscription uses it", err)
		}
	}
	return c.reply(http.StatusOK, c.showTenants(tenant)[0])
}

// renumberEnvelopes puts a tenant's account number into the ARNs that its SNS subscriptions have stored for their envelopes.
func (c *call) renumberEnvelopes(t auth.Tenant) error {
	for _, topic := range c.Broker.Topics(t.Name, "", "", math.MaxInt) {
		for _, subscription := range c.Broker.Subscriptions(t.Name, topic.Ref().ShortName()) {
			if old := subscription.Settings().Subscription.Forward.Envelope; old.InAccount(t.AccountNumber()) == old {
				continue
			}
			err := subscription.Configure(c.Context(), func(s *queue.Settings) error {
				s.Subscription.Forward.Envelope = s.Subscription.Forward.Envelope.InAccount(t.AccountNumber())
				return nil
			})
			if err != nil && fault.CodeOf(err) != fault.NoQueue {
				return err
			}
		}
	}
	return nil
}

func deleteTenant(c *call, _ *wire.Empty) error {
	name := c.param("tenant")
	err := c.Auth.DeleteTenant(name, func() error {
		if err := auth.CheckNoQueues(name, c.Broker.Usages(name)[0].Queues); err != nil {
			return err
		}
		return c.Broker.ForgetJobs(c.Context(), name)
	})
	if err == nil {
		c.Metrics.Forget(name)
	}
	return c.noContent(c.audited("delete tenant", name, err))
}

// showTenants fetches the usage of all the tenants at once, since in a cluster each fetch is a call to every node.
func (c *call) showTenants(tenants ...auth.Tenant) []wire.Tenant {
	usages := c.Broker.Usages(convert(tenants, func(t auth.Tenant) string { return t.Name })...)
	shown := make([]wire.Tenant, len(tenants))
	for i, t := range tenants {
		shown[i] = wire.Tenant{
			Name:    t.Name,
			Account: t.AccountNumber(),
			Quota:   wire.TenantQuota{Queues: &t.Quota.Queues, Bytes: &t.Quota.Bytes, Rate: &t.Quota.Rate},
			Usage:   wire.Usage(usages[i]),
		}
	}
	return shown
}
