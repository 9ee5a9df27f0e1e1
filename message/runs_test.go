package message

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRemovingRunsIsRemovingTheirSet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	someSet := func() *Set {
		set := new(Set)
		for range random.IntN(8) {
			first := Seq(1 + random.IntN(60) + random.IntN(2)<<40)
			set.AddRange(first, first+Seq(random.IntN(9)))
		}
		return set
	}
	for range 300 {
		got, removed := someSet(), someSet()
		want := got.Clone()
		want.RemoveSet(removed)
		runs, fits := removed.Runs(8)
		require.True(t, fits)
		got.RemoveRuns(runs)
		require.Equal(t, want.Top(-1), got.Top(-1))
		if len(runs) > 0 {
			_, fits = removed.Runs(len(runs)/2 - 1)
			require.False(t, fits)
		}

		got.RemoveRuns(Runs{Seq(random.Uint64()), math.MaxUint64, 3, Seq(random.Uint64()), 1})
		got.RemoveSet(want)
		require.True(t, got.Empty(), "made-up runs can only remove")
	}
}
