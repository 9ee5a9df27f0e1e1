package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tierq/tierq/message"
)

// Scope is a kind of access.
type Scope string

// The scopes.
const (
	Send    Scope = "send"
	Consume Scope = "consume"
	Metrics Scope = "metrics"
	Read    Scope = "read"
	Admin   Scope = "admin"

	// ServerMetrics lets a scrape see all tenants and the server itself, so that Prometheus need not hold the operator's token.
	// Only the operator grants it.
	ServerMetrics Scope = "server-metrics"
)

var allScopes = []Scope{Send, Consume, Metrics, Read, Admin, ServerMetrics}

const scopeNames = "send, consume, metrics, read, admin or server-metrics"

// Grants reports whether the scopes allow what needs the given one.
func Grants(scopes []Scope, needed Scope) bool {
	return slices.ContainsFunc(scopes, func(s Scope) bool { return s == needed || slices.Contains(implied[s], needed) })
}

var implied = map[Scope][]Scope{Admin: {Send, Consume, Metrics, Read}, Read: {Metrics}, ServerMetrics: {Metrics}}

// ParseScopes takes names in any case and order, and returns each scope once.
func ParseScopes(names []string) ([]Scope, error) {
	given := map[Scope]bool{}
	for _, name := range names {
		scope := Scope(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains(allScopes, scope) {
			return nil, refuse(ErrInvalid, "%.20q is not a scope: use %s", name, scopeNames)
		}
		given[scope] = true
	}
	if len(given) == 0 {
		return nil, refuse(ErrInvalid, "a key needs at least one scope: %s", scopeNames)
	}
	return slices.DeleteFunc(slices.Clone(allScopes), func(s Scope) bool { return !given[s] }), nil
}

// Key describes a key without its secret, so it is safe to list and to log.
type Key struct {
	ID        string       `cbor:"1,keyasint"`
	Tenant    string       `cbor:"2,keyasint"`
	Scopes    []Scope      `cbor:"3,keyasint"`
	Prefix    string       `cbor:"4,keyasint,omitempty"` // of the queues that it may use
	CreatedAt message.Time `cbor:"5,keyasint"`
	CreatedBy string       `cbor:"6,keyasint"`           // a key's id, OperatorID, LocalID or SettingsID
	Name      string       `cbor:"7,keyasint,omitempty"` // for people; keys may share one
	ExpiresAt message.Time `cbor:"8,keyasint,omitempty"` // zero: never
	Suspended bool         `cbor:"-"`                    // see Suspend
}

// These take the place of a key's id for the operator, for callers of an open server, and as the creator of a seed.
const (
	OperatorID = "operator"
	LocalID    = "local"
	SettingsID = "settings"
)

// SecretKey is a key with its secret. The secret is kept as it is, because checking
// a SigV4 signature takes the same secret as making one.
type SecretKey struct {
	Key    Key    `cbor:"1,keyasint"`
	Secret string `cbor:"2,keyasint"`
}

// Token is the key as a bearer token.
func (k SecretKey) Token() string { return k.Key.ID + "." + k.Secret }

// String leaves the secret out.
func (k SecretKey) String() string { return k.Key.ID }

// NewSecret returns 200 random bits, as 40 characters.
func NewSecret() string { return (rand.Text() + rand.Text())[:40] }

// newID has the length and alphabet of an AWS access key id, which some tools check.
func newID() string { return "TQ" + rand.Text()[:18] }

// sameSecret compares in constant time. It hashes first, so that the time does not reveal the length either.
func sameSecret(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

var (
	idPattern     = regexp.MustCompile(`^TQ[A-Z2-7]{18}$`) // what newID gives
	namePattern   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	prefixPattern = regexp.MustCompile(`^[A-Za-z0-9_.-]{0,80}$`)
	secretPattern = regexp.MustCompile(`^[!-~]{1,512}$`)
)

const nameRule = "1 to 64 letters, digits, _ and -, starting with a letter or a digit"

func checkTenant(name string) error {
	if !namePattern.MatchString(name) {
		return refuse(ErrInvalid, "%.80q is not a tenant's name, which is %s", name, nameRule)
	}
	return nil
}

// maxKeyName is the most bytes in a key's name.
const maxKeyName = 100

func checkKeyName(name string) error {
	if len(name) > maxKeyName || !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return refuse(ErrInvalid, "a key's name is at most %d bytes of printable text, on one line", maxKeyName)
	}
	return nil
}

// checkReach refuses a key that would see more than its creator may give, or than its prefix suggests.
func (k Key) checkReach() error {
	switch {
	case !slices.Contains(k.Scopes, ServerMetrics):
		return nil
	case !slices.Contains([]string{OperatorID, LocalID, SettingsID}, k.CreatedBy):
		return refuse(ErrInvalid, "only the operator may give a key the scope %s", ServerMetrics)
	case k.Prefix != "":
		return refuse(ErrInvalid, "a key with the scope %s sees every queue's figures, so it takes no prefix", ServerMetrics)
	}
	return nil
}

func checkPrefix(prefix string) error {
	if !prefixPattern.MatchString(prefix) {
		return refuse(ErrInvalid, "the prefix %.100q is not the start of a queue's name; it takes no wildcard", prefix)
	}
	return nil
}

// CheckSecret refuses a secret that cannot be sent in an HTTP header. Its error does not quote the secret.
func CheckSecret(secret string) error {
	if !secretPattern.MatchString(secret) {
		return errors.New("a secret is 1 to 512 ASCII characters, without spaces")
	}
	return nil
}

// ParseSeeds reads keys written as TENANT:ID:SECRET:SCOPE,SCOPE[:PREFIX], with white space or
// semicolons between them. Its errors quote nothing, since a secret may be in the wrong place.
func ParseSeeds(text string) (seeds []SecretKey, err error) {
	for i, entry := range strings.Fields(strings.ReplaceAll(text, ";", " ")) {
		seed, err := parseSeed(entry)
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", i+1, err)
		}
		if slices.ContainsFunc(seeds, func(k SecretKey) bool { return k.Key.ID == seed.Key.ID }) {
			return nil, fmt.Errorf("key %d has the id of an earlier one", i+1)
		}
		seeds = append(seeds, seed)
	}
	return seeds, nil
}

func parseSeed(entry string) (SecretKey, error) {
	parts := strings.Split(entry, ":")
	if len(parts) == 4 {
		parts = append(parts, "")
	}
	if len(parts) != 5 {
		return SecretKey{}, errors.New("write TENANT:ID:SECRET:SCOPE,SCOPE with an optional :PREFIX, and no spaces")
	}
	scopes, err := ParseScopes(strings.Split(parts[3], ","))
	key := Key{Tenant: parts[0], ID: parts[1], Scopes: scopes, Prefix: parts[4], CreatedBy: SettingsID}
	switch {
	case err != nil:
		return SecretKey{}, errors.New("each of its scopes must be " + scopeNames)
	case checkTenant(key.Tenant) != nil || !namePattern.MatchString(key.ID):
		return SecretKey{}, errors.New("its tenant and its id must each be " + nameRule)
	case slices.Contains([]string{OperatorID, LocalID, SettingsID}, key.ID):
		return SecretKey{}, errors.New("the ids operator, local and settings are reserved")
	case key.checkReach() != nil:
		return SecretKey{}, key.checkReach()
	case checkPrefix(key.Prefix) != nil:
		return SecretKey{}, errors.New("its prefix must be the start of a queue's name, without a wildcard")
	}
	return SecretKey{Key: key, Secret: parts[2]}, CheckSecret(parts[2])
}
