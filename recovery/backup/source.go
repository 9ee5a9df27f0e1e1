package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/disk"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/mover"
)

// What a Source keeps in the data folder.
const (
	// The checkpoint is made inside RocksDB's folder, since on another volume its files would be copied instead of hard-linked.
	stagingName = warmFolder + "/backup.tmp"
	lastName    = "LAST-BACKUP"
)

// Config is the running store that a Source copies.
type Config struct {
	Broker  *broker.Broker
	Mover   *mover.Mover
	Cold    cold.Objects
	Keyring *seal.Keyring
	DataDir string
	Log     *slog.Logger
}

// Source is the server's side of a backup. It is safe for concurrent use.
type Source struct {
	config  Config
	sending sync.Mutex

	mu   sync.Mutex // guards last and its file
	last time.Time
}

// NewSource returns a Source, after deleting the files of any backup during which the server died.
func NewSource(c Config) (*Source, error) {
	if err := os.RemoveAll(filepath.Join(c.DataDir, stagingName)); err != nil {
		return nil, fmt.Errorf("remove an interrupted backup's files: %w", err)
	}
	s := &Source{config: c}
	text, err := os.ReadFile(filepath.Join(c.DataDir, lastName))
	if err == nil {
		s.last, err = time.Parse(time.RFC3339, strings.TrimSpace(string(text)))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.Log.Warn("the time of the last backup is unknown", "file", lastName, "error", err)
	}
	return s, nil
}

// Last is the instant of the newest backup that its receiver confirmed, or zero.
func (s *Source) Last() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

// Finished records that the receiver has safely stored the backup taken at the given instant.
func (s *Source) Finished(at time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	text := at.UTC().Format(time.RFC3339Nano) + "\n"
	if err := disk.WriteFile(filepath.Join(s.config.DataDir, lastName), []byte(text)); err != nil {
		return fmt.Errorf("record the backup's time: %w", err)
	}
	s.last = at.UTC()
	s.config.Log.Info("a backup is finished", "instant", s.last)
	return nil
}

// CheckStore refuses to replace the backup of another store.
func CheckStore(request wire.BackupRequest, store string) error {
	if request.Store == "" || request.Store == store {
		return nil
	}
	return &fault.Error{Code: fault.Conflict, Detail: "that place holds the backup of another store, " +
		"or of this one before it was restored or recovered. It is left as it is: " + useNewLocation}
}

// AwaitTurn calls take until it succeeds, for a short while. A backup that its receiver has given up needs a moment to let go,
// and a retry must not be refused for that.
func AwaitTurn(ctx context.Context, take func() bool) bool {
	const patience, interval = 3 * time.Second, 10 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !take() {
		if !await.Pause(ctx, interval, nil) {
			return false
		}
	}
	return true
}

// Send streams a backup to the writer that start returns. It stops if ctx ends or a write fails, and always releases the
// checkpoint and the segments that it was keeping.
func (s *Source) Send(ctx context.Context, request wire.BackupRequest, start func(contentType string) io.Writer) error {
	if !AwaitTurn(ctx, s.sending.TryLock) {
		return &fault.Error{Code: fault.Conflict, Detail: "another backup is running"}
	}
	defer s.sending.Unlock()
	if err := CheckStore(request, s.config.Broker.Store()); err != nil {
		return err
	}
	staging := filepath.Join(s.config.DataDir, stagingName)
	err := s.config.Mover.WithFilesPinned(ctx, func() (err error) {
		defer func() { err = errors.Join(err, os.RemoveAll(staging)) }()
		snapshot, err := takeSnapshot(ctx, s.config, staging)
		if err != nil {
			return err
		}
		return newSender(request.Have, start).send(ctx, snapshot)
	})
	if err != nil {
		s.config.Log.Warn("a backup did not finish", "error", err)
	}
	return err
}
