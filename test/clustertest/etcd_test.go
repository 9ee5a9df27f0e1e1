package clustertest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/clustertest"
)

func TestEtcdReplacesAFrozenOrKilledLeader(t *testing.T) {
	t.Parallel()
	began := time.Now()
	etcd := clustertest.StartEtcd(t)
	t.Logf("started in %s", time.Since(began))
	first := etcd.Leader(t)
	first.Freeze()
	require.NotSame(t, first, etcd.Leader(t))
	first.Thaw()
	etcd.AwaitHealthy(t)

	second := etcd.Leader(t)
	second.Kill()
	require.NotSame(t, second, etcd.Leader(t))
	second.Restart()
	etcd.AwaitHealthy(t)
}
