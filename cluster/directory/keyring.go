package directory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/internal/stored"
)

// ErrLacksMasterKey refuses a keyring that some member could not open.
var ErrLacksMasterKey = errors.New("every node needs the master key in its setting encryption-key")

// Keyring has the cluster's data keys. Once it is in use, it seals every private record that is written.
func (d *Directory) Keyring() *seal.Keyring { return d.keys }

// isPrivate reports whether the record may hold a secret or users' words, such as the message of a schedule.
func (e entry) isPrivate() bool {
	kind, _ := e.split()
	return kind == queueKey || kind == subscriptionKey || kind == accessKey
}

type keyringRecord struct {
	Keyring []byte `cbor:"1,keyasint"`
	Masters string `cbor:"2,keyasint,omitempty"`
}

// keyringStore asks etcd itself, and not the view, whose records cannot be read without the keyring.
type keyringStore struct{ d *Directory }

func (s keyringStore) Load(ctx context.Context) (seal.Stored, error) {
	data, err := s.d.get(ctx, keyringKey)
	if err != nil {
		return seal.Stored{}, err
	}
	return decodeKeyring(data)
}

func decodeKeyring(data []byte) (_ seal.Stored, err error) {
	var record keyringRecord
	if data != nil {
		err = stored.DecodeInto(data, &record)
	}
	return seal.Stored(record), err
}

// Swap takes no turn among this node's changes, since the one that has the turn may be waiting for the first data key.
func (s keyringStore) Swap(ctx context.Context, old, next seal.Stored) (swapped bool, err error) {
	_, err = s.d.commit(ctx, func(c *Change) error {
		current, err := s.Load(ctx)
		if swapped = err == nil && bytes.Equal(current.Keyring, old.Keyring); !swapped {
			return err
		}
		c.put(keyringKey, stored.Encode(keyringRecord(next)))
		if next.Masters != "" { // the master key is in the record
			return nil
		}
		for _, m := range s.d.Members() {
			if !strings.Contains(m.MasterKeys, s.d.keys.MasterIDs()[0]) {
				return fmt.Errorf("%w, and %s lacks it", ErrLacksMasterKey, m.Name)
			}
		}
		return nil
	})
	return swapped, err
}

// get returns the stored value of one key, or nil.
func (d *Directory) get(ctx context.Context, key string) (value []byte, err error) {
	const patience = 10 * attemptTimeout
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = d.retry(ctx, attemptTimeout, func(ctx context.Context) error {
		reply, err := d.client.Get(ctx, d.prefix+key)
		if err == nil && len(reply.Kvs) > 0 {
			value = reply.Kvs[0].Value
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return value, nil
}

// SealRecords writes again each private record that was stored before the keyring had a key.
func (d *Directory) SealRecords(ctx context.Context) (err error) {
	for more := d.keys.InUse(); more && err == nil; {
		_, err = d.Update(ctx, func(c *Change) error {
			keys := read(d.View, func() []string { return slices.Collect(maps.Keys(d.plain)) })
			more = len(keys) > 0
			for size := 0; len(keys) > 0 && len(c.ops) < MaxChanges && size < stepBytes; keys = keys[1:] {
				value, err := d.get(ctx, keys[0])
				if err != nil {
					return err
				}
				if size += len(value); value != nil && !seal.IsSealed(value) { // otherwise this plan is already out of date
					c.put(keys[0], value)
				}
			}
			return nil
		})
	}
	return err
}
