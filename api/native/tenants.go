package native

import (
	"net/http"
	"slices"

	"github.com/tierq/tierq/access"
	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
)

func listTenants(c *call, _ *wire.Empty) error {
	only, err := c.managed("")
	if err != nil {
		return err
	}
	tenants := slices.DeleteFunc(c.Access.Tenants(), func(t access.Tenant) bool { return only != "" && t.Name != only })
	return c.replyLarge(wire.TenantList{Tenants: convert(tenants, c.showTenant)}, keySize*len(tenants))
}

func getTenant(c *call, _ *wire.Empty) error {
	name, err := c.managed(c.param("tenant"))
	if err != nil {
		return err
	}
	tenant, err := c.Access.Tenant(name)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, c.showTenant(tenant))
}

func putTenant(c *call, request *wire.TenantRequest) error {
	tenant, err := c.Access.PutTenant(c.param("tenant"), func(q *access.Quota) {
		set(&q.Queues, request.Quota.Queues)
		set(&q.Bytes, request.Quota.Bytes)
		set(&q.Rate, request.Quota.Rate)
	})
	if err != nil {
		return err
	}
	c.Audit(c.caller, "set tenant", tenant.Name)
	return c.reply(http.StatusOK, c.showTenant(tenant))
}

func deleteTenant(c *call, _ *wire.Empty) error {
	name := c.param("tenant")
	if name == access.DefaultTenant {
		return c.Access.DeleteTenant(name) // which refuses, before any job is forgotten
	}
	if queues := c.Broker.Usage(name).Queues; queues > 0 {
		return exchange.Errorf(broker.Conflict, "the tenant %s still has queues (%d): delete them first", name, queues)
	}
	if err := c.Broker.ForgetJobs(c.Context(), name); err != nil {
		return err
	}
	if err := c.Access.DeleteTenant(name); err != nil {
		return err
	}
	c.Watch.Forget(name)
	c.Audit(c.caller, "delete tenant", name)
	return c.noContent()
}

func (c *call) showTenant(t access.Tenant) wire.Tenant {
	return wire.Tenant{
		Name:    t.Name,
		Account: exchange.Caller{Tenant: t.Name}.Account(),
		Quota:   wire.TenantQuota{Queues: &t.Quota.Queues, Bytes: &t.Quota.Bytes, Rate: &t.Quota.Rate},
		Usage:   wire.Usage(c.Broker.Usage(t.Name)),
	}
}
