package queue

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func (r *rig) tally(names ...string) *GroupTally {
	t := NewGroupTally(new(Settings), names...)
	for r.TallyGroups(t) {
		require.LessOrEqual(r.t, len(t.depths), talliedGroups)
	}
	return t
}

func TestDeepestGroupsAreExactAmongMoreGroupsThanFit(t *testing.T) {
	const n = 4 * talliedGroups
	r := newRig(t, func(*Settings) {})
	r.sendMany(n, func(i int) string {
		switch {
		case i == 1 || i >= n-20: // its first message is forgotten long before the rest come
			return "late"
		case i%2048 == 0:
			return "steady"
		case i%7 == 0:
			return ""
		}
		return fmt.Sprint(i)
	})
	deepest := r.tally().Deepest(3)
	require.Equal(t, []*GroupDepth{
		{Messages: 21, Oldest: 2, Newest: n, group: new(Settings).groupOf("late")},
		{Messages: n / 2048, Oldest: 1, Newest: n - 2047, group: new(Settings).groupOf("steady")},
	}, deepest[:2])
	require.EqualValues(t, 1, deepest[2].Messages)

	named := r.tally("late", "absent")
	require.Equal(t, deepest[0], named.Of("late"))
	require.Zero(t, named.Of("absent").Messages)
}
