package main

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
)

func TestASingleNodeStoresPartitionsAndIsNoCluster(t *testing.T) {
	serveQueue(t)
	require.Regexp(t, `partitions +4\n`, mustRun(t, "queues create wide --partitions 4"))
	require.NotContains(t, mustRun(t, "queues show wide"), "SHARD")
	for line, want := range map[string]string{
		"queues set wide --partitions 2":  "cannot change",
		"queues create x --partitions 65": "partitions",
		"cluster":                         "single node",
		"cluster drain a":                 "single node",
		"cluster drain":                   "expected one NODE",
		"cluster pin acme":                `"node"`,
		"cluster pin acme --node=":        "--node is empty",
	} {
		mustFail(t, line, exitBadInput, want)
	}
}

func TestShardsInTroubleComeFirst(t *testing.T) {
	text := layOut(clusterTables(client.Cluster{
		Held: true, MovesLeft: 2,
		Nodes:       []client.ClusterNode{{Name: "a", URL: "http://a", Shards: 1, Etcd: true}, {Name: "gone", Draining: true}, {Name: "dead", Down: true}},
		RedisGroups: []client.RedisGroup{{Name: "g0", Primary: "a", Servers: []string{"a", "b", "dead"}, InSync: []string{"a", "b"}}},
		Shards: []client.Shard{
			{Name: "s10", Owner: "b", Wanted: "b", Serving: true}, {Name: "s2", Owner: "b", Wanted: "b", Serving: true},
			{Name: "s3", Owner: "b", Wanted: "c", Serving: true}, {Name: "s4", Owner: "a", Wanted: "a", Error: "no bucket"},
		},
	})...)
	require.Contains(t, text, "Shards in place: 2 of 4. NOT SERVED: 1. Rebalancing waits")
	require.Regexp(t, `a +NOT ANSWERING +1 +voter .*\ngone +stopped +0 +- .*\ndead +DOWN`, text)
	require.Regexp(t, `\ng0 +a +a b +dead\n`, text)
	require.Regexp(t, `\ns4 +NOT SERVED .*no bucket\ns3 +serving +b +c .*\ns2 .*\ns10 `, text)
}

// settled waits for every shard to be served where it is wanted.
func settled(t *testing.T) client.Cluster {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(progressPoll) {
		cluster := runJSON[client.Cluster](t, "cluster status")
		if cluster.MovesLeft == 0 {
			return cluster
		}
		require.True(t, time.Now().Before(deadline), "%+v", cluster)
	}
}

func TestTheOperatorPinsAndDrains(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	file := definitionsFile(t, "queues: {other: {dead_letter: {queue: wide, max_receives: 1}}, wide: {partitions: 2}}")
	nodes := clustertest.Start(t, s3test.Start(t), 2, daemontest.Options{
		Program: self, Env: []string{asTierq + "=1", "TIERQ_DEFINITIONS=" + file}, Args: []string{"--cluster-shards=2", "--rebalance-every=100ms"},
	}).Nodes
	t.Setenv("TIERQ_URL", nodes[0].URL())
	t.Setenv("TIERQ_TOKEN", clustertest.Token)
	mustFail(t, "apply -f "+definitionsFile(t, "queues: {early: {}, late: {partitions: 3}}"), exitBadInput, "this cluster's shards")
	require.Equal(t, "No changes.\n", mustRun(t, "apply --prune -f "+file))
	mustRun(t, "send wide hello")
	require.Equal(t, "n0\nn1\n", mustRun(t, "cluster drain --generate-shell-completion"))
	require.Equal(t, "default\n", mustRun(t, "cluster pin --generate-shell-completion"))
	require.Regexp(t, `(?m)^node +n0\ndisk .*\nmover .*\nlast archive +-\nlast backup +-\n\n`, mustRun(t, "stats"))

	mustFail(t, "cluster pin default wide --node n1", exitBadInput, "--with-neighbours")
	mustFail(t, "cluster pin nobody --node n1", exitNotFound, "tenant_not_found")
	require.Equal(t, "pinned default/wide to n1\n", mustRun(t, "cluster pin default wide --node n1 --with-neighbours"))
	require.Equal(t, 2, settled(t).Nodes[1].Shards)
	require.Regexp(t, `\n0 +s\d +n1\n1 +s\d +n1\n$`, mustRun(t, "queues show wide"))
	require.Regexp(t, `\ndefault +wide +n1 +s0 s1\n`, mustRun(t, "cluster"))

	mustFail(t, "cluster drain n9", exitBadInput, "no live node")
	mustFail(t, "cluster remove n1", exitBadInput, "is live")
	require.Equal(t, "drained n1\n", mustRun(t, "cluster drain n1"))
	require.Regexp(t, `\nn0 +up +2 .*\nn1 +drained +0 `, mustRun(t, "cluster status"))
	mustFail(t, "cluster drain n0", exitBadInput, "no other node")
	require.Equal(t, "hello\n", mustRun(t, "receive wide --max 1 --wait 20s"))
	require.Equal(t, "undrained n1\n", mustRun(t, "cluster drain n1 --undo"))
	require.Equal(t, 2, settled(t).Nodes[1].Shards)

	mustFail(t, "cluster unpin default", exitNotFound, "is not pinned")
	mustRun(t, "cluster unpin default wide")
	require.Empty(t, settled(t).Pins)
	t.Setenv("TIERQ_TOKEN", newKey(t, "--tenant acme --scope admin").Token)
	mustFail(t, "cluster status", exitDenied, "forbidden")
}
