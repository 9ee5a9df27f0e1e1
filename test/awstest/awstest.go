// Package awstest runs programs that were written for AWS against a server that a test started.
//
// Invariant: such a program inherits nothing, so it knows of no other endpoint, proxy, profile or credential.
package awstest

import (
	"context"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

// Region is the region that clients sign for.
const Region = "us-east-1"

// Key is a credential as the server issues it.
type Key struct {
	ID     string `json:"id"`
	Secret string `json:"secret"`
	Token  string `json:"token"`
}

// NewKey has the operator issue a key for the names in a tenant that start with prefix.
func NewKey(t *testing.T, operator native.Client, tenant, prefix string, scopes ...string) (key Key) {
	t.Helper()
	request := native.Fields{"tenant": tenant, "scopes": scopes, "prefix": prefix}
	require.NoError(t, operator.Call(t.Context(), http.MethodPost, "/v1/keys", request, &key))
	return key
}

// Command prepares a program that calls the server at url with the key. The caller must also tell the program to use
// TIERQ_URL, since older SDKs ignore AWS_ENDPOINT_URL.
func Command(t *testing.T, url string, key Key, program string, args ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*daemontest.Timeout)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	require.NoError(t, cmd.Err, `"scripts/setup test" installs the clients`)
	cmd.Env = []string{
		"PATH=/usr/bin:/bin", "HOME=" + t.TempDir(), "LANG=C.UTF-8", "PYTHONDONTWRITEBYTECODE=1",
		"AWS_ACCESS_KEY_ID=" + key.ID, "AWS_SECRET_ACCESS_KEY=" + key.Secret, "AWS_ENDPOINT_URL=" + url,
		"AWS_REGION=" + Region, "AWS_DEFAULT_REGION=" + Region, "AWS_EC2_METADATA_DISABLED=true", "AWS_PAGER=",
		"TIERQ_URL=" + url, "TIERQ_TOKEN=" + key.Token, "TIERS=" + strings.Join(native.Tiers, " "),
	}
	return cmd
}

// Succeed runs a program that must succeed, and returns what it wrote to its standard output.
func Succeed(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s\n%s", cmd, stdout, &stderr)
	return stdout
}
