package repair

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/recovery/check"
)

// A new RocksDB is made beside the old, and renamed once it is complete.
const (
	buildingSuffix = ".building"
	rebuiltSuffix  = ".rebuilt"
)

// Unfinished reports whether a repair was interrupted while it replaced the RocksDB in warmDir.
func Unfinished(warmDir string) bool {
	_, err := os.Stat(warmDir + rebuiltSuffix)
	return err == nil
}

// DropAbandoned deletes the half-built RocksDB of an interrupted repair. That is safe, as the old one has not been touched.
func DropAbandoned(warmDir string) error {
	return os.RemoveAll(warmDir + buildingSuffix)
}

func (r *repairer) rebuildSteps(s *check.Store) []string {
	steps := []string{"Build a new RocksDB from the segments and every warm block that can be read, and set the old one aside."}
	if s.State != nil {
		return append(steps, "Keep queues, settings, keys and delivery state as they are, and check again.")
	}
	return append(steps,
		"Make a PAUSED queue for each that the tiers hold. Its settings are the DEFAULTS, unless old ones can be read.",
		"Make every stored message ready: ACKNOWLEDGED MESSAGES MAY RETURN. History, leases, receive counts and deduplication ids are lost.",
		"Make each topic WITHOUT SUBSCRIPTIONS, with the longest history, so that new subscriptions can start at its oldest message.",
		"Copy the intact blocks from Redis, set its data aside, and check again.")
}

// builder fills a new RocksDB. It changes nothing that the old one needs.
type builder struct {
	*repairer
	store  *check.Store
	old    *rocks.DB // nil if it does not open at all
	db     *rocks.DB
	ranges *index.Ranges
	editor *mover.Editor
	known  map[message.QueueID]knownQueue
}

func (r *repairer) rebuild(ctx context.Context, s *check.Store) (err error) {
	dir := r.WarmDir + buildingSuffix
	if err := DropAbandoned(r.WarmDir); err != nil {
		return err
	}
	b := &builder{repairer: r, store: s, old: s.DB, known: map[message.QueueID]knownQueue{}}
	if b.old == nil {
		if b.old, err = rocks.OpenDamaged(r.WarmDir, r.Rocks); err == nil {
			defer b.old.Close()
		} else if !rocks.IsDamage(err) {
			return err
		}
	}
	if b.db, err = rocks.Open(dir, r.Rocks); err != nil {
		return err
	}
	if err := errors.Join(b.build(ctx), b.db.Close()); err != nil {
		return err
	}
	return renameDurably(dir, r.WarmDir+rebuiltSuffix)
}

