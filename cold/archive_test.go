package cold

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/message"
)

func TestReadFindsEachNumberAcrossGaps(t *testing.T) {
	r := newRig(t)
	sent := slices.DeleteFunc(orderMessages(10, 600), func(m message.Message) bool { return m.Seq%3 == 0 })
	s := r.write(sent)
	require.Equal(t, Segment{
		Name: s.Name, Queue: orders.ID, First: 10, Last: 608, Count: 400, Oldest: noon + 1, Newest: noon + 60,
		Bytes: int64(len(r.file(s.Name)) + len(r.file(SidecarOf(s.Name)))), RawBytes: int64(len(linesOf(t, sent))),
	}, s)

	c, err := r.sidecarOf(t.Context(), s)
	require.NoError(t, err)
	require.Greater(t, len(c.members), 3)
	var before message.Seq
	for _, span := range c.members {
		for _, seq := range []message.Seq{before + 1, span.First, span.Last} {
			block, err := r.Read(t.Context(), s, seq)
			require.NoError(t, err)
			require.Equal(t, sent[:span.Count], block.Messages)
		}
		for block, err := range r.Blocks(t.Context(), s, span.Last) {
			require.NoError(t, err)
			require.Equal(t, span.First, block.First())
			break
		}
		before, sent = span.Last, sent[span.Count:]
	}
	_, err = r.Read(t.Context(), s, s.Last+1)
	require.ErrorIs(t, err, ErrNotFound)
}

func TestTheLargestMessageFitsWithEveryByteEscaped(t *testing.T) {
	r, sent := newRig(t), orderMessages(1, 3)
	sent[1].Body = make([]byte, 1<<20)
	r.requireHolds(r.write(sent), sent)
}

func TestAWriteThatFailsLeavesNothing(t *testing.T) {
	r := newRig(t)
	s, err := r.Write(t.Context(), newName(), orders, blocksOf(nil))
	require.NoError(t, err)
	require.Zero(t, s)

	_, err = r.Write(t.Context(), newName(), orders, blocksOf(slices.Concat(orderMessages(1, 200), orderMessages(200, 1))))
	require.ErrorContains(t, err, "message 200 cannot follow message 200")

	failure := errors.New("the source failed")
	_, err = r.Write(t.Context(), newName(), orders, func(yield func(message.Block, error) bool) {
		_ = yield(message.Block{Messages: orderMessages(1, 200)}, nil) && yield(message.Block{}, failure)
	})
	require.ErrorIs(t, err, failure)

	ctx, cancel := context.WithCancel(t.Context())
	_, err = r.Write(ctx, newName(), orders, func(yield func(message.Block, error) bool) {
		cancel()
		yield(message.Block{Messages: orderMessages(1, 1)}, nil)
	})
	require.ErrorIs(t, err, context.Canceled)

	left, err := os.ReadDir(r.path(archivesFolder))
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestAPublishedSegmentIsNeverReplaced(t *testing.T) {
	r, sent := newRig(t), orderMessages(1, 5)
	s := r.write(sent)
	_, err := r.Write(t.Context(), s.Name, orders, blocksOf(orderMessages(6, 5)))
	require.ErrorIs(t, err, fs.ErrExist)
	r.requireHolds(s, sent)
}

func TestMergeCopiesFullMembersAndJoinsSmallOnes(t *testing.T) {
	r, sent := newRig(t), orderMessages(1, 330)
	parts := []Segment{r.write(sent[:10]), r.write(sent[10:20]), r.write(sent[20:320]), r.write(sent[320:])}
	merged, err := r.Merge(t.Context(), newName(), parts)
	require.NoError(t, err)
	r.requireHolds(merged, sent)
	require.EqualValues(t, 20, r.members(merged)[0].Count)
	require.True(t, bytes.Contains(r.file(merged.Name), r.file(parts[2].Name)[:r.members(parts[2])[2].offset]))
	r.requireHolds(parts[0], sent[:10])

	_, err = r.Merge(t.Context(), newName(), []Segment{parts[1], parts[0]})
	require.ErrorContains(t, err, "cannot follow")
	r.setFile(parts[1].Name, flipped(r.file(parts[1].Name), 50))
	_, err = r.Merge(t.Context(), newName(), parts)
	require.Equal(t, [2]message.Seq{11, 20}, r.damagedRange(parts[1], err))
	require.Len(t, r.names(), 5)
}

func TestLeftoversAreListedOnceAndCanBeTakenAway(t *testing.T) {
	for _, keep := range []bool{false, true} {
		r := newRig(t)
		whole, orphan := r.write(orderMessages(1, 1)).Name, r.write(orderMessages(2, 1)).Name
		unfinished, stray := newName(), "archives/notes.txt"
		r.setFile(orphan, nil)
		r.setFile(SidecarOf(whole)+partialSuffix, []byte("half"))
		r.setFile(unfinished+partialSuffix, []byte("half"))
		r.setFile(stray, []byte("mine"))
		require.ElementsMatch(t, []string{whole, orphan, unfinished, stray}, r.names())

		take := r.Remove
		if keep {
			take = r.SetAside
		}
		for _, name := range r.names() {
			require.NoError(t, errors.Join(take(t.Context(), name), take(t.Context(), name)))
		}
		require.Empty(t, r.names())
		require.NoDirExists(t, r.path("archives/2027"))
		for _, name := range []string{whole, SidecarOf(orphan), unfinished + partialSuffix, stray} {
			_, err := os.Stat(r.path(path.Join(asideFolder, name)))
			require.Equal(t, keep, err == nil, name)
		}
	}
}

func TestNamesNeitherEscapeNorCollide(t *testing.T) {
	require.Regexp(t, `^archives/2027/01/15/default/orders/0123456789ab4def-0{19}1-0{13}1048576-[0-9a-f]{16}\.jsonl\.gz$`, newName())
	require.NotEqual(t, newName(), newName())

	long := strings.Repeat("Q", 300)
	r, taken := newRig(t), map[string]bool{}
	for _, name := range []string{"", ".", "..", "../..", "a/b", `a\b`, "a_b", "a.b", "a.", "a", "A", "%41", "%", "é", "e\u0301", "\x00", long, long + "Q"} {
		for _, q := range []message.QueueRef{{Tenant: name, Name: "q"}, {Tenant: "t", Name: name}} {
			segment := NewName(q, noon, 1, 1, false)
			require.Equal(t, 6, strings.Count(path.Clean(segment), "/"), segment)
			folder := strings.ToLower(path.Dir(segment))
			require.False(t, taken[folder], folder)
			taken[folder] = true
			_, err := r.Write(t.Context(), segment, q, blocksOf(orderMessages(1, 1)))
			require.NoError(t, err)
		}
	}
}

func TestTheCacheStaysInItsBudget(t *testing.T) {
	const budget = 1000
	r := newRig(t)
	r.Archive = New(r.folder, budget, nil)
	var readers errgroup.Group
	for first := range message.Seq(8) {
		s := r.write(orderMessages(first+1, 1))
		for range 3 {
			readers.Go(func() error {
				_, err := r.Read(t.Context(), s, s.First)
				return err
			})
		}
	}
	require.NoError(t, readers.Wait())
	require.GreaterOrEqual(t, r.sidecars.free, int64(0))
	for _, name := range r.names() {
		require.NoError(t, r.Remove(t.Context(), name))
	}
	require.EqualValues(t, budget, r.sidecars.free)
}
