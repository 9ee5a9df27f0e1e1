package server

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/hot/redisconn"
)

func TestTheFileBudgetStaysWithinItsLimit(t *testing.T) {
	for clustered, stores := range map[bool]int{false: 1, true: cluster.OpenShards} {
		least := filesFor(minConnections, clustered)
		require.LessOrEqual(t, least, 1024, "the usual default must do")
		for limit := least; limit < 1<<21; limit += limit/7 + 1 {
			b := splitFiles(limit, clustered)
			require.GreaterOrEqual(t, b.connections, minConnections, limit)
			require.LessOrEqual(t, otherFiles+redisconn.PoolSize+stores*b.rocks+b.archiveReaders+b.peers+b.connections, limit)
		}
	}
}
