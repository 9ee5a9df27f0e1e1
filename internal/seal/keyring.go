// Package seal encrypts what tierq stores. docs/internals/formats/keyring.md describes the keys and the bytes.
//
// Data keys encrypt the data. They are kept in a keyring, which is itself encrypted to a master key. So a rotation replaces
// the master key and adds a data key, and rewrites no data.
//
// Invariant: a data key is durable before it encrypts anything, and never leaves the keyring.
package seal

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"filippo.io/age"
)

// ErrKey means that data is intact as far as anyone can tell, but that its key is not at hand. It is never damage.
var ErrKey = errors.New("the encryption key is missing or wrong")

// Format is the newest format of the keyring that this release reads.
const Format = 1

// heading is the first line of a keyring. The age command reads it as a comment.
const heading = "# tierq keyring %d\n"

// Stored is what a Store keeps. It is zero until something is encrypted.
type Stored struct {
	Keyring []byte // an age file
	Masters string // the master key, if tierq made it; one that the operator supplies is never stored
}

// A Store keeps the keyring of one server or one cluster.
type Store interface {
	Load(ctx context.Context) (Stored, error)
	// Swap durably replaces old with next. It reports false, and changes nothing, if another node has replaced old already.
	Swap(ctx context.Context, old, next Stored) (bool, error)
}

// Keyring holds the data keys. It is safe for concurrent use. A nil Keyring has no keys, and can get none.
type Keyring struct {
	store    Store
	supplied []age.Identity
	changing sync.Mutex
	loading  sync.Mutex
	current  atomic.Pointer[contents]
}

// contents is a keyring as it was last read. It never changes.
type contents struct {
	stored  Stored
	keys    []dataKey // the newest, which encrypts, is first
	isStale bool      // the first master key does not open it
}

// Open reads the keyring in a store, if it has one, and writes nothing. masterKeys is the operator's keys, or empty to have
// tierq make one. The first encrypts the keyring, and the others only open one that has not been rotated yet.
func Open(ctx context.Context, store Store, masterKeys string) (k *Keyring, err error) {
	k = &Keyring{store: store}
	if k.supplied, err = parseKeys(masterKeys); err != nil {
		return nil, fmt.Errorf("encryption-key: %w", err)
	}
	return k, k.Reload(ctx)
}

// NewKey returns the text of a new master key.
func NewKey() string { return newIdentity().String() }

func newIdentity() *age.X25519Identity {
	//nolint:staticcheck // Every age command reads these keys. No public key is ever stored, so a quantum computer has none to break.
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		panic(err) // it fails only if crypto/rand does, which never returns an error
	}
	return identity
}

// CheckMasterKeys refuses a text that Open would not take for master keys.
func CheckMasterKeys(text string) error {
	_, err := parseKeys(text)
	return err
}

// parseKeys reads age identities, as the age command's key files hold them. Its errors never quote a key.
func parseKeys(text string) (keys []age.Identity, err error) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line, _, _ = strings.Cut(line, "#")
		for _, word := range strings.Fields(strings.ReplaceAll(line, ",", " ")) {
			key, err := age.ParseIdentities(strings.NewReader(strings.ToUpper(word)))
			if err != nil {
				return nil, fmt.Errorf("key %d is not a whole one that starts with AGE-SECRET-KEY-, as age-keygen prints it", len(keys)+1)
			}
			keys = append(keys, key...)
		}
	}
	if len(keys) == 0 && text != "" {
		return nil, errors.New("it holds no key")
	}
	return keys, nil
}

func (k *Keyring) keys() []dataKey {
	if k == nil {
		return nil
	}
	return k.current.Load().keys
}

// InUse reports whether there is a data key, which is so once anything has asked for encryption.
func (k *Keyring) InUse() bool { return len(k.keys()) > 0 }

// NeedsRotation reports whether the keyring is still encrypted to an earlier master key than the first.
func (k *Keyring) NeedsRotation() bool { return k.InUse() && k.current.Load().isStale }

// Reload reads the keyring again, since another node may have changed it.
// It does not wait for a change that is under way, whose Store may itself be waiting for a reload.
func (k *Keyring) Reload(ctx context.Context) error {
	k.loading.Lock()
	defer k.loading.Unlock()
	stored, err := k.store.Load(ctx)
	if err != nil {
		return fmt.Errorf("read the keyring: %w", err)
	}
	read, err := k.unwrap(stored)
	if err != nil {
		return err
	}
	if was := k.current.Load(); was != nil && len(read.keys) < len(was.keys) {
		return fmt.Errorf("%w: the stored keyring has lost data keys while the server ran: put it back", ErrKey)
	}
	k.current.Store(read)
	return nil
}

func (k *Keyring) unwrap(stored Stored) (*contents, error) {
	if stored.Keyring == nil {
		return &contents{stored: stored}, nil
	}
	made, err := parseKeys(stored.Masters)
	if err != nil {
		return nil, fmt.Errorf("%w: the stored master key: %w", ErrKey, err)
	}
	for i, master := range slices.Concat(k.supplied, made) {
		plain, err := age.Decrypt(bytes.NewReader(stored.Keyring), master)
		if errors.Is(err, age.ErrIncorrectIdentity) {
			continue
		}
		var keys []dataKey
		if err == nil {
			keys, err = readKeys(plain)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: the keyring cannot be read: %w", ErrKey, err)
		}
		return &contents{stored: stored, keys: keys, isStale: i > 0 || len(k.supplied) > 0 && len(made) > 0}, nil
	}
	return nil, fmt.Errorf("%w: no master key opens the keyring. Set encryption-key to the key that the server last had, "+
		"or put back its file %s. Nothing has been changed", ErrKey, MasterKeyName)
}

