package cluster

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/placement"
)

// A place says which node has a shard, and which nodes should have it.
type place struct {
	owner   directory.Owner
	mine    bool // this run of this node is the owner
	wanted  directory.Member
	standby directory.Member // the next owner, by a move or after a failure; it keeps a copy of the shard
}

// A layout is what follows from one state of the directory. It is never modified.
type layout struct {
	changed <-chan struct{} // closed once that state has passed
	places  map[string]place
	groups  map[string]groupLoad
}

// groupLoad is what shares the memory of a Redis group.
type groupLoad struct {
	shards  int
	writers map[string]bool // the nodes that own them
}

// layouts keeps the latest layout, since every shard's worker asks for it at every change.
type layouts struct {
	mu     sync.Mutex
	latest layout
}

func (c *Cluster) layout() layout {
	c.layouts.mu.Lock()
	defer c.layouts.mu.Unlock()
	if changed := c.dir.PlacementChanged(); changed != c.layouts.latest.changed {
		c.layouts.latest = c.planLayout()
		c.layouts.latest.changed = changed
	}
	return c.layouts.latest
}

func (c *Cluster) planLayout() layout {
	drained, members, nodes := c.dir.Drained(), map[string]directory.Member{}, []placement.Node(nil)
	for _, m := range c.dir.Members() {
		if !m.Leaving {
			members[m.Name], nodes = m, append(nodes, placement.Node{Name: m.Name, Drained: slices.Contains(drained, m.Name)})
		}
	}
	pinned := map[string]string{}
	for _, pin := range c.dir.Pins() {
		for _, shard := range pin.Shards {
			pinned[shard] = cmp.Or(pinned[shard], pin.Node)
		}
	}
	l, shards := layout{places: map[string]place{}, groups: map[string]groupLoad{}}, []placement.Shard(nil)
	for _, record := range c.dir.Shards() {
		owner, group := c.dir.Owner(record.Name), l.groups[record.Group]
		if group.shards++; group.writers == nil {
			group.writers = map[string]bool{}
		}
		group.writers[owner.Node] = true
		l.places[record.Name], l.groups[record.Group] = place{owner: owner}, group
		shards = append(shards, placement.Shard{Name: record.Name, Owner: owner.Node, Pin: pinned[record.Name]})
	}
	for i, planned := range placement.Plan(shards, nodes) {
		p := l.places[shards[i].Name]
		if p.wanted, p.standby = members[planned.Wanted], members[planned.Wanted]; planned.Wanted == p.owner.Node {
			p.standby = members[planned.Heir]
		}
		l.places[shards[i].Name] = p
	}
	return l
}

func (c *Cluster) placeOf(shard string) place {
	p := c.layout().places[shard]
	p.mine = p.owner.Lease != 0 && p.owner.Lease == c.session.Self().Lease
	return p
}

// successors lists the nodes that could take a shard from its owner: the standby first, and drained nodes last.
func (c *Cluster) successors(p place) []directory.Member {
	drained := c.dir.Drained()
	class := func(m directory.Member) int {
		switch {
		case m == p.standby:
			return 0
		case slices.Contains(drained, m.Name):
			return 2
		}
		return 1
	}
	others := slices.DeleteFunc(c.dir.Members(), func(m directory.Member) bool { return m.Leaving || m.Name == p.owner.Node })
	slices.SortStableFunc(others, func(a, b directory.Member) int { return class(a) - class(b) })
	return others
}

// inWindow reports whether the present minute is in the rebalancing window.
func (c *Cluster) inWindow() bool {
	minute := c.config.Now().UTC().Truncate(time.Minute)
	return c.config.RebalanceWindow == nil || c.config.RebalanceWindow.Next(minute.Add(-time.Second)).Equal(minute)
}
