//go:build faults

package faults

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/test/diskimage"
)

// A compaction that meets a full disk either aborts the process or leaves RocksDB cancelling later ones in silence.
func TestErasingOnAFullDiskClaimsNothing(t *testing.T) {
	t.Parallel()
	disk := diskimage.New(t, 64<<20)
	dir := filepath.Join(disk.Dir, "warm")
	db, err := rocks.Open(dir, rocks.Options{})
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()

	const blocks, victim = 8000, 4000
	key := func(n int) []byte { return fmt.Appendf(nil, "%08d", n) }
	var batch rocks.Batch
	var secret []byte
	for n := range blocks {
		value := make([]byte, 700) // small enough to be stored in a table
		rand.Read(value)
		if batch.Put(rocks.Index, key(n), value); n == victim {
			secret = value[100:140]
		}
	}
	require.NoError(t, db.Write(&batch))
	require.NoError(t, db.Compact(rocks.Index, nil, nil))
	stored := func() (found bool) {
		paths, err := filepath.Glob(filepath.Join(dir, "*"))
		require.NoError(t, err)
		for _, path := range paths {
			data, _ := os.ReadFile(path) // RocksDB may have removed it
			found = found || bytes.Contains(data, secret)
		}
		return found
	}

	free := disk.Fill(2 << 20)
	var deletion rocks.Batch
	deletion.Delete(rocks.Index, key(victim))
	require.NoError(t, db.Write(&deletion))
	span := rocks.Span{Family: rocks.Index, From: key(victim), Below: key(victim + 1)}
	for attempt := range 3 {
		err := db.EraseDeleted(t.Context(), span)
		require.True(t, stored())
		require.ErrorIs(t, err, rocks.ErrNoRoomToErase, "attempt %d", attempt)
	}

	free()
	require.NoError(t, db.EraseDeleted(t.Context(), span))
	require.False(t, stored())
}
