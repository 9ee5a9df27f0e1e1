package repair

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/recovery/check"
	"github.com/tierq/tierq/warm"
)

func (r *repairer) stepFor(f check.Finding) string {
	files := strings.Join(f.Files, ", ")
	switch {
	case f.Kind == check.Stray:
		return fmt.Sprintf("Set %q aside.", files)
	case f.Kind == check.BadSidecar:
		return fmt.Sprintf("Rebuild %s, if its segment is intact.", files)
	case f.Messages == nil:
		return fmt.Sprintf("Copy what is wanted out of %s, and set the original aside.", files)
	case f.Kind == check.Missing && r.GiveUp:
		return "Give up the missing messages."
	case f.Kind == check.Missing:
		return "Leave the missing messages: only --give-up removes them."
	case r.GiveUp:
		return fmt.Sprintf("Save the intact messages of %s, set the damaged bytes aside, and give up the rest.", files)
	}
	return fmt.Sprintf("Look for intact copies of the damaged blocks of %s. Leave the rest: only --give-up removes them.", files)
}

// rangeFixer fixes damaged ranges in place.
type rangeFixer struct {
	*repairer
	store    *check.Store
	editor   *mover.Editor
	views    map[message.QueueID]mover.View
	restored map[index.Range]bool
}

// fixFiles fixes each finding. It reports whether it left some damage because it was not allowed to give up messages.
func (r *repairer) fixFiles(ctx context.Context, s *check.Store, findings []check.Finding) (left bool, err error) {
	m := &rangeFixer{repairer: r, store: s, views: s.State.Views(), restored: map[index.Range]bool{}}
	if m.editor, err = mover.NewEditor(s.DB, s.Archive); err != nil {
		return false, err
	}
	if err := m.restoreBlocks(ctx, findings); err != nil {
		return false, err
	}
	damaged := map[index.Range]bool{}
	for _, f := range findings {
		switch f.Kind {
		case check.Stray:
			err = s.Archive.SetAside(ctx, f.Object)
		case check.BadSidecar:
			if !damaged[f.Ranges[0]] {
				err = check.RebuildSidecar(ctx, s.Archive, f.Ranges[0])
			}
		default:
			for _, r := range f.Ranges {
				damaged[r] = true
			}
			if f = m.withoutRestored(f); f.Messages != nil && !r.GiveUp {
				left = true
			} else {
				err = m.salvage(ctx, f)
			}
		}
		if err != nil {
			return false, err
		}
	}
	return left, nil
}

