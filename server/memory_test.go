package server

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot/redisgroup"
	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/server/config"
)

func TestTheSharesFitTheBudget(t *testing.T) {
	for _, total := range []int64{config.MinMemory, config.DefaultMemory, 1 << 40} {
		b := splitMemory(total)
		require.LessOrEqual(t, fixedMemory+b.redis+b.rocks+b.heap, total)
		require.Less(t, 2*b.hot+b.state.Limit(memory.Journal), b.redis, "a rewrite may copy every block")
		require.Less(t, b.requests+b.sidecars+b.state.Ceiling(memory.Queues)+b.state.Ceiling(memory.Blocks), b.heap*3/4)
	}
}

func TestTheSharesOfANodeFitTheBudget(t *testing.T) {
	for _, total := range []int64{config.MinNodeMemory, config.DefaultMemory, 1 << 40} {
		b := splitNodeMemory(total)
		require.LessOrEqual(t, fixedMemory+nodeMemory+b.redis+b.rocks+b.etcd+b.heap, total)
		require.Less(t, 2*b.hot*6/5+b.state.Limit(memory.Journal)+b.redis/redisgroup.ReplicationShare, b.redis)
		require.Less(t, b.requests+b.sidecars+b.state.Ceiling(memory.Queues)+b.state.Ceiling(memory.Blocks), b.heap*3/4)
		require.Less(t, b.state.Ceiling(memory.Queues), b.etcd, "etcd has room for as many queues as a node has")
	}
}
