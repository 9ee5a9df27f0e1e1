// Package auth keeps the tenants, their keys and their quotas. A server is "open" while it needs no credentials. A "seed" is a key
// that comes from the settings rather than from the store.
//
// Invariant: a change is durable before it takes effect, and has taken effect before
// its call returns. A server that has ever stored a key is never open again, and one
// that is not open always has an operator's token.
package auth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/internal/stored"
)

// DefaultTenant always exists.
const DefaultTenant = "default"

// Store keeps named records where only the server's owner can read them.
type Store interface {
	// Load returns every record.
	Load() (Records, error)
	// Write applies all of the changes or none, and returns nil only once they are durable.
	// A nil value deletes its record.
	Write(changes Records) error
}

// Records are values by name.
type Records = map[string][]byte

// The names of the stored records, and what each holds.
const (
	guardRecord     = "guarded"    // no value; its presence means that credentials are needed, and it is never deleted
	FormatRecord    = "format"     // the format of all the records
	keyRecord       = "key/"       // + id: a SecretKey
	suspendedRecord = "suspended/" // + id: a suspended SecretKey
	TenantRecord    = "tenant/"    // + name: a Tenant
	revokedRecord   = "revoked/"   // + the SHA-256 of a seed's token: no value; that seed is revoked
	useRecord       = "used/"      // + id: when that key was last used

	// SeedsSuspendedRecord has no value. While it exists, the seeds are suspended.
	SeedsSuspendedRecord = "seeds-suspended"
)

// present is the value of a record whose existence is all that matters.
var present = []byte{1}

// Config sets up a Registry.
type Config struct {
	Store     Store
	RootToken string      // the operator's
	Seeds     []SecretKey // keys from the settings; they are not stored
	Exposed   bool        // other machines can connect, so the server must not be open
	// Admit, if set, takes the place of this registry's own count of the requests of a tenant that has a rate.
	Admit func(tenant string, perSecond float64) (wait time.Duration)
	// OperatorToken supplies the operator's token if RootToken is empty and credentials are needed. It returns a token that is
	// already durable, and the path of the file where the operator can read it.
	OperatorToken func() (token, place string, err error)
}

// Credential is a caller's authority: a key's or the operator's. It holds until it is revoked or has Expired.
type Credential struct {
	Key
	Operator bool

	secret string
	ctx    context.Context
	revoke context.CancelFunc
	usedAt atomic.Int64 // in Unix seconds; see NoteUse
}

func newCredential(k SecretKey) *Credential {
	ctx, revoke := context.WithCancel(context.Background())
	return &Credential{Key: k.Key, secret: k.Secret, ctx: ctx, revoke: revoke}
}

func newOperator(id, token string) *Credential {
	c := newCredential(SecretKey{Key: Key{ID: id, Tenant: DefaultTenant, Scopes: []Scope{Send, Consume, Read, Admin}}, Secret: token})
	c.Operator = true
	return c
}

// Context ends when the credential is revoked.
func (c *Credential) Context() context.Context { return c.ctx }

// Secret is for checking a signature.
func (c *Credential) Secret() string { return c.secret }

// Local returns the authority that anyone has on an open server.
func Local() *Credential { return newOperator(LocalID, "") }

// Registry is an in-memory copy of a Store. Look-ups never wait for the disk.
type Registry struct {
	config Config

	queueing sync.Mutex // changes queue here, so that Reload, on which a node's lease depends, waits for at most one
	changing sync.Mutex // one change at a time; held across the store's write
	commits  int        // guarded by changing
	format   int        // the one that the store states; guarded by changing

	mu       sync.RWMutex // guards the fields below, which change only under both locks
	local    *Credential  // nil unless the server is open
	operator *Credential  // nil while the server is open
	keys     map[string]*Credential
	tenants  map[string]*tenant
}

