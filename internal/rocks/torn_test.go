package rocks

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// spoiledLog writes the key "whole" and then large values, and spoils the first of those.
func spoiledLog(t *testing.T, large []string, spoil func(fromFirstLarge []byte)) (dir string) {
	dir = t.TempDir()
	db := open(t, dir)
	putKeys(t, db, Index, "whole")
	logs, err := filepath.Glob(filepath.Join(dir, "*.log"))
	require.NoError(t, err)
	before, err := os.ReadFile(logs[0])
	require.NoError(t, err)
	for _, key := range large {
		var b Batch
		b.Put(Index, []byte(key), bytes.Repeat([]byte("x"), 3*logPage))
		require.NoError(t, db.Write(&b))
	}
	require.NoError(t, db.Close())
	log, err := os.ReadFile(logs[0])
	require.NoError(t, err)
	spoil(log[len(before):])
	require.NoError(t, os.WriteFile(logs[0], log, 0o600))
	return dir
}

func TestBlankSectorsMeanATornWriteOnlyInTheLastRecord(t *testing.T) {
	for name, spoil := range map[string]func([]byte){
		"start":  func(b []byte) { clear(b[:4096]) },
		"middle": func(b []byte) { clear(b[logPage+4096:][:4096]) },
		"end":    func(b []byte) { clear(b[4096 : 3*logPage+40]) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := spoiledLog(t, []string{"torn"}, spoil)
			require.Equal(t, []string{"whole"}, keysOf(t, open(t, dir).Scan, Index, "", ""))

			_, err := Open(spoiledLog(t, []string{"damaged", "later"}, spoil), Options{})
			require.ErrorIs(t, err, ErrCorrupt)
		})
	}
}

func TestFlippedBitInTheLastRecordIsDamage(t *testing.T) {
	_, err := Open(spoiledLog(t, []string{"damaged"}, func(b []byte) { b[4096] ^= 1 }), Options{})
	require.ErrorIs(t, err, ErrCorrupt)
}

func FuzzTornLog(f *testing.F) {
	f.Add(make([]byte, 600))
	f.Add([]byte("\x01\x02\x03\x04\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, log []byte) {
		if at := firstBadFragment(log); isTorn(log, at) {
			require.False(t, isTorn(log[:at], firstBadFragment(log[:at])), "one cut must be enough")
		}
	})
}
