package rocks

import (
	"context"
	"iter"
)

// A Mirror keeps a database somewhere else as well. It takes over the DB's methods
// of the same names, and reaches the files through Local.
type Mirror interface {
	Write(b *Batch) error
	Get(f Family, key []byte) ([]byte, error)
	Scan(f Family, from, below []byte, back bool, visit func(key, value []byte) bool) error
	Checkpoint(dir string) error
	// EraseDeleted erases from the other place only. The DB then erases from its files.
	EraseDeleted(ctx context.Context, spans []Span) error
}

// SetMirror must be called before any method that m takes over.
func (db *DB) SetMirror(m Mirror) { db.mirror = m }

// Local is a database's own files, whether or not it has a Mirror.
type Local struct{ db *DB }

// Local returns the way past db's Mirror.
func (db *DB) Local() Local { return Local{db} }

// Change is one step of a Batch.
type Change struct {
	_          struct{} `cbor:",toarray"`
	Kind       ChangeKind
	Family     Family
	Key, Value []byte // for KindDeleteRange, the two bounds
}

// ChangeKind names the method of Batch that made a Change. Mirrors store its values.
type ChangeKind = changeKind

// The kinds of change.
const (
	KindPut         = put
	KindDelete      = deleteKey
	KindDeleteRange = deleteRange
)

// Changes yields the batch's changes in order. Their bytes must be left as they are.
func (b *Batch) Changes() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for _, c := range b.changes {
			if !yield(Change{Kind: c.kind, Family: c.family, Key: c.key, Value: c.value}) {
				return
			}
		}
	}
}

// Add appends changes without copying their bytes.
func (b *Batch) Add(changes ...Change) {
	for _, c := range changes {
		b.changes = append(b.changes, change{kind: c.Kind, family: c.Family, key: c.Key, value: c.Value})
		b.size += len(c.Key) + len(c.Value)
	}
}

func (db *DB) eraseFromMirror(ctx context.Context, spans []Span) error {
	if db.mirror == nil {
		return nil
	}
	return db.mirror.EraseDeleted(ctx, spans)
}
