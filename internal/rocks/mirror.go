package rocks

import "context"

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

func (db *DB) eraseFromMirror(ctx context.Context, spans []Span) error {
	if db.mirror == nil {
		return nil
	}
	return db.mirror.EraseDeleted(ctx, spans)
}
