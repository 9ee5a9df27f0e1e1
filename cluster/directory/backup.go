package directory

import (
	"maps"

	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// A Catalog is the records that a backup has: those that say nothing of the cluster's own machines, and the pins.
type Catalog struct {
	Format int                     `cbor:"1,keyasint"`
	Shards []string                `cbor:"2,keyasint"`
	Queues []Queue                 `cbor:"3,keyasint"`
	Pins   []Pin                   `cbor:"4,keyasint"`
	Access map[string][]byte       `cbor:"5,keyasint"`
	Uses   map[string]message.Time `cbor:"6,keyasint"`
}

// Catalog returns the records at one revision.
func (v *View) Catalog() Catalog {
	v.mu.RLock()
	defer v.mu.RUnlock()
	c := Catalog{Format: Format, Pins: sorted(v.pins), Access: maps.Clone(v.access), Uses: maps.Clone(v.uses)}
	for _, shard := range sorted(v.shards) {
		c.Shards = append(c.Shards, shard.Name)
	}
	v.queues.Scan(func(n queueEntry) bool {
		c.Queues = append(c.Queues, *n.queue)
		return true
	})
	return c
}

// LastBackup is the instant of the newest finished backup, or zero.
func (v *View) LastBackup() message.Time { return read(v, func() message.Time { return v.lastBackup }) }

// PutLastBackup records the instant of a finished backup.
func (c *Change) PutLastBackup(at message.Time) { c.put(backupKey, stored.Encode(at)) }
