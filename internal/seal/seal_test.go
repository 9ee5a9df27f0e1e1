package seal

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func open(t testing.TB, f Folder, masterKeys string) *Keyring {
	t.Helper()
	k, err := Open(t.Context(), f, masterKeys)
	require.NoError(t, err)
	return k
}

func ensured(t testing.TB, f Folder, masterKeys string) *Keyring {
	t.Helper()
	k := open(t, f, masterKeys)
	require.NoError(t, k.Ensure(t.Context()))
	return k
}

func requireReveals(t *testing.T, k *Keyring, sealed []byte, want string) {
	t.Helper()
	plain, err := k.Reveal(sealed)
	require.NoError(t, err)
	require.Equal(t, want, string(plain))
}

func TestNothingIsWrittenOrSealedUntilAKeyIsAskedFor(t *testing.T) {
	f := Folder(t.TempDir())
	k := open(t, f, "")
	require.Equal(t, "word", string(k.Protect([]byte("word"))))
	require.NoFileExists(t, f.path(KeyringName))

	require.NoError(t, k.Ensure(t.Context()))
	sealed := k.Protect([]byte("word"))
	require.NotContains(t, string(sealed), "word")
	require.Len(t, sealed, len("word")+Overhead)
	require.NotEqual(t, sealed, k.Protect([]byte("word")))
	requireReveals(t, open(t, f, ""), sealed, "word")
	requireReveals(t, k, []byte("older"), "older")
}

func TestARotationKeepsOldDataAndShutsOutTheOldKey(t *testing.T) {
	f, first, second := Folder(t.TempDir()), NewKey(), NewKey()
	k := ensured(t, f, "")
	sealed := [][]byte{k.Seal(nil, []byte("word"))}
	for _, masters := range []string{first, second + "\n" + first} {
		k = open(t, f, masters)
		require.True(t, k.NeedsRotation())
		require.NoError(t, k.Rotate(t.Context()))
		require.False(t, k.NeedsRotation())
		require.NoFileExists(t, f.path(MasterKeyName))
		sealed = append(sealed, k.Seal(nil, []byte("word")))
	}
	for _, value := range sealed {
		requireReveals(t, open(t, f, second), value, "word")
	}
	for _, masters := range []string{"", first} {
		_, err := Open(t.Context(), f, masters)
		require.ErrorIs(t, err, ErrKey)
	}
}

func TestACopyOfTheKeysFromBeforeARotationOpensNothingLater(t *testing.T) {
	f, stolen := Folder(t.TempDir()), Folder(t.TempDir())
	k, otherNode := ensured(t, f, ""), open(t, f, "")
	require.NoError(t, os.CopyFS(string(stolen), os.DirFS(string(f))))
	require.NoError(t, k.Rotate(t.Context()))
	later := k.Seal(nil, []byte("word"))
	_, err := open(t, stolen, "").Reveal(later)
	require.ErrorIs(t, err, ErrKey)
	requireReveals(t, otherNode, later, "word")
}

func TestARotationThatStopsBeforeItsKeyringLosesNothing(t *testing.T) {
	f := Folder(t.TempDir())
	k := ensured(t, f, "")
	require.NoError(t, f.writeMasters(NewKey()+"\n"+k.current.Load().stored.Masters))
	restarted := open(t, f, "")
	require.True(t, restarted.NeedsRotation())
	requireReveals(t, restarted, k.Seal(nil, []byte("word")), "word")
}

func TestALostKeyringIsNotReplaced(t *testing.T) {
	f := Folder(t.TempDir())
	k := ensured(t, f, "")
	require.NoError(t, os.Remove(f.path(KeyringName)))
	require.ErrorIs(t, k.Rotate(t.Context()), ErrKey)
	_, err := open(t, f, "").Reveal(k.Seal(nil, []byte("word")))
	require.ErrorIs(t, err, ErrKey)
}

func TestMasterKeysAreReadAsPeopleSaveThem(t *testing.T) {
	f, key := Folder(t.TempDir()), NewKey()
	ensured(t, f, key)
	for _, text := range []string{"\ufeff# created: today\r\n\r\n" + key + " \r\n", strings.ToLower(key), NewKey() + "," + key} {
		require.True(t, open(t, f, text).InUse())
	}
	for _, text := range []string{key[:len(key)-1], "# only a comment", " "} {
		_, err := Open(t.Context(), f, text)
		require.ErrorContains(t, err, "encryption-key")
		require.NotContains(t, err.Error(), key[20:40])
	}
}

func FuzzUnsealAcceptsOnlyWhatWasSealed(f *testing.F) {
	k := ensured(f, Folder(f.TempDir()), "")
	f.Add([]byte("word"), uint(0), byte(1))
	f.Add([]byte("word"), uint(7), byte(1))
	f.Add([]byte{}, uint(Overhead-1), byte(128))
	f.Fuzz(func(t *testing.T, plain []byte, at uint, flip byte) {
		sealed := k.Seal(nil, plain)
		sealed[at%uint(len(sealed))] ^= flip
		back, err := k.Unseal(nil, sealed)
		require.Equal(t, flip == 0, err == nil)
		require.True(t, err != nil || bytes.Equal(plain, back))
		_, err = k.Unseal(nil, plain)
		require.Error(t, err)
	})
}
