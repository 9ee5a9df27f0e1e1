package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
)

func restoreBothWays(t *testing.T, bucket *s3test.Server) {
	t.Setenv("TIERQ_TOKEN", clustertest.Token)
	dir := t.TempDir()
	key, first, second := filepath.Join(dir, "key"), filepath.Join(dir, "first"), filepath.Join(dir, "second")
	require.NoError(t, os.WriteFile(key, []byte(seal.NewKey()+"\n"), 0o600))
	options := asDaemon(t, "--encryption-key-file", key)
	r := &importRig{T: t, cluster: clustertest.Start(t, bucket, 1, options), single: daemontest.Start(t, options)}
	r.from, r.to = r.dial(r.single, clustertest.Token), r.dial(r.cluster.Nodes[0], clustertest.Token)
	through := func(d *daemontest.Daemon) string { return " --url " + d.URL() }
	r.fillTiers(r.create(r.from, "tiers", client.Settings{Encrypted: new(true)}), 5, 100)
	mustRun(t, "backup --to "+first+through(r.single))

	intoCluster := strings.Join([]string{
		"cluster restore --from", first, "--work-dir", dir, "--cluster-name", r.cluster.Name, "--cluster-peers", r.cluster.Peers[0],
		"--root-token", clustertest.Token, "--cold-url", bucket.URL(r.cluster.Name),
	}, " ")
	_, err := run(t, intoCluster)
	require.ErrorIs(t, err, seal.ErrKey)
	require.Contains(t, mustRun(t, intoCluster+" --encryption-key-file "+key), "Queues: 1. Verified: 15 messages")
	r.send(r.to.Queue("tiers"), client.Outgoing{Body: []byte("in the cluster")})
	require.Regexp(t, `(?m)^i\w+ +16 .* 0$`, mustRun(t, "cluster check --mend"+through(r.cluster.Nodes[0])))
	_, err = run(t, "check --data-dir "+r.cluster.Nodes[0].DataDir)
	require.ErrorContains(t, err, "tierq cluster check")

	mustRun(t, "backup --to "+second+through(r.cluster.Nodes[0]))
	intoNode := "restore --from " + second + " --data-dir " + filepath.Join(dir, "data")
	_, err = run(t, intoNode)
	require.ErrorIs(t, err, seal.ErrKey)
	require.Contains(t, mustRun(t, intoNode+" --encryption-key-file "+key), "Queues: 1. Verified: 16 messages")
	require.Contains(t, mustRun(t, "check --encryption-key-file "+key+" --data-dir "+filepath.Join(dir, "data")), "No damage.")
}
