package awstest

import (
	"crypto/rand"
	"flag"
	"strings"
	"testing"

	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

// Main is the TestMain of a suite that calls StartServer.
func Main(m *testing.M) {
	// These tests mostly wait for leases and delays, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	daemontest.Main(m)
}

// Deployment is all that a suite knows of what it tests: one daemon, or anything that behaves as one.
type Deployment interface {
	URL() string // asked at every call, since a restart may change it
	Kill()
	Restart()
}

// Server is a deployment with its operator's client.
type Server struct {
	Deployment
	Operator native.Client
}

// deploy is the only place that says how a deployment is made.
var deploy = func(t *testing.T, env []string) Deployment { return daemontest.Start(t, daemontest.Options{Env: env}) }

// StartServer gives a test a deployment of its own. Settings are TIERQ_NAME=value.
func StartServer(t *testing.T, settings ...string) Server {
	t.Helper()
	token := rand.Text() + rand.Text()
	d := deploy(t, append(settings, "TIERQ_ROOT_TOKEN="+token))
	return Server{Deployment: d, Operator: native.Client{URL: d.URL, Token: token}}
}

// NewTenantName returns a name that no other test has.
func NewTenantName() string { return "t" + strings.ToLower(rand.Text()[:12]) }

// RunInTenants runs tests all at once on one server, each as the user of a tenant of its own.
func RunInTenants[User any](t *testing.T, newTenant func(*testing.T, Server) User, tests map[string]func(*testing.T, User)) {
	t.Parallel()
	s := StartServer(t)
	for name, run := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, newTenant(t, s))
		})
	}
}
