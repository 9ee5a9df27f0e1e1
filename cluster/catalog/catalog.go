// Package catalog keeps a copy of a cluster's records in the bucket, so that they outlive etcd.
//
// Invariant: a copy is deleted only once a later one is stored, and names sort by era and revision. So any node may save at any
// time, however late, and the last name is always the most recent state. See docs/internals/formats/catalog.md.
package catalog

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// Format is the format that this release writes, and the newest that it reads.
const Format = 1

// Folder is the folder of the copies, below the cluster's own in the bucket.
const Folder = "catalog"

const nameFormat = Folder + "/%06d-%016x-%016x"

// These are the failures of Load that waiting does not mend.
var (
	ErrAbsent      = errors.New("the bucket has no copy of the cluster's catalog")
	ErrOtherSecret = errors.New("it is encrypted under another root-token or cluster-secret: give the one that the cluster last had")
	ErrDamaged     = errors.New("it is damaged")
)

// A Version says which state of etcd a copy has.
type Version struct {
	Era      int
	Revision int64
	At       time.Time // when it was read from etcd
}

func (v Version) name() string { return fmt.Sprintf(nameFormat, v.Era, v.Revision, v.At.UnixNano()) }

// A Snapshot is every record that is not leased, as etcd stores it, by its key below the cluster's prefix.
type Snapshot struct {
	Version
	Records map[string][]byte
}

// Store is the copies of one cluster.
type Store struct {
	Objects cold.Objects // the cluster's folder of the bucket
	Keys    *link.Keys
}

// Save stores a copy that each of the secrets opens, and deletes the earlier ones. A zero At means now.
func (s Store) Save(ctx context.Context, snapshot Snapshot) error {
	if snapshot.At.IsZero() {
		snapshot.At = time.Now()
	}
	name := snapshot.name()
	data := s.encode(name, snapshot.Records)
	err := s.Objects.Put(ctx, name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	if err != nil {
		return fmt.Errorf("save the catalog in the bucket: %w", err)
	}
	versions, err := s.list(ctx)
	for _, v := range versions {
		if err == nil && v.name() < name {
			err = s.Objects.Remove(ctx, v.name())
		}
	}
	return err
}

// list returns the stored versions, oldest first.
func (s Store) list(ctx context.Context) (versions []Version, _ error) {
	for name, err := range s.Objects.List(ctx, Folder) {
		if err != nil {
			return nil, err
		}
		var v Version
		var nanoseconds int64
		_, err := fmt.Sscanf(name, nameFormat, &v.Era, &v.Revision, &nanoseconds)
		if v.At = time.Unix(0, nanoseconds); err == nil && v.name() == name {
			versions = append(versions, v)
		}
	}
	return versions, nil
}

// Latest returns the version that Load would, or ErrAbsent.
func (s Store) Latest(ctx context.Context) (Version, error) {
	versions, err := s.list(ctx)
	switch {
	case err != nil:
		return Version{}, err
	case len(versions) == 0:
		return Version{}, ErrAbsent
	}
	return versions[len(versions)-1], nil
}

// Load returns the most recent copy.
func (s Store) Load(ctx context.Context) (Snapshot, error) {
	for missing := ""; ; {
		v, err := s.Latest(ctx)
		if err != nil {
			return Snapshot{}, err
		}
		var data bytes.Buffer
		var records map[string][]byte
		if err = cold.CopyTo(ctx, &data, s.Objects, v.name()); errors.Is(err, fs.ErrNotExist) && v.name() != missing {
			missing = v.name() // a later copy has just replaced it
			continue
		} else if err == nil {
			records, err = s.decode(v.name(), data.Bytes())
		}
		if err != nil {
			return Snapshot{}, fmt.Errorf("read %s from the bucket: %w", v.name(), err)
		}
		return Snapshot{v, records}, nil
	}
}

// An envelope follows the byte that has the format.
type envelope struct {
	Keys    [][]byte `cbor:"1,keyasint"` // one random key, sealed under each secret
	Records []byte   `cbor:"2,keyasint"` // sealed under that key, together with the object's name
}

const keyPurpose = "catalog"

func cipherOf(key [32]byte) cipher.AEAD {
	block, _ := aes.NewCipher(key[:]) // these fail only for a key of another size, or another cipher
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func (s Store) encode(name string, records map[string][]byte) []byte {
	var key [32]byte
	rand.Read(key[:])
	pairs := make([][2][]byte, 0, len(records))
	for name, value := range records {
		pairs = append(pairs, [2][]byte{[]byte(name), value})
	}
	e := envelope{Records: cipherOf(key).Seal(nil, nil, s2.Encode(nil, stored.Encode(pairs)), []byte(name))}
	for _, secret := range s.Keys.Derive(keyPurpose) {
		e.Keys = append(e.Keys, cipherOf(secret).Seal(nil, nil, key[:], nil))
	}
	return slices.Concat([]byte{Format}, stored.Encode(e))
}

func (s Store) decode(name string, data []byte) (map[string][]byte, error) {
	var e envelope
	switch {
	case len(data) > 0 && data[0] > Format:
		return nil, fmt.Errorf("format %d: %w", data[0], message.ErrNewerFormat)
	case len(data) == 0 || stored.DecodeInto(data[1:], &e) != nil:
		return nil, ErrDamaged
	}
	for _, secret := range s.Keys.Derive(keyPurpose) {
		for _, sealed := range e.Keys {
			if key, err := cipherOf(secret).Open(nil, nil, sealed, nil); err == nil && len(key) == len(secret) {
				return openRecords([32]byte(key), name, e.Records)
			}
		}
	}
	return nil, ErrOtherSecret
}

func openRecords(key [32]byte, name string, sealed []byte) (map[string][]byte, error) {
	var pairs [][2][]byte
	data, err := cipherOf(key).Open(nil, nil, sealed, []byte(name))
	if err == nil {
		data, err = s2.Decode(nil, data)
	}
	if err == nil {
		err = stored.DecodeInto(data, &pairs)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	records := make(map[string][]byte, len(pairs))
	for _, pair := range pairs {
		records[string(pair[0])] = pair[1]
	}
	return records, nil
}
