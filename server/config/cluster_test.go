package config

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const clusterFile = "cluster-peers: [A:9324, https://b/]\ncold-url: s3://bucket/prefix\n"

func TestClusterSettings(t *testing.T) {
	c, err := load(t, "")
	require.NoError(t, err)
	require.Nil(t, c.Cluster)

	c, err = load(t, clusterFile)
	require.NoError(t, err)
	require.Equal(t, []string{"http://a:9324", "https://b"}, c.Cluster.Peers)
	require.Equal(t, "tierq", c.Cluster.Etcd.Cluster)
	require.Empty(t, c.Cluster.Etcd.Endpoints)
	require.Equal(t, 16, c.Cluster.Shards)
	require.Nil(t, c.Cluster.RebalanceWindow)

	c, err = load(t, clusterFile, "--cluster-etcd", "https://me:p%2Cw@a:2379, https://b:2379/", "--cluster-url", "https://n1:9324/",
		"--cluster-secret", "new old", "--rebalance-window", "* 2-4 * * *")
	require.NoError(t, err)
	require.Equal(t, []string{"https://a:2379", "https://b:2379"}, c.Cluster.Etcd.Endpoints)
	require.Equal(t, []string{"me", "p,w"}, []string{c.Cluster.Etcd.User, c.Cluster.Etcd.Password})
	require.Equal(t, "https://n1:9324", c.Cluster.URL)
	require.Equal(t, []string{"new", "old"}, c.Cluster.Secrets)
	midnight := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	require.WithinDuration(t, midnight.Add(2*time.Hour), c.Cluster.RebalanceWindow.Next(midnight), 0)
}

func TestBadClusterSettingsAreExplained(t *testing.T) {
	for _, bad := range []struct{ flag, value, want string }{
		{"cluster-etcd", "ftp://u:hunter2@a", "write an address like"},
		{"cluster-etcd", "http://u:hunter2/x@a", "percent-encode"},
		{"cluster-peers", "a:80,https://a:80", "named twice"},
		{"cluster-etcd-ca", "missing.pem", "cluster-etcd-ca or cluster-etcd-cert"},
		{"cold-url", "", "needs a bucket"},
		{"redis-url", "redis://:hunter2@a", "redis-url is for a single node"},
		{"cluster-name", "a/b", "the cluster's name"},
		{"cluster-node", "a b", "the node's name"},
		{"cluster-url", "http://a/path", "write an address like"},
		{"cluster-shards", "0", "from 1 to 4096"},
		{"cluster-shards", "4097", "from 1 to 4096"},
		{"rebalance-window", "@every 1h", "a window names minutes"},
		{"rebalance-window", "nightly", "five cron fields"},
	} {
		_, err := load(t, clusterFile, "--"+bad.flag, bad.value)
		require.ErrorContains(t, err, bad.want, bad.flag)
		require.NotContains(t, err.Error(), "hunter2")
	}
	_, err := load(t, "cluster-etcd: a:2379")
	require.ErrorContains(t, err, "cluster-peers must be too")
}

func TestCertificatesForRedisNeedAURLThatUsesThem(t *testing.T) {
	both := filepath.Join(t.TempDir(), "both.pem")
	require.NoError(t, exec.CommandContext(t.Context(), "openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
		"-keyout", both, "-out", both).Run())
	_, err := load(t, "", "--redis-cert", both)
	require.ErrorContains(t, err, "must use TLS")
	c, err := load(t, "", "--redis-cert", both, "--redis-url", "rediss://a")
	require.NoError(t, err)
	shown, err := c.RedisTLS.GetClientCertificate(nil)
	require.NoError(t, err)
	require.Len(t, shown.Certificate, 1)
}