// Open reads the store and adds the seeds.
func Open(c Config) (*Registry, error) {
	r, records, err := read(c)
	if err != nil {
		return nil, err
	}
	if err := r.addSeeds(records); err != nil {
		return nil, err
	}
	switch {
	case c.RootToken != "":
		r.operator = newOperator(OperatorID, c.RootToken)
	case records[guardRecord] != nil || len(c.Seeds) > 0:
		token, _, err := c.OperatorToken()
		if err != nil {
			return nil, err
		}
		r.operator = newOperator(OperatorID, token)
	case c.Exposed:
		return nil, ErrNoCredential
	default:
		r.local = Local()
	}
	return r, nil
}

// read returns a registry of what is stored, without the seeds, and the records that it came from.
func read(c Config) (*Registry, Records, error) {
	records, err := c.Store.Load()
	if err != nil {
		return nil, nil, fmt.Errorf("load keys and tenants: %w", err)
	}
	r := &Registry{config: c, keys: map[string]*Credential{}, tenants: map[string]*tenant{}}
	r.setTenant(Tenant{Name: DefaultTenant})
	return r, records, r.load(records)
}

func (r *Registry) load(records Records) (err error) {
	if r.format, err = readFormat(records); err != nil {
		return err
	}
	for name, data := range records {
		switch id, isKey := KeyID(name); {
		case isKey:
			k, err := stored.Decode[SecretKey](data)
			if err != nil {
				return fmt.Errorf("read %s: %w", name, err)
			}
			k.Key.Suspended = records[keyRecord+id] == nil // a cluster that is part of the way through Resume has both records
			r.keys[k.Key.ID] = newCredential(k)
		case strings.HasPrefix(name, TenantRecord):
			t, err := stored.Decode[Tenant](data)
			if err != nil {
				return fmt.Errorf("read %s: %w", name, err)
			}
			r.setTenant(t)
		}
	}
	return nil
}

// addSeeds adds the keys from the settings. It stores their tenants, since a tenant's queues may outlast the setting.
func (r *Registry) addSeeds(records Records) error {
	for _, k := range r.config.Seeds {
		if r.keys[k.Key.ID] != nil {
			return fmt.Errorf("the key %s is in the settings and is also a stored key: give it another id", k.Key.ID)
		}
		if records[revocationOf(k)] != nil {
			continue
		}
		if r.tenants[k.Key.Tenant] == nil {
			if _, err := r.PutTenant(k.Key.Tenant, func(*Quota) {}); err != nil {
				return err
			}
		}
		r.keys[k.Key.ID] = newSeed(k, records)
	}
	return nil
}

func revocationOf(seed SecretKey) string {
	return fmt.Sprintf("%s%x", revokedRecord, sha256.Sum256([]byte(seed.Token())))
}

// commit stores the changes, and then calls apply to make them in memory. The caller holds r.changing.
func (r *Registry) commit(changes Records, apply func()) error {
	format := max(r.format, FormatOf(changes))
	if format > r.format {
		changes[FormatRecord] = stored.Encode(format)
	}
	if err := r.config.Store.Write(changes); err != nil {
		return fmt.Errorf("store keys and tenants: %w", err)
	}
	r.commits, r.format = r.commits+1, format
	r.mu.Lock()
	defer r.mu.Unlock()
	apply()
	return nil
}

// Anonymous returns the authority of a caller without a credential: nil unless the server is open.
func (r *Registry) Anonymous() *Credential {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.local
}

// ByID returns the key that a signature names, or nil. It proves nothing about the caller.
func (r *Registry) ByID(id string) *Credential {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.usable(id)
}

// Describe returns what a log may say of an id that a caller gave. That is nothing unless it is a key's, or could have been,
// since a caller may have put a secret in its place.
func (r *Registry) Describe(id string) Key {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if c := r.keys[id]; c != nil {
		return c.Key
	} else if idPattern.MatchString(id) {
		return Key{ID: id}
	}
	return Key{}
}

// ByToken returns the credential that a bearer token proves, or nil. The caller must check that it has not Expired.
func (r *Registry) ByToken(token string) *Credential {
	id, secret, _ := strings.Cut(token, ".")
	r.mu.RLock()
	key, operator := r.usable(id), r.operator
	r.mu.RUnlock()
	switch {
	case key != nil && sameSecret(key.secret, secret):
		return key
	case operator != nil && sameSecret(operator.secret, token):
		return operator
	}
	return nil
}
