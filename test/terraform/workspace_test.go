package terraform

import (
	"crypto/rand"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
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
	key    awstest.Key
	native native.Client // has the same key as the provider
}

// newWorkspace prepares the configuration in testdata/NAME. Settings are the server's, as TIERQ_NAME=value.
func newWorkspace(t *testing.T, name string, settings ...string) workspace {
	t.Helper()
	token := rand.Text() + rand.Text()
	server := daemontest.Start(t, daemontest.Options{Env: append(settings, "TIERQ_ROOT_TOKEN="+token)})
	w := workspace{t: t, dir: t.TempDir()}
	w.key = awstest.NewKey(t, native.Client{URL: server.URL, Token: token}, "shop", "", "admin")
	w.native = native.Client{URL: server.URL, Token: w.key.Token}

	require.NoError(t, os.CopyFS(w.dir, os.DirFS(filepath.Join("testdata", name))))
	provider, err := os.ReadFile("testdata/provider.tf")
	require.NoError(t, err)
	w.write("provider.tf", string(provider))
	// An override needs no "tofu init", and spares each command a checksum of the provider, which has over a gigabyte.
	plugin := filepath.Dir(installed(t, "aws-provider/plugins/*/hashicorp/aws/*/*/terraform-provider-aws*"))
	w.write("tofurc", fmt.Sprintf("provider_installation {\n  dev_overrides {\n    \"hashicorp/aws\" = %q\n  }\n}\n", plugin))

	// Go's HTTP client sends every request to the proxy, except those for loopback.
	proxy := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		t.Errorf("OpenTofu tried to reach %s", r.Host)
		reply.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	w.env = []string{
		"TF_CLI_CONFIG_FILE=" + filepath.Join(w.dir, "tofurc"), "TF_VAR_tierq_url=" + server.URL(),
		"TF_CLI_ARGS=-no-color", "TF_INPUT=0", "HTTP_PROXY=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL,
		"GOGC=400", // most of the processor time goes to the provider's schema, which each command loads
	}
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

func (w workspace) write(name, text string) {
	w.t.Helper()
	require.NoError(w.t, os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o600))
}

// tofu runs a command of OpenTofu that must succeed.
func (w workspace) tofu(args ...string) {
	w.t.Helper()
	cmd := awstest.Command(w.t, w.native.URL(), w.key, installed(w.t, "opentofu/bin/tofu"), args...)
	cmd.Dir, cmd.Env = w.dir, append(cmd.Env, w.env...)
	awstest.Succeed(w.t, cmd)
}

// apply applies the configuration, and requires that a plan then finds nothing to change.
func (w workspace) apply() {
	w.t.Helper()
	w.tofu("apply", "-auto-approve")
	w.tofu("plan", "-detailed-exitcode")
}
