package repair

import (
	"context"
	"fmt"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/recovery/check"
)

var hotTier = message.Hot.String()

func (r *repairer) redisSteps() []string {
	return []string{
		"Copy the intact journal and blocks from Redis to RocksDB, and give up the hot messages listed above.",
		"Set Redis's data aside, end every lease, and move message numbers past any that were issued. " +
			"What happened after the last intact commit is forgotten: its acknowledged messages may return.",
	}
}

// replaceRedis saves what is intact in a damaged Redis, empties it, and rewinds the store. The rewind comes last, because until
// then a check still reports the empty Redis as lost, and an interrupted repair can be repeated.
func (r *repairer) replaceRedis(ctx context.Context, s *check.Store, findings []check.Finding) error {
	for _, f := range findings {
		r.giveUp(s, f.Messages)
	}
	if err := s.State.Save(); err != nil {
		return err
	}
	editor, err := mover.NewEditor(s.DB, s.Archive)
	if err != nil {
		return err
	}
	views := s.State.Views()
	err = drainHot(ctx, s, editor, func(block message.Block) (message.Block, error) {
		view, known := views[block.Queue]
		if s.JournalCut && !known {
			view.Queue = unnamedQueue(block.Queue)
			r.Notify(Note{Text: fmt.Sprintf("A queue whose creation was lost is now %s, paused, with default settings.", view.Queue)})
			s.State.Create(view.Queue, paused(r.Defaults), message.TimeOf(r.Now))
			views[block.Queue], known = view, true
		}
		if !known {
			return message.Block{}, nil
		}
		_, err := s.State.Adopt(block)
		return unfinished(block, view), err
	})
	if err == nil {
		err = s.State.Save()
	}
	if err == nil {
		err = r.emptyRedis(ctx)
	}
	if err != nil {
		return err
	}
	return r.rewind(s.DB, false)
}

func (r *repairer) giveUp(s *check.Store, lost *check.Messages) {
	if lost != nil && !lost.Numbers.Empty() {
		r.Notify(Note{Text: "Giving up", Messages: lost})
		s.State.GiveUp(lost.Queue.ID, lost.Numbers)
	}
}

func (r *repairer) rewind(db *rocks.DB, pause bool) error {
	rewound, err := broker.Rewind(db, broker.RewindOptions{Now: r.Now, Pause: pause})
	for _, q := range rewound {
		if !q.Lost.Empty() {
			r.Notify(Note{Text: "Gave up", Messages: &check.Messages{Queue: q.Queue, Numbers: q.Lost}})
		}
		r.Notify(Note{Text: fmt.Sprintf("%s: any message with an id from %s on (number %d) is lost.",
			titleOf(q.Queue), message.ID{Queue: q.Queue.ID, Seq: q.UnknownFrom}, q.UnknownFrom)})
	}
	return err
}

// drainHot passes each intact block in Redis through choose, and copies the result to warm unless it is already there.
func drainHot(ctx context.Context, s *check.Store, editor *mover.Editor, choose func(message.Block) (message.Block, error)) error {
	const batchBytes = 4 << 20
	var (
		batch message.Block
		size  int
	)
	err := s.HotBlocks(ctx, func(_ hot.Ref, block message.Block, fault error) (err error) {
		if fault != nil {
			return nil // the check has listed its messages
		}
		if block, err = choose(block); err != nil || len(block.Messages) == 0 {
			return err
		}
		if block.Queue != batch.Queue || size >= batchBytes {
			err = editor.AddWarm(batch)
			batch, size = message.Block{Queue: block.Queue}, 0
		}
		for _, m := range block.Messages {
			if m.Seq >= editor.Layout(block.Queue).WarmBelow {
				batch.Messages, size = append(batch.Messages, m), size+m.Footprint()
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return editor.AddWarm(batch)
}

// unfinished leaves out the messages that view knows to be finished. The zero View knows of none.
func unfinished(block message.Block, view mover.View) message.Block {
	rest := message.Block{Queue: block.Queue}
	for _, m := range block.Messages {
		if m.Seq >= view.Next || view.Keep.Has(m.Seq) {
			rest.Messages = append(rest.Messages, m)
		}
	}
	return rest
}
