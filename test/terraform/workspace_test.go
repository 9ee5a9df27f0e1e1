package terraform

import (
	"bufio"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/awstest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

func TestMain(m *testing.M) {
	// The provider spends most of its time waiting for changes to spread, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	daemontest.Main(m)
}

// workspace is a copy of a configuration, with its state and a server of its own.
type workspace struct {
	t      *testing.T
	dir    string
	env    []string
	native native.Client
}

// newWorkspace prepares the configuration in testdata/NAME. Settings are the server's, as TIERQ_NAME=value.
func newWorkspace(t *testing.T, name string, settings ...string) workspace {
	t.Helper()
	server := daemontest.Start(t, daemontest.Options{Env: settings})
	w := workspace{t: t, dir: t.TempDir(), native: native.Client{URL: server.URL}}

	require.NoError(t, os.CopyFS(w.dir, os.DirFS(filepath.Join("testdata", name))))
	provider, err := os.ReadFile("testdata/provider.tf")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(w.dir, "provider.tf"), provider, 0o600)) //nolint:gosec // the test's own folder

	// Go's HTTP client sends every request to the proxy, except those for loopback.
	proxy := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		t.Errorf("OpenTofu tried to reach %s", r.Host)
		reply.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	w.env = []string{
		"TMPDIR=" + w.dir, "TF_VAR_tierq_url=" + server.URL(),
		"TF_CLI_ARGS=-no-color", "TF_INPUT=0", "HTTP_PROXY=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL,
		"GOGC=400", // most of the processor time goes to the provider's schema, which each command loads
	}
	w.env = append(w.env, w.startProvider())
	return w
}

// installed returns the absolute path of the file in .tools that matches a pattern.
func installed(t *testing.T, pattern string) string {
	t.Helper()
	pattern, err := filepath.Abs(filepath.Join("../../.tools", pattern))
	require.NoError(t, err)
	found, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.Len(t, found, 1, `%s: "scripts/setup test" installs OpenTofu and the AWS provider`, pattern)
	return found[0]
}

// command prepares a program from .tools.
func (w workspace) command(pattern string, args ...string) *exec.Cmd {
	w.t.Helper()
	cmd := awstest.Command(w.t, w.native.URL(), awstest.Key{ID: "any", Secret: "any"}, installed(w.t, pattern), args...)
	cmd.Dir, cmd.Env = w.dir, append(cmd.Env, w.env...)
	return cmd
}

// startProvider runs the provider until the test ends, and returns the variable that leads OpenTofu to it. OpenTofu would
// otherwise start it several times in each command, for seconds each time, and need a registry or a mirror to find it.
func (w workspace) startProvider() string {
	w.t.Helper()
	limited := w.command("aws-provider/plugins/*/hashicorp/aws/6.33.0/*/terraform-provider-aws*")
	provider := exec.CommandContext(w.t.Context(), limited.Path, "-debug") // without the time limit of one command
	provider.Env = slices.Concat(limited.Env, []string{"TF_LOG_SDK=off", "TF_LOG_PROVIDER=off"})
	stdout, err := provider.StdoutPipe()
	require.NoError(w.t, err)
	require.NoError(w.t, provider.Start())
	w.t.Cleanup(func() { _ = provider.Wait() }) // the end of the context kills it
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if variable := strings.TrimSpace(lines.Text()); strings.HasPrefix(variable, "TF_REATTACH_PROVIDERS=") {
			return strings.NewReplacer("'", "", "registry.terraform.io/", "").Replace(variable)
		}
	}
	require.FailNow(w.t, "the provider ended without printing its address")
	return ""
}

// tofu runs a command of OpenTofu that must succeed.
func (w workspace) tofu(args ...string) {
	w.t.Helper()
	awstest.Succeed(w.t, w.command("opentofu/bin/tofu", args...))
}

// apply applies the configuration, and requires that a plan then finds nothing to change.
func (w workspace) apply() {
	w.t.Helper()
	w.tofu("apply", "-auto-approve", "-parallelism=20")
	w.tofu("plan", "-detailed-exitcode")
}

// destroy skips the refresh, which the plan after the apply has just tested.
func (w workspace) destroy() {
	w.t.Helper()
	w.tofu("destroy", "-auto-approve", "-parallelism=20", "-refresh=false")
}
