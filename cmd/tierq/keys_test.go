package main

import (
	"context"
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/servertest"
)

func newKey(t *testing.T, flags string) (key client.NewKey) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(mustRun(t, "keys create --json "+flags)), &key))
	return key
}

func TestTheFirstKeyClosesTheServerForGood(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	t.Setenv("TIERQ_URL", s.URL)
	s.Stop()
	exposed := s.Config
	exposed.Exposed = true
	_, err := server.Open(t.Context(), exposed)
	require.ErrorIs(t, err, auth.ErrNoCredential)
	s.Restart()

	key := newKey(t, "--tenant acme --scope send,consume")
	path := filepath.Join(s.Config.DataDir, server.OperatorTokenName)
	require.Contains(t, key.Notice, path)
	_, err = run(t, "keys list")
	require.ErrorContains(t, err, "set TIERQ_TOKEN")

	s.Config = exposed
	s.Restart()
	c, err := client.New(s.URL, client.Options{Token: key.Token})
	require.NoError(t, err)
	who, err := c.WhoAmI(t.Context())
	require.NoError(t, err)
	require.Equal(t, client.Identity{Tenant: "acme", Account: who.Account, Key: key.ID, Scopes: []string{"send", "consume"}}, who)
	_, err = c.Tenants(t.Context())
	var refused *client.Error
	require.ErrorAs(t, err, &refused)
	require.Equal(t, "forbidden", refused.Code)

	token, err := os.ReadFile(path)
	require.NoError(t, err)
	t.Setenv("TIERQ_TOKEN", string(token))
	require.Regexp(t, key.ID+` +acme +send,consume`, mustRun(t, "keys list"))
	mustRun(t, "keys revoke "+key.Token)

	s.Config.Exposed = false
	s.Restart()
	require.Equal(t, http.StatusUnauthorized, status(t, "GET", s.URL+"/v1/queues", ""))
	require.JSONEq(t, `{"keys":[]}`, mustRun(t, "keys list --json"))
}

func TestAKeysNameExpiryAndLastUseOutlastARestart(t *testing.T) {
	s := servertest.Start(t, server.Config{RootToken: "the-operators-own-token"})
	t.Setenv("TIERQ_URL", s.URL)
	t.Setenv("TIERQ_TOKEN", s.Config.RootToken)
	for text, want := range map[string]string{"90": "needs a unit", "6M": "minutes or months", "2999-02-30": "not on the calendar", "2020-01-01": "has passed"} {
		_, err := run(t, "keys create --scope metrics --expires "+text)
		require.ErrorContains(t, err, want)
	}
	brief := newKey(t, "--scope send --expires 1.5d")
	require.WithinDuration(t, brief.CreatedAt.UTC().Add(36*time.Hour), brief.ExpiresAt.UTC(), time.Minute)
	key := newKey(t, "--scope metrics --name grafana --expires 2999-01-01T02:00+02:00")
	t.Setenv("TIERQ_TOKEN", key.Token)
	mustRun(t, "queues list")

	s.Restart()
	t.Setenv("TIERQ_TOKEN", s.Config.RootToken)
	listing := mustRun(t, "keys list")
	require.Regexp(t, key.ID+`.* active +2999-01-01T00:00:00Z +20\S+Z +grafana\n`, listing)
	require.Regexp(t, brief.ID+`.* active +20\S+Z +- +-\n`, listing)
}

func TestTenantCommands(t *testing.T) {
	t.Setenv("TIERQ_URL", servertest.Start(t, server.Config{}).URL)
	mustRun(t, "tenants set acme --queues 5 --bytes 2GiB")
	mustRun(t, "tenants set --rate 2.5 acme")
	require.Regexp(t, `acme +\d{12} +0 +5 +0 B +2.0 GiB +2.5\n`, mustRun(t, "tenants"))
	require.Regexp(t, `acme +012345678901 +0 +5 `, mustRun(t, "tenants set acme --account 012345678901"))
	mustRun(t, "tenants delete acme")
	require.NotContains(t, mustRun(t, "tenants list --json"), "acme")
	for line, want := range map[string]string{
		"tenants set":                          "expected one NAME",
		"tenants sett acme":                    "unexpected argument",
		"tenants set a/b":                      "not a tenant's name",
		"tenants set acme --queues -1":         "not a count",
		"tenants delete acme":                  "no tenant",
		"tenants delete default":               "cannot be deleted",
		"keys create":                          "scope",
		"keys create --scope write":            "not a scope",
		"keys create --scope send --prefix a*": "no wildcard",
		"keys revoke nothing":                  "no key",
		"keys list --url localhost":            "must be like",
	} {
		_, err := run(t, line)
		require.ErrorContains(t, err, want, line)
	}
}

func TestStoredSecretsAreTheOwnersAlone(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	url, ended := startServing(ctx, t)
	key := newKey(t, "--scope admin --url "+url)
	stop()
	require.NoError(t, <-ended)

	_, path, _ := strings.Cut(strings.TrimSuffix(key.Notice, "."), " server in ")
	require.FileExists(t, path)
	require.NoError(t, filepath.Walk(filepath.Dir(path), func(path string, info fs.FileInfo, err error) error {
		require.NoError(t, err)
		require.Zero(t, info.Mode().Perm()&0o077, path)
		return nil
	}))
}

func TestListeningBeyondLoopbackNeedsACredential(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	for _, address := range []string{"0.0.0.0:0", ":0", "[::]:0"} {
		_, err := run(t, "serve --data-dir "+dir+" --listen "+address)
		require.ErrorContains(t, err, "TIERQ_ROOT_TOKEN")
		require.NoDirExists(t, dir)
	}
}