func readKeys(plain io.Reader) (keys []dataKey, err error) {
	text, err := io.ReadAll(plain)
	if err != nil {
		return nil, err
	}
	var format int
	if _, err := fmt.Sscanf(string(text), heading, &format); err != nil {
		return nil, errors.New("it is not tierq's")
	}
	if format > Format {
		return nil, fmt.Errorf("its format, %d, is that of a newer release of tierq: upgrade to read it", format)
	}
	identities, err := parseKeys(string(text))
	for _, identity := range identities {
		if key, ok := identity.(*age.X25519Identity); ok {
			keys = append(keys, newDataKey(key))
		}
	}
	return keys, err
}

// Status describes a keyring, and holds no secret.
type Status struct {
	DataKeys      int
	IsSupplied    bool // the operator supplies the master key
	NeedsRotation bool
}

// Status describes the keyring as it was last read.
func (k *Keyring) Status() Status {
	c := k.current.Load()
	return Status{DataKeys: len(c.keys), IsSupplied: len(k.supplied) > 0 && c.stored.Masters == "", NeedsRotation: k.NeedsRotation()}
}

// Stored returns the keyring as its Store has it, which opens all that was sealed before the call.
func (k *Keyring) Stored() Stored {
	if k == nil {
		return Stored{}
	}
	return k.current.Load().stored
}

// MasterIDs names the operator's master keys, in their order, without giving them away.
func (k *Keyring) MasterIDs() (ids []string) {
	for _, master := range k.supplied {
		ids = append(ids, hex.EncodeToString(derive(fmt.Append(nil, master), []byte("tierq master id"))[:8]))
	}
	return ids
}

// Ensure makes the first data key, unless there is one. It must have returned nil before anything calls Seal.
func (k *Keyring) Ensure(ctx context.Context) error {
	if k.InUse() {
		return nil
	}
	return k.change(ctx, func(keys []dataKey) []dataKey {
		if len(keys) > 0 {
			return keys
		}
		return withNewKey(keys)
	})
}

// Rotate adds a data key, which encrypts from now on, and encrypts the keyring to the operator's first master key or to a new one.
func (k *Keyring) Rotate(ctx context.Context) error { return k.change(ctx, withNewKey) }

// Adopt adds the data keys of another keyring, so that what they have encrypted can be read here. They encrypt nothing more.
func (k *Keyring) Adopt(ctx context.Context, other *Keyring) error {
	if !other.InUse() {
		return nil
	}
	if err := k.Ensure(ctx); err != nil {
		return err
	}
	return k.change(ctx, func(keys []dataKey) []dataKey {
		return slices.Concat(keys, slices.DeleteFunc(slices.Clone(other.keys()), func(theirs dataKey) bool {
			return slices.ContainsFunc(keys, func(ours dataKey) bool { return bytes.Equal(ours.secret, theirs.secret) })
		}))
	})
}

func withNewKey(keys []dataKey) []dataKey {
	return slices.Concat([]dataKey{newDataKey(newIdentity())}, keys)
}

// change stores the data keys that grow returns, if they are more than it was given.
func (k *Keyring) change(ctx context.Context, grow func([]dataKey) []dataKey) error {
	if k == nil {
		return fmt.Errorf("%w: there is no place for a keyring", ErrKey)
	}
	k.changing.Lock()
	defer k.changing.Unlock()
	for swapped := false; !swapped; {
		if err := k.Reload(ctx); err != nil {
			return err
		}
		was := k.current.Load()
		keys := grow(was.keys)
		if len(keys) == len(was.keys) {
			return nil
		}
		next, err := k.wrap(keys)
		if err == nil {
			swapped, err = k.store.Swap(ctx, was.stored, next)
		}
		if err != nil {
			return fmt.Errorf("store the keyring: %w", err)
		}
	}
	return k.Reload(context.WithoutCancel(ctx))
}

func (k *Keyring) wrap(keys []dataKey) (next Stored, err error) {
	masters := k.supplied
	if len(masters) == 0 {
		made := newIdentity()
		masters, next.Masters = []age.Identity{made}, made.String()+"\n"
	}
	text := fmt.Appendf(nil, heading, Format)
	for _, key := range keys {
		text = fmt.Appendln(text, key.identity)
	}
	wrapped, err := age.EncryptReader(bytes.NewReader(text), recipientOf(masters[0]))
	if err == nil {
		next.Keyring, err = io.ReadAll(wrapped)
	}
	return next, err
}

func recipientOf(master age.Identity) age.Recipient {
	if key, ok := master.(*age.HybridIdentity); ok {
		return key.Recipient()
	}
	return master.(*age.X25519Identity).Recipient()
}

// find returns the first data key that matches. If none does, it first looks for keys that another node has added.
func (k *Keyring) find(matches func(dataKey) bool) (dataKey, error) {
	const timeout = 5 * time.Second
	var err error
	keys := k.keys()
	i := slices.IndexFunc(keys, matches)
	if i < 0 && k != nil {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		err = k.Reload(ctx)
		keys = k.keys()
		i = slices.IndexFunc(keys, matches)
	}
	if i < 0 {
		return dataKey{}, fmt.Errorf("%w: %w", ErrKey, cmp.Or(err, errNoDataKey))
	}
	return keys[i], nil
}

var errNoDataKey = errors.New("the keyring lacks the data key. Put back the latest " + KeyringName + " file; nothing has been changed")
