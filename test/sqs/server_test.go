package sqs

import (
	"crypto/rand"
	"flag"
	"strings"
	"testing"

	"github.com/tierq/tierq/test/awstest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for leases and delays, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	daemontest.Main(m)
}

// deployment is all that the suite knows of what it tests: one daemon, or anything that behaves as one.
type deployment interface {
	URL() string // asked at every call, since a restart may change it
	Kill()
	Restart()
}

// server is a deployment with its operator's client.
type server struct {
	deployment
	operator native.Client
}

// deploy is the only place that says how a deployment is made.
var deploy = func(t *testing.T, env []string) deployment { return daemontest.Start(t, daemontest.Options{Env: env}) }

// startServer gives a test a deployment of its own. Settings are TIERQ_NAME=value.
func startServer(t *testing.T, settings ...string) server {
	t.Helper()
	token := rand.Text() + rand.Text()
	d := deploy(t, append(settings, "TIERQ_ROOT_TOKEN="+token))
	return server{deployment: d, operator: native.Client{URL: d.URL, Token: token}}
}

// newTenant returns a user with every scope in a tenant of its own.
func (s server) newTenant(t *testing.T) user {
	t.Helper()
	return s.newUser(t, "t"+strings.ToLower(rand.Text()[:12]), "", "admin")
}

func (s server) newUser(t *testing.T, tenant, prefix string, scopes ...string) user {
	t.Helper()
	u := user{t: t, server: s, tenant: tenant, key: awstest.NewKey(t, s.operator, tenant, prefix, scopes...)}
	u.native = native.Client{URL: s.URL, Token: u.key.Token}
	return u.through(s.URL)
}
