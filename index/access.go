package index

import (
	"bytes"
	"context"
	"sync"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/seal"
)

const accessPrefix = 'k'

// Access keeps the named records of tenants and keys.
type Access struct {
	db      *rocks.DB
	writing *sync.Mutex
}

// NewAccess returns the records in db.
func NewAccess(db *rocks.DB) Access { return Access{db, new(sync.Mutex)} }

// Load returns every record.
func (a Access) Load() (map[string][]byte, error) {
	records := map[string][]byte{}
	err := scanPrefix(a.db, accessPrefix, func(key, value []byte) (err error) {
		records[string(key[1:])], err = a.db.Keyring().Reveal(bytes.Clone(value))
		return err
	})
	return records, err
}

// Write applies the changes in one synced write. A nil value deletes its record.
func (a Access) Write(changes map[string][]byte) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	return a.write(changes)
}

// Seal encrypts the records that were stored before the keyring had a key, and clears their plain bytes from RocksDB's files.
func (a Access) Seal(ctx context.Context) error {
	plain := map[string][]byte{}
	a.writing.Lock()
	err := scanPrefix(a.db, accessPrefix, func(key, value []byte) error {
		if !seal.IsSealed(value) {
			plain[string(key[1:])] = bytes.Clone(value)
		}
		return nil
	})
	if err == nil && len(plain) > 0 {
		err = a.write(plain)
	}
	if a.writing.Unlock(); err != nil || len(plain) == 0 {
		return err
	}
	return a.db.EraseDeleted(ctx, rocks.Span{Family: rocks.Index, From: []byte{accessPrefix}, Below: []byte{accessPrefix + 1}})
}

func (a Access) write(changes map[string][]byte) error {
	var batch rocks.Batch
	for name, value := range changes {
		addRecord(&batch, append([]byte{accessPrefix}, name...), a.db.Keyring().Protect(value))
	}
	return a.db.Write(&batch)
}
