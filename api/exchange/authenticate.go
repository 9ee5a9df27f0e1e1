package exchange

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tierq/tierq/api/sigv4"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
)

// ErrOperatorOnly refuses a caller that is not the operator.
var ErrOperatorOnly = fault.New(Forbidden, "only the operator may do this")

var (
	errNoCredential = fault.New(Unauthenticated, `this server needs a credential: send "Authorization: Bearer TOKEN", or sign an SQS or SNS request with a key`)
	errUnknownKey   = fault.New(UnknownKey, "the token or key is wrong, or has been revoked, or is suspended after a restore")
	errRevoked      = fault.New(UnknownKey, "the caller's access was revoked during the request, which may or may not have taken effect")

	errExpiredMeanwhile = fault.New(ExpiredKey, "the key expired during the request, which may or may not have taken effect")
)

// localUser is the credential of every caller at a gate that has no auth.Registry.
var localUser = auth.Local()

// Open reports whether requests need no credential. Once it has returned false, it always does.
func (g *Gate) Open() bool { return g.anonymous() != nil }

func (g *Gate) anonymous() *auth.Credential {
	if g.config.Auth == nil {
		return localUser
	}
	return g.config.Auth.Anonymous()
}

// identify finds the request's credential. If it also returns a signature, the caller must still verify that.
func (x *Exchange) identify() (*auth.Credential, *sigv4.Signature, error) {
	if x.gate.config.CheckMembership != nil {
		if err := x.gate.config.CheckMembership(); err != nil {
			return nil, nil, err
		}
	}
	if local := x.gate.anonymous(); local != nil {
		return local, nil, nil
	}
	if scheme, token, _ := strings.Cut(x.Request.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(token)
		x.claimedKey, _, _ = strings.Cut(token, ".")
		if credential := x.gate.config.Auth.ByToken(token); credential != nil {
			return credential, nil, nil
		}
		return nil, nil, errUnknownKey
	}
	signature, err := sigv4.Parse(x.Request)
	if errors.Is(err, sigv4.ErrUnsigned) {
		return nil, nil, errNoCredential
	} else if err != nil {
		return nil, nil, fault.New(IncompleteSignature, "%v", err)
	}
	x.claimedKey = signature.KeyID
	if credential := x.gate.config.Auth.ByID(signature.KeyID); credential != nil {
		return credential, signature, nil
	}
	return nil, nil, errUnknownKey
}

// CheckCredential refuses a request that has no valid token or key id. It needs no body, so a stranger's body is never read.
func (x *Exchange) CheckCredential() error {
	_, _, err := x.identify()
	return err
}

// Authenticate identifies the caller by a bearer token, or by an AWS signature that covers the body.
// It counts the request against the tenant's rate limit.
func (x *Exchange) Authenticate(body []byte) (Caller, error) {
	credential, signature, err := x.identify()
	if err != nil {
		return Caller{}, err
	}
	if signature != nil {
		if err := signature.Verify(x.Request, body, credential.Secret(), time.Now()); err != nil {
			return Caller{}, fault.New(BadSignature, "%v", err)
		}
	}
	return x.admit(credential)
}

// AuthenticateBearer is Authenticate for routes that take no signature, and so need no body.
func (x *Exchange) AuthenticateBearer() (Caller, error) {
	credential, err := x.identifyBearer()
	if err != nil {
		return Caller{}, err
	}
	return x.admit(credential)
}

// CheckBearer checks the token as AuthenticateBearer does, but counts nothing against the tenant's rate.
func (x *Exchange) CheckBearer() error {
	credential, err := x.identifyBearer()
	if err != nil {
		return err
	}
	return checkExpiry(&credential.Key, time.Now())
}

func (x *Exchange) identifyBearer() (*auth.Credential, error) {
	credential, signature, err := x.identify()
	if signature != nil || fault.CodeOf(err) == IncompleteSignature {
		return nil, fault.New(Unauthenticated, `this route takes only "Authorization: Bearer TOKEN"`)
	}
	return credential, err
}

func (x *Exchange) admit(credential *auth.Credential) (Caller, error) {
	now := time.Now()
	if err := checkExpiry(&credential.Key, now); err != nil {
		return Caller{}, err
	}
	credential.NoteUse(now)
	c := Caller{Tenant: credential.Tenant, KeyID: credential.ID, Prefix: credential.Prefix, Scopes: credential.Scopes, Operator: credential.Operator}
	c.KeyName, c.ExpiresAt = credential.Name, credential.ExpiresAt
	if named := x.Request.Header.Get(wire.TenantHeader); named != "" && named != c.Tenant {
		if !c.Operator || x.gate.config.Auth == nil {
			return Caller{}, fault.New(Forbidden, "only the operator may name another tenant in %s", wire.TenantHeader)
		}
		if _, err := x.gate.config.Auth.Tenant(named); err != nil {
			return Caller{}, err
		}
		c.Tenant = named
	}
	// The operator is exempt, because a rate limit could otherwise keep the operator from raising that limit.
	if x.gate.config.Auth != nil && c.KeyID != auth.OperatorID {
		if err := x.countRequest(c, now); err != nil {
			return Caller{}, err
		}
	}
	c.Account = x.gate.accountOf(c.Tenant)
	x.bind(credential.Context())
	x.endAtExpiry(&credential.Key, now)
	return c, nil
}

func (x *Exchange) countRequest(c Caller, now time.Time) error {
	// The local user of a server without credentials must also be able to raise the limit.
	if c.Operator && strings.HasPrefix(x.Request.URL.Path, "/v1/tenants") {
		return nil
	}
	if x.Request.URL.Path == wire.HealthPath { // it is cheap, and is wanted most when calls are being refused
		return nil
	}
	if wait := x.gate.config.Auth.Admit(c.Tenant, now); wait > 0 {
		detail := fmt.Sprintf("the tenant %s is over its quota of requests a second", c.Tenant)
		return &fault.Error{Code: fault.OverQuota, Detail: detail, RetryAfter: wait, Quota: "tenant_requests"}
	}
	return nil
}

// bind makes the exchange's context end with the caller's key and with the request. It is a direct child of the key's
// context, so that it has already ended by the time that a revocation returns.
func (x *Exchange) bind(keyCtx context.Context) {
	x.unbind()
	ctx, cancel := context.WithCancel(keyCtx)
	stop := context.AfterFunc(x.Request.Context(), cancel)
	x.ctx, x.keyCtx = ctx, keyCtx
	x.unbind = func() {
		stop()
		cancel()
	}
}

func (x *Exchange) revoked() bool { return x.keyCtx != nil && x.keyCtx.Err() != nil }
