package mirror

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

func (n *node) fill(t testing.TB, from, count int) {
	for i := from; i < from+count; i++ {
		require.NoError(t, n.put(rocks.Index, fmt.Sprint("key", i), strings.Repeat("v", 300)))
	}
}

func TestFollowFetchesOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	standby := r.fresh()
	require.NoError(t, standby.Follow(t.Context()))
	require.True(t, standby.Empty())
	owner := r.lead(r.fresh())
	require.True(t, owner.Empty())
	require.ErrorIs(t, owner.Follow(t.Context()), errLeading)

	owner.fill(t, 0, 3)
	require.NoError(t, standby.Follow(t.Context()))
	require.False(t, standby.Empty())
	require.NoError(t, owner.put(rocks.Blocks, "a", "body"))
	owner.snapshot(t)
	require.NoError(t, standby.Close())
	standby = r.open(standby.Dir)
	require.NoError(t, standby.Follow(t.Context()))
	r.lead(standby)
	require.EqualValues(t, 1, standby.opens.Load(), "one log object: no snapshot and no body")
	require.Equal(t, read(t, owner.db), read(t, standby.db))
}

func TestFollowerForgetsAnUndoneManifest(t *testing.T) {
	t.Parallel()
	for _, confirmed := range []int{0, 2} {
		r := newRig(t)
		owner, standby := r.lead(r.fresh()), r.fresh()
		owner.fill(t, 0, confirmed)
		owner.settle(t)
		want := read(t, owner.db)
		m, err := owner.readManifest(t.Context())
		require.NoError(t, err)
		before, _ := owner.Manifest(t.Context())
		require.NoError(t, owner.put(rocks.Index, "undone", "x"))
		require.NoError(t, standby.Follow(t.Context()))
		require.NoError(t, owner.Close())
		r.register.number, r.register.manifest = m.Position, before
		require.NoError(t, r.objects.Remove(t.Context(), savedName(m.Position+1))) // only a confirmed swap reaches the bucket

		if confirmed > 0 { // another write takes the same position
			require.NoError(t, r.lead(r.fresh()).put(rocks.Index, "kept", "y"))
			want[rocks.Index]["kept"] = "y"
		}
		require.Equal(t, want, read(t, r.lead(standby).db))
	}
}

func TestInterruptedRestoreIsNotTrusted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.limits.fetchBytes = 1
	owner, standby := r.lead(r.fresh()), r.fresh()
	owner.fill(t, 0, 8)
	owner.snapshot(t)
	standby.atNextOpen(func(context.Context, string) error { standby.down.Store(true); return nil })
	err := standby.Follow(t.Context())
	require.ErrorIs(t, err, errOutage)
	require.False(t, rocks.IsDamage(err))
	require.NotEmpty(t, read(t, standby.Copy.db)[rocks.Index], "the first part was applied")
	require.NoError(t, standby.Close())

	require.NoError(t, owner.delete(rocks.Index, "key0"))
	owner.snapshot(t)
	require.Equal(t, read(t, owner.db), read(t, r.lead(r.open(standby.Dir)).db))
}

func TestObjectsGoFromUnderAFollower(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.limits.fetchBytes = 1
	owner, standby := r.lead(r.fresh()), r.fresh()
	owner.fill(t, 0, 2)
	standby.atNextOpen(func(context.Context, string) error {
		owner.fill(t, 2, 8)
		owner.snapshot(t)
		return nil
	})
	require.NoError(t, standby.Follow(t.Context()))
	require.Equal(t, read(t, owner.db), read(t, r.lead(standby).db))
}

func TestMissingOrDamagedLogIsCorrupt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	owner, standby := r.lead(r.fresh()), r.fresh()
	owner.fill(t, 0, 2)
	name := r.names(logFolder)[0]
	require.NoError(t, r.objects.Remove(t.Context(), name))
	require.ErrorIs(t, standby.Follow(t.Context()), rocks.ErrCorrupt)
	other, err := owner.download(t.Context(), r.names(logFolder)[0], 0, 1<<20)
	require.NoError(t, err)
	require.NoError(t, owner.upload(t.Context(), name, other))
	_, err = standby.Lead(t.Context())
	require.ErrorIs(t, err, errChecksum)
}

func TestOpenWipesADamagedOrForeignCopy(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	owner := r.lead(r.fresh())
	require.NoError(t, owner.put(rocks.Blocks, "a", "body"))
	want := read(t, owner.db)
	require.NoError(t, owner.Close())
	require.NoError(t, os.WriteFile(filepath.Join(owner.Dir, "CURRENT"), []byte("junk"), 0o600))
	owner = r.lead(r.open(owner.Dir))
	require.Equal(t, want, read(t, owner.db))
	require.NoError(t, owner.Close())

	_, o := r.options(owner.Dir)
	o.Store = "other"
	c, err := Open(o)
	require.NoError(t, err)
	defer c.Close()
	require.Equal(t, contents{{}, {}}, read(t, c.db))
	require.ErrorContains(t, c.Follow(t.Context()), "the manifest is of store store")
}

func newer(name string, data []byte) []byte {
	data = slices.Clone(data[:len(data)-crc32.Size])
	data[0]++
	return binary.LittleEndian.AppendUint32(data, checksum(name, data))
}

func TestNewerFormatsAreRefusedAndKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	owner := r.lead(r.fresh())
	owner.fill(t, 0, 1)
	require.NoError(t, owner.Close())
	n := r.open(owner.Dir)
	r.register.manifest = newer(manifestName, r.register.manifest)
	require.ErrorIs(t, n.Follow(t.Context()), message.ErrNewerFormat)

	var b rocks.Batch
	b.Put(rocks.Index, stateKey, newer(stateName, state{}.change().Value))
	require.NoError(t, n.Copy.db.Write(&b))
	require.NoError(t, n.Close())
	_, o := r.options(n.Dir)
	_, err := Open(o)
	require.ErrorIs(t, err, message.ErrNewerFormat)
	db, err := rocks.Open(n.Dir, rocks.Options{})
	require.NoError(t, err)
	defer db.Close()
	require.Contains(t, read(t, db)[rocks.Index], "key0")
}
