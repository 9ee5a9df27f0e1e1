package index

import (
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

const archiveRunKey = 'a'

// ArchiveRun sums moves to the cold tier that followed each other closely.
type ArchiveRun struct {
	At       message.Time `cbor:"1,keyasint"`           // when the last of them ended; zero if nothing was ever archived
	Messages int64        `cbor:"2,keyasint"`           // archived
	Bytes    int64        `cbor:"3,keyasint"`           // written
	Error    string       `cbor:"4,keyasint,omitempty"` // why the last of them failed
}

// LastArchiveRun returns the stored run, or the zero value if there is none.
func (x *Ranges) LastArchiveRun() (ArchiveRun, error) {
	data, err := x.db.Get(rocks.Index, []byte{archiveRunKey})
	if data == nil || err != nil {
		return ArchiveRun{}, err
	}
	return stored.Decode[ArchiveRun](data)
}

// PutArchiveRun replaces the stored run.
func (x *Ranges) PutArchiveRun(batch *rocks.Batch, run ArchiveRun) {
	batch.Put(rocks.Index, []byte{archiveRunKey}, stored.Encode(run))
}
