package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/internal/disk"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/recovery/check"
)

// The records are small JSON files at the top of the data folder. They are kept outside RocksDB, so they
// survive its loss and are left out of backups.
const (
	locationName = "BUCKET"      // a coldLocation
	servedName   = "REDIS"       // a servedRecord
	attemptName  = "IMPORT-COPY" // an importRecord: the last copy that was begun, so that the next import can delete it
	importedName = "IMPORTED"    // an importRecord: the copy that a cluster may be serving
	nodeName     = "NODE"        // a nodeRecord

	recordFormat = 1
)

// coldLocation says where a data folder's archive is. Since backups leave it out, a restored copy
// never shares a folder in the bucket with its original.
type coldLocation struct {
	Format int    `json:"format"`
	URL    string `json:"url"`    // empty while the archive is local
	Folder string `json:"folder"` // below the URL's prefix
	// Moved means that the segments are now in the bucket, but their local copies have yet to be deleted.
	Moved bool `json:"moved,omitempty"`
}

// servedRecord says which Redis the data folder was last served with.
type servedRecord struct {
	Format int `json:"format"`
	check.Served
}

type importRecord struct {
	Format int `json:"format"`
	cluster.Attempt
}

type nodeRecord struct {
	Format int `json:"format"`
	cluster.NodeRecord
}

type record interface {
	coldLocation | servedRecord | importRecord | nodeRecord
}

// readRecord reports whether the file exists, and refuses a newer format. A file that does not parse gives the zero record.
func readRecord[T record](dataDir, name string) (_ T, found bool, err error) {
	var zero, parsed T
	path := filepath.Join(dataDir, name)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return zero, false, nil
	} else if err != nil {
		return zero, false, err
	}
	var header struct{ Format int }
	if _ = json.Unmarshal(text, &header); header.Format > recordFormat {
		return zero, false, fmt.Errorf("%s: format %d: %w", path, header.Format, message.ErrNewerFormat)
	}
	if json.Unmarshal(text, &parsed) != nil {
		return zero, true, nil
	}
	return parsed, true, nil
}

// writeRecord replaces a record durably. what describes the record in an error.
func writeRecord[T record](dataDir, name, what string, r T) error {
	text, err := json.Marshal(r)
	if err == nil {
		err = disk.WriteFile(filepath.Join(dataDir, name), append(text, '\n'))
	}
	if err != nil {
		return fmt.Errorf("record %s: %w", what, err)
	}
	return nil
}

func readColdLocation(dataDir string) (coldLocation, error) {
	l, found, err := readRecord[coldLocation](dataDir, locationName)
	if found && l.Folder == "" {
		return l, fmt.Errorf("%s, which says where the archive is, is damaged", filepath.Join(dataDir, locationName))
	}
	return l, err
}

func (l coldLocation) write(dataDir string) error {
	l.Format = recordFormat
	return writeRecord(dataDir, locationName, "where the archive is", l)
}

// readServed returns nil if the record is missing or damaged. The next start writes it again.
func readServed(dataDir string) (*check.Served, error) {
	r, _, err := readRecord[servedRecord](dataDir, servedName)
	if r.Format != recordFormat {
		return nil, err
	}
	return &r.Served, nil
}

// recordServed writes the record only if it has changed, so that a server can start on a full disk.
func recordServed(dataDir string, was *check.Served, now check.Served) error {
	if was != nil && *was == now {
		return nil
	}
	return writeRecord(dataDir, servedName, "which Redis is in use", servedRecord{recordFormat, now})
}

// readAttempt returns the zero value if there is no such record.
func readAttempt(dataDir, name string) (cluster.Attempt, error) {
	r, found, err := readRecord[importRecord](dataDir, name)
	if found && (r.Shard == "" || r.Store == "") {
		return cluster.Attempt{}, fmt.Errorf("%s, which records an import into a cluster, is damaged: "+
			"delete it if no cluster serves this folder's queues", filepath.Join(dataDir, name))
	}
	return r.Attempt, err
}

func writeAttempt(dataDir, name string, a cluster.Attempt) error {
	return writeRecord(dataDir, name, "the import in the data folder", importRecord{recordFormat, a})
}
