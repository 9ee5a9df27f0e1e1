// Package remains searches stored data for bytes that should be gone, through any compression.
package remains

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
)

// Remains is all that a server has stored, by place, such as a file's path.
type Remains map[string][]byte

// Read reads every file below dirs.
func Read(t *testing.T, dirs ...string) Remains {
	found := Remains{}
	for _, dir := range dirs {
		require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				var data []byte
				data, err = os.ReadFile(path)
				found.Add(t, strings.TrimPrefix(path, dir), data)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil // the server is running
			}
			return err
		}))
	}
	return found
}

// Add keeps data with whatever in it can be decompressed.
func (r Remains) Add(t *testing.T, place string, data []byte) {
	r[place] = slices.Concat(data, gunzip(data), unzstd(t, data))
}

func gunzip(data []byte) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil
	}
	plain, _ := io.ReadAll(reader) // a partial file gives what it can
	return plain
}

// unzstd decodes a frame wherever one starts. The other codecs in use, s2 and LZ4, leave random bytes as they are.
func unzstd(t *testing.T, data []byte) (plain []byte) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	require.NoError(t, err)
	defer decoder.Close()
	for {
		at := bytes.Index(data, []byte{0x28, 0xb5, 0x2f, 0xfd})
		if at < 0 {
			return plain
		}
		frame, _ := decoder.DecodeAll(data[at:], nil) // fails on what follows the frame
		plain, data = append(plain, frame...), data[at+1:]
	}
}

// Holding lists the places that have either end of a marker, as it is or in base64.
func (r Remains) Holding(marker []byte) (places []string) {
	const piece = 12
	tail := (len(marker) - piece) / 3 * 3
	for place, data := range r {
		for _, end := range [][]byte{marker[:piece], marker[tail : tail+piece]} {
			if bytes.Contains(data, end) || bytes.Contains(data, base64.StdEncoding.AppendEncode(nil, end)) {
				places = append(places, place)
				break
			}
		}
	}
	return places
}
