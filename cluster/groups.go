package cluster

import (
	"context"
	"slices"

	"github.com/tierq/tierq/broker"
)

var (
	deepestGroupsOp = newQueueOp("deepest-groups", repeatable|untimed, (*broker.Queue).DeepestGroups)
	countGroupsOp   = newQueueOp("count-groups", repeatable|untimed, (*broker.Queue).CountGroups)
)

// DeepestGroups takes each partition's deepest groups. A standard queue spreads a group over its partitions, so unless they
// have listed all that they have, each is then asked for its share of every group that any has listed.
func (h handle) DeepestGroups(ctx context.Context, limit int) ([]broker.Group, error) {
	shares, err := callPartitions(ctx, h, deepestGroupsOp, limit)
	cut := slices.ContainsFunc(shares, func(listed []broker.Group) bool { return len(listed) == limit })
	if err == nil && cut && h.parts() > 1 && !h.record.Settings.FIFO {
		var names []string
		for _, group := range broker.MergeGroups(slices.Concat(shares...)) {
			names = append(names, group.Name)
		}
		shares, err = callPartitions(ctx, h, countGroupsOp, names)
	}
	if err != nil {
		return nil, err
	}
	groups := broker.MergeGroups(slices.Concat(shares...))
	return groups[:min(len(groups), limit)], nil
}
