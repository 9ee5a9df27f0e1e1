package exchange

import (
	"cmp"
	"log/slog"
	"net"
	"sync"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker/fault"
)

// maxRefusals is the most refusals that are logged between two calls of Summarize.
const maxRefusals = 50

// RefusalLog writes the audit log's lines about refused credentials. Anyone who can connect can cause those, so it limits them.
// It logs each kind of refusal once a period, so that one client that keeps retrying does not hide the others.
type RefusalLog struct {
	log *slog.Logger

	mu      sync.Mutex // guards the fields below
	logged  map[refusal]bool
	leftOut int
}

type refusal struct {
	reason    fault.Code
	key, host string
}

// NewRefusalLog returns a log whose first period has begun.
func NewRefusalLog(log *slog.Logger) *RefusalLog {
	return &RefusalLog{log: log, logged: map[refusal]bool{}}
}

// admit reports whether to log a refusal, and counts it if not.
func (l *RefusalLog) admit(r refusal) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.logged[r] || len(l.logged) >= maxRefusals {
		l.leftOut++
		return false
	}
	l.logged[r] = true
	return true
}

// Summarize ends a period, and logs how many refusals were left out of it.
func (l *RefusalLog) Summarize() {
	l.mu.Lock()
	leftOut := l.leftOut
	l.logged, l.leftOut = map[refusal]bool{}, 0
	l.mu.Unlock()
	if leftOut > 0 {
		l.log.Info("audit", "action", "omit refusals", "count", leftOut)
	}
}

// auditRefusal logs a failure if it refused a credential. The line has no text of the caller's but a key's id.
func (x *Exchange) auditRefusal(reason fault.Code) {
	switch reason {
	case UnknownKey, ExpiredKey, BadSignature, IncompleteSignature, Forbidden:
	case Unauthenticated:
		if x.Request.Header.Get("Authorization") == "" { // as from a browser before it signs in
			return
		}
	default:
		return
	}
	var key auth.Key
	if registry := x.gate.config.Auth; registry != nil {
		key = registry.Describe(x.claimedKey)
	}
	host, _, _ := net.SplitHostPort(x.Request.RemoteAddr)
	if x.gate.config.Refusals.admit(refusal{reason, key.ID, host}) {
		caller := Caller{Tenant: key.Tenant, KeyID: key.ID, KeyName: key.Name}
		x.Audit(caller, "refuse credential", cmp.Or(x.operation, "other"), slog.String("reason", string(reason)))
	}
}
