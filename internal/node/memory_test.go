package node

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/config"
)

func TestTheSharesFitTheBudget(t *testing.T) {
	for _, total := range []int64{config.MinMemory, config.DefaultMemory, 1 << 40} {
		b := splitMemory(total)
		require.LessOrEqual(t, fixedMemory+b.redis+b.rocks+b.heap, total)
		require.Less(t, 2*b.hot, b.redis, "a rewrite may copy every block")
		require.Less(t, b.requests+b.readAhead+b.sidecars+int64(b.leases)*leaseBytes, b.heap*2/3)
	}
}
