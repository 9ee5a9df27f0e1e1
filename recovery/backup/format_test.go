package backup

import (
	"bytes"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

var sample = Manifest{
	Store: "S", At: time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC),
	Files: []File{{Path: "warm/CURRENT", Key: "warm/01-CURRENT", Size: 1, SHA256: "ab"}},
}

const sampleText = `{
 "format": 1,
 "sha256": "a89a58a8c9f9bc01f10ba42c7e3ace331806cdd40c03563308ad835e540b48ad",
 "backup": {
  "store": "S",
  "at": "2030-01-01T12:00:00Z",
  "files": [
   {
    "path": "warm/CURRENT",
    "key": "warm/01-CURRENT",
    "size": 1,
    "sha256": "ab"
   }
  ]
 }
}
`

func TestManifestFormat(t *testing.T) {
	text, err := encodeManifest(sample)
	require.NoError(t, err)
	require.Equal(t, sampleText, string(text))
	decoded, err := decodeManifest(append([]byte("\ufeff"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...))
	require.NoError(t, err)
	require.Equal(t, sample, decoded)
	_, err = decodeManifest([]byte(`{"format": 3}`))
	require.ErrorIs(t, err, message.ErrNewerFormat)
}

func TestAManifestNamesNothingOutsideItsFolders(t *testing.T) {
	for _, f := range []File{
		{Path: "warm/a", Key: "warm/../../a"}, {Path: "warm/..", Key: "warm/a"}, {Path: "../a", Key: "other/a"},
		{Path: "warm/a", Key: "manifest.json"}, {Path: "cold/a", Key: "cold/b"}, {Path: "/a", Key: "other/a"}, {Path: "cold", Key: "cold"},
		{Shard: "..", Path: "warm/a", Key: "warm/a"}, {Shard: "a/b", Path: "warm/a", Key: "warm/a"},
		{Path: "FORMAT", Key: "damaged/a"}, {Path: "cold/../a", Key: "damaged/a"},
	} {
		text, err := encodeManifest(Manifest{Files: []File{f}})
		require.NoError(t, err)
		_, err = decodeManifest(text)
		require.ErrorContains(t, err, "is not a file of a backup", f)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add([]byte(sampleText))
	f.Fuzz(func(t *testing.T, text []byte) {
		if m, err := decodeManifest(text); err == nil {
			for _, file := range m.Files {
				require.True(t, filepath.IsLocal(file.Key) && filepath.IsLocal(file.Path))
			}
		}
	})
}

func FuzzStream(f *testing.F) {
	const notePart, dataPart = "\r\n--b\r\nContent-Type: " + noteType + "\r\n\r\n", "\r\n--b\r\nContent-Type: " + dataType + "\r\n\r\n"
	f.Add([]byte(notePart + `{"begin":{"format":1,"store":"S"}}` + dataPart + "x" +
		notePart + `{"sent":{"path":"warm/a","key":"warm/a","size":1,"sha256":"` + hashOf([]byte("x")) + `"}}` + notePart + `{"end":true}` + "\r\n--b--"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		r := &receiver{target: &target{storage: &folder{dir: t.TempDir()}, have: map[string]File{}}, bar: io.Discard}
		defer r.target.Close()
		if r.receive(t.Context(), bytes.NewReader(stream), "multipart/mixed; boundary=b") == nil {
			for _, file := range r.target.have {
				require.NoError(t, copyVerified(t.Context(), io.Discard, r.target.storage, file))
			}
		}
	})
}
