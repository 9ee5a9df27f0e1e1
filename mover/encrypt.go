package mover

import (
	"context"
	"errors"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

// Encrypt rewrites the next batch of an encrypted queue's messages, which run from one sequence number up to another, and returns
// the number to go on from. Their plain bytes may linger in the files of Redis and RocksDB, which the caller must have rewritten.
//
// Every move of an encrypted queue writes only encrypted bytes, so it does not matter that messages change tiers meanwhile.
// ErrMayRemain comes with progress, and means that a damaged range had to stay as it is.
func (m *Mover) Encrypt(ctx context.Context, id message.QueueID, from, below message.Seq) (next message.Seq, err error) {
	if q := m.queue(id); q == nil || !m.snapshot(q).view.encrypts(below) {
		if err := m.owner.Checkpoint(ctx); err != nil {
			return from, err
		}
	}
	e := &eraser{Mover: m, queue: m.queue(id), sought: new(message.Set), encrypts: true}
	if e.queue == nil || !m.snapshot(e.queue).view.encrypts(below) {
		return from, errors.New("no checkpoint has the queue as encrypted yet")
	}
	e.sought.AddRange(from, below-1)
	if err := m.demoteChosen(ctx, []*queueState{e.queue}, e.affectedHotBlocks); err != nil {
		return from, err
	}
	err = m.maintenanceLock.hold(ctx, func() (err error) {
		tier, end := message.Warm, below
		if coldBelow := m.Layout(id).ColdBelow; from < coldBelow {
			tier, end = message.Cold, coldBelow
		}
		if next, err = e.eraseBatch(ctx, tier, from); next == 0 {
			next = end
		}
		return err
	})
	if err != nil {
		return from, err
	}
	return next, e.mayRemain
}

func (v View) encrypts(below message.Seq) bool { return v.Encrypted && v.Next >= below }

// nameSegment returns a new name for a segment that takes the messages of some ranges, which are in order.
// The segment is encrypted if its queue or any of those segments is.
func (v View) nameSegment(sources ...index.Range) string {
	encrypted := v.Encrypted
	for _, r := range sources {
		encrypted = encrypted || cold.IsEncrypted(r.File)
	}
	return cold.NewName(v.Queue, sources[0].Oldest, sources[0].First, sources[len(sources)-1].Last, encrypted)
}

// holdsEncrypted reports whether a warm block has encrypted messages, as that of a plain queue may if they came from another queue.
// If the block cannot be read, the move that follows finds out why.
func (m *Mover) holdsEncrypted(r index.Range) bool {
	if !m.db.Keyring().InUse() {
		return false
	}
	block, _ := m.readWarmBlock(r)
	return message.AnyEncrypted(block.Messages)
}
