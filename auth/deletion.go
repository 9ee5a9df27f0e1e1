package auth

import "strings"

// No queue may outlive its tenant, or a later tenant of the same name would own it. On one server, WithTenant and DeleteTenant
// exclude each other. A SharedStore orders them across servers with CheckTenantExists and CheckDeletions.

// WithTenant runs work, which may create a queue for the tenant, and keeps this server from deleting the tenant meanwhile.
func (r *Registry) WithTenant(name string, work func() error) error {
	t := r.find(name)
	if t == nil {
		return noTenant(name)
	}
	t.deleting.RLock()
	defer t.deleting.RUnlock()
	if !r.stillHas(t) {
		return noTenant(name)
	}
	return work()
}

// stillHas reports whether t has not been deleted. A later tenant of the same name has another lock.
func (r *Registry) stillHas(t *tenant) bool {
	now := r.find(t.Name)
	return now != nil && now.deleting == t.deleting
}

// DeleteTenant removes a tenant and revokes its keys, unless checkEmpty fails. No WithTenant of that tenant runs meanwhile.
func (r *Registry) DeleteTenant(name string, checkEmpty func() error) error {
	t := r.find(name)
	if t == nil {
		return noTenant(name)
	} else if name == DefaultTenant {
		return refuse(ErrConflict, "the tenant %s cannot be deleted", name)
	}
	t.deleting.Lock()
	defer t.deleting.Unlock()
	if err := checkEmpty(); err != nil {
		return err
	}
	defer r.beginChange()()
	if !r.stillHas(t) {
		return noTenant(name)
	}
	keys := r.Keys(name)
	changes := r.revocations(keys...)
	changes[TenantRecord+name] = nil
	return r.commit(changes, func() {
		r.forget(keys...)
		delete(r.tenants, name)
	})
}

// CheckNoQueues refuses the deletion of a tenant that has queues.
func CheckNoQueues(name string, queues int) error {
	if queues > 0 {
		return refuse(ErrConflict, "the tenant %s still has queues (%d), counting topics and subscriptions: delete them first", name, queues)
	}
	return nil
}

// CheckTenantExists returns ErrNoTenant if the records have no such tenant.
func CheckTenantExists(records Records, name string) error {
	if name != DefaultTenant && records[TenantRecord+name] == nil {
		return noTenant(name)
	}
	return nil
}

// CheckDeletions is CheckNoQueues for each tenant that changes would delete.
func CheckDeletions(changes Records, queues func(tenant string) int) error {
	for record, value := range changes {
		if name, isTenant := strings.CutPrefix(record, TenantRecord); isTenant && value == nil {
			if err := CheckNoQueues(name, queues(name)); err != nil {
				return err
			}
		}
	}
	return nil
}
