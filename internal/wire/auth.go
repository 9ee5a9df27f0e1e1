package wire

// KeyRequest asks for a key.
type KeyRequest struct {
	Tenant string   `json:"tenant,omitzero"` // empty: the caller's
	Scopes []string `json:"scopes"`
	Prefix string   `json:"prefix,omitzero"` // limits the key to queues whose names start with it
	Name   string   `json:"name,omitzero"`   // says what the key is for; keys may share one

	// With neither of these, the key expires when the caller's does, if ever.
	ExpiresAt string   `json:"expires_at,omitzero"` // an RFC 3339 time, or a date
	ExpiresIn *Seconds `json:"expires_in_seconds,omitzero"`
}

// Key describes a key, without its secret.
type Key struct {
	ID        string   `json:"id"`
	Tenant    string   `json:"tenant"`
	Scopes    []string `json:"scopes"`
	Prefix    string   `json:"prefix,omitzero"`
	CreatedAt Time     `json:"created_at,omitzero"` // zero for a key from the settings
	CreatedBy string   `json:"created_by"`
	Suspended bool     `json:"suspended,omitzero"` // after a restore or a repair, until the operator resumes it

	Name       string `json:"name,omitzero"`
	ExpiresAt  Time   `json:"expires_at,omitzero"`
	Expired    bool   `json:"expired,omitzero"`      // by the server's clock
	LastUsedAt Time   `json:"last_used_at,omitzero"` // to the second
}

// NewKey is the one reply that holds a key's secret. ID and Secret sign SQS requests; Token is for Bearer.
type NewKey struct {
	Key
	Secret string `json:"secret"`
	Token  string `json:"token"`
	Notice string `json:"notice,omitzero"` // for the operator, after a server's first key
}

// KeyList lists keys, sorted by tenant and then by age.
type KeyList struct {
	Keys []Key `json:"keys"`
}

// TenantQuota limits a tenant; zero is no limit. In a request, what is left out stays as it is.
type TenantQuota struct {
	Queues *int     `json:"queues,omitzero"`
	Bytes  *int64   `json:"bytes,omitzero"`
	Rate   *float64 `json:"requests_per_second,omitzero"`
}

// TenantRequest creates or changes a tenant.
type TenantRequest struct {
	Account *string     `json:"account,omitzero"` // 12 digits; empty restores the number that follows from the name
	Quota   TenantQuota `json:"quota,omitzero"`
}

// Usage is what counts against a tenant's quota.
type Usage struct {
	Queues int   `json:"queues"`
	Bytes  int64 `json:"bytes"`
}

// Tenant describes a tenant.
type Tenant struct {
	Name    string      `json:"name"`
	Account string      `json:"account"` // the account number in the tenant's SQS URLs and ARNs
	Quota   TenantQuota `json:"quota"`
	Usage   Usage       `json:"usage"`
}

// TenantList lists tenants, sorted by name.
type TenantList struct {
	Tenants []Tenant `json:"tenants"`
}

// Identity describes the caller as the server has authenticated it.
type Identity struct {
	Tenant   string   `json:"tenant"`
	Account  string   `json:"account"`
	Key      string   `json:"key"`
	Scopes   []string `json:"scopes"`
	Prefix   string   `json:"prefix,omitzero"`
	Operator bool     `json:"operator"`
	Cluster  bool     `json:"cluster,omitzero"` // the server is a node of a cluster

	KeyName   string `json:"key_name,omitzero"`
	ExpiresAt Time   `json:"expires_at,omitzero"` // of the key
}
