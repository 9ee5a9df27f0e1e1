package main

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/renameio/v2"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
)

func TestTLSFollowsItsFiles(t *testing.T) {
	install := func(from, to string) {
		data, err := os.ReadFile(from)
		require.NoError(t, err)
		require.NoError(t, renameio.WriteFile(to, data, 0o600))
	}
	oldChain, key := daemontest.SelfSigned(t, daemontest.Loopback)
	newChain, newKey := daemontest.SelfSigned(t, daemontest.Loopback)
	chain := filepath.Join(t.TempDir(), "chain.pem")
	_, err := run(t, "serve --listen 127.0.0.1:0 --data-dir "+t.TempDir()+" --tls-cert "+chain)
	require.ErrorContains(t, err, chain)

	install(oldChain, chain)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	t.Setenv("TIERQ_KEYS", "acme:seeded:a-secret-from-the-environment:admin")
	url, ended := startServing(ctx, t, "--tls-cert", chain, "--tls-key", key)
	t.Setenv("TIERQ_URL", url)
	t.Setenv("TIERQ_TOKEN", "seeded.a-secret-from-the-environment")
	require.Contains(t, mustRun(t, "keys list --ca-cert "+oldChain), "seeded")

	install(newChain, chain) // half of a renewal
	mustRun(t, "keys list --ca-cert "+oldChain)
	install(newKey, key)
	mustRun(t, "keys list --ca-cert "+newChain)
	_, err = run(t, "keys list --ca-cert "+oldChain)
	require.ErrorContains(t, err, "certificate")
	stop()
	require.NoError(t, <-ended)
}
