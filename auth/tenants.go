package auth

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tierq/tierq/internal/stored"
)

// Quota limits a tenant. A zero is no limit.
type Quota struct {
	Queues int     `cbor:"1,keyasint,omitempty"`
	Bytes  int64   `cbor:"2,keyasint,omitempty"`
	Rate   float64 `cbor:"3,keyasint,omitempty"` // requests a second
}

const minRate, maxRate = 0.001, 1e9

func (q Quota) check() error {
	if q.Queues < 0 || q.Bytes < 0 {
		return refuse(ErrInvalid, "a quota must not be negative; 0 is no limit")
	}
	if inRange := q.Rate >= minRate && q.Rate <= maxRate; !inRange && q.Rate != 0 {
		return refuse(ErrInvalid, "requests a second must be from %g to %.0f, or 0 for no limit", minRate, maxRate)
	}
	return nil
}

// Tenant owns queues and keys.
type Tenant struct {
	Name    string `cbor:"1,keyasint"`
	Quota   Quota  `cbor:"2,keyasint"`
	Account string `cbor:"3,keyasint,omitempty"` // as the operator chose it; see AccountNumber
}

// tenant is immutable: a change of quota replaces it.
type tenant struct {
	Tenant
	account  string        // its AccountNumber, which every request needs
	requests *rate.Limiter // nil: no limit
	deleting *sync.RWMutex // read-locked by WithTenant, locked by DeleteTenant; survives changes of quota
}

func (r *Registry) setTenant(t Tenant) {
	next, old := &tenant{Tenant: t, account: t.AccountNumber(), deleting: new(sync.RWMutex)}, r.tenants[t.Name]
	if old != nil {
		next.deleting = old.deleting
	}
	if old != nil && old.Quota.Rate == t.Quota.Rate {
		next.requests = old.requests
	} else if t.Quota.Rate > 0 {
		next.requests = rate.NewLimiter(rate.Limit(t.Quota.Rate), int(math.Ceil(t.Quota.Rate)))
	}
	r.tenants[t.Name] = next
}

func (r *Registry) find(name string) *tenant {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.tenants[name]
}

// Tenant returns the named tenant. If there is none, it returns ErrNoTenant together with a tenant that has no limits.
func (r *Registry) Tenant(name string) (Tenant, error) {
	if t := r.find(name); t != nil {
		return t.Tenant, nil
	}
	return Tenant{Name: name}, noTenant(name)
}

func noTenant(name string) error { return refuse(ErrNoTenant, "there is no tenant named %.80q", name) }

// Tenants lists all tenants, sorted by name.
func (r *Registry) Tenants() (tenants []Tenant) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(r.tenants)) {
		tenants = append(tenants, r.tenants[name].Tenant)
	}
	return tenants
}

// PutTenant creates a tenant or changes its quota.
func (r *Registry) PutTenant(name string, edit func(*Quota)) (Tenant, error) {
	return r.ConfigureTenant(name, nil, edit)
}

// ConfigureTenant is PutTenant that also sets the account number, unless that is nil. An empty one restores the tenant's own.
func (r *Registry) ConfigureTenant(name string, account *string, edit func(*Quota)) (Tenant, error) {
	if err := checkTenant(name); err != nil {
		return Tenant{}, err
	}
	defer r.beginChange()()
	t, _ := r.Tenant(name)
	if edit(&t.Quota); account != nil {
		t.Account = *account
	}
	if err := cmp.Or(t.Quota.check(), r.checkAccount(t)); err != nil {
		return Tenant{}, err
	}
	return t, r.commit(Records{TenantRecord + name: stored.Encode(t)}, func() { r.setTenant(t) })
}

// Admit counts a request against the tenant's rate, which allows a burst of one second's worth. If the request is over the rate,
// Admit does not count it, and returns how long the caller must wait.
func (r *Registry) Admit(name string, now time.Time) (wait time.Duration) {
	t := r.find(name)
	switch {
	case t == nil || t.requests == nil:
		return 0
	case r.config.Admit != nil:
		return r.config.Admit(name, t.Quota.Rate)
	case t.requests.AllowN(now, 1):
		return 0
	}
	missing := 1 - t.requests.TokensAt(now)
	return max(time.Millisecond, time.Duration(missing/t.Quota.Rate*float64(time.Second)))
}

// TenantNames lists the names of all tenants, in no order.
func (r *Registry) TenantNames() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Keys(r.tenants))
}
