//go:build faults

package main

import (
	"context"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/cluster/loss"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
)

func TestRecoveryKeepsTheHotTailOfTheLastNode(t *testing.T) {
	r := newRecoveryRig(t, s3test.Start(t), 3)
	awaitInSync(t, 3)
	r.fill(t)
	r.Nodes[0].Kill()
	r.Nodes[1].Kill()
	_, err := run(t, "cluster recover")
	require.ErrorContains(t, err, "may still have their data")

	r.wipe(t, "", r.Nodes[:2]...)
	recoverOnceProven(t, "--dry-run")
	interruptRecovery(t)
	require.Positive(t, r.Nodes[2].Wait())
	require.Contains(t, r.Nodes[2].Log(), "has been recovered")
	awaitLog(t, r.Nodes[0], "it is being recovered") // by now a group that did not wait would have chosen an empty primary
	r.Restart()
	r.audit(t, runRecovery(t).Report, true)
}

func TestRecoveryOfARedisGroupWaitsForProof(t *testing.T) {
	r := newRecoveryRig(t, s3test.Start(t), 3)
	awaitInSync(t, 3)
	r.fill(t)
	r.Kill()
	r.wipe(t, "hot", r.Nodes[:2]...)
	awaitLog(t, r.Nodes[0], "tierq cluster recover")
	daemontest.Await(t, "the command to name the absent node", func() bool {
		_, err := run(t, "cluster recover")
		require.Error(t, err)
		return strings.Contains(err.Error(), "the Redis of n2 does not answer")
	})
	daemontest.Await(t, "its removal", func() bool {
		_, err := run(t, "cluster remove n2")
		return err == nil
	})
	r.Nodes = r.Nodes[:2]
	done := recoverOnceProven(t)
	require.True(t, done.CatalogAt.IsZero())
	r.audit(t, done.Report, false)
}

func TestRecoveryOfARedisThatIsFlushedWhileItServes(t *testing.T) {
	r := newRecoveryRig(t, s3test.Start(t), 1)
	for range 2 {
		r.fill(t)
		require.NoError(t, clustertest.DialRedis(t, r.Nodes[0].DataDir).FlushAll(t.Context()).Err())
		r.audit(t, recoverOnceProven(t).Report, false)
	}
}

func TestRecoveryOfAnOutsideEtcd(t *testing.T) {
	r := newRecoveryRig(t, s3test.Start(t), 1, "--cluster-etcd", clustertest.StartEtcd(t, daemontest.Loopback).URL())
	r.fill(t)
	r.Kill()
	empty := clustertest.StartEtcd(t, daemontest.Loopback).URL()
	r.Nodes[0].Args[1] = empty
	t.Setenv("TIERQ_CLUSTER_ETCD", empty)
	r.Nodes[0].Respawn()
	r.audit(t, runRecovery(t).Report, true)
}

func TestRecoveryAfterTheDisksGoBackToSnapshots(t *testing.T) {
	r := newRecoveryRig(t, s3test.Start(t), 1)
	node, snapshot := r.Nodes[0], t.TempDir()
	require.Zero(t, node.Stop())
	require.NoError(t, exec.Command("cp", "-a", node.DataDir+"/.", snapshot).Run())
	r.Restart()
	r.fill(t)
	r.Kill()
	node.DataDir = snapshot
	node.Respawn()
	awaitLog(t, node, "tierq cluster recover")
	r.audit(t, recoverOnceProven(t).Report, false)
}

func TestRecoveryLosesNothingOfAQuietQueue(t *testing.T) {
	r := newRecoveryRig(t, s3test.Start(t), 1, "--hot-age=1s")
	l := r.ledgers["wide"]
	l.send(t, "hot")
	for id := range l.sent {
		daemontest.Await(t, "a message to leave the hot tier", func() bool {
			m, err := l.to.Get(t.Context(), id)
			return err == nil && m.Tier == "warm"
		})
	}
	r.wipe(t, "", r.Nodes...)
	recoverOnceProven(t)
	r.AwaitServing()
	require.Zero(t, l.audit(t, loss.Queue{}))
}

func awaitInSync(t *testing.T, servers int) {
	daemontest.Await(t, "the group to be whole", func() bool {
		return len(runJSON[client.Cluster](t, "cluster status").RedisGroups[0].InSync) == servers
	})
}

// interruptRecovery stops the command once it says what it waits for.
func interruptRecovery(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorContains(t, runWith(ctx, nil, io.Discard, onWrite(cancel), "cluster", "recover"), "The recovery goes on")
}
