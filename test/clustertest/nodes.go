// Package clustertest runs clusters of tierq daemons, and the outside etcd that a cluster may use.
//
// Invariant: no process outlives its test, even if the test binary is killed.
// It imports no package of the product above internal/, so that any package's tests can use it.
package clustertest

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
)

// Token is the root token of every cluster.
const Token = "root-token-of-a-test-cluster-0123456789"

// Cluster is tierq daemons under a cluster name of their own, which is also their prefix in the bucket.
type Cluster struct {
	Name   string
	Bucket *s3test.Server
	Peers  []string             // the setting cluster-peers
	Nodes  []*daemontest.Daemon // each keeps its name and URL across restarts

	t       testing.TB
	options daemontest.Options
}

// Start starts a new cluster of n nodes on loopback, and returns once they are ready. Any number of clusters can share a bucket.
// Each node gets the Args, Env and Program of o. TestMain must call daemontest.Main.
func Start(t testing.TB, bucket *s3test.Server, n int, o daemontest.Options) *Cluster {
	t.Helper()
	return StartOn(t, bucket, o, slices.Repeat([]daemontest.Host{daemontest.Loopback}, n)...)
}

// StartOn is Start with one peer on each host.
func StartOn(t testing.TB, bucket *s3test.Server, o daemontest.Options, hosts ...daemontest.Host) *Cluster {
	t.Helper()
	c, port := New(t, bucket, o), daemontest.FreePorts(t, len(hosts))
	for i, host := range hosts {
		c.Peers = append(c.Peers, "http://"+host.Address(port+i))
	}
	for i, host := range hosts {
		c.Nodes = append(c.Nodes, daemontest.Launch(t, c.Options(host, port+i)))
	}
	t.Cleanup(c.Kill) // the last nodes to stop would wait in vain for the others
	c.AwaitServing()
	return c
}

// New returns a cluster without peers or nodes, for a caller that lays those out itself.
func New(t testing.TB, bucket *s3test.Server, o daemontest.Options) *Cluster {
	return &Cluster{Name: "test-" + strings.ToLower(rand.Text()[:10]), Bucket: bucket, t: t, options: o}
}

// Env is the settings that the cluster's nodes share.
func (c *Cluster) Env() []string {
	return append(s3test.Env(), "TIERQ_CLUSTER_NAME="+c.Name, "TIERQ_CLUSTER_PEERS="+strings.Join(c.Peers, ","),
		"TIERQ_COLD_URL="+c.Bucket.URL(c.Name), "TIERQ_ROOT_TOKEN="+Token, "TIERQ_REDIS_PROGRAM="+daemontest.ReplicableRedis(c.t))
}

// Options are those of the next node.
func (c *Cluster) Options(host daemontest.Host, port int) daemontest.Options {
	return daemontest.Options{
		Program: c.options.Program, Args: slices.Clone(c.options.Args), Host: host, Port: port,
		Env: slices.Concat(c.Env(), []string{"TIERQ_CLUSTER_NODE=" + NodeName(len(c.Nodes))}, c.options.Env),
	}
}

// NodeName is the name that the cluster knows Nodes[i] by.
func NodeName(i int) string { return fmt.Sprint("n", i) }

// Add starts one more node, which is not among the peers, and returns once it is ready.
func (c *Cluster) Add(host daemontest.Host) *daemontest.Daemon {
	c.t.Helper()
	node := daemontest.Start(c.t, c.Options(host, daemontest.FreePorts(c.t, 1)))
	c.Nodes = append(c.Nodes, node)
	return node
}

// Kill kills every node.
func (c *Cluster) Kill() {
	for _, node := range c.Nodes {
		node.Kill()
	}
}

// Restart starts every node that does not run, and returns once all are ready.
func (c *Cluster) Restart() {
	c.t.Helper()
	for _, node := range c.Nodes {
		if !node.Running() {
			node.Respawn()
		}
	}
	c.t.Cleanup(c.Kill)
	c.AwaitServing()
}

// AwaitServing returns once every node is ready.
func (c *Cluster) AwaitServing() {
	c.t.Helper()
	for _, node := range c.Nodes {
		node.AwaitServing()
	}
}
