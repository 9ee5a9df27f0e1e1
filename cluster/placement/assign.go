package placement

import (
	"cmp"
	"slices"
)

// A Shard is one that is in use. Owner and Pin are names of nodes, or empty.
type Shard struct{ Name, Owner, Pin string }

// A Node is a live node that is not stopping. A drained one gets shards only if all are drained.
type Node struct {
	Name    string
	Drained bool
}

// A Place is where a shard belongs. A field is empty if there is no node for it.
type Place struct {
	Wanted string
	Heir   string // gets the shard if Wanted is lost
}

// Plan returns the Place of each shard. The nodes' counts differ by at most one, as far as pins allow, and as few shards as
// possible leave their owners. Making any of the plan's moves, in any order, leaves the plan as it is.
func Plan(shards []Shard, nodes []Node) []Place {
	places, settled := make([]Place, len(shards)), slices.Clone(shards)
	for i, node := range assign(shards, nodes) {
		places[i].Wanted, settled[i].Owner = node, node
	}
	for n, lost := range nodes {
		for i, heir := range assign(settled, slices.Delete(slices.Clone(nodes), n, n+1)) {
			if places[i].Wanted == lost.Name {
				places[i].Heir = heir
			}
		}
	}
	return places
}

// A claim is a node's bid for a shard.
type claim struct {
	shard  int
	node   string
	weight uint64
}

// assign grants claims while their nodes have room: first the owners' claims, then all others, and each kind by weight.
// A move only brings a granted claim forward, which is why it cannot change the outcome.
func assign(shards []Shard, nodes []Node) []string {
	wanted, load := make([]string, len(shards)), emptyLoad(nodes)
	if len(load) == 0 {
		return wanted
	}
	var claims []claim
	unpinned := len(shards)
	for i, s := range shards {
		if _, isEligible := load[s.Pin]; isEligible {
			wanted[i], load[s.Pin], unpinned = s.Pin, load[s.Pin]+1, unpinned-1
		} else if _, isEligible := load[s.Owner]; isEligible {
			claims = append(claims, claim{i, s.Owner, weight(s.Name, s.Owner)})
		}
	}
	level, extras := fill(load, unpinned)
	grant := func(claims []claim) {
		sortClaims(claims, shards)
		for _, c := range claims {
			if has := load[c.node]; wanted[c.shard] == "" && (has < level || has == level && extras > 0) {
				if wanted[c.shard], load[c.node] = c.node, has+1; has == level {
					extras--
				}
			}
		}
	}
	grant(claims)
	claims = claims[:0]
	for i, s := range shards {
		if wanted[i] == "" {
			for node := range load {
				claims = append(claims, claim{i, node, weight(s.Name, node)})
			}
		}
	}
	grant(claims)
	return wanted
}

// sortClaims puts the heaviest claim first.
func sortClaims(claims []claim, shards []Shard) {
	slices.SortFunc(claims, func(a, b claim) int {
		if a.weight != b.weight { // first, since cmp.Or would compare the names every time
			return cmp.Compare(b.weight, a.weight)
		}
		return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(shards[a.shard].Name, shards[b.shard].Name))
	})
}

// emptyLoad has a zero for each node that may take shards. Drained nodes may only if there are no others.
func emptyLoad(nodes []Node) map[string]int {
	load := map[string]int{}
	hasUndrained := slices.ContainsFunc(nodes, func(n Node) bool { return !n.Drained })
	for _, n := range nodes {
		if !n.Drained || !hasUndrained {
			load[n.Name] = 0
		}
	}
	return load
}

// fill returns the level to which more shards would bring the least loaded nodes, and how many nodes would get one beyond it.
func fill(load map[string]int, more int) (level, extras int) {
	for ; ; level++ {
		below := 0
		for _, has := range load {
			if has <= level {
				below++
			}
		}
		if more < below {
			return level, more
		}
		more -= below
	}
}

// Emptiest picks for a key one of the candidates that have the least load.
func Emptiest(key string, candidates []string, load map[string]int) string {
	return slices.MinFunc(Rank(key, candidates), func(a, b string) int { return load[a] - load[b] })
}
