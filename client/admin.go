package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/tierq/tierq/internal/wire"
)

type (
	// Identity describes the caller as the server has authenticated it.
	Identity = wire.Identity
	// KeyRequest asks for a key with some Scopes, and optionally a Tenant, a Prefix, a Name, and ExpiresAt or ExpiresIn.
	KeyRequest = wire.KeyRequest
	// Key describes a key, without its secret.
	Key = wire.Key
	// NewKey is a key with its Secret and Token, which the server never shows again.
	NewKey = wire.NewKey
	// Tenant describes a tenant, its Quota and its Usage.
	Tenant = wire.Tenant
	// TenantQuota limits Queues, Bytes and Rate. Zero is no limit; nil leaves a limit as it is.
	TenantQuota = wire.TenantQuota
)

// WhoAmI describes the client's credential.
func (c *Client) WhoAmI(ctx context.Context) (who Identity, err error) {
	return fetch[Identity](ctx, c, http.MethodGet, "/v1/whoami", nil)
}

// CreateKey makes a key, and its tenant if that is new.
func (c *Client) CreateKey(ctx context.Context, request KeyRequest) (key NewKey, err error) {
	return fetch[NewKey](ctx, c, http.MethodPost, "/v1/keys", request)
}

// Keys lists a tenant's keys or, for "", all that the caller manages.
func (c *Client) Keys(ctx context.Context, tenant string) ([]Key, error) {
	list, err := fetch[wire.KeyList](ctx, c, http.MethodGet, "/v1/keys?tenant="+url.QueryEscape(tenant), nil)
	return list.Keys, err
}

// RevokeKey disables a key at once and for good.
func (c *Client) RevokeKey(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, "/v1/keys/"+url.PathEscape(id), nil, nil)
}

// ResumeKeys enables the keys that a restore or a repair suspended, and lists them. Only the operator may call it.
func (c *Client) ResumeKeys(ctx context.Context) ([]Key, error) {
	list, err := fetch[wire.KeyList](ctx, c, http.MethodPost, "/v1/keys/resume", nil)
	return list.Keys, err
}

// Tenants lists the tenants that the caller manages.
func (c *Client) Tenants(ctx context.Context) ([]Tenant, error) {
	list, err := fetch[wire.TenantList](ctx, c, http.MethodGet, "/v1/tenants", nil)
	return list.Tenants, err
}

// Tenant describes one tenant.
func (c *Client) Tenant(ctx context.Context, name string) (tenant Tenant, err error) {
	return fetch[Tenant](ctx, c, http.MethodGet, "/v1/tenants/"+url.PathEscape(name), nil)
}

// PutTenant creates a tenant or changes its quota. Only the operator may call it.
func (c *Client) PutTenant(ctx context.Context, name string, quota TenantQuota) (tenant Tenant, err error) {
	return c.ConfigureTenant(ctx, name, TenantRequest{Quota: quota})
}

// TenantRequest is a change to a tenant. What is left out stays as it is.
type TenantRequest = wire.TenantRequest

// ConfigureTenant is PutTenant that can also choose the account number in the tenant's SQS and SNS addresses.
func (c *Client) ConfigureTenant(ctx context.Context, name string, change TenantRequest) (tenant Tenant, err error) {
	return fetch[Tenant](ctx, c, http.MethodPut, "/v1/tenants/"+url.PathEscape(name), change)
}

// DeleteTenant removes a tenant that has no queues, and revokes its keys. Only the operator may call it.
func (c *Client) DeleteTenant(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodDelete, "/v1/tenants/"+url.PathEscape(name), nil, nil)
}
