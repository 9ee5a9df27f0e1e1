package sqs

import (
	"testing"

	"github.com/tierq/tierq/test/awstest"
	"github.com/tierq/tierq/test/native"
)

func TestMain(m *testing.M) { awstest.Main(m) }

// server makes the users of this suite.
type server struct{ awstest.Server }

func startServer(t *testing.T, settings ...string) server {
	t.Helper()
	return server{awstest.StartServer(t, settings...)}
}

// newTenant returns a user with every scope in a tenant of its own.
func (s server) newTenant(t *testing.T) user {
	t.Helper()
	return s.newUser(t, awstest.NewTenantName(), "", "admin")
}

func (s server) newUser(t *testing.T, tenant, prefix string, scopes ...string) user {
	t.Helper()
	u := user{t: t, server: s, tenant: tenant, key: awstest.NewKey(t, s.Operator, tenant, prefix, scopes...)}
	u.native = native.Client{URL: s.URL, Token: u.key.Token}
	return u.through(s.URL)
}
