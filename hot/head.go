package hot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tierq/tierq/message"
)

// Format is the version of the layout of keys that this release writes, and the newest that it reads.
const Format = 1

// highestGrant is the largest integer that Lua compares exactly.
const highestGrant = 1 << 53

// Head says which data folder a namespace belongs to, and which commits it holds.
type Head struct {
	Store   string // the id of the store; empty if the namespace is empty
	Epoch   uint64 // rises with every Claim
	Commit  uint64 // the last commit applied
	Trimmed uint64 // the journal holds commits Trimmed+1 to Commit
}

// owner is the proof of a Claim. The token is random because epochs start again
// after a flush, so two owners could hold the same one.
type owner struct {
	epoch uint64
	token string
}

// Head reads the head.
func (s *Store) Head(ctx context.Context) (Head, error) {
	var fields *redis.SliceCmd
	err := s.link.Read(ctx, func(pipe redis.Pipeliner) {
		fields = pipe.HMGet(ctx, s.keys.head, "store", "epoch", "commit", "trimmed", "format")
	})
	if err != nil {
		return Head{}, fmt.Errorf("read the head: %w", err)
	}
	return parseHead(fields.Val())
}

// Claim makes this Store the only one that may write. An empty namespace starts at the given commit. If the namespace belongs to
// another store, Claim returns ErrForeign.
func (s *Store) Claim(ctx context.Context, store string, commit uint64) (Head, error) {
	return s.claim(ctx, store, commit, "")
}

// TakeOver is Claim for a shard's namespace, which passes from node to node and starts at commit 0. The grant is the owner's
// fencing token: TakeOver returns ErrFenced, and changes nothing, if the namespace was ever taken with a higher one.
func (s *Store) TakeOver(ctx context.Context, store string, grant int64) (Head, error) {
	if grant < 0 || grant > highestGrant {
		return Head{}, fmt.Errorf("take over %s: grant %d is not between 0 and 2^53", s.keys.head, grant)
	}
	return s.claim(ctx, store, 0, strconv.FormatInt(grant, 10))
}

// Confirm returns nil only if this Store is still the owner, and Redis has all its
// commits. A group proves that by a replicated write; a single Redis writes nothing.
func (s *Store) Confirm(ctx context.Context) error {
	if err := s.runAsOwner(ctx, trimScript, 0, s.confirmed.Load()); err != nil {
		return fmt.Errorf("confirm the claim on %s: %w", s.keys.head, err)
	}
	return nil
}

func (s *Store) claim(ctx context.Context, store string, commit uint64, grant string) (Head, error) {
	if store == "" {
		return Head{}, errors.New("claim Redis: the store id is empty")
	}
	if _, err := s.Head(ctx); err != nil { // a newer format must stay untouched
		return Head{}, err
	}
	token := rand.Text()
	reply, err := s.eval(ctx, claimScript, call{keys: s.keys.list(), arguments: []any{store, token, Format, commit, grant}})
	fields, claimed := reply.([]any)
	if err == nil && !claimed {
		err = replyError(reply)
	}
	if err != nil {
		return Head{}, fmt.Errorf("claim %s: %w", s.keys.head, err)
	}
	head, err := parseHead(fields)
	if err != nil {
		return Head{}, err
	}
	s.confirmed.Store(head.Commit)
	s.owner.Store(&owner{epoch: head.Epoch, token: token})
	return head, nil
}

// parseHead reads the fields store, epoch, commit, trimmed and format.
func parseHead(fields []any) (Head, error) {
	store, exists := fields[0].(string)
	if !exists {
		return Head{}, nil
	}
	head := Head{Store: store}
	var version uint64
	var errs error
	for i, into := range []*uint64{&head.Epoch, &head.Commit, &head.Trimmed, &version} {
		text, _ := fields[i+1].(string)
		number, err := strconv.ParseUint(text, 10, 64)
		*into, errs = number, errors.Join(errs, err)
	}
	if version > Format {
		return Head{}, fmt.Errorf("hot tier format %d: %w", version, message.ErrNewerFormat)
	}
	if errs != nil {
		return Head{}, fmt.Errorf("%w: the head: %w", ErrDamaged, errs)
	}
	return head, nil
}

// Manifest returns what SwapManifest stored last, or nil. It works without a claim, but the result may then be out of date, or show
// a swap that is not yet confirmed.
func (s *Store) Manifest(ctx context.Context) ([]byte, error) {
	var manifest *redis.StringCmd
	if err := s.link.Read(ctx, func(pipe redis.Pipeliner) { manifest = pipe.HGet(ctx, s.keys.head, "manifest") }); err != nil {
		return nil, fmt.Errorf("read the manifest: %w", err)
	}
	if errors.Is(manifest.Err(), redis.Nil) {
		return nil, nil
	}
	return []byte(manifest.Val()), nil
}

// SwapManifest stores a manifest if its number is the next; the first is 1. Repeating the
// last one succeeds. A gap gives ErrBehind, and a number already used gives ErrFenced.
// After any other error the outcome is unknown, and the caller sends it again.
func (s *Store) SwapManifest(ctx context.Context, number uint64, manifest []byte) error {
	if err := s.runAsOwner(ctx, manifestScript, number, manifest); err != nil {
		return fmt.Errorf("store manifest %d: %w", number, err)
	}
	return nil
}

// DropJournal accepts the loss of every commit, so that the next is the first. It leaves the blocks.
func (s *Store) DropJournal(ctx context.Context) error { return s.restart(ctx) }

// Restart is DropJournal that also replaces the manifest, whatever its number. Zero means that there is none.
func (s *Store) Restart(ctx context.Context, number uint64, manifest []byte) error {
	return s.restart(ctx, number, manifest)
}

func (s *Store) restart(ctx context.Context, arguments ...any) error {
	if err := s.runAsOwner(ctx, restartScript, arguments...); err != nil {
		return fmt.Errorf("drop the journal: %w", err)
	}
	s.confirmed.Store(0)
	return nil
}

// DropHead frees a namespace that has had manifests but no commit, and will never be used again.
func (s *Store) DropHead(ctx context.Context) error {
	_, err := s.link.Write(ctx, func(pipe redis.Pipeliner) *redis.Cmd { return pipe.Do(ctx, "DEL", s.keys.head) })
	return err
}
