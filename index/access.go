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
	err := a.db.Scan(rocks.Index, []byte{accessPrefix}, []byte{accessPrefix + 1}, func(key, value []byte) bool {
		records[string(key[1:])] = bytes.Clone(value)
		return true
	})
	return records, err
}

// Write applies the changes in one synced write. A nil value deletes its record.
func (a Access) Write(changes map[string][]byte) error {
	var batch rocks.Batch
	for name, value := range changes {
		if key := append([]byte{accessPrefix}, name...); value == nil {
			batch.Delete(rocks.Index, key)
		} else {
			batch.Put(rocks.Index, key, value)
		}
	}
	return a.db.Write(&batch)
}
