package cold

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
)

func newKeyring(t *testing.T) *seal.Keyring {
	keys, err := seal.Open(t.Context(), seal.Folder(t.TempDir()), "")
	require.NoError(t, err)
	require.NoError(t, keys.Ensure(t.Context()))
	return keys
}

// writeEncrypted returns a rig with one encrypted segment, and its messages.
func writeEncrypted(t *testing.T, count int) (*rig, Segment, []message.Message) {
	r, sent := newRig(t), orderMessages(1, count)
	r.keys = newKeyring(t)
	r.Archive = New(r.folder, 1<<20, r.keys)
	message.MarkEncrypted(sent)
	return r, r.write(sent), sent
}

func TestAnEncryptedSegmentReadsBackAndStaysEncrypted(t *testing.T) {
	r, s, sent := writeEncrypted(t, 900)
	require.EqualValues(t, len(r.file(s.Name))+len(r.file(SidecarOf(s.Name))), s.Bytes)
	require.NoError(t, r.Verify(t.Context(), s))
	r.requireHolds(s, sent)
	one, err := r.ReadOne(t.Context(), s, 777)
	require.NoError(t, err)
	require.Equal(t, sent[776], one)
	block, err := r.ReadPriority(t.Context(), s, 777)
	require.NoError(t, err)
	require.True(t, block.Messages[0].Encrypted)

	_, err = r.Write(t.Context(), newName(), orders, blocksOf(sent))
	require.ErrorIs(t, err, errNotEncrypted)
	_, err = r.Merge(t.Context(), newName(), []Segment{s})
	require.ErrorIs(t, err, errNotEncrypted)
}

func TestDamageToAnEncryptedSegmentIsContained(t *testing.T) {
	r, s, sent := writeEncrypted(t, 1500)
	good, sidecar := r.file(s.Name), r.file(SidecarOf(s.Name))
	require.Greater(t, len(good), 4*seal.StoredChunkSize)
	for title, file := range map[string][]byte{
		"a bit in the second chunk": flipped(good, chunkOffset(1)+9), "a cut in the last chunk": good[:len(good)-20],
	} {
		for _, index := range [][]byte{sidecar, nil} {
			r.setFile(SidecarOf(s.Name), sidecar)
			r.setFile(SidecarOf(s.Name), index)
			r.setFile(s.Name, file)
			lost := r.damagedRange(s, r.Verify(t.Context(), s))
			intact, _ := r.messages(s)
			require.Equal(t, slices.Concat(sent[:lost[0]-1], sent[lost[1]:]), intact, title)
			require.Greater(t, len(intact), len(sent)/2, title)
		}
	}

	r.setFile(SidecarOf(s.Name), sidecar)
	for at := range int64(seal.FileHeaderSize) {
		r.setFile(s.Name, flipped(good[:chunkOffset(1)], at))
		isBad, err := r.decrypting.hasBadHeader(t.Context(), s.Name)
		require.NoError(t, err)
		require.True(t, isBad, at)
	}
	r.setFile(s.Name, flipped(good, 60))
	require.True(t, LosesNothing(r.Verify(t.Context(), s)))
	r.requireHolds(s, sent)

	r.setFile(s.Name, good)
	r.setFile(SidecarOf(s.Name), flipped(sidecar, 2))
	require.ErrorIs(t, r.Verify(t.Context(), s), ErrBadSidecar)
	r.requireHolds(s, sent)
	require.NoError(t, r.Verify(t.Context(), s))
}

func TestAMissingKeyIsNotDamage(t *testing.T) {
	r, s, _ := writeEncrypted(t, 10)
	for _, hasSidecar := range []bool{true, false} {
		if !hasSidecar {
			r.setFile(SidecarOf(s.Name), nil)
		}
		for _, keys := range []*seal.Keyring{nil, newKeyring(t)} {
			other := New(r.folder, 0, keys)
			_, readErr := other.Read(t.Context(), s, 1)
			_, salvageErr := other.Salvage(t.Context(), s.Name)
			for _, err := range []error{readErr, salvageErr, other.Verify(t.Context(), s), other.RebuildSidecar(t.Context(), s)} {
				require.ErrorIs(t, err, seal.ErrKey)
				require.False(t, isDamage(err))
			}
		}
	}
}
