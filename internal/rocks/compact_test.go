package rocks

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	blockSize = 40 << 10
	blocks    = 1000
)

func blockKey(queue byte, n int) []byte {
	return binary.BigEndian.AppendUint64([]byte{queue}, uint64(n))
}

func blockValue(n int) []byte {
	value := make([]byte, blockSize)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(value)
	return value
}

// fill writes blocks in order, each to the queue that queueOf names, beside small changes to the index.
func fill(t *testing.T, db *DB, queueOf func(n int) byte) {
	t.Helper()
	const perBatch = 10
	for first := 0; first < blocks; first += perBatch {
		var b Batch
		for n := first; n < first+perBatch; n++ {
			b.Put(Blocks, blockKey(queueOf(n), n), blockValue(n))
		}
		b.Put(Index, blockKey(0, first), nil)
		require.NoError(t, db.Write(&b))
	}
}

func deleteBlocks(t *testing.T, db *DB, queue byte, first, below int) {
	t.Helper()
	var b Batch
	for n := first; n < below; n++ {
		b.Delete(Blocks, blockKey(queue, n))
	}
	require.NoError(t, db.Write(&b))
}

func filesMatching(t *testing.T, db *DB, pattern string) (paths []string, size int64) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(db.dir, pattern))
	require.NoError(t, err)
	for _, path := range paths {
		info, err := os.Stat(path)
		if os.IsNotExist(err) {
			continue // RocksDB has just removed it
		}
		require.NoError(t, err)
		size += info.Size()
	}
	return paths, size
}

// wantDiskFor checks the whole folder, logs included, against the blocks that are live.
func wantDiskFor(t *testing.T, db *DB, live int64) {
	t.Helper()
	const slack = 5 << 20 // one partly deleted blob file, which a late flush makes of several memtables
	_, size := filesMatching(t, db, "*")
	require.GreaterOrEqual(t, size, live*blockSize)
	require.Less(t, size, live*blockSize+slack)
}

// In every tenth block a slow queue shares the files of a fast one.
const fastQueue, slowQueue = 1, 2

func mostlyFast(n int) byte {
	if n%10 == 0 {
		return slowQueue
	}
	return fastQueue
}

func TestDrainingInOrderFreesDiskWithoutCopying(t *testing.T) {
	db := open(t, t.TempDir())
	fill(t, db, func(int) byte { return fastQueue })
	_, logBytes := filesMatching(t, db, "*.log")
	require.Less(t, logBytes, int64(testMemory))
	require.NoError(t, db.Compact(Blocks, nil, nil))
	wantDiskFor(t, db, blocks)
	written, _ := filesMatching(t, db, "*.blob")

	const step = blocks / 4
	for first := 0; first < blocks; first += step {
		deleteBlocks(t, db, fastQueue, first, first+step)
		require.NoError(t, db.Compact(Blocks, blockKey(fastQueue, first), blockKey(fastQueue, first+step)))
		wantDiskFor(t, db, int64(blocks-first-step))
		left, _ := filesMatching(t, db, "*.blob")
		require.Subset(t, written, left)
	}
}

func TestSlowQueueDoesNotPinAFastOnesDisk(t *testing.T) {
	db := open(t, t.TempDir())
	fill(t, db, mostlyFast)
	var b Batch
	b.DeleteRange(Blocks, []byte{fastQueue}, []byte{slowQueue})
	require.NoError(t, db.Write(&b))
	require.NoError(t, db.Compact(Blocks, []byte{fastQueue}, []byte{slowQueue}))
	wantDiskFor(t, db, blocks/10)
	for n := 0; n < blocks; n += 10 {
		value, err := db.Get(Blocks, blockKey(slowQueue, n))
		require.NoError(t, err)
		require.True(t, bytes.Equal(blockValue(n), value), "block %d", n)
	}
}

func TestDamagedBlobDoesNotStopWrites(t *testing.T) {
	db := open(t, t.TempDir())
	fill(t, db, mostlyFast)
	require.NoError(t, db.Compact(Blocks, nil, nil))
	flipByteOf(t, filepath.Join(db.dir, "*.blob"), blockValue(500))
	_, err := db.Get(Blocks, blockKey(slowQueue, 500))
	require.ErrorIs(t, err, ErrCorrupt)

	deleteBlocks(t, db, fastQueue, 0, blocks)
	require.ErrorIs(t, db.Compact(Blocks, nil, nil), ErrCorrupt)
	require.NoError(t, db.Compact(Blocks, nil, nil), "damage is reported once, not searched for at every call")
	putKeys(t, db, Blocks, "still writable")

	deleteBlocks(t, db, slowQueue, 500, 501)
	require.NoError(t, db.Compact(Blocks, nil, nil))
	wantDiskFor(t, db, blocks/10-1)
}