func (b *builder) build(ctx context.Context) (err error) {
	b.ranges = index.NewRanges(b.db)
	if b.editor, err = mover.NewEditor(b.db, b.Archive); err != nil {
		return err
	}
	steps := []func(context.Context) error{b.copyState, b.addSegments, b.addBlocks}
	if b.store.State == nil {
		steps = []func(context.Context) error{b.findQueues, b.addSegments, b.addBlocks, b.addHot, b.makeQueues, b.copyKeys, b.suspendKeys}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) copyState(ctx context.Context) error {
	const batchBytes = 4 << 20
	for id, view := range b.store.State.Views() {
		b.known[id] = knownQueue{View: view}
	}
	var batch rocks.Batch
	err := index.WalkState(b.old, func(key, value []byte) error {
		if batch.Put(rocks.Index, key, value); batch.Size() < batchBytes {
			return ctx.Err()
		}
		defer func() { batch = rocks.Batch{} }()
		return b.db.Write(&batch)
	})
	if err != nil {
		return err
	}
	return b.db.Write(&batch)
}

// deleted reports whether a queue is known to have been deleted, which only an intact state can show.
func (b *builder) deleted(id message.QueueID) bool {
	_, known := b.known[id]
	return !known && b.store.State != nil
}

func (b *builder) addSegments(ctx context.Context) error {
	for name, err := range b.Archive.Names(ctx) {
		if err == nil {
			err = b.addSegment(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addSegment indexes an archive file. If an interrupted move left overlapping files, the one with more messages wins, and the
// other becomes a stray.
func (b *builder) addSegment(ctx context.Context, name string) error {
	found, err := b.Archive.Salvage(ctx, name)
	if err != nil || found.Queue.ID == 0 || b.deleted(found.Queue.ID) {
		return err
	}
	s, q := found.Segment, b.known[found.Queue.ID]
	q.Queue = found.Queue
	b.known[s.Queue] = q
	overlaps, err := b.overlapping(s.Queue, message.Cold, s.First, s.Last)
	var count int64
	for _, r := range overlaps {
		count += r.Count
	}
	if err != nil || count >= s.Count {
		return err
	}
	if !found.Described {
		b.Notify(Note{Text: fmt.Sprintf("%s%s is damaged and has no sidecar: %d of its messages are saved, and any others lost.", b.ColdPrefix, name, s.Count)})
		saved := cold.NewName(found.Queue, s.Oldest, s.First, s.Last, cold.IsEncrypted(name))
		if s, err = b.Archive.Write(ctx, saved, found.Queue, found.Blocks); err != nil {
			return err
		}
	}
	return b.editor.AddSegment(s, overlaps...)
}

func (b *builder) overlapping(id message.QueueID, tier message.Tier, first, last message.Seq) (ranges []index.Range, err error) {
	for {
		r, found, err := b.ranges.Find(id, tier, first)
		if err != nil || !found || r.First > last {
			return ranges, err
		}
		ranges, first = append(ranges, r), r.Last+1
	}
}

// addBlocks reads the old blocks through RocksDB, from both ends since a scan stops
// at damage. If that may have missed any, it searches the files themselves.
func (b *builder) addBlocks(ctx context.Context) (err error) {
	add := blocksOnly(b.Rocks.Keyring, func(block message.Block) error { return errors.Join(b.addBlock(block), ctx.Err()) })
	if b.old != nil {
		visit := func(key, value []byte) bool {
			err = add(rocks.SalvagedValue{Family: rocks.Blocks, Key: key, Value: value})
			return err == nil
		}
		scanErr := b.old.Scan(rocks.Blocks, nil, nil, visit)
		if err != nil || scanErr == nil && b.store.DB != nil {
			return err
		}
		if rocks.IsDamage(scanErr) {
			scanErr = b.old.ScanBack(rocks.Blocks, nil, nil, visit)
		}
		if err != nil || scanErr != nil && !rocks.IsDamage(scanErr) {
			return errors.Join(err, scanErr)
		}
	}
	_, err = rocks.Salvage(b.WarmDir, add)
	return err
}

// addBlock skips a block that has been archived, or of which the new RocksDB already has a version.
func (b *builder) addBlock(block message.Block) error {
	block = unfinished(block, b.known[block.Queue].View)
	for len(block.Messages) > 0 && block.First() < b.editor.Layout(block.Queue).ColdBelow {
		block.Messages = block.Messages[1:]
	}
	if len(block.Messages) == 0 || b.deleted(block.Queue) {
		return nil
	}
	if overlaps, err := b.overlapping(block.Queue, message.Warm, block.First(), block.Last()); err != nil || len(overlaps) > 0 {
		return err
	}
	return b.editor.AddWarm(block)
}

func (b *builder) addHot(ctx context.Context) error {
	return drainHot(ctx, b.store, b.editor, func(block message.Block) (message.Block, error) {
		return unfinished(block, b.known[block.Queue].View), nil
	})
}

// swap puts a rebuilt RocksDB in place. If that has not claimed a Redis, swap first empties Redis, as the next start requires.
func (r *repairer) swap(ctx context.Context) error {
	rebuilt := r.WarmDir + rebuiltSuffix
	db, err := rocks.OpenReadOnly(rebuilt, r.Rocks)
	if err != nil {
		return err
	}
	meta, err := index.NewState(db).Meta()
	if err = errors.Join(err, db.Close()); err == nil && !meta.Claimed {
		err = r.emptyRedis(ctx)
	}
	if err == nil {
		err = r.moveAside(r.WarmDir)
	}
	if err != nil {
		return err
	}
	return renameDurably(rebuilt, r.WarmDir)
}
