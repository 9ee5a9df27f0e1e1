package cluster

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/placement"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/redisconn"
	"github.com/tierq/tierq/hot/redisgroup"
)

// Engines are the outside services that hold all of a cluster's durable data: etcd, Redis and the bucket.
type Engines struct {
	Etcd     directory.Options // Initial and Log are filled in
	Redis    []string          // the URL of each group
	RedisTLS *tls.Config       // nil: the system's authorities, and no certificate
	Bucket   bucket.Location
	Shards   int // used only if the cluster is new
}

type engines struct {
	dir      *directory.Directory
	name     string
	groups   map[string]*redisgroup.Group
	location bucket.Location
	scratch  string
}

func connect(ctx context.Context, config Engines, scratch string, log *slog.Logger) (e *engines, err error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	e = &engines{name: config.Etcd.Cluster, groups: map[string]*redisgroup.Group{}, location: config.Bucket, scratch: scratch}
	// The bucket comes first, so that a mistyped one does not become part of a new cluster's identity.
	if err := retryStep(ctx, func() error { return e.checkBucket(ctx) }); err != nil {
		return nil, fmt.Errorf("cold-url: %w", err)
	}
	config.Etcd.Initial, config.Etcd.Log = directory.Identity{Shards: config.Shards, Bucket: config.Bucket.String()}, log
	if e.dir, err = directory.Open(ctx, config.Etcd); err != nil {
		return nil, fmt.Errorf("cluster-etcd: %w", err)
	}
	if err := e.connectRedis(ctx, config, log); err != nil {
		return nil, errors.Join(fmt.Errorf("cluster-redis: %w", err), e.Close())
	}
	if theirs := e.dir.Identity().Bucket; theirs != config.Bucket.String() {
		return nil, errors.Join(fmt.Errorf("the cluster %q keeps its data in %s: set cold-url to that", e.name, theirs), e.Close())
	}
	if shards := e.dir.Identity().Shards; shards != config.Shards {
		log.Warn("cluster-shards is ignored: the number is fixed when a cluster is founded", "shards", shards)
	}
	return e, nil
}

// retryStep repeats a step of the start until it succeeds or ctx ends. It returns the step's last own failure, which says more than
// the context's error.
func retryStep(ctx context.Context, step func() error) (last error) {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := step()
		if err != nil && ctx.Err() == nil {
			last = err
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(time.Second/2)))
	if err == nil || last == nil {
		return err
	}
	return last
}

func (e *engines) connectRedis(ctx context.Context, config Engines, log *slog.Logger) error {
	for _, url := range config.Redis {
		name, err := redisgroup.ParseName(url)
		if err != nil {
			return err
		}
		if e.groups[name] != nil {
			return fmt.Errorf("two groups are named %q", name)
		}
		err = retryStep(ctx, func() error {
			group, err := redisgroup.Open(ctx, redisgroup.Options{URL: url, TLS: config.RedisTLS, Roster: e.dir.Roster(name), Log: log})
			if err == nil {
				e.groups[name] = group
			} else if _, unsafe := errors.AsType[*redisconn.UnsafeError](err); unsafe {
				return backoff.Permanent(err)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("group %s: %w", name, err)
		}
	}
	for _, record := range e.dir.Shards() {
		if _, err := e.groupOf(record); err != nil {
			return err
		}
	}
	return nil
}

// openProbes returns the folder of the bucket in which nodes test it.
func (e *engines) openProbes() (*bucket.Bucket, error) {
	return bucket.Open(e.location, bucket.Options{Folder: path.Join(e.name, "probes"), Fresh: true, Scratch: e.scratch})
}

func (e *engines) checkBucket(ctx context.Context) error {
	probes, err := e.openProbes()
	if err != nil {
		return backoff.Permanent(err)
	}
	defer probes.Close()
	// Without create-only writes, a former owner could change a shard.
	if err = probes.CheckCreateOnly(ctx); errors.Is(err, bucket.ErrNoCreateOnly) {
		return backoff.Permanent(err)
	}
	return err
}

// Close drops the connections.
func (e *engines) Close() (err error) {
	for _, group := range e.groups {
		err = errors.Join(err, group.Close())
	}
	return errors.Join(err, e.dir.Close())
}

// newShard makes a shard's record, and picks one of the configured Redis groups for it by hashing.
func (e *engines) newShard(name string) directory.Shard {
	group := placement.Rank(name, slices.Collect(maps.Keys(e.groups)))[0]
	return directory.Shard{Name: name, Store: rand.Text(), Group: group}
}

func (e *engines) groupOf(record directory.Shard) (*redisgroup.Group, error) {
	if group := e.groups[record.Group]; group != nil {
		return group, nil
	}
	return nil, fmt.Errorf("shard %s is in the Redis group %q: add that to cluster-redis", record.Name, record.Group)
}

// folderOf is a shard's name in Redis, in the bucket and on disk. No other shard, of any cluster, ever has it.
func folderOf(record directory.Shard) string {
	return record.Name + "-" + strings.ToLower(record.Store)
}

func (e *engines) storesOf(record directory.Shard) (*hot.Store, *bucket.Bucket, error) {
	group, err := e.groupOf(record)
	if err != nil {
		return nil, nil, err
	}
	folder := path.Join(e.name, folderOf(record))
	objects, err := bucket.Open(e.location, bucket.Options{Folder: folder, Fresh: !record.Started, Scratch: e.scratch})
	return hot.NewStore(group, folder), objects, err
}
