package rocks

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const testMemory = 8 << 20

func open(t testing.TB, dir string) *DB {
	t.Helper()
	db, err := Open(dir, Options{Memory: testMemory})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func putKeys(t *testing.T, db *DB, f Family, keys ...string) {
	t.Helper()
	var b Batch
	for _, key := range keys {
		b.Put(f, []byte(key), []byte("value of "+key))
	}
	require.NoError(t, db.Write(&b))
}

type scanFunc func(Family, []byte, []byte, func(key, value []byte) bool) error

func keysOf(t *testing.T, scan scanFunc, f Family, from, below string) (keys []string) {
	t.Helper()
	require.NoError(t, scan(f, []byte(from), []byte(below), func(key, _ []byte) bool {
		keys = append(keys, string(key))
		return true
	}))
	return keys
}

// flipByteOf damages the one file matching pattern that holds text.
func flipByteOf(t *testing.T, pattern string, text []byte) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		if i := bytes.Index(data, text); i >= 0 {
			data[i] ^= 1
			require.NoError(t, os.WriteFile(path, data, 0o600))
			return
		}
	}
	t.Fatalf("no file %s holds the text", pattern)
}

func TestBatchAppliesInOrderAndSurvivesReopening(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	putKeys(t, db, Index, "a", "b", "c", "d")
	var b Batch
	b.DeleteRange(Index, []byte("b"), []byte("d"))
	b.Delete(Index, []byte("a"))
	b.Put(Index, []byte("c"), nil)
	reused := []byte("a")
	b.Put(Blocks, reused, reused)
	reused[0] = 'z'
	require.Equal(t, 6, b.Size())
	require.NoError(t, db.Write(&b))
	require.NoError(t, db.Close())

	db = open(t, dir)
	require.Equal(t, []string{"c", "d"}, keysOf(t, db.Scan, Index, "", ""))
	require.Equal(t, []string{"a"}, keysOf(t, db.Scan, Blocks, "", ""))
	for key, want := range map[string][]byte{"a": nil, "c": {}, "d": []byte("value of d")} {
		value, err := db.Get(Index, []byte(key))
		require.NoError(t, err)
		require.Equal(t, want, value, key)
	}
}

func TestScansKeepToTheirBounds(t *testing.T) {
	db := open(t, t.TempDir())
	putKeys(t, db, Index, "a", "c")
	require.NoError(t, db.Compact(Index, nil, nil))
	putKeys(t, db, Index, "b", "d")
	for _, c := range []struct {
		from, below string
		want        []string
	}{
		{"b", "d", []string{"b", "c"}},
		{"", "b", []string{"a"}},
		{"bb", "", []string{"c", "d"}},
		{"bb", "c", nil},
		{"c", "c", nil},
		{"d", "a", nil},
	} {
		require.Equal(t, c.want, keysOf(t, db.Scan, Index, c.from, c.below), c)
		slices.Reverse(c.want)
		require.Equal(t, c.want, keysOf(t, db.ScanBack, Index, c.from, c.below), c)
	}
}

func TestReversedRangeChangesNothing(t *testing.T) {
	db := open(t, t.TempDir())
	var b Batch
	b.Put(Index, []byte("a"), nil)
	b.DeleteRange(Index, []byte("z"), []byte("b"))
	require.ErrorContains(t, db.Write(&b), "ends before it starts")
	putKeys(t, db, Index, "c")
	require.Equal(t, []string{"c"}, keysOf(t, db.Scan, Index, "", ""))
}

func TestRangeDeletionsDoNotPileUpInMemory(t *testing.T) {
	db := open(t, t.TempDir())
	for round := range uint64(40) {
		var b Batch
		for i := range uint64(100) {
			b.DeleteRange(Index, nil, binary.BigEndian.AppendUint64(nil, round*100+i))
		}
		require.NoError(t, db.Write(&b))
		entries, ok := db.db.GetIntProperty("rocksdb.num-entries-active-mem-table")
		require.True(t, ok)
		require.Less(t, entries, uint64(maxRangeDeletes+100))
	}
}

