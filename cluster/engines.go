package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/era"
	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/cluster/placement"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/redisgroup"
)

// Engines say how to reach what holds a cluster's durable data: etcd, the Redis groups and the bucket.
type Engines struct {
	Peers   []string          // the URLs of the nodes that run etcd
	Secrets []string          // see link.NewKeys
	Etcd    directory.Options // with Endpoints, an outside etcd takes the place of the peers'
	Bucket  bucket.Location
	Shards  int // used only if the cluster is new
}

// engines is the connections to those, of a node or of a command.
type engines struct {
	Engines
	name    string
	link    *link.Keys
	folder  *bucket.Bucket // the cluster's own, above those of its shards
	scratch string
	dir     *directory.Directory

	ownRedis func(node string) (socket string) // empty for the Redis of another process

	groupsMu sync.Mutex
	groups   map[string]*redisgroup.Group
}

// openEngines checks the bucket. It leaves etcd to the caller.
func openEngines(ctx context.Context, config Engines, scratch string) (e *engines, err error) {
	e = &engines{
		Engines: config, name: config.Etcd.Cluster, scratch: scratch,
		groups: map[string]*redisgroup.Group{}, ownRedis: func(string) string { return "" },
	}
	if e.link, err = link.NewKeys(config.Secrets...); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err = retryStep(ctx, func() error { return e.checkBucket(ctx) }); err == nil {
		e.folder, err = bucket.Open(e.Bucket, bucket.Options{Folder: e.name, Fresh: true, Scratch: scratch})
	}
	if err != nil {
		return nil, fmt.Errorf("cold-url: %w", err)
	}
	return e, nil
}

// connect opens the engines of a running cluster for a command, which is no member of it.
func connect(ctx context.Context, config Engines, scratch string, log *slog.Logger) (*engines, error) {
	e, err := openEngines(ctx, config, scratch)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	latest, err := era.Latest(ctx, e.folder)
	if err == nil && latest.Founder == "" {
		err = fmt.Errorf("%s has no cluster named %q: start its nodes first", e.Bucket, e.name)
	}
	if err == nil {
		err = e.greetPeers(ctx).refusal()
	}
	if err == nil {
		err = e.openDirectory(ctx, e.etcdOfOthers(""), latest.Number, log)
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// etcdOfOthers says how to reach the outside etcd, or else the members of all peers but one.
func (e *engines) etcdOfOthers(ownURL string) directory.Options {
	o := e.Etcd
	if len(o.Endpoints) > 0 {
		return o
	}
	for _, url := range e.Peers {
		if url != ownURL {
			o.Endpoints = append(o.Endpoints, "http://"+link.Address(url)) // the link encrypts
		}
	}
	o.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		return e.link.Dial(ctx, address, link.Etcd)
	}
	return o
}

func (e *engines) openDirectory(ctx context.Context, o directory.Options, era int, log *slog.Logger) (err error) {
	o.Initial, o.Log = directory.Identity{Shards: e.Shards, Bucket: e.Bucket.String(), Era: era}, log
	if e.dir, err = directory.Open(ctx, o); err != nil {
		return err
	}
	if theirs := e.dir.Identity().Bucket; theirs != e.Bucket.String() {
		return fmt.Errorf("the cluster %q keeps its data in %s: set cold-url to that", e.name, theirs)
	}
	if shards := e.dir.Identity().Shards; shards != e.Shards {
		log.Warn("cluster-shards is ignored: the number is fixed when a cluster is founded", "shards", shards)
	}
	return nil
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

// openProbes returns the folder of the bucket in which nodes test it.
func (e *engines) openProbes() (*bucket.Bucket, error) {
	return bucket.Open(e.Bucket, bucket.Options{Folder: path.Join(e.name, probesFolder), Fresh: true, Scratch: e.scratch})
}

const probesFolder = "probes"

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
func (e *engines) Close() error {
	defer e.folder.Close()
	return e.disconnect()
}

// disconnect drops the connections to etcd and Redis.
func (e *engines) disconnect() error {
	e.groupsMu.Lock()
	defer e.groupsMu.Unlock()
	for _, group := range e.groups {
		group.Close()
	}
	if clear(e.groups); e.dir == nil {
		return nil
	}
	return e.dir.Close()
}

// newShards makes the records of shards, and puts each in a Redis group that has the fewest.
func (e *engines) newShards(names ...string) (records []directory.Shard) {
	groups, load := []string{groupName(0)}, map[string]int{}
	rosters, _ := e.dir.Rosters()
	for _, r := range rosters {
		groups = append(groups, r.Name)
	}
	for _, record := range e.dir.Shards() {
		load[record.Group]++
	}
	for _, name := range names {
		group := placement.Emptiest(name, groups, load)
		records = append(records, directory.Shard{Name: name, Store: rand.Text(), Group: group})
		load[group]++
	}
	return records
}

// group returns the client of a Redis group.
func (e *engines) group(name string) *redisgroup.Group {
	e.groupsMu.Lock()
	defer e.groupsMu.Unlock()
	if e.groups[name] == nil {
		e.groups[name] = redisgroup.Open(name, redisNodes{e})
	}
	return e.groups[name]
}

// folderOf is a shard's name in Redis, in the bucket and on disk. No other shard, of any cluster, ever has it.
func folderOf(record directory.Shard) string {
	return record.Name + "-" + strings.ToLower(record.Store)
}

func (e *engines) storesOf(record directory.Shard) (*hot.Store, *bucket.Bucket, error) {
	objects, err := e.objectsOf(record)
	return hot.NewStore(e.group(record.Group), path.Join(e.name, folderOf(record))), objects, err
}

func (e *engines) objectsOf(record directory.Shard) (*bucket.Bucket, error) {
	return bucket.Open(e.Bucket, bucket.Options{Folder: path.Join(e.name, folderOf(record)), Fresh: !record.Started, Scratch: e.scratch})
}

// redisNodes is the cluster as package redisgroup sees it.
type redisNodes struct{ e *engines }

func (n redisNodes) Rosters() ([]redisgroup.Roster, <-chan struct{}) { return n.e.dir.Rosters() }

func (n redisNodes) SwapRoster(ctx context.Context, changed redisgroup.Roster) error {
	_, err := n.e.dir.Update(ctx, func(change *directory.Change) error {
		rosters, _ := n.Rosters()
		if !slices.ContainsFunc(rosters, func(r redisgroup.Roster) bool { return r.Name == changed.Name && r.Revision == changed.Revision }) {
			return redisgroup.ErrRosterChanged
		}
		change.PutRoster(changed)
		return nil
	})
	return err
}

func (n redisNodes) IsLive(node string) bool {
	m := n.e.dir.Member(node)
	return m.Lease != 0 && !m.Leaving
}

func (n redisNodes) DialRedis(ctx context.Context, node string) (net.Conn, error) {
	if socket := n.e.ownRedis(node); socket != "" {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	if m := n.e.dir.Member(node); m.Lease != 0 {
		return n.e.link.Dial(ctx, link.Address(m.URL), link.Redis)
	}
	return nil, errors.New("its node is down")
}
