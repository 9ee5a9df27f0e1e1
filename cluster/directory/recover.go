package directory

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/hot/redisgroup"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/internal/stored"
)

// AcceptLoss turns a copy of the records, which may lack the last changes, into the seed of a recovery.
func (r Records) AcceptLoss(recovery string) error {
	if len(r) == 0 {
		return nil
	}
	r[suspendKey] = stored.Encode(true)
	return errors.Join(
		editRecords(r, groupKey, func(roster *redisgroup.Roster) { *roster = roster.AcceptLoss() }),
		editRecords(r, shardKey, func(s *Shard) { s.Recovery = recovery }),
	)
}

// View reads the records without etcd. The keyring opens what the shards have stored, and cannot be changed.
func (r Records) View(ctx context.Context, masterKeys string) (*View, *seal.Keyring, error) {
	keys, err := seal.Open(ctx, copiedKeyring(r[keyringKey]), masterKeys)
	if err != nil {
		return nil, nil, err
	}
	s := newState(0)
	for key, value := range r {
		if value, err = keys.Reveal(value); err == nil {
			err = s.put(entry{key: key, value: value})
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return &View{state: s}, keys, nil
}

type copiedKeyring []byte

func (k copiedKeyring) Load(context.Context) (seal.Stored, error) { return decodeKeyring(k) }

func (copiedKeyring) Swap(context.Context, seal.Stored, seal.Stored) (bool, error) {
	return false, errors.ErrUnsupported
}

// SuspendKeys suspends every key if a recovery has asked for that, since the revocation of one may have been lost.
func (d *Directory) SuspendKeys(ctx context.Context) error {
	for read(d.View, func() bool { return d.mustSuspend }) {
		_, err := d.Update(ctx, func(c *Change) error {
			if !read(d.View, func() bool { return d.mustSuspend }) {
				return nil
			}
			_, err := auth.Suspend(suspension{d.Access(), c})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// A suspension is an auth.Store that takes as many of the changes as fit in one Change, and its deletions last.
type suspension struct {
	access auth.Records
	change *Change
}

func (s suspension) Load() (auth.Records, error) { return s.access, nil }

func (s suspension) Write(changes auth.Records) error {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(changes)), func(name string) bool { return bytes.Equal(changes[name], s.access[name]) })
	slices.SortFunc(names, func(a, b string) int { return len(changes[b]) - len(changes[a]) })
	for _, name := range names[:min(len(names), MaxChanges)] {
		s.change.PutAccess(name, changes[name])
	}
	if len(names) <= MaxChanges {
		s.change.delete(suspendKey)
	}
	return nil
}
