package erasure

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
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// remains is all that a server has stored, by place: a file's path, or "redis".
type remains map[string][]byte

func exhume(t *testing.T, redisURL string, dirs ...string) remains {
	t.Helper()
	found := readAll(t, dirs...)
	found["redis"] = dump(t, dial(t, redisURL))
	return found
}

// readAll reads every file below dirs, with whatever in it can be decompressed.
func readAll(t *testing.T, dirs ...string) remains {
	found := remains{}
	for _, dir := range dirs {
		require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				var data []byte
				data, err = os.ReadFile(path)
				found[strings.TrimPrefix(path, dir)] = slices.Concat(data, gunzip(data), unzstd(t, data))
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil // the server is running
			}
			return err
		}))
	}
	return found
}

func dial(t *testing.T, url string) *redis.Client {
	options, err := redis.ParseURL(url)
	require.NoError(t, err)
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func dump(t *testing.T, client *redis.Client) (all []byte) {
	keys, err := client.Keys(t.Context(), "*").Result()
	require.NoError(t, err)
	require.NotEmpty(t, keys)
	for _, key := range keys {
		value, err := client.Dump(t.Context(), key).Bytes()
		if !errors.Is(err, redis.Nil) {
			require.NoError(t, err)
		}
		all = append(all, value...)
	}
	return all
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

// holding lists the places that have either end of a marker, as it is or in base64.
func (r remains) holding(marker []byte) (places []string) {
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
