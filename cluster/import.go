package cluster

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/recovery/backup"
)

// importCalls is how many blocks or files an import has under way at once.
const importCalls = 8

// An Importer turns a single node's store into a new shard. It does not join the cluster as a member.
//
// Invariant: the shard's record is published last. Until then no node reads the copy, so the copy can be thrown away. Once the
// record is there, the import is complete.
type Importer struct {
	*engines
	config ImportConfig
}

// ImportConfig describes an Importer.
type ImportConfig struct {
	Engines
	MergeTenants bool   // treat tenants that have the same name on both sides as one tenant
	Restoring    bool   // the cluster is new, and takes the store's tenants, and its suspension of the keys in the settings
	Scratch      string // a folder of its own, with room for the store's RocksDB
	Memory       int64  // for the RocksDB in Scratch
	Progress     backup.Progress
	Log          *slog.Logger
}

// An Attempt names one copy of a store. Whoever imports must record it before the copy is made.
type Attempt struct {
	Cluster  string `json:"cluster"`
	Identity string `json:"identity"` // tells clusters of one name apart
	Shard    string `json:"shard"`
	Store    string `json:"store"`
	Group    string `json:"group"`
}

func (a Attempt) record() directory.Shard {
	return directory.Shard{Name: a.Shard, Store: a.Store, Group: a.Group}
}

// OpenImporter connects to the engines, and founds the cluster if it is new.
func OpenImporter(ctx context.Context, config ImportConfig) (*Importer, error) {
	e, err := connect(ctx, config.Engines, config.Scratch, config.Log)
	if err != nil {
		return nil, err
	}
	return &Importer{e, config}, nil
}

func (e *engines) identity() string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(e.dir.Identity().Secret)))
}

// Owns reports whether an attempt was made on this cluster.
func (im *Importer) Owns(a Attempt) bool { return a.Identity == im.identity() }

// Published reports whether an attempt has succeeded.
func (im *Importer) Published(a Attempt) bool {
	return im.Owns(a) && im.dir.Shard(a.Shard).Store == a.Store
}

// Next plans the attempt after last, which may be zero. It reuses the shard name of an unfinished attempt, so that the queues which
// that attempt published are recognized as this import's own.
func (im *Importer) Next(last Attempt) Attempt {
	name := last.Shard
	if !im.Owns(last) || im.dir.Shard(name).Name != "" {
		name = "i" + strings.ToLower(rand.Text()[:10])
	}
	return im.attemptAt(im.newShards(name)[0])
}

func (im *Importer) attemptAt(record directory.Shard) Attempt {
	return Attempt{Cluster: im.name, Identity: im.identity(), Shard: record.Name, Store: record.Store, Group: record.Group}
}

// Discard deletes an attempt's copy, unless the attempt was published or was made on another cluster.
func (im *Importer) Discard(ctx context.Context, a Attempt) error {
	if !im.Owns(a) || im.Published(a) {
		return nil
	}
	// This change does nothing but raise the directory's version. That makes etcd refuse a change of the attempt's that is still on
	// its way, and could otherwise publish the copy after it is deleted.
	err := im.edit(ctx, func(change *directory.Change) error {
		change.DeleteTombstone(directory.Part{})
		return nil
	})
	if err != nil || im.Published(a) {
		return err
	}
	store, objects, err := im.storesOf(a.record())
	if err != nil {
		return err
	}
	defer objects.Close()
	if head, err := store.Head(ctx); err != nil {
		return err
	} else if head.Commit > 0 {
		return fmt.Errorf("the cluster has served shard %s, but etcd has no record of it: bring back etcd's newer data", a.Shard)
	}
	for _, folder := range []string{"mirror", "archives"} {
		if err := emptyFolder(ctx, objects, folder); err != nil {
			return err
		}
	}
	return errors.Join(objects.Remove(ctx, "STORE"), store.DropHead(ctx))
}

func emptyFolder(ctx context.Context, objects cold.Objects, folder string) error {
	return inParallel(ctx, func(ctx context.Context, start func(func() error)) error {
		for name, err := range objects.List(ctx, folder) {
			if err != nil {
				return err
			}
			start(func() error { return objects.Remove(ctx, name) })
		}
		return nil
	})
}

// inParallel runs the tasks that list starts, importCalls at a time. The first failure cancels list's context and is returned.
func inParallel(ctx context.Context, list func(ctx context.Context, start func(func() error)) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(importCalls + 1)
	group.Go(func() error { return list(ctx, group.Go) })
	return group.Wait()
}

func (im *Importer) edit(ctx context.Context, plan func(*directory.Change) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	_, err := im.dir.Update(ctx, plan)
	return err
}
