package cold_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/cold/coldtest"
)

func openFolder(t *testing.T) (*cold.Folder, string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "data", "cold")
	folder, err := cold.OpenFolder(dir)
	require.NoError(t, err)
	return folder, dir
}

func TestFolderKeepsTheContract(t *testing.T) {
	coldtest.TestObjects(t, func(t *testing.T) cold.Objects {
		folder, _ := openFolder(t)
		return folder
	})
}

func TestFolderIsForItsOwnerAlone(t *testing.T) {
	folder, dir := openFolder(t)
	require.NoError(t, coldtest.Put(t.Context(), folder, "archives/a/b", "x"))
	for path, want := range map[string]fs.FileMode{"..": 0o700, ".": 0o700, "archives/a": 0o700, "archives/a/b": 0o600} {
		info, err := os.Stat(filepath.Join(dir, path))
		require.NoError(t, err)
		require.Equal(t, want, info.Mode().Perm(), path)
	}
}

func TestFolderRefusesNamesThatLeaveIt(t *testing.T) {
	folder, dir := openFolder(t)
	for _, name := range []string{"", ".", "../x", "archives/../../x", filepath.Join(dir, "x"), "archives/\x00"} {
		require.ErrorIs(t, coldtest.Put(t.Context(), folder, name, "x"), fs.ErrInvalid, name)
		require.ErrorIs(t, folder.Remove(t.Context(), name), fs.ErrInvalid, name)
		require.ErrorIs(t, folder.SetAside(t.Context(), name), fs.ErrInvalid, name)
	}
}

func TestFolderLeavesLinksAlone(t *testing.T) {
	folder, dir := openFolder(t)
	link := filepath.Join(dir, "archives", "2026")
	require.NoError(t, os.Symlink(t.TempDir(), link))
	require.NoError(t, coldtest.Put(t.Context(), folder, "archives/2026/01/a", "x"))
	for name, err := range folder.List(t.Context(), "archives") {
		require.NoError(t, err)
		require.NotEqual(t, "archives/2026", name)
	}
	require.NoError(t, folder.Remove(t.Context(), "archives/2026/01/a"))
	require.FileExists(t, link)
}
