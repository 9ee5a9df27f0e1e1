package mirror

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/internal/rocks"
)

// Checkpoint writes a self-contained database to dir: it has every block, and none of the mirror's own records.
func (l *leader) Checkpoint(dir string) error {
	l.maintenance.Lock() // so that no pack which the checkpoint names is deleted meanwhile
	defer l.maintenance.Unlock()
	if err := l.local.Checkpoint(dir); err != nil {
		return err
	}
	db, err := rocks.Open(dir, rocks.Options{Memory: 1, Log: l.Log})
	if err == nil {
		err = errors.Join(l.complete(l.lifetime, db, func(damage error) error { return damage }), db.Close())
	}
	if err != nil {
		return errors.Join(fmt.Errorf("complete a checkpoint from the mirror: %w", l.rootCause(err)), os.RemoveAll(dir))
	}
	return nil
}

// complete downloads the blocks that db lacks, and then removes the mirror's records from it. It leaves out a block that is
// damaged in the bucket, unless damaged returns an error.
func (c *Copy) complete(ctx context.Context, db *rocks.DB, damaged func(cause error) error) error {
	var keys [][]byte
	var places []locator
	var size int64
	err := scanRecords(db.Local(), locatorPrefix, endOf(locatorPrefix), func(key []byte, at locator) error {
		key = slices.Clone(key[len(locatorPrefix):])
		if block, err := db.Get(rocks.Blocks, key); err != nil || len(block) > 0 {
			return err
		}
		keys, places = append(keys, key), append(places, at)
		if size += at.Length; size < c.limits.fetchBytes {
			return nil
		}
		err := c.downloadInto(ctx, db, keys, places, damaged)
		keys, places, size = nil, nil, 0
		return err
	})
	if err == nil {
		err = c.downloadInto(ctx, db, keys, places, damaged)
	}
	if err != nil {
		return err
	}
	var batch rocks.Batch
	batch.DeleteRange(rocks.Index, reserved, keyAfter(stateKey))
	return db.Write(&batch)
}

// downloadInto fetches blocks in parallel, and stores them in one write.
func (c *Copy) downloadInto(ctx context.Context, db *rocks.DB, keys [][]byte, places []locator, damaged func(cause error) error) error {
	blocks, failures := make([][]byte, len(keys)), make([]error, len(keys))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, at := range places {
		group.Go(func() error {
			if blocks[i], failures[i] = c.downloadBlock(ctx, at); errors.Is(failures[i], rocks.ErrCorrupt) {
				return nil
			}
			return failures[i]
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var batch rocks.Batch
	for i, key := range keys {
		if failures[i] == nil {
			batch.Add(put(rocks.Blocks, key, blocks[i]))
		} else if err := damaged(failures[i]); err != nil {
			return err
		} else {
			batch.Delete(rocks.Blocks, key)
		}
	}
	return db.Write(&batch)
}
