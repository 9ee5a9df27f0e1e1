// Package mirror keeps a shard's RocksDB in the bucket, so that another node can take the shard over without its disk.
//
// Each write is one position of a log. Its blocks go into an object called a pack, and its other changes into a log object. A
// manifest, which is kept in Redis, names the latest snapshot and the log since. The shard's owner leads, which means that it
// writes, and a standby follows. docs/internals/formats/mirror.md has the formats.
//
// Invariants: a write returns nil only once the bucket has its objects and both Redis and the bucket have a manifest that names them.
// The local copy is either at one whole position of the log, or is not used. An object is deleted only once a manifest that this
// process itself committed proves that it can never be needed again, so a former owner can do no harm.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
)

// Pointer holds the current manifest.
type Pointer interface {
	// Manifest returns nil if there is none.
	Manifest(ctx context.Context) ([]byte, error)
	// SwapManifest stores a manifest only if the caller is still the owner, and number is one above the stored number. The first
	// number is 1, and repeating the last swap succeeds. hot.ErrFenced and hot.ErrBehind are final. Any other error leaves the
	// outcome unknown.
	SwapManifest(ctx context.Context, number uint64, manifest []byte) error
}

// Options say where a shard's copy and its mirror are.
type Options struct {
	Dir       string       // holds the local copy and nothing else
	Store     string       // the shard's random id
	Objects   cold.Objects // the shard's folder of the bucket, of which only mirror/ is used
	Pointer   Pointer
	Memory    int64         // as in rocks.Options
	OpenFiles int           // as in rocks.Options
	Keyring   *seal.Keyring // as in rocks.Options
	Log       *slog.Logger  // nil: silent
	// BeforeCommit, if set, stores whatever else a reader of the bucket will need. If it fails, so does the write.
	BeforeCommit func(context.Context) error
}

var (
	// ErrAbandoned is the Err of a copy after Abandon.
	ErrAbandoned = errors.New("this node has given the shard up")

	errLeading = errors.New("this copy leads already: close it and open it again")
)

// Copy is one node's copy of a shard's database. It follows, and may then lead until
// it is closed. It is safe for concurrent use.
type Copy struct {
	Options
	limits limits

	lifetime   context.Context // ends when the copy fails; its cause is Err
	fail       context.CancelCauseFunc
	background sync.WaitGroup
	empty      atomic.Bool
	damaged    atomic.Bool // the files failed a check while leading, so Close wipes them

	mu        sync.Mutex // held by Follow, Lead and Close
	db        *rocks.DB  // nil after a wipe that failed
	at        commitID   // the position that the files have reached; zero if they are unusable
	leader    *leader
	compacted time.Time
	dropped   bool // blocks have been deleted since the last compaction
}

