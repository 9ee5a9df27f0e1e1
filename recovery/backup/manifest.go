package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
)

// The files and folders in a backup.
const (
	manifestName  = "manifest.json"
	lockName      = "BACKUP.lock" // also marks the folder or prefix as a backup's
	warmFolder    = "warm"
	coldFolder    = "cold"
	damagedFolder = "damaged" // copies that failed verification, so that they never have the key of a sound file
	otherFolder   = "other"   // the keyring's files, a cluster's catalog, and in older backups the operator's token
	catalogName   = "CATALOG"
)

// keyFolders are the first parts of keys.
var keyFolders = []string{warmFolder, coldFolder, damagedFolder, otherFolder}

// Manifest describes one finished backup.
type Manifest struct {
	Store   string    `json:"store"`
	At      time.Time `json:"at"`
	Files   []File    `json:"files"`
	Missing []string  `json:"missing,omitempty"` // segments that the server had lost
	Damaged []string  `json:"damaged,omitempty"` // paths that failed verification on the server
}

// File is one file of a backup.
type File struct {
	Shard  string `json:"shard,omitempty"` // of a cluster; each is like a data folder
	Path   string `json:"path"`            // in the data folder
	Key    string `json:"key"`             // in the backup
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	// Verified says that the server decoded the file and found no damage. A later backup reuses only verified files.
	Verified bool `json:"verified,omitempty"`
}

// Bytes is the size of all the files.
func (m Manifest) Bytes() (total int64) {
	for _, f := range m.Files {
		total += f.Size
	}
	return total
}

// Catalog returns the file that only the backup of a cluster has.
func (m Manifest) Catalog() (_ File, isCluster bool) {
	if i := slices.IndexFunc(m.Files, func(f File) bool { return f.Path == catalogName }); i >= 0 {
		return m.Files[i], true
	}
	return File{}, false
}

// ColdName is the file's name in the cold tier, if it belongs there.
func (f File) ColdName() (name string, isCold bool) { return strings.CutPrefix(f.Path, coldFolder+"/") }

// IsKey reports whether the file is the keyring or its master key.
func (f File) IsKey() bool { return f.Path == seal.KeyringName || f.Path == seal.MasterKeyName }

// InTier reports whether the file belongs to warm or cold. The others are keys, a catalog, and in older backups the operator's token.
func (f File) InTier() bool { return path.Dir(f.Path) != "." }

// check refuses a file whose path or key, from a manifest or a server, lies outside the folders meant for it.
func (f File) check() error {
	folder, _, nested := strings.Cut(f.Key, "/")
	_, isCold := f.ColdName()
	isWarm := path.Dir(f.Path) == warmFolder
	placed := folder == coldFolder && f.Path == f.Key ||
		folder == warmFolder && isWarm ||
		folder == damagedFolder && (isWarm || isCold) ||
		folder == otherFolder && path.Dir(f.Path) == "."
	if !nested || !placed || strings.ContainsAny(f.Shard, "/.") || !fs.ValidPath(f.Key) || !fs.ValidPath(f.Path) || f.Path == "." {
		return fmt.Errorf("%.200q, kept as %.200q, is not a file of a backup", f.Path, f.Key)
	}
	return nil
}

// envelope is the content of the manifest file. SHA256 is the hash of Backup without white space.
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
	format := singleFormat
	if _, isCluster := m.Catalog(); isCluster {
		format = Format
	}
	text, err := json.MarshalIndent(envelope{Format: format, SHA256: hashOf(body), Backup: body}, "", " ")
	return append(text, '\n'), err
}

func decodeManifest(text []byte) (m Manifest, err error) {
	var e envelope
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &e); err != nil {
		return m, fmt.Errorf("it is damaged: %w", err)
	}
	if e.Format > Format {
		return m, fmt.Errorf("format %d: %w", e.Format, message.ErrNewerFormat)
	}
	var body bytes.Buffer
	if e.Format < singleFormat || json.Compact(&body, e.Backup) != nil || hashOf(body.Bytes()) != e.SHA256 {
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

func readManifest(ctx context.Context, p storage) (Manifest, error) {
	text, err := p.readManifest(ctx)
	if err != nil {
		return Manifest{}, err
	}
	m, err := decodeManifest(text)
	if err != nil {
		return Manifest{}, fmt.Errorf("%s: %w", p.locate(manifestName), err)
	}
	return m, nil
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
