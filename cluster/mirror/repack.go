package mirror

import (
	"context"
	"fmt"
	"slices"

	"github.com/tierq/tierq/internal/rocks"
)

// EraseDeleted returns once no object holds a value that was deleted or replaced in the
// spans before the call. Followers wipe their copies when they next follow.
func (l *leader) EraseDeleted(ctx context.Context, spans []rocks.Span) error {
	ctx, cancel := l.within(ctx)
	defer cancel()
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	err := l.repack(ctx, func(u usage) (bool, error) { return l.holdsDeleted(u, spans) })
	if err == nil {
		err = l.amend(nil) // the log keeps the snapshot's own position, which must therefore hold nothing
	}
	if err == nil {
		err = l.takeSnapshot(ctx, true)
	}
	if err == nil {
		err = l.sweep(ctx, packFolder, logFolder, snapshotFolder)
	}
	if err != nil {
		return fmt.Errorf("erase from the mirror: %w", l.explain(err))
	}
	return nil
}

func (l *leader) holdsDeleted(u usage, spans []rocks.Span) (found bool, err error) {
	err = l.visitPack(u.Pack, func(key []byte, live bool) error {
		found = found || !live && slices.ContainsFunc(spans, func(s rocks.Span) bool {
			return s.Family == rocks.Blocks && s.Has(key)
		})
		return nil
	})
	return found, err
}

// visitPack visits the keys that a pack was written with, and says which it still holds the value of.
func (l *leader) visitPack(pack stamp, visit func(key []byte, live bool) error) error {
	keys, _, err := getRecord[[][]byte](l.local, pack.key(contentsPrefix))
	if err != nil {
		return l.checkFiles(err)
	}
	for _, key := range keys {
		at, _, err := l.locate(key)
		if err == nil {
			err = visit(key, at.Pack == pack)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A survivor is a block on its way out of a pack.
type survivor struct {
	key, block []byte
	from       stamp
}

// repack empties the packs that have lost blocks and that choose picks, by writing their other blocks again.
func (l *leader) repack(ctx context.Context, choose func(usage) (bool, error)) error {
	var survivors []survivor
	var size int
	err := scanRecords(l.local, usagePrefix, endOf(usagePrefix), func(_ []byte, u usage) error {
		if u.Live == u.Bytes {
			return nil
		}
		if chosen, err := choose(u); err != nil || !chosen {
			return err
		}
		return l.visitPack(u.Pack, func(key []byte, live bool) error {
			if !live || ctx.Err() != nil {
				return ctx.Err()
			}
			block, err := l.Get(rocks.Blocks, key)
			if err != nil {
				return err
			}
			survivors = append(survivors, survivor{key, block, u.Pack})
			if size += len(block); size >= l.limits.partBytes {
				err = l.rewrite(survivors)
				survivors, size = nil, 0
			}
			return err
		})
	})
	if err != nil || len(survivors) == 0 {
		return err
	}
	return l.rewrite(survivors)
}

// rewrite leaves out the blocks that have changed since they were read.
func (l *leader) rewrite(survivors []survivor) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	var batch rocks.Batch
	for _, s := range survivors {
		if at, _, err := l.locate(s.key); err != nil {
			return err
		} else if at.Pack == s.from {
			batch.Add(put(rocks.Blocks, s.key, s.block))
		}
	}
	return l.commit(&batch, nil)
}