// restoreBlocks searches RocksDB's files for blocks that RocksDB refuses to read, and stores them again. For example, RocksDB
// refuses every block of a truncated blob file.
func (m *rangeFixer) restoreBlocks(ctx context.Context, findings []check.Finding) error {
	wanted := map[message.ID]index.Range{}
	for _, f := range findings {
		if len(f.Ranges) == 0 || f.Ranges[0].File != "" {
			continue
		}
		if err := m.copyAside(f.Files); err != nil {
			return err
		}
		for _, r := range f.Ranges {
			wanted[message.ID{Queue: r.Queue, Seq: r.Last}] = r
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	restore := func(block message.Block) error {
		r, found := wanted[message.ID{Queue: block.Queue, Seq: block.Last()}]
		if !found || m.restored[r] || r.First != block.First() || r.Count != int64(len(block.Messages)) {
			return ctx.Err()
		}
		m.restored[r] = true
		view, known := m.views[r.Queue]
		return m.editor.Replace(ctx, r, view.Queue, func(yield func(message.Block, error) bool) {
			if known {
				yield(block, nil)
			}
		})
	}
	for _, r := range wanted {
		if block, err := warm.New(m.store.DB).Get(r.Queue, r.Last); err == nil {
			if err := restore(block); err != nil {
				return err
			}
		}
	}
	// Search the copies that were set aside, since RocksDB deletes its own files as the blocks are replaced.
	_, err := rocks.Salvage(m.aside, blocksOnly(m.store.Rocks.Keyring, restore))
	return err
}

// blocksOnly visits the salvaged values that are intact blocks.
func blocksOnly(keys *seal.Keyring, visit func(message.Block) error) func(rocks.SalvagedValue) error {
	return func(found rocks.SalvagedValue) error {
		if found.Family == rocks.Blocks {
			if block, err := warm.Decode(found.Value, keys); err == nil {
				return visit(block)
			} else if errors.Is(err, seal.ErrKey) {
				return err
			}
		}
		return nil
	}
}

func (m *rangeFixer) withoutRestored(f check.Finding) check.Finding {
	if f.Messages != nil {
		f.Messages = &check.Messages{Queue: f.Messages.Queue, Numbers: f.Messages.Numbers.Clone()}
	}
	f.Ranges = slices.DeleteFunc(slices.Clone(f.Ranges), func(r index.Range) bool {
		if m.restored[r] && f.Messages != nil {
			f.Messages.Numbers.RemoveRange(r.First, r.Last)
		}
		return m.restored[r]
	})
	if f.Messages != nil && f.Messages.Numbers.Empty() {
		f.Messages = nil
	}
	return f
}

// salvage replaces a finding's ranges with their intact messages, and then gives up the finding's other messages. If it is
// interrupted between the two steps, the next check reports those as missing.
func (m *rangeFixer) salvage(ctx context.Context, f check.Finding) error {
	if f.Kind == check.Damaged && f.Tier == hotTier {
		if err := m.keepHotBytes(ctx, f.Messages); err != nil {
			return err
		}
	}
	for _, r := range f.Ranges {
		if err := m.salvageRange(ctx, r, f.Messages); err != nil {
			return err
		}
	}
	if f.Messages == nil {
		return nil
	}
	m.giveUp(m.store, f.Messages)
	return m.store.State.Save()
}

// salvageRange replaces one range with its intact messages, and removes those from lost.
func (m *rangeFixer) salvageRange(ctx context.Context, r index.Range, lost *check.Messages) error {
	view, known := m.views[r.Queue]
	found, err := m.Archive.Salvage(ctx, r.File)
	if err == nil && r.File == "" {
		err = m.keepWarmBytes(r)
	}
	if err != nil {
		return err
	}
	err = m.editor.Replace(ctx, r, view.Queue, func(yield func(message.Block, error) bool) {
		for block, err := range unfinishedBlocks(found.Blocks, view) {
			if err == nil && (!known || block.Queue != r.Queue || block.First() < r.First || block.Last() > r.Last) {
				continue
			}
			for i := 0; lost != nil && i < len(block.Messages); i++ {
				lost.Numbers.Remove(block.Messages[i].Seq)
			}
			if !yield(block, err) {
				return
			}
		}
	})
	if err != nil || r.File == "" {
		return err
	}
	return m.Archive.SetAside(ctx, r.File)
}

// unfinishedBlocks yields the blocks without their finished messages, and skips those that become empty.
func unfinishedBlocks(blocks iter.Seq2[message.Block, error], view mover.View) iter.Seq2[message.Block, error] {
	return func(yield func(message.Block, error) bool) {
		for block, err := range blocks {
			if block = unfinished(block, view); (err != nil || len(block.Messages) > 0) && !yield(block, err) {
				return
			}
		}
	}
}

// keepWarmBytes sets aside a value that RocksDB can read but that is not a valid block. A value that RocksDB cannot read is in a
// file that restoreBlocks has already copied.
func (m *rangeFixer) keepWarmBytes(r index.Range) error {
	value, err := warm.New(m.store.DB).Raw(r.Queue, r.Last)
	switch {
	case rocks.IsDamage(err) || err == nil && value == nil:
		return nil
	case err != nil:
		return err
	}
	return m.writeAside(blockName(r.Queue, r.First), bytes.NewReader(value))
}

// keepHotBytes sets damaged blocks aside, since the next start drops them from Redis.
func (m *rangeFixer) keepHotBytes(ctx context.Context, lost *check.Messages) error {
	return m.store.HotBlocks(ctx, func(ref hot.Ref, _ message.Block, fault error) error {
		if fault == nil || ref.Queue != lost.Queue.ID || lost.Numbers.Count(ref.First, ref.Last()) == 0 {
			return nil
		}
		data, err := m.store.Hot.Read(ctx, ref)
		if err != nil {
			return err
		}
		return m.writeAside(blockName(ref.Queue, ref.First), bytes.NewReader(data[0]))
	})
}

func blockName(queue message.QueueID, first message.Seq) string {
	return fmt.Sprintf("%s-%020d.block", queue, first)
}
