package auth

import (
	"cmp"
	"slices"
	"time"

	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// MaxKeys is the most keys that one tenant may have.
const MaxKeys = 1000

// Created is a new key.
type Created struct {
	SecretKey
	// OperatorTokenPlace is the file with the operator's token. It is set only if the server was open until this key was made.
	OperatorTokenPlace string
}

// CreateKey stores a copy of like with a new id and secret. It creates the tenant if that is new. Without an expiry of its
// own, the key gets its creator's.
func (r *Registry) CreateKey(like Key) (made Created, err error) {
	if err := cmp.Or(checkTenant(like.Tenant), checkPrefix(like.Prefix), checkKeyName(like.Name), like.checkReach()); err != nil {
		return Created{}, err
	}
	defer r.beginChange()()
	if err := r.checkCreator(like.CreatedBy); err != nil {
		return Created{}, err
	}
	if len(r.Keys(like.Tenant)) >= MaxKeys {
		return Created{}, refuse(ErrConflict, "the tenant %s has %d keys, which is the most: revoke some", like.Tenant, MaxKeys)
	}
	now := time.Now()
	if like.ExpiresAt, err = r.expiryOfNew(like, now); err != nil {
		return Created{}, err
	}
	like.ID, like.CreatedAt = newID(), message.Time(now.UnixMilli())
	made.SecretKey = SecretKey{Key: like, Secret: NewSecret()}

	var operatorToken string
	if r.local != nil { // first, so that no crash leaves a key and no operator
		if operatorToken, made.OperatorTokenPlace, err = r.config.OperatorToken(); err != nil {
			return Created{}, err
		}
	}
	owner, absent := r.Tenant(like.Tenant)
	if err := r.checkAccount(owner); absent != nil && err != nil {
		return Created{}, err
	}
	return made, r.commit(Records{
		guardRecord:                present,
		keyRecord + like.ID:        stored.Encode(made.SecretKey),
		TenantRecord + like.Tenant: stored.Encode(owner),
	}, func() {
		r.setTenant(owner)
		r.keys[like.ID] = newCredential(made.SecretKey)
		if r.local != nil {
			r.local.revoke()
			r.local, r.operator = nil, newOperator(OperatorID, operatorToken)
		}
	})
}

var errCreatorGone = refuse(ErrConflict, "the caller's access ended during the request")

// checkCreator refuses a caller that was revoked while its request was under way, so that it cannot leave a new key behind.
func (r *Registry) checkCreator(id string) error {
	if id == OperatorID || (id == LocalID && r.local != nil) || r.keys[id] != nil {
		return nil
	}
	return errCreatorGone
}

// Keys lists a tenant's keys, or everyone's for "", by tenant and then by age.
func (r *Registry) Keys(tenant string) (keys []Key) {
	r.mu.RLock()
	for _, c := range r.keys {
		if tenant == "" || c.Tenant == tenant {
			keys = append(keys, c.Key)
		}
	}
	r.mu.RUnlock()
	slices.SortFunc(keys, func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.CreatedAt, b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return keys
}

// Revoke revokes a key of the tenant, or of any tenant for "". A seed stays revoked until its secret changes.
func (r *Registry) Revoke(tenant, id string) error {
	defer r.beginChange()()
	c := r.keys[id]
	if c == nil || (tenant != "" && c.Tenant != tenant) {
		// Not quoted: it could be a token, pasted by mistake.
		return refuse(ErrNoKey, "there is no key with that id")
	}
	return r.commit(r.revocations(c.Key), func() { r.forget(c.Key) })
}

func (r *Registry) revocations(keys ...Key) Records {
	changes := Records{}
	for _, k := range keys {
		changes[guardRecord] = present
		if k.CreatedBy == SettingsID {
			changes[revocationOf(SecretKey{Key: k, Secret: r.keys[k.ID].secret})] = present
		} else {
			changes[keyRecord+k.ID], changes[suspendedRecord+k.ID] = nil, nil
		}
	}
	return changes
}

func (r *Registry) forget(keys ...Key) {
	for _, k := range keys {
		r.keys[k.ID].revoke()
		delete(r.keys, k.ID)
	}
}
