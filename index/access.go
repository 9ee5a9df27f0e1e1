package index

import (
	"bytes"

	"github.com/tierq/tierq/internal/rocks"
)

const accessPrefix = 'k'

// Access keeps the named records of tenants and keys.
type Access struct{ db *rocks.DB }

// NewAccess returns the records in db.
func NewAccess(db *rocks.DB) Access { return Access{db} }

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
	var batch rocks.Batch
	for name, value := range changes {
		addRecord(&batch, append([]byte{accessPrefix}, name...), a.db.Keyring().Protect(value))
	}
	return a.db.Write(&batch)
}
