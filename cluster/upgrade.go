package cluster

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"path"
	"strings"

	"github.com/tierq/tierq/cluster/catalog"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/era"
	"github.com/tierq/tierq/cluster/mirror"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/hot"
)

// An upgrade copies what a cluster of the first release has in its etcd and Redis to the bucket, and declares an era from that.
//
// Invariant: old and new nodes never both serve, since each would delete the other's objects. An era is declared only once the old
// nodes are fenced, and they are let in again only once no node can claim that era.

const (
	// upgradeFolder has each shard's hot tier, until its first owner has loaded that.
	upgradeFolder = "upgrade"
	// withdrawn stands for the founder of an era whose upgrade has been undone.
	withdrawn = "nobody"
)

// UpgradeConfig has the settings of the old nodes.
type UpgradeConfig struct {
	Engines
	Redis    []string // the URLs of the groups
	RedisTLS *tls.Config
	Scratch  string // a folder with room for one shard's hot tier
	Undo     bool   // hand the cluster back to the old nodes
}

// Upgraded describes a finished upgrade. If an earlier run had finished it, only Earlier is set.
type Upgraded struct {
	Earlier         bool
	Records, Shards int
	HotBytes        int64
}

type upgrade struct {
	*engines
	former *directory.Former
	links  map[string]hot.Link // by the name of the old group
	done   Upgraded
}

var errTakenOver = errors.New("this release's nodes have taken the cluster over, so the old ones can never serve it again")

func earlierRelease(folder fmt.Stringer) error {
	return fmt.Errorf(`%s has the data of a cluster of an earlier release: run "tierq cluster upgrade", or choose another cold-url`, folder)
}

