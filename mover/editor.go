package mover

import (
	"context"
	"fmt"
	"iter"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// Editor changes where the messages of a stopped store live, for repairs. Each change is one synced write that also updates the
// queue's layout. An Editor deletes no archive file.
type Editor struct {
	m       *Mover
	layouts map[message.QueueID]index.Layout
}

// NewEditor returns an Editor for the ranges in db.
func NewEditor(db *rocks.DB, archive *cold.Archive) (*Editor, error) {
	m := New(Config{DB: db, Archive: archive})
	layouts, err := m.index.Layouts()
	return &Editor{m, layouts}, err
}

// Layout returns a queue's current layout.
func (e *Editor) Layout(id message.QueueID) index.Layout { return e.layouts[id] }

// AddWarm stores messages in warm. No range may cover them yet, and they must not be below the cold watermark.
func (e *Editor) AddWarm(b message.Block) error {
	if len(b.Messages) == 0 {
		return nil
	}
	p := &packer{encoding: newEncoding(), keys: e.m.db.Keyring(), queue: b.Queue}
	p.add(b)
	placed, err := p.finish()
	if err != nil {
		return err
	}
	return e.commit(b.Queue, &change{add: placed, warmBelow: b.Last() + 1})
}

// AddSegment points the index at a segment, in place of some ranges.
func (e *Editor) AddSegment(s cold.Segment, replaced ...index.Range) error {
	c := &change{remove: replaced, warmBelow: s.Last + 1, coldBelow: s.Last + 1}
	c.addSegment(s)
	return e.commit(s.Queue, c)
}

// Replace replaces r with blocks, in the same tier. The blocks must lie within r, and there may be none.
func (e *Editor) Replace(ctx context.Context, r index.Range, queue message.QueueRef, blocks iter.Seq2[message.Block, error]) error {
	c := &change{remove: []index.Range{r}}
	if r.Tier == message.Warm {
		for block, err := range blocks {
			var placed placement
			if err == nil {
				placed, err = placeInWarm(block, e.m.db.Keyring())
			}
			if err != nil {
				return err
			}
			c.add = append(c.add, placed)
		}
		return e.commit(r.Queue, c)
	}
	file := View{Queue: queue}.nameSegment(r)
	if err := e.m.writeIntents(e.m.index.PutIntent, file); err != nil {
		return err
	}
	segment, err := e.m.archive.Write(ctx, file, queue, blocks)
	if err != nil {
		return err
	}
	c.addSegment(segment)
	return e.commit(r.Queue, c) // if nothing was written, the next start clears the intent
}

func (e *Editor) commit(id message.QueueID, c *change) error {
	var batch rocks.Batch
	e.m.stage(&batch, c)
	layout := c.applyTo(e.layouts[id])
	e.m.index.PutLayout(&batch, id, layout)
	if err := e.m.db.Write(&batch); err != nil {
		return fmt.Errorf("edit the ranges of queue %s: %w", id, err)
	}
	e.layouts[id] = layout
	return nil
}
