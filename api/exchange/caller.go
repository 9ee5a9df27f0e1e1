package exchange

import (
	"slices"

	"github.com/tierq/tierq/broker"
)

// Scope is a kind of access. Every route declares the one it needs.
type Scope string

// The scopes.
const (
	Send    Scope = "send"
	Consume Scope = "consume"
	Read    Scope = "read"
	Admin   Scope = "admin"
)

// Caller is who made a request.
type Caller struct {
	Tenant string
	Scopes []Scope
}

// localCaller is anyone whom the local-only guard lets in.
var localCaller = Caller{Tenant: broker.DefaultTenant, Scopes: []Scope{Send, Consume, Read, Admin}}

// Authorize returns the caller if it has the scope. No handler learns a tenant in any other way.
func (x *Exchange) Authorize(scope Scope) (Caller, error) {
	if !slices.Contains(localCaller.Scopes, scope) {
		return Caller{}, Errorf(Forbidden, "this request needs the scope %q", scope)
	}
	return localCaller, nil
}