func TestCloseWaitsForAScanThatUsesTheDatabase(t *testing.T) {
	db := open(t, t.TempDir())
	putKeys(t, db, Index, "a")
	var closing sync.WaitGroup
	var closeErr error
	require.NoError(t, db.Scan(Index, nil, nil, func(key, value []byte) bool {
		closing.Go(func() { closeErr = db.Close() })
		var err error
		for err == nil {
			_, err = db.Get(Index, key)
		}
		require.ErrorIs(t, err, ErrClosed)
		require.Equal(t, "value of a", string(value))
		return true
	}))
	closing.Wait()
	require.NoError(t, closeErr)
	require.ErrorIs(t, db.Write(&Batch{}), ErrClosed)
	require.ErrorIs(t, db.Scan(Index, nil, nil, nil), ErrClosed)
	require.ErrorIs(t, db.ScanBack(Index, nil, nil, nil), ErrClosed)
	require.ErrorIs(t, db.Compact(Blocks, nil, nil), ErrClosed)
	require.ErrorIs(t, db.Checkpoint(t.TempDir()), ErrClosed)
}

func TestSecondOpenIsRefused(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	_, err := Open(dir, Options{})
	require.ErrorContains(t, err, "LOCK")
}

func TestCheckpointIsOneInstant(t *testing.T) {
	db := open(t, t.TempDir())
	putKeys(t, db, Blocks, "before")
	dir := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, db.Checkpoint(dir))
	putKeys(t, db, Blocks, "after")
	require.Equal(t, []string{"before"}, keysOf(t, open(t, dir).Scan, Blocks, "", ""))
}

func TestDamageInsideTheLogIsRefused(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	putKeys(t, db, Index, "first")
	putKeys(t, db, Index, "second")
	require.NoError(t, db.Close())
	flipByteOf(t, filepath.Join(dir, "*.log"), []byte("value of first"))
	_, err := Open(dir, Options{})
	require.ErrorIs(t, err, ErrCorrupt)
}

func TestTornLastWriteIsDropped(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	putKeys(t, db, Index, "whole")
	putKeys(t, db, Index, "torn")
	require.NoError(t, db.Close())
	logs, err := filepath.Glob(filepath.Join(dir, "*.log"))
	require.NoError(t, err)
	require.Len(t, logs, 1)
	info, err := os.Stat(logs[0])
	require.NoError(t, err)
	require.NoError(t, os.Truncate(logs[0], info.Size()-3))
	require.Equal(t, []string{"whole"}, keysOf(t, open(t, dir).Scan, Index, "", ""))
}

func TestMissingBlobFileIsDamage(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	var b Batch
	b.Put(Blocks, []byte("key"), make([]byte, 4<<10))
	require.NoError(t, db.Write(&b))
	require.NoError(t, db.flush())
	require.NoError(t, db.Close())
	blobs, err := filepath.Glob(filepath.Join(dir, "*.blob"))
	require.NoError(t, err)
	require.NoError(t, os.Remove(blobs[0]))

	_, err = open(t, dir).Get(Blocks, []byte("key"))
	require.ErrorIs(t, err, ErrCorrupt)
}

func TestALargeBatchCarriesNothingOverToTheNext(t *testing.T) {
	var dbs [2]*DB
	for i := range dbs {
		db, err := Open(t.TempDir(), Options{})
		require.NoError(t, err)
		defer db.Close()
		var b Batch
		b.Put(Blocks, []byte{byte(i)}, make([]byte, 1<<20))
		require.NoError(t, db.Write(&b))
		dbs[i] = db
	}
	for key, want := range []int{0, 1 << 20} {
		value, err := dbs[1].Get(Blocks, []byte{byte(key)})
		require.NoError(t, err)
		require.Len(t, value, want)
	}
}
