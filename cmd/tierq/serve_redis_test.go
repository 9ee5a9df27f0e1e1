package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
)

// startRedisWithTLS runs a Redis that asks for a certificate, as it does by default. Its own is also its authority.
func startRedisWithTLS(t *testing.T, chain, key string) (url string) {
	port := daemontest.FreePorts(t, 1)
	redis := exec.CommandContext(t.Context(), "redis-server", "--bind", "127.0.0.1", "--port", "0", "--tls-port", fmt.Sprint(port), "--dir", t.TempDir(),
		"--tls-cert-file", chain, "--tls-key-file", key, "--tls-ca-cert-file", chain, "--appendonly", "yes", "--appendfsync", "always", "--save", "")
	require.NoError(t, redis.Start())
	t.Cleanup(func() { _ = redis.Wait() }) // the test's context has killed it
	address := fmt.Sprint("127.0.0.1:", port)
	daemontest.Await(t, "Redis to listen", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "rediss://" + address
}

func TestRedisWithClientCertificates(t *testing.T) {
	chain, key := daemontest.SelfSigned(t, daemontest.Loopback)
	url, dir := startRedisWithTLS(t, chain, key), t.TempDir()
	for flags, advice := range map[string]string{
		"--redis-url " + url:                                  "set redis-ca",
		"--redis-url " + url + " --redis-ca " + chain:         "set redis-cert",
		"--redis-url " + url + " --redis-key " + key:          "redis-cert must be too",
		"--redis-url " + url + " --redis-cert " + chain:       "private key",
		"--redis-url redis://127.0.0.1:1 --redis-ca " + chain: "must use TLS",
	} {
		_, err := run(t, "serve --listen 127.0.0.1:0 --data-dir "+dir+" "+flags)
		require.ErrorContains(t, err, advice, flags)
	}

	flags := "--data-dir " + dir + " --redis-url " + url + " --redis-ca " + chain + " --redis-cert " + chain + " --redis-key " + key
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server, ended := startServing(ctx, t, strings.Fields(flags)...)
	mustRun(t, "queues create q --url "+server)
	mustRun(t, "send q hello --url "+server)
	stop()
	require.NoError(t, <-ended)

	// The commands for a stopped server reach Redis too, here with the key in the certificate's file.
	var both []byte
	for _, name := range []string{chain, key} {
		data, err := os.ReadFile(name)
		require.NoError(t, err)
		both = append(both, data...)
	}
	joined := filepath.Join(t.TempDir(), "both.pem")
	require.NoError(t, os.WriteFile(joined, both, 0o600))
	require.Contains(t, mustRun(t, "check --data-dir "+dir+" --redis-url "+url+" --redis-ca "+chain+" --redis-cert "+joined), "Messages: 1.")
}
