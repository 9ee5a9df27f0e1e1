// Package backup copies a running store to a folder on another machine or to a bucket, and reads such a backup for a restore.
// docs/internals/formats/backup.md describes the stored files and the stream.
//
// Invariant: a manifest names only files that are complete and durable. A key always means the same bytes, so a new backup
// overwrites nothing that the old one needs. It replaces the manifest in one step, and only then deletes old files.
package backup

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"time"
)

// Format is the version of a cluster's stream and stored backup, and the newest that this release reads.
const Format = 2

// singleFormat is that of a single node's, which have nothing that it lacks.
const singleFormat = 1

// The stream is a multipart body. Each part is a note, or the bytes of the file that the next note describes.
const (
	noteType = "application/json"
	dataType = "application/octet-stream"
)

// A note has one field set, except that Damaged comes with Failure.
type note struct {
	Begin   *begin `json:"begin,omitempty"`
	Sent    *File  `json:"sent,omitempty"`
	Kept    string `json:"kept,omitempty"`    // the key of a file that the receiver has
	Missing string `json:"missing,omitempty"` // the path of a segment that the server has lost
	Damaged string `json:"damaged,omitempty"` // the path that Failure is about; the stream goes on
	Failure string `json:"failure,omitempty"`
	End     bool   `json:"end,omitempty"`
}

type begin struct {
	Format int       `json:"format"`
	Store  string    `json:"store"`
	At     time.Time `json:"at"`
	Bytes  int64     `json:"bytes"` // about how many will be sent
}

// digest abbreviates a key for a request, which may have to list hundreds of thousands of them.
func digest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// A checksummer counts and hashes the bytes written to it.
type checksummer struct {
	hash hash.Hash
	size int64
}

func newChecksummer() *checksummer { return &checksummer{hash: sha256.New()} }

func (m *checksummer) Write(p []byte) (int, error) {
	m.size += int64(len(p))
	return m.hash.Write(p)
}

func (m *checksummer) sum() string { return hex.EncodeToString(m.hash.Sum(nil)) }

func (m *checksummer) matches(f File) bool { return m.size == f.Size && m.sum() == f.SHA256 }
