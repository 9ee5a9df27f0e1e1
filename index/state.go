package index

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// Format is the version of everything in the index and the journal.
const Format = 2

const (
	metaPrefix     = 'm'
	snapshotPrefix = 'q'
	tablePrefix    = 't'
	jobPrefix      = 'j'
)

// Meta identifies a store and says how far its checkpoint reaches.
type Meta struct {
	Format     int          `cbor:"1,keyasint"`
	Store      string       `cbor:"2,keyasint"` // Redis carries the same id
	ReceiptKey []byte       `cbor:"3,keyasint"`
	Through    uint64       `cbor:"4,keyasint"` // the checkpoint has all commits up to this one
	Seen       uint64       `cbor:"5,keyasint"` // the checkpoint has nothing from any commit after this one
	At         message.Time `cbor:"6,keyasint"`
	Claimed    bool         `cbor:"7,keyasint"` // whether Redis has been given the id
}

// Snapshot is a queue's identity and delivery state.
type Snapshot struct {
	Queue message.QueueRef `cbor:"1,keyasint"`
	State []byte           `cbor:"2,keyasint"`
}

// State reads and writes checkpoints.
type State struct {
	db     *rocks.DB
	memory *memory.Account
}

// NewState uses db, which it does not own. The Bloom filters of its tables stay at their smallest size.
func NewState(db *rocks.DB) *State { return NewStateWithin(db, memory.New(0, 0).Open()) }

// NewStateWithin is NewState with Bloom filters that grow as far as account allows.
func NewStateWithin(db *rocks.DB, account *memory.Account) *State {
	return &State{db: db, memory: account}
}

// Meta reads the stored Meta, or returns the zero value for a new store.
func (s *State) Meta() (Meta, error) {
	data, err := s.db.Get(rocks.Index, []byte{metaPrefix})
	if data == nil || err != nil {
		return Meta{}, err
	}
	meta, err := stored.Decode[Meta](data)
	if meta.Format > Format {
		return Meta{}, fmt.Errorf("index format %d: %w", meta.Format, message.ErrNewerFormat)
	}
	return meta, err
}

// Snapshots visits every queue.
func (s *State) Snapshots(visit func(Snapshot) error) error {
	return visitAll(s.db, snapshotPrefix, visit)
}

// Keyring seals the store's records.
func (s *State) Keyring() *seal.Keyring { return s.db.Keyring() }

// SnapshotIn returns the snapshot that a salvaged value holds, if it is one. It fails only for want of a key.
func SnapshotIn(found rocks.SalvagedValue, keys *seal.Keyring) (_ Snapshot, ok bool, _ error) {
	if found.Family != rocks.Index || len(found.Key) == 0 || found.Key[0] != snapshotPrefix {
		return Snapshot{}, false, nil
	}
	s, err := decodeRecord[Snapshot](found.Value, keys)
	if errors.Is(err, seal.ErrKey) {
		return s, false, err
	}
	return s, err == nil, nil
}

func decodeRecord[T Snapshot | Job](value []byte, keys *seal.Keyring) (v T, err error) {
	if value, err = keys.Reveal(value); err != nil {
		return v, err
	}
	return stored.Decode[T](value)
}

// Jobs visits every job.
func (s *State) Jobs(visit func(Job) error) error { return visitAll(s.db, jobPrefix, visit) }

func visitAll[T Snapshot | Job](db *rocks.DB, prefix byte, visit func(T) error) error {
	return scanPrefix(db, prefix, func(key, value []byte) error {
		v, err := decodeRecord[T](value, db.Keyring())
		if err != nil {
			return fmt.Errorf("index key %x: %w", key, err)
		}
		return visit(v)
	})
}

// Checkpoint gathers changes for one atomic write.
type Checkpoint struct {
	batch   rocks.Batch
	records map[string][]byte // snapshots and jobs by key, which Write seals; nil deletes
}

func (c *Checkpoint) setRecord(key, value []byte) {
	if c.records == nil {
		c.records = map[string][]byte{}
	}
	c.records[string(key)] = value
}

// PutQueue stores a snapshot and the rows that go with it. Once the checkpoint
// is written, the caller passes mark to Tables.Written.
func (c *Checkpoint) PutQueue(s Snapshot, tables *Tables) (mark uint64) {
	c.setRecord(prefixedID(snapshotPrefix, s.Queue.ID), stored.Encode(s))
	return tables.flush(&c.batch)
}

// DeleteQueue removes a queue's snapshot and tables.
func (c *Checkpoint) DeleteQueue(id message.QueueID) {
	c.setRecord(prefixedID(snapshotPrefix, id), nil)
	c.batch.DeleteRange(rocks.Index, prefixedID(tablePrefix, id), append(prefixedID(tablePrefix, id), 0xff))
}

// PutJob stores a job.
func (c *Checkpoint) PutJob(j Job) { c.setRecord(jobKey(j.ID), stored.Encode(j)) }

// DeleteJob removes a job.
func (c *Checkpoint) DeleteJob(id string) { c.setRecord(jobKey(id), nil) }

// Write makes the checkpoint durable.
func (s *State) Write(c *Checkpoint, meta Meta) error {
	meta.Format = Format
	for key, value := range c.records {
		addRecord(&c.batch, []byte(key), s.Keyring().Protect(value))
	}
	c.batch.Put(rocks.Index, []byte{metaPrefix}, stored.Encode(meta))
	return s.db.Write(&c.batch)
}

// addRecord puts a value, which the batch keeps, or deletes the key if the value is nil.
func addRecord(batch *rocks.Batch, key, value []byte) {
	if value == nil {
		batch.Delete(rocks.Index, key)
	} else {
		batch.Add(rocks.Change{Kind: rocks.KindPut, Family: rocks.Index, Key: key, Value: value})
	}
}

func prefixedID(prefix byte, id message.QueueID) []byte {
	return binary.BigEndian.AppendUint64([]byte{prefix}, uint64(id))
}

func jobKey(id string) []byte { return append([]byte{jobPrefix}, id...) }
