package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// receiptKeySize is that of an AES-128 key.
const receiptKeySize = 16

// ErrOutOfStep means that Redis and RocksDB do not describe the same history, so serving could lose or revive messages.
var ErrOutOfStep = errors.New("the hot tier and the data folder are out of step")

// Claimed describes a hot store that the caller has claimed already.
type Claimed struct {
	Store string // the id under which it was claimed
	Seen  uint64 // Redis is known to have had this commit
}

// NewMeta returns the identity of a new store. An empty id is replaced by a random one.
func NewMeta(id string, now message.Time) index.Meta {
	meta := index.Meta{Store: cmp.Or(id, rand.Text()), ReceiptKey: make([]byte, receiptKeySize), At: now}
	rand.Read(meta.ReceiptKey)
	return meta
}

// Claim checks that Redis continues the history in RocksDB, and fences any earlier owner of it.
// A caller that has done the fencing itself passes claimed, since a second claim could fence a later owner.
func (j *Journal) Claim(ctx context.Context, claimed *Claimed) (err error) {
	if j.meta, err = j.config.Index.Meta(); err != nil {
		return err
	}
	expected := j.meta
	if claimed != nil {
		expected.Store, expected.Seen = cmp.Or(expected.Store, claimed.Store), max(expected.Seen, claimed.Seen)
	}
	head, err := checkInStep(ctx, j.config.Hot, expected)
	if err == nil && j.meta.Store == "" {
		j.meta = NewMeta(expected.Store, j.config.Now())
		err = j.config.Index.Write(new(index.Checkpoint), j.meta)
	}
	if err == nil && claimed == nil {
		if head, err = j.config.Hot.Claim(ctx, j.meta.Store, j.meta.Through); err == nil && !j.meta.Claimed {
			j.meta.Claimed = true
			err = j.config.Index.Write(new(index.Checkpoint), j.meta)
		}
	}
	j.lastCommit.Store(head.Commit)
	return err
}

// Recover passes apply the entries after the last checkpoint, in order, and then starts to commit.
func (j *Journal) Recover(ctx context.Context, apply func(Entry) error) error {
	if _, err := Read(ctx, j.config.Hot, j.config.Index.Keyring(), j.meta.Through, apply); err != nil {
		return fmt.Errorf("replay the journal: %w", err)
	}
	j.worker.Go(j.commitLoop)
	return nil
}

// Read passes apply the entries of the commits after the given one. It returns the last commit that it applied whole.
func Read(ctx context.Context, store *hot.Store, keys *seal.Keyring, after uint64, apply func(Entry) error) (through uint64, err error) {
	through = after
	err = store.Journal(ctx, after, func(number uint64, entries []byte) (err error) {
		entries, err = keys.Reveal(entries)
		for err == nil && len(entries) > 0 {
			var e Entry
			if e, entries, err = stored.DecodeFirst[Entry](entries); err == nil {
				err = apply(e)
			}
		}
		if err != nil {
			return fmt.Errorf("commit %d: %w", number, err)
		}
		through = number
		return nil
	})
	return through, err
}

// CheckStores refuses stores that are out of step, as Claim would. It changes nothing.
func CheckStores(ctx context.Context, store *hot.Store, db *rocks.DB) error {
	meta, err := index.NewState(db).Meta()
	if err == nil {
		_, err = checkInStep(ctx, store, meta)
	}
	return err
}

func checkInStep(ctx context.Context, store *hot.Store, meta index.Meta) (hot.Head, error) {
	const lostRedis = "Messages sent in the last minutes before that may be lost, and acknowledged ones may return. " +
		"If Redis's files exist, put them back; otherwise run `tierq repair` (on a cluster, `tierq cluster recover`), " +
		"which keeps everything in warm and cold"
	head, err := store.Head(ctx)
	switch {
	case err != nil:
	case head.Store == "" && meta.Claimed:
		err = fmt.Errorf("%w: Redis is empty, but has held %d commits. %s", ErrOutOfStep, meta.Seen, lostRedis)
	case head.Store == "":
	case head.Store != meta.Store:
		err = fmt.Errorf("%w: Redis holds the messages of another data folder. Use that folder, or an empty Redis database", ErrOutOfStep)
	case head.Commit < meta.Seen:
		err = fmt.Errorf("%w: Redis has gone back to commit %d from at least %d. %s", ErrOutOfStep, head.Commit, meta.Seen, lostRedis)
	case head.Trimmed > meta.Through:
		err = fmt.Errorf("%w: the folder has gone back to commit %d from at least %d. Put its newer files back, or restore a backup",
			ErrOutOfStep, meta.Through, head.Trimmed)
	}
	return head, err
}
