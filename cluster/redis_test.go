package cluster

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot/redisgroup"
)

func TestNodesFormGroupsOfThreeAndSparesReplaceTheLongGone(t *testing.T) {
	var rosters []redisgroup.Roster
	var live, gone []string
	settle := func() (servers [][]string) {
		for _, node := range live {
			if r, isNeeded := groupFor(node, rosters, live, func(name string) bool { return slices.Contains(gone, name) }); isNeeded {
				if i := slices.IndexFunc(rosters, func(old redisgroup.Roster) bool { return old.Name == r.Name }); i >= 0 {
					rosters[i] = r
				} else {
					rosters = append(rosters, r)
				}
			}
		}
		for _, r := range rosters {
			servers = append(servers, r.Servers)
		}
		return servers
	}
	for i, groups := range []int{1, 1, 1, 1, 1, 2, 2} {
		live = append(live, fmt.Sprint(i))
		require.Len(t, settle(), groups)
	}
	live, gone, rosters[0].Members = live[1:], live[:1], []string{"0", "1"}
	require.Equal(t, [][]string{{"0", "1", "2"}, {"3", "4", "5"}}, settle(), "a member may have the last copy")
	rosters[0].Members = []string{"1", "2"}
	require.Equal(t, [][]string{{"6", "1", "2"}, {"3", "4", "5"}}, settle())
}
