package check

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
)

// Folder says where a store's tiers are.
type Folder struct {
	HotDir, WarmDir string
	ColdPrefix      string // turns an archive file's name into a path or URL, for messages
	Archive         *cold.Archive
	RedisURL        string // empty: the private Redis in HotDir
	RedisTLS        *tls.Config
	RedisProgram    string
	Served          *Served // nil if the folder has no record
	SwitchRedis     bool    // go on with this Redis, whatever Served says
	Rocks           rocks.Options
}

// Store is a stopped store, opened as far as its damage allows. Whoever opens it holds the folder's lock.
type Store struct {
	Folder
	DB    *rocks.DB       // nil if RocksDB does not open
	State *broker.Stopped // nil if it is lost
	Hot   *hot.Store      // a copy if Redis is private; nil if nothing of it can be read
	// JournalCut says that part of the journal is lost, so Redis may have blocks from commits that State lacks.
	JournalCut bool

	stateFault, redisFault error
	redisStore             string // the id that Redis carries
	stopRedis              func() error
}

// Open opens a store for reading. Damage is not an error here: Verify reports it.
func Open(ctx context.Context, f Folder) (*Store, error) {
	s := &Store{Folder: f}
	err := s.open(ctx)
	if err == nil {
		err = s.confirmRedis()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) openRocks(ctx context.Context) (err error) {
	if s.DB, err = rocks.OpenReadOnly(s.WarmDir, s.Rocks); err == nil {
		err = index.WalkState(s.DB, func(_, _ []byte) error { return ctx.Err() })
	}
	if rocks.IsDamage(err) {
		s.stateFault, err = err, nil
	}
	return err
}

func (s *Store) open(ctx context.Context) (err error) {
	if err := s.openRocks(ctx); err != nil {
		return err
	}
	if s.RedisURL != "" {
		if s.Hot, err = hot.OpenDamaged(ctx, hot.Options{URL: s.RedisURL, TLS: s.RedisTLS}); err != nil {
			return err
		}
		return s.load(ctx)
	}
	if s.redisFault, err = s.startRedis(ctx, redisproc.CopyData); err != nil {
		return err
	}
	if err := s.load(ctx); err != nil || s.redisFault == nil {
		return err
	}
	for _, salvage := range []copier{redisproc.CopySnapshotAndLog, redisproc.CopyLog} {
		if refused, err := s.startRedis(ctx, salvage); err != nil {
			return err
		} else if refused == nil {
			break
		}
	}
	return s.load(ctx)
}

type copier func(ctx context.Context, from, to string) error

// startRedis runs a Redis on a copy of the private Redis's files. If that Redis does not load them, refused says why.
func (s *Store) startRedis(ctx context.Context, copyData copier) (refused, err error) {
	if err := s.closeRedis(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(filepath.Dir(s.WarmDir), rocks.ScratchPattern)
	if err != nil {
		return nil, fmt.Errorf("make room for a copy of Redis's files: %w", err)
	}
	s.stopRedis = func() error { return os.RemoveAll(dir) }
	if err := copyData(ctx, s.HotDir, dir); err != nil {
		return nil, fmt.Errorf("copy Redis's files to %s: %w", dir, err)
	}
	options := redisproc.Options{Dir: dir, Program: s.RedisProgram}
	server, refused := redisproc.Start(ctx, options)
	if errors.Is(refused, redisproc.ErrOtherProgram) {
		return nil, fmt.Errorf("%w: %w", ErrOtherRedis, refused)
	} else if refused != nil {
		// Try again without data, so that a Redis that cannot run at all is not reported as damage.
		options.Dir = filepath.Join(dir, "empty")
		if server, err = redisproc.Start(ctx, options); err != nil {
			return nil, err
		}
		return fmt.Errorf("it does not load a copy of its files: %w", refused), errors.Join(server.Close(), ctx.Err())
	}
	s.stopRedis = func() error { return errors.Join(server.Close(), os.RemoveAll(dir)) }
	s.Hot, err = hot.OpenDamaged(ctx, hot.Options{URL: server.URL(), Private: true})
	return nil, err
}

// load reads the checkpoint and the journal, and notes whichever of the two is at fault.
func (s *Store) load(ctx context.Context) (err error) {
	s.State, s.JournalCut = nil, false
	var head hot.Head
	if s.Hot != nil {
		if head, err = s.Hot.Head(ctx); errors.Is(err, hot.ErrDamaged) {
			s.markRedisLost(err)
		} else if err != nil {
			return err
		}
	}
	if s.redisStore = head.Store; s.stateFault != nil {
		return nil
	}
	state, err := broker.LoadStopped(s.DB)
	if err != nil {
		return err
	}
	if s.stateFault, err = s.catchUp(ctx, state, head); err == nil && s.stateFault == nil {
		s.State = state
	}
	return err
}

// catchUp compares the checkpoint with Redis and applies the journal to it. If state cannot be used, lost says why.
func (s *Store) catchUp(ctx context.Context, state *broker.Stopped, head hot.Head) (lost, err error) {
	meta := state.Meta()
	switch {
	case meta.Store == "":
		if archived, err := HasFiles(ctx, s.Archive); err != nil || !archived && head.Store == "" {
			return nil, err
		}
		return errors.New("RocksDB is empty, but the other tiers are not"), nil
	case head.Store == "":
		if meta.Claimed {
			s.markRedisLost(fmt.Errorf("it is empty, but has held %d commits", meta.Seen))
			s.JournalCut = true
		}
		return nil, nil
	case head.Store != meta.Store && s.RedisURL != "":
		return nil, hot.ErrForeign
	case head.Store != meta.Store:
		s.markRedisLost(errors.New("it carries the id of another data folder"))
		return nil, nil
	case head.Trimmed > head.Commit:
		s.markRedisLost(errors.New("its head contradicts itself"))
	case head.Trimmed > meta.Through && s.redisFault == nil:
		return fmt.Errorf("RocksDB has gone back to commit %d from at least %d", meta.Through, head.Trimmed), nil
	case head.Commit < meta.Seen:
		s.markRedisLost(fmt.Errorf("it has gone back to commit %d from at least %d", head.Commit, meta.Seen))
	}
	switch err := state.ApplyJournal(ctx, s.Hot); {
	case errors.Is(err, hot.ErrDamaged):
		s.markRedisLost(err)
		s.JournalCut = true
	case errors.Is(err, journal.ErrOutOfStep):
		return err, nil
	case !errors.Is(err, hot.ErrBehind):
		return nil, err
	}
	return nil, nil
}

func (s *Store) markRedisLost(cause error) {
	if s.redisFault == nil {
		s.redisFault = cause
	}
}

// HasFiles reports whether anything is in an archive.
func HasFiles(ctx context.Context, archive *cold.Archive) (bool, error) {
	for _, err := range archive.Names(ctx) {
		return err == nil, err
	}
	return false, nil
}

// Edit reopens RocksDB for writing, and loads State again.
func (s *Store) Edit(ctx context.Context) (err error) {
	if err := s.DB.Close(); err != nil {
		return err
	}
	if s.DB, err = rocks.Open(s.WarmDir, s.Rocks); err != nil {
		return err
	}
	if err := s.load(ctx); err != nil {
		return err
	}
	return s.stateFault
}

// HotBlocks visits the blocks in Redis, by queue and sequence number. For a block that cannot be read, fault says why.
func (s *Store) HotBlocks(ctx context.Context, visit func(ref hot.Ref, block message.Block, fault error) error) error {
	const callBytes, callRefs = 4 << 20, 1024
	if s.Hot == nil {
		return nil
	}
	refs, err := s.Hot.Refs(ctx)
	if errors.Is(err, hot.ErrDamaged) {
		s.markRedisLost(err)
		return nil
	}
	for err == nil && len(refs) > 0 {
		n := 0
		for size := 0; n < min(len(refs), callRefs) && size < callBytes; n++ {
			size += refs[n].Size
		}
		var data [][]byte
		data, err = s.Hot.Read(ctx, refs[:n]...)
		for i := 0; err == nil && i < n; i++ {
			block, fault := decodeHot(refs[i], data[i], s.Rocks.Keyring)
			if message.CannotRead(fault) {
				return fault
			}
			err = visit(refs[i], block, fault)
		}
		refs = refs[n:]
	}
	return err
}

func decodeHot(ref hot.Ref, data []byte, keys *seal.Keyring) (message.Block, error) {
	block, err := message.DecodeBlock(data, keys)
	if err == nil && (block.Queue != ref.Queue || block.First() != ref.First || block.Last() != ref.Last()) {
		err = errors.New("a block holds other messages than its name says")
	}
	return block, err
}

func (s *Store) closeRedis() (err error) {
	if s.Hot != nil {
		err = s.Hot.Close()
	}
	if s.stopRedis != nil {
		err = errors.Join(err, s.stopRedis())
	}
	s.Hot, s.stopRedis = nil, nil
	return err
}

// Close closes the stores and deletes the copy of Redis. It may be called again.
func (s *Store) Close() error {
	err := s.closeRedis()
	if s.DB != nil {
		err = errors.Join(err, s.DB.Close())
	}
	return err
}
