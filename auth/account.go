package auth

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
)

var accountPattern = regexp.MustCompile(`^[0-9]{12}$`)

// IsAccount reports whether text has the form of an AWS account number.
func IsAccount(text string) bool { return accountPattern.MatchString(text) }

// AccountNumber is the tenant as an AWS account. It only labels URLs and ARNs, and grants nothing.
func (t Tenant) AccountNumber() string {
	switch {
	case t.Account != "":
		return t.Account
	case t.Name == DefaultTenant:
		return "000000000000"
	}
	sum := sha256.Sum256([]byte(t.Name))
	return fmt.Sprint(1e11 + binary.BigEndian.Uint64(sum[:])%9e11)
}

// AccountOf is the AccountNumber of the named tenant.
func (r *Registry) AccountOf(name string) string {
	if t := r.find(name); t != nil {
		return t.account
	}
	return Tenant{Name: name}.AccountNumber()
}

// OtherOwner names a tenant that has the account number and is not the one given, or returns "".
func (r *Registry) OtherOwner(account, except string) string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for name, t := range r.tenants {
		if t.account == account && name != except {
			return name
		}
	}
	return ""
}

// checkAccount refuses a tenant whose account number is malformed or taken.
func (r *Registry) checkAccount(t Tenant) error {
	account := t.AccountNumber()
	if !IsAccount(account) {
		return refuse(ErrInvalid, "an account number is 12 digits, not %.40q", account)
	}
	if owner := r.OtherOwner(account, t.Name); owner != "" {
		return refuse(ErrConflict, "the account number %s belongs to the tenant %s: give one of the two another", account, owner)
	}
	return nil
}

// CheckAccounts refuses records, such as those of two servers put together, in which two tenants have one account number.
func CheckAccounts(records Records) error {
	r := &Registry{keys: map[string]*Credential{}, tenants: map[string]*tenant{}}
	r.setTenant(Tenant{Name: DefaultTenant})
	err := r.load(records)
	for _, t := range r.Tenants() {
		err = cmp.Or(err, r.checkAccount(t))
	}
	return err
}
