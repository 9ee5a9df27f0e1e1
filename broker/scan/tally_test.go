package scan

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/queue"
)

func TestTheLongestTalliesParse(t *testing.T) {
	const most = math.MaxInt64
	longest := slices.Repeat(Tallies{{Queue: most, Next: most, Below: most, Last: most, Count: most}}, queue.MaxPartitions)
	parsed, err := ParseTallies(longest.String())
	require.NoError(t, err)
	require.Equal(t, longest, parsed)
}

func FuzzParseTallies(f *testing.F) {
	for _, seed := range []string{"", "gA", "9g", "!", Tallies{{Queue: 7, Below: 9, Count: 3}}.String(), Tallies{{Count: -1}}.String()} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tallies, err := ParseTallies(text)
		if err != nil || text == "" {
			return
		}
		require.False(t, Filter{Through: tallies}.SelectsAll())
		again, err := ParseTallies(tallies.String())
		require.NoError(t, err)
		require.Equal(t, tallies, again)
	})
}
