package auth

import "fmt"

// SharedStore is a Store that other servers change too. Each server must call Reload after another has changed it.
type SharedStore interface {
	Store
	UseStore
	// Propagate returns once every server has reloaded since this one's last Write.
	Propagate()
}

// beginChange waits until no other change is in progress. The caller defers end, which propagates any change to other servers.
func (r *Registry) beginChange() (end func()) {
	r.queueing.Lock()
	r.changing.Lock()
	before := r.commits
	return func() {
		changed := r.commits != before
		r.changing.Unlock() // first: other servers may be waiting for this one to reload
		r.queueing.Unlock()
		if shared, ok := r.config.Store.(SharedStore); ok && changed {
			shared.Propagate()
		}
	}
}

// Reload reads the store again, and revokes the keys that are no longer in it.
func (r *Registry) Reload() error {
	r.changing.Lock()
	defer r.changing.Unlock()
	fresh, records, err := read(r.config)
	if err != nil {
		return fmt.Errorf("reload: %w", err)
	}
	for _, k := range r.config.Seeds {
		if records[revocationOf(k)] == nil {
			fresh.keys[k.Key.ID] = newSeed(k, records)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, c := range r.keys {
		if kept := fresh.keys[id]; kept != nil && kept.secret == c.secret && kept.Suspended == c.Suspended {
			fresh.keys[id] = c // keep the credential, since calls in progress wait on its context
		} else {
			c.revoke()
		}
	}
	r.keys, r.format = fresh.keys, fresh.format
	for name := range r.tenants {
		if fresh.tenants[name] == nil {
			delete(r.tenants, name)
		}
	}
	for _, t := range fresh.tenants {
		r.setTenant(t.Tenant)
	}
	return nil
}