// Open opens the local copy and makes no request. A copy that is damaged or another
// store's is wiped; one in a newer format is refused.
func Open(o Options) (*Copy, error) {
	if o.Dir == "" || o.Store == "" || o.Objects == nil || o.Pointer == nil {
		return nil, errors.New("open a mirror: Dir, Store, Objects and Pointer are all required")
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	c := &Copy{Options: o, limits: defaultLimits, compacted: time.Now(), dropped: true}
	c.lifetime, c.fail = context.WithCancelCause(context.Background())
	err := c.load()
	if rocks.IsDamage(err) || errors.Is(err, errForeign) {
		c.Log.Warn("wiping the local copy of a shard", "dir", c.Dir, "reason", err)
		err = c.reset()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the copy in %s: %w", o.Dir, err), c.Close())
	}
	return c, nil
}

var errForeign = errors.New("it belongs to another store")

func (c *Copy) load() error {
	if err := rocks.Present(c.Dir); err != nil && !errors.Is(err, rocks.ErrAbsent) {
		return err
	}
	if err := c.openFiles(); err != nil {
		return err
	}
	data, err := c.db.Local().Get(rocks.Index, stateKey)
	if err != nil || data == nil {
		return err
	}
	s, err := decodeState(data)
	if errors.Is(err, message.ErrNewerFormat) || err == nil && s.Store == c.Store {
		c.at = s.At
		return err
	}
	return cmp.Or(err, errForeign)
}

func (c *Copy) openFiles() (err error) {
	c.db, err = rocks.Open(c.Dir, rocks.Options{Memory: c.Memory, OpenFiles: c.OpenFiles, Keyring: c.Keyring, Log: c.Log})
	return err
}

func (c *Copy) closeFiles() error {
	db := c.db
	if c.db, c.at = nil, (commitID{}); db == nil {
		return nil
	}
	return db.Close()
}

// wipe removes RocksDB's file CURRENT first, so that Open takes the remains of an interrupted wipe for damage and wipes again.
func (c *Copy) wipe() error {
	if err := c.closeFiles(); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(c.Dir, "CURRENT")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(c.Dir)
}

func (c *Copy) reset() error {
	if err := c.wipe(); err != nil {
		return err
	}
	return c.openFiles()
}

// Follow brings the copy up to the current manifest. With nothing new, it only reads the pointer.
func (c *Copy) Follow(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, err := c.follow(ctx); err != nil {
		return err
	}
	c.compactIfDue()
	return nil
}

// Index catches up, and returns the local files for reading. They may lack the blocks. The Copy's Close closes them.
func (c *Copy) Index(ctx context.Context) (*rocks.DB, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.follow(ctx)
	return c.db, err
}

// Lead catches up, and returns a database whose writes are mirrored. The caller must have fenced the former owner. If there is no
// manifest, the database is empty. The Copy's Close closes the database.
func (c *Copy) Lead(ctx context.Context) (*rocks.DB, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m, err := c.follow(ctx)
	if err == nil {
		err = c.matchBucket(ctx, m)
	}
	if err == nil && m.Position == 0 {
		err = c.reset()
	}
	if err != nil {
		return nil, err
	}
	c.leader = &leader{Copy: c, local: c.db.Local(), manifest: m, wake: make(chan struct{}, 1), sweepDue: true}
	c.db.SetMirror(c.leader)
	c.background.Go(c.leader.maintenanceLoop)
	return c.db, nil
}

// Empty reports whether there was no manifest at the last Follow or Lead.
func (c *Copy) Empty() bool { return c.empty.Load() }

// Err returns nil until the copy can take no more writes, because it was fenced, abandoned or closed, Redis has lost
// its manifest, or its files have failed. To go on, close the copy and open it again.
func (c *Copy) Err() error { return context.Cause(c.lifetime) }

// Abandon makes writes and fetches fail at once, both those in progress and all later ones.
func (c *Copy) Abandon() { c.fail(ErrAbandoned) }

// Close abandons the copy and closes its database. Closing again does nothing.
func (c *Copy) Close() error {
	c.fail(rocks.ErrClosed)
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.closeFiles()
	c.background.Wait()
	if c.damaged.Swap(false) {
		return errors.Join(err, c.wipe())
	}
	return err
}

// withLifetime returns a context that also ends when the copy fails.
func (c *Copy) withLifetime(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.lifetime, cancel)
	return ctx, func() { stop(); cancel() }
}

// rootCause replaces err with the copy's own failure, if there is one, since that failure is what cancelled the call.
func (c *Copy) rootCause(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(c.Err(), err)
}

// limits are the mirror's thresholds. They are variables so that tests can lower them.
type limits struct {
	logCount   int   // a new snapshot is due after this many positions
	logBytes   int64 // or once the log is larger than both this and the last snapshot
	keptLog    int   // positions kept from before the snapshot
	partBytes  int   // the size of a snapshot's parts, and of rewritten packs
	fetchBytes int64 // how much a follower fetches and applies at once
	firstRetry time.Duration
	firstSweep time.Duration // after the one at a takeover; each further interval is twice as long, up to sweepInterval
}

var defaultLimits = limits{
	logCount: 512, logBytes: 4 << 20, keptLog: 64, partBytes: 1 << 20, fetchBytes: 8 << 20,
	firstRetry: 50 * time.Millisecond, firstSweep: 15 * time.Second,
}

// parallel is how many requests one task makes at once.
const parallel = 16
