package placement_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cluster/placement"
)

func makeNodes(n int) (nodes []placement.Node) {
	for i := range n {
		nodes = append(nodes, placement.Node{Name: fmt.Sprint("node-", i)})
	}
	return nodes
}

func makeShards(n int) (shards []placement.Shard) {
	for i := range n {
		shards = append(shards, placement.Shard{Name: fmt.Sprint("s", i)})
	}
	return shards
}

// settle makes all the moves of a plan.
func settle(shards []placement.Shard, nodes []placement.Node) (settled []placement.Shard, moves int) {
	settled = slices.Clone(shards)
	for i, place := range placement.Plan(shards, nodes) {
		if settled[i].Owner = place.Wanted; place.Wanted != shards[i].Owner {
			moves++
		}
	}
	return settled, moves
}

// randomCluster has owners and pins that are unevenly spread, and some of which are not live.
func randomCluster(random *rand.Rand) (shards []placement.Shard, nodes []placement.Node) {
	shards, nodes = makeShards(random.IntN(40)), makeNodes(1+random.IntN(8))
	for i := range nodes {
		nodes[i].Drained = random.IntN(6) == 0
	}
	anyNode, pinOdds := func() string { return fmt.Sprint("node-", random.IntN(1+random.IntN(len(nodes)+1))) }, random.IntN(3)
	for i := range shards {
		if shards[i].Owner = anyNode(); random.IntN(8) < pinOdds {
			shards[i].Pin = anyNode()
		}
	}
	return shards, nodes
}

func TestPlansAreEvenAndStable(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		shards, nodes := randomCluster(random)
		plan := placement.Plan(shards, nodes)
		settled, moves := settle(shards, nodes)
		if isPinned := requireEven(t, seed, settled, nodes); !isPinned {
			require.Equal(t, fewestMoves(shards, eligible(nodes)), moves, "seed %d", seed)
		}

		for i := range shards {
			if random.IntN(2) == 0 {
				shards[i] = settled[i]
			}
		}
		random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		slices.Reverse(shards)
		again := placement.Plan(shards, nodes)
		slices.Reverse(again)
		require.Equal(t, plan, again, "seed %d: neither the order nor the moves already made change the plan", seed)

		for i, place := range placement.Plan(settled, nodes[1:]) {
			if plan[i].Wanted == nodes[0].Name {
				require.Equal(t, plan[i].Heir, place.Wanted, "seed %d: the heir inherits", seed)
			}
		}
	}
}

// eligible has a zero for each node that may own shards.
func eligible(nodes []placement.Node) map[string]int {
	load := map[string]int{}
	for _, n := range nodes {
		if !n.Drained || !slices.ContainsFunc(nodes, func(n placement.Node) bool { return !n.Drained }) {
			load[n.Name] = 0
		}
	}
	return load
}

// requireEven allows a node more than one shard above the least only if all of its shards are pinned.
func requireEven(t *testing.T, seed uint64, shards []placement.Shard, nodes []placement.Node) (isPinned bool) {
	load := eligible(nodes)
	for _, s := range shards {
		require.Contains(t, load, s.Owner, "seed %d", seed)
		load[s.Owner]++
	}
	least := slices.Min(slices.Collect(maps.Values(load)))
	for _, s := range shards {
		if _, holds := load[s.Pin]; holds {
			isPinned = true
			require.Equal(t, s.Pin, s.Owner, "seed %d", seed)
		} else {
			require.LessOrEqual(t, load[s.Owner], least+1, "seed %d", seed)
		}
	}
	return isPinned
}

// fewestMoves lets the nodes that have the most shards keep the odd ones.
func fewestMoves(shards []placement.Shard, load map[string]int) int {
	for _, s := range shards {
		if _, isEligible := load[s.Owner]; isEligible {
			load[s.Owner]++
		}
	}
	moves := len(shards)
	for i, has := range slices.Sorted(maps.Values(load)) {
		moves -= min(has, (len(shards)+i)/len(load))
	}
	return moves
}

// TestSimulatedClusters prints, with -v, how evenly 1,000 queues a node spread, and what a change of nodes moves.
func TestSimulatedClusters(t *testing.T) {
	t.Log("nodes | shards | shards a node | queues a node, of the mean | moves for a new node | moves for a lost node | its heirs | a plan takes")
	for _, size := range [][2]int{{3, 16}, {5, 16}, {9, 16}, {9, 64}, {25, 256}, {50, 512}, {100, 256}, {100, 1024}} {
		const queuesPerNode = 1000
		count, total := size[0], size[1]
		nodes := makeNodes(count + 1)
		shards, _ := settle(makeShards(total), nodes[:count])
		requireEven(t, 0, shards, nodes[:count])
		owners, owned, queues, heirs := map[string]string{}, map[string]int{}, map[string]int{}, map[string]bool{}
		start := time.Now()
		plan := placement.Plan(shards, nodes[:count])
		took := time.Since(start)
		for i, s := range shards {
			owners[s.Name] = s.Owner
			if owned[s.Owner]++; s.Owner == nodes[0].Name {
				heirs[plan[i].Heir] = true
			}
		}
		for i := range count * queuesPerNode {
			queues[owners[placement.Shards(fmt.Sprint("tenant-", i%100), fmt.Sprint("queue-", i), 1, total)[0]]]++
		}
		_, gained := settle(shards, nodes)
		_, freed := settle(shards, nodes[1:count])
		require.Equal(t, total/(count+1), gained, "only the new node's shards move")
		require.Equal(t, owned[nodes[0].Name], freed, "only the lost node's shards move")
		counts, loads := slices.Sorted(maps.Values(owned)), slices.Sorted(maps.Values(queues))
		t.Logf("%d | %d | %d to %d | %.2f to %.2f | %d | %d | %d | %v", count, total, counts[0], counts[count-1],
			float64(loads[0])/queuesPerNode, float64(loads[count-1])/queuesPerNode, gained, freed, len(heirs), took.Round(10*time.Microsecond))
	}
}
