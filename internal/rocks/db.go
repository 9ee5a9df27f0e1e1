// Package rocks is the only package that calls RocksDB. It offers two column
// families of ordered keys, which one batch can change together.
//
// Invariant: once Write returns nil the whole batch is on disk, and a database
// whose log is damaged before its tail is refused, not opened with writes missing.
// After a failed Write the database reopens itself, without that write.
// No C memory is handed out, so callers have nothing to free but the DB.
package rocks

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/linxGnu/grocksdb"

	"github.com/tierq/tierq/internal/seal"
)

// Family is a column family: a key space with its own tuning.
type Family uint8

const (
	// Index holds small values that change often.
	Index Family = iota
	// Blocks holds large, compressed values that are written once and deleted in about the same order.
	Blocks
)

var familyNames = []string{Index: "default", Blocks: "blocks"}

var (
	// ErrCorrupt means stored bytes failed a check. Trying again will not help.
	ErrCorrupt = errors.New("database is damaged")
	// ErrClosed is returned by every call that starts after Close.
	ErrClosed = errors.New("database is closed")
)

// DB is an open database. It is safe for concurrent use.
type DB struct {
	dir      string
	db       *grocksdb.DB
	families []*grocksdb.ColumnFamilyHandle
	options  *nativeOptions
	read     *grocksdb.ReadOptions
	write    *grocksdb.WriteOptions
	keyring  *seal.Keyring
	mirror   Mirror // nil: the database is only in the local files

	rangeDeletes atomic.Int64 // since the last flush that maxRangeDeletes forced
	blobGC       blobGC

	// Calls in progress are counted, and hold no read lock, so that a Scan's visitor may use the DB while Close waits.
	mu       sync.Mutex // guards the next three; held while db and families are replaced
	closed   bool
	calls    int
	unusable error     // why a reopened database cannot even be read
	idle     sync.Cond // signalled when calls reaches zero
	closing  chan struct{}

	writing  sync.Mutex                                                             // held for each write
	apply    func(*grocksdb.DB, *grocksdb.WriteOptions, *grocksdb.WriteBatch) error // tests make it fail
	broken   atomic.Pointer[failedWrite]
	reopener sync.WaitGroup
	log      *slog.Logger
}

// Open opens the database in dir, creating it if there is none.
func Open(dir string, o Options) (*DB, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("open RocksDB: %w", err)
	}
	returnFreedMemtables()
	return newDB(dir, o, (*DB).open)
}

// Keyring is the one in the Options.
func (db *DB) Keyring() *seal.Keyring { return db.keyring }

// newDB sets a DB up, and calls open to open its files.
func newDB(dir string, o Options, open func(*DB) error) (*DB, error) {
	options, err := newNativeOptions(o)
	if err != nil {
		return nil, err
	}
	db := &DB{
		dir: dir, options: options, keyring: o.Keyring, apply: (*grocksdb.DB).Write, closing: make(chan struct{}),
		log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
	}
	db.idle.L = &db.mu
	if err := open(db); err != nil {
		options.destroy()
		return nil, db.wrap("open", err)
	}
	db.read, db.write = grocksdb.NewDefaultReadOptions(), grocksdb.NewDefaultWriteOptions()
	db.write.SetSync(true)
	return db, nil
}

// open opens the files for writing. If RocksDB finds damage that is only a torn last write, it cuts that off and tries again.
func (db *DB) open() error {
	err := db.openNative()
	if !isCorruption(err) {
		return err
	}
	if cut, cutErr := db.cutTornWrites(); !cut || cutErr != nil {
		return errors.Join(err, cutErr)
	}
	return db.openNative()
}

func (db *DB) openNative() (err error) {
	db.db, db.families, err = grocksdb.OpenDbColumnFamilies(db.options.families[Index], db.dir, familyNames, db.options.families)
	return err
}

func (db *DB) release() {
	for _, family := range db.families {
		family.Destroy()
	}
	if db.db != nil {
		db.db.Close()
	}
	db.db, db.families = nil, nil
}

// Close interrupts any Compact, waits for calls in progress and frees the
// database. Closing again does nothing.
func (db *DB) Close() error {
	db.mu.Lock()
	if db.closed {
		db.mu.Unlock()
		return nil
	}
	db.closed = true
	close(db.closing)
	if db.db != nil {
		db.db.DisableManualCompaction()
	}
	for db.calls > 0 {
		db.idle.Wait()
	}
	db.mu.Unlock()
	db.reopener.Wait()
	db.release()
	db.read.Destroy()
	db.write.Destroy()
	db.options.destroy()
	return nil
}

// Checkpoint makes dir, which must not exist, a copy of the database at one
// instant. On the same file system it links files rather than copying them.
func (db *DB) Checkpoint(dir string) error {
	if db.mirror != nil {
		return db.mirror.Checkpoint(dir)
	}
	return db.Local().Checkpoint(dir)
}

// Checkpoint is DB.Checkpoint of the files alone.
func (l Local) Checkpoint(dir string) error {
	db := l.db
	return db.call("checkpoint", func() error {
		checkpoint, err := db.db.NewCheckpoint()
		if err != nil {
			return err
		}
		defer checkpoint.Destroy()
		const alwaysFlush = 0
		return checkpoint.CreateCheckpoint(dir, alwaysFlush)
	})
}

// call runs use while holding off Close and any reopening. action names the call in its error.
func (db *DB) call(action string, use func() error) error {
	db.mu.Lock()
	refusal := db.unusable
	if db.closed {
		refusal = ErrClosed
	}
	if refusal != nil {
		db.mu.Unlock()
		return db.wrap(action, refusal)
	}
	db.calls++
	db.mu.Unlock()
	defer db.leave()
	return db.wrap(action, use())
}

func (db *DB) leave() {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.calls--; db.calls == 0 {
		db.idle.Broadcast()
	}
}

func (db *DB) isClosed() bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.closed
}

func (db *DB) wrap(action string, err error) error {
	if err == nil {
		return nil
	}
	if isCorruption(err) || isMissingData(err) {
		err = fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return fmt.Errorf("%s RocksDB in %s: %w", action, db.dir, err)
}

// isCorruption reads an error of RocksDB's C API, which gives a status only as text.
func isCorruption(err error) bool { return err != nil && strings.HasPrefix(err.Error(), "Corruption:") }

// isMissingData recognizes the error for a missing table or blob file. RocksDB opens most of them only at the first read, and then
// reports an I/O error instead of corruption.
func isMissingData(err error) bool {
	text := err.Error()
	return strings.Contains(text, ".blob: No such file") || strings.Contains(text, ".sst: No such file")
}
