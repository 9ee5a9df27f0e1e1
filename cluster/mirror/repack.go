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
	ctx, cancel := l.withLifetime(ctx)
	defer cancel()
	l.pinned.RLock()
	defer l.pinned.RUnlock()
	l.maintenance.Lock()
	defer l.maintenance.Unlock()
	err := l.repack(ctx, func(u usage) (bool, error) { return l.holdsDeleted(u, spans) })
	if err == nil {
		err = l.commitEmpty(nil) // the log keeps the snapshot's own position, so that position must hold no data
	}
	if err == nil {
		err = l.takeSnapshot(ctx, true)
	}
	if err == nil {
		err = l.sweep(ctx, packFolder, logFolder, snapshotFolder, manifestFolder)
	}
	if err != nil {
		return fmt.Errorf("erase from the mirror: %w", l.rootCause(err))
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

// visitPack visits the keys that a pack was written with. live says whether the key's current block is still in that pack.
func (l *leader) visitPack(pack commitID, visit func(key []byte, live bool) error) error {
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

// A liveBlock is a block that is still in use, and is being copied out of a pack.
type liveBlock struct {
	key, block []byte
	from       commitID
}

// repack frees the partly dead packs that choose picks, by writing their live blocks into new packs.
func (l *leader) repack(ctx context.Context, choose func(usage) (bool, error)) error {
	var liveBlocks []liveBlock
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
			liveBlocks = append(liveBlocks, liveBlock{key, block, u.Pack})
			if size += len(block); size >= l.limits.partBytes {
				err = l.rewrite(liveBlocks)
				liveBlocks, size = nil, 0
			}
			return err
		})
	})
	if err != nil || len(liveBlocks) == 0 {
		return err
	}
	return l.rewrite(liveBlocks)
}

// rewrite commits the blocks again, except those that have been deleted or replaced since they were read.
func (l *leader) rewrite(liveBlocks []liveBlock) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	var batch rocks.Batch
	for _, s := range liveBlocks {
		if at, _, err := l.locate(s.key); err != nil {
			return err
		} else if at.Pack == s.from {
			batch.Add(put(rocks.Blocks, s.key, s.block))
		}
	}
	return l.commit(&batch, nil)
}
