package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/tierq/tierq/message"
)

// What a backup's folder holds.
const (
	manifestName = "manifest.json"
	lockName     = "BACKUP.lock" // also marks the folder as a backup's
	arrivalsName = "arrivals.jsonl"
	incomingName = "incoming"
	warmFolder   = "warm"
	coldFolder   = "cold"
	otherFolder  = "other"
)

// Manifest describes one finished backup.
type Manifest struct {
	Store   string    `json:"store"`
	At      time.Time `json:"at"`
	Files   []File    `json:"files"`
	Missing []string  `json:"missing,omitempty"` // segments that the server had lost
}

// File is one file of a backup.
type File struct {
	Path   string `json:"path"` // in the data folder
	Key    string `json:"key"`  // in the backup's folder
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Bytes is the size of all the files.
func (m Manifest) Bytes() (total int64) {
	for _, f := range m.Files {
		total += f.Size
	}
	return total
}

// ColdName is the file's name in the cold tier, if it belongs there.
func (f File) ColdName() (name string, isCold bool) { return strings.CutPrefix(f.Path, coldFolder+"/") }

// check keeps a manifest or a server from naming a file outside the folders meant for it.
func (f File) check() error {
	folder, _, nested := strings.Cut(f.Key, "/")
	placed := folder == coldFolder && f.Path == f.Key ||
		folder == warmFolder && path.Dir(f.Path) == warmFolder ||
		folder == otherFolder && path.Dir(f.Path) == "."
	if !nested || !placed || !fs.ValidPath(f.Key) || !fs.ValidPath(f.Path) || f.Path == "." {
		return fmt.Errorf("%.200q, kept as %.200q, is not a file of a backup", f.Path, f.Key)
	}
	return nil
}

// envelope is the manifest's file. The hash is of Backup without white space.
type envelope struct {
	Format int             `json:"format"`
	SHA256 string          `json:"sha256"`
	Backup json.RawMessage `json:"backup"`
}

func encodeManifest(m Manifest) ([]byte, error) {
	body, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	text, err := json.MarshalIndent(envelope{Format: format, SHA256: hashOf(body), Backup: body}, "", " ")
	return append(text, '\n'), err
}

func decodeManifest(text []byte) (m Manifest, err error) {
	var e envelope
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &e); err != nil {
		return m, fmt.Errorf("it is damaged: %w", err)
	}
	if e.Format > format {
		return m, fmt.Errorf("format %d: %w", e.Format, message.ErrNewerFormat)
	}
	var body bytes.Buffer
	if e.Format != format || json.Compact(&body, e.Backup) != nil || hashOf(body.Bytes()) != e.SHA256 {
		return m, errors.New("it is damaged: its hash does not match")
	}
	if err := json.Unmarshal(e.Backup, &m); err != nil {
		return m, err
	}
	for _, f := range m.Files {
		if err := f.check(); err != nil {
			return m, err
		}
	}
	return m, nil
}

func readManifest(dir string) (Manifest, error) {
	name := filepath.Join(dir, manifestName)
	text, err := os.ReadFile(name)
	if err != nil {
		return Manifest{}, err
	}
	m, err := decodeManifest(text)
	if err != nil {
		return Manifest{}, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