// Upgrade prepares a stopped cluster of the first release for this release's nodes. After any failure it can be run again.
func Upgrade(ctx context.Context, config UpgradeConfig) (_ Upgraded, err error) {
	e, err := openEngines(ctx, config.Engines, config.Scratch)
	if err != nil {
		return Upgraded{}, err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	latest, err := era.Latest(ctx, e.folder)
	switch isClaimed := latest.Number > 0 && !latest.Upgrade; {
	case err != nil:
		return Upgraded{}, err
	case latest.Number == 1:
		return Upgraded{}, fmt.Errorf("%s has a cluster that this release has founded: set cold-url and cluster-name as the old nodes had them", e.folder)
	case config.Undo && isClaimed:
		return Upgraded{}, errTakenOver
	case !config.Undo && latest.Number > 0 && latest.Founder != withdrawn:
		return Upgraded{Earlier: true}, nil
	}
	u := &upgrade{engines: e, links: map[string]hot.Link{}}
	if u.former, err = directory.OpenFormer(ctx, e.Etcd); err != nil {
		return Upgraded{}, fmt.Errorf("read the old etcd: %w", err)
	}
	defer u.former.Close()
	switch {
	case u.former.Identity.Bucket != e.Bucket.String():
		return Upgraded{}, fmt.Errorf("the cluster %q keeps its data in %s: set cold-url to that", e.name, u.former.Identity.Bucket)
	case config.Undo:
		return Upgraded{}, u.undo(ctx, latest)
	case len(u.former.Members) > 0:
		return Upgraded{}, fmt.Errorf("stop every old node first: these still hold a lease, which ends within %v of a kill: %s",
			directory.LeaseTime, strings.Join(u.former.Members, ", "))
	}
	for _, address := range config.Redis {
		group, err := hot.ParseFormerGroup(address)
		if err != nil {
			return Upgraded{}, fmt.Errorf("cluster-redis: %w", err)
		}
		if roster := u.former.Rosters[group.Name]; roster != nil { // otherwise no node has used the group
			link, client, err := group.Open(ctx, roster, config.RedisTLS)
			if err != nil {
				return Upgraded{}, fmt.Errorf("the Redis group %s: %w", group.Name, err)
			}
			defer client.Close()
			u.links[group.Name] = link
		}
	}
	// A first era starts empty, so the old cluster counts as that one.
	err = u.run(ctx, max(latest.Number, 1)+1)
	return u.done, err
}

func (u *upgrade) run(ctx context.Context, number int) (err error) {
	for _, shard := range u.former.Shards {
		if shard.Upgrading, err = u.saveHot(ctx, shard); err != nil {
			return fmt.Errorf("shard %s: %w", shard.Name, err)
		}
		shard.Group = groupName(0) // the only one that every cluster has
		u.former.PutShard(shard)
	}
	records := u.former.Records
	u.done.Records, u.done.Shards = len(records), len(u.former.Shards)
	if err := u.catalogs().Save(ctx, catalog.Snapshot{Version: catalog.Version{Era: number - 1, Revision: u.former.Revision}, Records: records}); err != nil {
		return err
	}
	if read, err := u.catalogs().Load(ctx); err != nil {
		return err
	} else if !maps.EqualFunc(read.Records, records, bytes.Equal) {
		return errors.New("the bucket has another catalog than the one just stored")
	}
	if err := u.former.Fence(ctx); err != nil {
		return fmt.Errorf("shut the old nodes out: %w", err)
	}
	return era.Era{Number: number, Upgrade: true}.Store(ctx, u.folder)
}

// undo claims the declared era before any node can, and deletes the copies of messages, which the old nodes would never erase.
func (u *upgrade) undo(ctx context.Context, latest era.Era) (err error) {
	if latest.Number > 0 {
		latest.Founder = withdrawn
		if err = latest.Store(ctx, u.folder); err == nil {
			latest, err = era.Latest(ctx, u.folder)
		}
		if err != nil || latest.Founder != withdrawn {
			return cmp.Or(err, errTakenOver)
		}
	}
	for _, shard := range u.former.Shards {
		if err := u.folder.Remove(ctx, hotCopyOf(shard)); err != nil {
			return err
		}
	}
	return u.former.Unfence(ctx)
}

func hotCopyOf(shard directory.Shard) string { return path.Join(upgradeFolder, folderOf(shard)) }

// saveHot copies a shard's namespace to the bucket and reads it back. A shard that was never served may have none.
func (u *upgrade) saveHot(ctx context.Context, shard directory.Shard) (saved bool, err error) {
	link, name := u.links[shard.Group], hotCopyOf(shard)
	if link == nil {
		return false, fmt.Errorf("it is in the Redis group %s, which cluster-redis lacks, or which has no roster in etcd", shard.Group)
	}
	store := hot.NewStore(link, path.Join(u.name, folderOf(shard)))
	head, err := store.Head(ctx)
	switch err = errors.Join(err, u.folder.Remove(ctx, name)); {
	case err != nil || head.Store == "" && !shard.Started:
		return false, err
	case head.Store != shard.Store || head.Commit < shard.Seen:
		return false, fmt.Errorf("the Redis group %s lacks its latest data: bring back a server that has it", shard.Group)
	}
	if err := u.saveManifest(ctx, shard, store); err != nil {
		return false, err
	}
	written, read := sha256.New(), sha256.New()
	if err := u.folder.Put(ctx, name, func(w io.Writer) error { return store.Save(ctx, io.MultiWriter(w, written)) }); err != nil {
		return false, err
	}
	if err := cold.CopyTo(ctx, read, u.folder, name); err != nil {
		return false, err
	} else if !bytes.Equal(read.Sum(nil), written.Sum(nil)) {
		return false, fmt.Errorf("the bucket has changed the bytes of %s", name)
	}
	size, err := u.folder.Size(ctx, name)
	u.done.HotBytes += size
	return true, err
}

// saveManifest lets a recovery read the shard's mirror, even if every disk is lost before the shard's first commit.
func (u *upgrade) saveManifest(ctx context.Context, shard directory.Shard, store *hot.Store) error {
	objects, err := u.objectsOf(shard)
	if err != nil {
		return err
	}
	defer objects.Close()
	return mirror.SaveCurrent(ctx, shard.Store, store, objects)
}

// awaitsLoading reports whether the bucket still has the hot tier that an upgrade has left for the shard.
func (e *engines) awaitsLoading(ctx context.Context, record directory.Shard) (bool, error) {
	if !record.Upgrading {
		return false, nil
	}
	_, err := e.folder.Size(ctx, hotCopyOf(record))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// finishUpgrade loads the shard's hot tier into Redis. The mark goes last, so no erasure can run while the bucket has the copy.
func (l *localCopy) finishUpgrade(ctx context.Context, record directory.Shard) error {
	name := hotCopyOf(record)
	head, err := l.hot.Head(ctx)
	if err == nil && head.Store == "" {
		var r io.ReadCloser
		if r, err = l.c.folder.Open(ctx, name, 0, math.MaxInt64); err == nil {
			err = errors.Join(l.hot.Load(ctx, r), r.Close())
		} else if errors.Is(err, fs.ErrNotExist) { // an earlier owner has loaded it, and Redis has lost it since
			if err = nil; record.Started && record.Recovery == "" {
				return errLostHot
			}
		}
	}
	if err == nil && head.Store != "" {
		err = l.confirmLoaded(ctx, record)
	}
	if err == nil {
		err = l.c.folder.Remove(ctx, name)
	}
	if err != nil {
		return fmt.Errorf("load %s from the bucket into Redis: %w", name, err)
	}
	return l.c.editShard(ctx, l.shard, func(s *directory.Shard) { s.Upgrading = false })
}

// confirmLoaded makes sure of an earlier owner's load, which may have reached only a primary that is about to fail.
func (l *localCopy) confirmLoaded(ctx context.Context, record directory.Shard) error {
	if err := l.c.group(record.Group).SyncBarrier(ctx); err != nil {
		return err
	}
	head, err := l.hot.Head(ctx)
	if err == nil && head.Store == "" {
		return errors.New("a failover has undone an earlier load")
	}
	return err
}
