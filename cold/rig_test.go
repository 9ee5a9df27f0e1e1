package cold

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/test/corpus"
)

const noon message.Time = 1_800_014_400_000 // 15 January 2027

var orders = message.QueueRef{ID: 0x0123456789ab4def, Tenant: "default", Name: "orders"}

// rig is an archive in a temporary folder.
type rig struct {
	*Archive
	t      testing.TB
	folder *Folder
	keys   *seal.Keyring // if it is set, segments are encrypted
}

func newRig(t testing.TB) *rig {
	t.Helper()
	folder, err := OpenFolder(t.TempDir())
	require.NoError(t, err)
	return &rig{Archive: New(folder, 1<<20, nil), t: t, folder: folder}
}

// orderMessages returns count messages of 1 KiB, numbered from first.
func orderMessages(first message.Seq, count int) []message.Message {
	bodies := corpus.New(uint64(first))
	messages := make([]message.Message, count)
	for i := range messages {
		seq := first + message.Seq(i)
		messages[i] = message.Message{Seq: seq, SentAt: noon + message.Time(seq/10), Body: bodies.JSON(1024)}
	}
	return messages
}

func blocksOf(messages []message.Message) iter.Seq2[message.Block, error] {
	return func(yield func(message.Block, error) bool) {
		for run := range slices.Chunk(messages, 64) {
			if !yield(message.Block{Queue: orders.ID, Messages: run}, nil) {
				return
			}
		}
	}
}

func newName() string { return NewName(orders, noon, 1, 1<<20, false) }

func (r *rig) write(messages []message.Message) Segment {
	r.t.Helper()
	s, err := r.Write(r.t.Context(), NewName(orders, noon, 1, 1<<20, r.keys != nil), orders, blocksOf(messages))
	require.NoError(r.t, err)
	return s
}

// messages reads all of s that can be read, and the ranges of numbers that cannot.
func (r *rig) messages(s Segment) (intact []message.Message, damaged [][2]message.Seq) {
	r.t.Helper()
	for block, err := range r.Blocks(r.t.Context(), s, 0) {
		if err != nil {
			damaged = append(damaged, r.damagedRange(s, err))
		}
		intact = append(intact, block.Messages...)
	}
	return intact, damaged
}

func (r *rig) requireHolds(s Segment, want []message.Message) {
	r.t.Helper()
	got, damaged := r.messages(s)
	require.Empty(r.t, damaged)
	require.Equal(r.t, want, got)
}

func (r *rig) damagedRange(s Segment, err error) [2]message.Seq {
	r.t.Helper()
	var damage *message.DamageError
	require.ErrorAs(r.t, err, &damage)
	require.Equal(r.t, s.Name, damage.Where)
	require.Equal(r.t, s.Queue, damage.Queue)
	return [2]message.Seq{damage.First, damage.Last}
}

func (r *rig) members(s Segment) []member {
	r.t.Helper()
	c, err := r.loadSidecar(r.t.Context(), s)
	require.NoError(r.t, err)
	return c.members
}

func (r *rig) names() (names []string) {
	r.t.Helper()
	for name, err := range r.Names(r.t.Context()) {
		require.NoError(r.t, err)
		names = append(names, name)
	}
	return names
}

func (r *rig) path(name string) string { return filepath.Join(r.folder.root, name) }

func (r *rig) file(name string) []byte {
	r.t.Helper()
	data, err := os.ReadFile(r.path(name))
	require.NoError(r.t, err)
	return data
}

// setFile replaces a file, or deletes it if data is nil, and empties the cache.
func (r *rig) setFile(name string, data []byte) {
	r.t.Helper()
	r.Archive = New(r.folder, 1<<20, r.keys)
	if data == nil {
		require.NoError(r.t, os.Remove(r.path(name)))
		return
	}
	require.NoError(r.t, os.MkdirAll(filepath.Dir(r.path(name)), folderMode))
	require.NoError(r.t, os.WriteFile(r.path(name), data, fileMode))
}

func flipped(data []byte, at int64) []byte {
	data = slices.Clone(data)
	data[at] ^= 0x10
	return data
}
