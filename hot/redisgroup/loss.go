package redisgroup

import (
	"context"
	"slices"
)

// A Census is what the servers that should have a group's data turn out to have.
type Census struct {
	Roster
	IsWhole bool     // a member has every confirmed write, or the group vouches for none
	Absent  []string // those that do not answer, and so may yet have the data
	Newest  int64    // the highest generation of their stamps
}

// Census asks the members, or those that the choice of a primary waits for.
func (g *Group) Census(ctx context.Context) Census {
	p, _ := g.primary()
	c, asked := Census{Roster: p.Roster, IsWhole: p.Floor == 0}, p.Members
	if p.Floor == 0 {
		asked = p.Expected
	}
	for _, node := range asked {
		if !slices.Contains(p.Servers, node) { // the operator has removed it
			continue
		}
		if found, err := g.servers.inspect(ctx, node, p.Roster); err != nil {
			c.Absent = append(c.Absent, node)
		} else {
			c.IsWhole, c.Newest = c.IsWhole || found.generation >= p.Floor, max(c.Newest, found.generation)
		}
	}
	return c
}

// AcceptLoss is Reset for a group that has served. No primary is chosen until the servers that were in sync have answered or been
// removed, since it would overwrite what they have.
func (r Roster) AcceptLoss() Roster {
	reset := r.Reset()
	reset.Generation, reset.Expected = r.Generation, slices.Compact(slices.Sorted(slices.Values(append(r.Awaited(), r.Expected...))))
	return reset
}

// missing lists the expected servers that are neither among those given nor removed.
func (r Roster) missing(present ...string) []string {
	return slices.DeleteFunc(without(r.Expected, present...), func(node string) bool { return !slices.Contains(r.Servers, node) })
}
