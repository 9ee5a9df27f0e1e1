package scan

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

func TestTheLongestTalliesParse(t *testing.T) {
	const most = math.MaxInt64
	except := slices.Repeat(message.Runs{most, most}, MaxExceptions/queue.MaxPartitions)
	longest := slices.Repeat(Tallies{{Queue: most, Next: most, Below: most, Last: most, Count: most, Except: except, Selection: Filter{}.hash()}}, queue.MaxPartitions)
	parsed, err := Filter{}.ParseTallies(longest.String())
	require.NoError(t, err)
	require.Equal(t, longest, parsed)
}

func FuzzParseTallies(f *testing.F) {
	valid := Tallies{{Queue: 7, Below: 9, Count: 3, Except: message.Runs{2, 1}, Selection: Filter{}.hash()}}
	for _, seed := range []string{"", "gA", "9g", "!", valid.String(), Tallies{{Count: -1}}.String()} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tallies, err := Filter{}.ParseTallies(text)
		if err != nil || text == "" {
			return
		}
		require.False(t, Filter{Through: tallies}.SelectsAll())
		again, err := Filter{}.ParseTallies(tallies.String())
		require.NoError(t, err)
		require.Equal(t, tallies, again)
	})
}
