package queue

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tierq/tierq/message"
)

const (
	// talliedGroups is the most groups that a GroupTally counts at once.
	talliedGroups = 8192
	// GroupTallyBytes bounds the memory of a GroupTally.
	GroupTallyBytes = talliedGroups * 192
	// talliedAtOnce bounds the messages that one step of a tally looks at.
	talliedAtOnce = 8192
)

// GroupDepth is how many live messages a group has. Only a message's body has the name of its group.
type GroupDepth struct {
	Messages, InFlight int64
	Oldest, Newest     message.Seq

	group  group
	missed int64 // the most messages that the group can have had before its present count began
}

// A GroupTally finds the groups that have the most live messages, in bounded memory and in steps.
//
// Whenever its table is full it forgets the shallower half. So it never loses a group that has more than 2/talliedGroups of the
// messages. If it has had to forget any, it walks the queue again and counts only those that remain, so its counts are never estimates.
type GroupTally struct {
	groupOf     func(name string) group
	depths      map[group]*GroupDepth
	forgotten   int64 // the most messages that a forgotten group can have had
	closed      bool  // only the groups in depths are counted
	next, below message.Seq
}

// NewGroupTally returns a tally of the named groups or, without names, of all.
func NewGroupTally(settings *Settings, names ...string) *GroupTally {
	t := &GroupTally{groupOf: settings.groupOf, depths: map[group]*GroupDepth{}, closed: len(names) > 0}
	for _, name := range names {
		t.depths[t.groupOf(name)] = &GroupDepth{group: t.groupOf(name)}
	}
	return t
}

// TallyGroups takes one step of a tally, and reports whether it needs more. It covers the messages sent before its first step.
func (q *Queue) TallyGroups(t *GroupTally) (more bool) {
	t.below = cmp.Or(t.below, q.nextSeq)
	seqs := q.live.Slice(t.next, t.below-1, talliedAtOnce)
	if len(seqs) == 0 || !q.hasGroupsFrom(seqs[0]) {
		return t.recount()
	}
	var run pageGroup
	var depth *GroupDepth
	for _, seq := range seqs {
		if seq > run.Last {
			run = q.groupRunOf(seq)
			depth = t.depthOf(run.Group)
		}
		if depth == nil {
			continue
		}
		depth.Messages, depth.Oldest, depth.Newest = depth.Messages+1, cmp.Or(depth.Oldest, seq), seq
		if _, leased := q.leases.bySeq[seq]; leased {
			depth.InFlight++
		}
	}
	t.next = seqs[len(seqs)-1] + 1
	return true
}

// depthOf returns where to count a group's messages, or nil if they are not counted.
func (t *GroupTally) depthOf(g group) *GroupDepth {
	if depth := t.depths[g]; depth != nil || t.closed || g == 0 {
		return depth
	}
	if len(t.depths) == talliedGroups {
		for _, depth := range t.ranked()[talliedGroups/2:] {
			t.forgotten = max(t.forgotten, depth.Messages+depth.missed)
			delete(t.depths, depth.group)
		}
	}
	t.depths[g] = &GroupDepth{group: g, missed: t.forgotten}
	return t.depths[g]
}

// recount starts the second walk, if the first has forgotten any group.
func (t *GroupTally) recount() bool {
	if t.closed || t.forgotten == 0 {
		return false
	}
	for g, depth := range t.depths {
		*depth = GroupDepth{group: g}
	}
	t.closed, t.next = true, 0
	return true
}

func (t *GroupTally) ranked() []*GroupDepth {
	return slices.SortedFunc(maps.Values(t.depths), func(a, b *GroupDepth) int {
		return cmp.Or(cmp.Compare(b.Messages+b.missed, a.Messages+a.missed), cmp.Compare(a.Oldest, b.Oldest))
	})
}

// Deepest lists up to limit groups of a finished tally. Of two that are equally deep, the one that has waited longer comes first.
func (t *GroupTally) Deepest(limit int) []*GroupDepth {
	ranked := slices.DeleteFunc(t.ranked(), func(depth *GroupDepth) bool { return depth.Messages == 0 })
	return ranked[:min(len(ranked), limit)]
}

// Of returns the depth of one of the groups that NewGroupTally was given.
func (t *GroupTally) Of(name string) *GroupDepth { return t.depths[t.groupOf(name)] }
