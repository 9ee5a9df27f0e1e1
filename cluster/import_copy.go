package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"sync/atomic"

	"github.com/tierq/tierq/cluster/mirror"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
)

// importBatch is the size of one write to the mirror.
const importBatch = 4 << 20

// Verified counts what was read back from the cluster and found equal to the source.
type Verified struct {
	Records, Blocks, Files int64 // index records, warm blocks and archive files
	Bytes                  int64
}

// withCopy opens an attempt's shard as a node with an empty disk would, and runs work on it.
func (im *Importer) withCopy(ctx context.Context, a Attempt, work func(*rocks.DB, cold.Objects) error) (err error) {
	store, objects, err := im.storesOf(a.record())
	if err != nil {
		return err
	}
	defer objects.Close()
	if _, err := store.TakeOver(ctx, a.Store, 0); err != nil { // every grant of a node is higher, so this never fences one
		return err
	}
	dir := filepath.Join(im.scratch, "copy")
	local, err := mirror.Open(mirror.Options{
		Dir: dir, Store: a.Store, Objects: objects, Pointer: store, Memory: im.config.Memory, Keyring: im.dir.Keyring(), Log: im.config.Log,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, local.Close(), os.RemoveAll(dir)) }()
	defer context.AfterFunc(ctx, local.Abandon)() // the mirror's writes take no context
	db, err := local.Lead(ctx)
	if err != nil {
		return err
	}
	defer local.FinishUpkeep() // an upload that Close cut short could land after a failed attempt has been cleaned up
	return work(db, objects)
}

// Copy writes the source to the attempt's namespace in Redis and its folder in the bucket.
func (im *Importer) Copy(ctx context.Context, a Attempt, s *Source) error {
	adopting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := im.dir.Keyring().Adopt(adopting, s.db.Keyring()); err != nil {
		return err
	}
	bar := im.config.Progress.Start("copying", s.bytes)
	return im.withCopy(ctx, a, func(db *rocks.DB, objects cold.Objects) error {
		if err := copyFamily(ctx, s.db, db, rocks.Index, io.Discard); err != nil {
			return err
		}
		if err := copyFamily(ctx, s.db, db, rocks.Blocks, bar); err != nil {
			return err
		}
		if err := index.NewState(db).Write(new(index.Checkpoint), s.metaFor(a)); err != nil {
			return err
		}
		return s.eachFile(ctx, func(ctx context.Context, name string) error {
			return objects.Put(ctx, name, func(w io.Writer) error { return cold.CopyTo(ctx, io.MultiWriter(w, bar), s.archive, name) })
		})
	})
}

func copyFamily(ctx context.Context, from, to *rocks.DB, family rocks.Family, bar io.Writer) error {
	const keyCost = 100 // what a change takes in memory, beyond its bytes
	batch, keys := new(rocks.Batch), 0
	err := eachKey(ctx, from, family, func(key, value []byte) error {
		batch.Put(family, key, value)
		_, _ = bar.Write(value)
		if keys++; batch.Size()+keys*keyCost < importBatch {
			return nil
		}
		full := batch
		batch, keys = new(rocks.Batch), 0
		return to.Write(full)
	})
	if err != nil {
		return err
	}
	return to.Write(batch)
}

// Verify reads all of the copy back from Redis and the bucket, and compares it with the source.
func (im *Importer) Verify(ctx context.Context, a Attempt, s *Source) (v Verified, err error) {
	c := comparison{source: s, bar: im.config.Progress.Start("verifying the copy", s.bytes)}
	err = im.withCopy(ctx, a, func(db *rocks.DB, objects cold.Objects) error {
		if meta, err := index.NewState(db).Meta(); err != nil {
			return err
		} else if !reflect.DeepEqual(meta, s.metaFor(a)) {
			return errors.New("the copy does not have the shard's identity")
		}
		if v.Records, err = c.family(ctx, db, rocks.Index); err != nil {
			return err
		}
		if v.Blocks, err = c.family(ctx, db, rocks.Blocks); err != nil {
			return err
		}
		return s.eachFile(ctx, func(ctx context.Context, name string) error { return c.file(ctx, objects, name) })
	})
	v.Files, v.Bytes = c.files.Load(), c.bytes.Load()
	return v, err
}

type comparison struct {
	source       *Source
	bar          io.Writer
	files, bytes atomic.Int64
}

// Write counts bytes that have been read back.
func (c *comparison) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.bar.Write(p)
}

// family compares a column family with the source's, and returns the number of keys. It reads in parallel, because copied has no
// blocks on disk and each one is a request to the bucket.
func (c *comparison) family(ctx context.Context, copied *rocks.DB, family rocks.Family) (keys int64, err error) {
	err = inParallel(ctx, func(ctx context.Context, start func(func() error)) error {
		return eachKey(ctx, c.source.db, family, func(key, want []byte) error {
			key, want = bytes.Clone(key), bytes.Clone(want)
			keys++
			start(func() error {
				got, err := copied.Get(family, key)
				if err != nil {
					return err
				} else if got == nil || !bytes.Equal(got, want) {
					return fmt.Errorf("the value of key %x differs from the source's", key)
				}
				_, err = c.Write(got)
				return err
			})
			return nil
		})
	})
	return keys, err
}

func (c *comparison) file(ctx context.Context, objects cold.Objects, name string) error {
	want, got := sha256.New(), sha256.New()
	if err := cold.CopyTo(ctx, want, c.source.archive, name); err != nil {
		return err
	}
	if err := cold.CopyTo(ctx, io.MultiWriter(got, c), objects, name); err != nil {
		return err
	}
	if !bytes.Equal(got.Sum(nil), want.Sum(nil)) {
		return fmt.Errorf("%s differs from the source's", name)
	}
	c.files.Add(1)
	return nil
}
