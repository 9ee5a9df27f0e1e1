package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/internal/await"
)

// A changeNotice announces a change of the directory. Every node must act on it before the change is reported as done.
type changeNotice struct {
	Revision int64
	Parts    []target // the partitions that it concerns
}

var applyNoticeOp = newNodeOp("heed", func(ctx context.Context, c *Cluster, n changeNotice, _ broker.Memory) (none, error) {
	if err := c.dir.AwaitRevision(ctx, n.Revision); err != nil {
		return none{}, err
	}
	for _, t := range n.Parts {
		if v, err := c.enter(t.Shard); err == nil {
			_, _ = v.partition(ctx, t) // this is for long polls that are already waiting; any new call does the same
			v.calls.Done()
		}
	}
	return none{}, c.refreshKeys()
})

// broadcast returns once no node can serve a call without knowing of a change. It waits no longer than directory.LeaseTime: by then
// a node that does not answer has either seen the change in etcd or stopped serving.
func (c *Cluster) broadcast(n changeNotice) {
	ctx, cancel := context.WithTimeout(c.running, directory.LeaseTime)
	defer cancel()
	members := c.dir.LeaseHolders()
	_, _ = fanOut(len(members), func(i int) (none, error) {
		for slices.ContainsFunc(c.dir.LeaseHolders(), func(m directory.Member) bool { return m.Lease == members[i].Lease }) {
			changed := c.dir.PlacementChanged()
			if _, err := applyNoticeOp.callNode(ctx, c, members[i].Name, n); err == nil || !await.Pause(ctx, 100*time.Millisecond, changed) {
				break
			}
		}
		return none{}, nil
	})
}

// keys tracks which version of the directory's keys and tenants this node's auth.Registry has loaded.
type keys struct {
	reload     func() error
	recentUses func() auth.Uses // see ShareUses
	known      atomic.Int64     // the AccessVersion that the registry last read or wrote

	mu     sync.Mutex // guards loaded
	loaded int64
}

func (c *Cluster) refreshKeys() error {
	needed := c.dir.AccessVersion() // before the lock, so that one reload serves all who wait for it
	c.keys.mu.Lock()
	defer c.keys.mu.Unlock()
	if c.keys.loaded >= needed {
		return nil
	}
	version := c.dir.AccessVersion()
	if err := c.keys.reload(); err != nil {
		return err
	}
	c.keys.loaded = version
	return nil
}

// AccessStore is where the cluster keeps keys and tenants.
func (c *Cluster) AccessStore() auth.SharedStore { return accessStore{c} }

type accessStore struct{ c *Cluster }

func (s accessStore) Load() (auth.Records, error) {
	s.c.keys.known.Store(s.c.dir.AccessVersion())
	return s.c.dir.Access(), nil
}

// errKeysChanged keeps a change from undoing another node's, such as a new key bringing back a deleted tenant.
var errKeysChanged = unavailable("another node has just changed keys or tenants; nothing was changed, so repeat the call", nil)

// Write needs several transactions to delete a tenant with very many keys. The tenant's own record sorts into the last one.
func (s accessStore) Write(changes auth.Records) error {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(changes)), directory.MaxChanges) {
		revision, err := s.c.update(s.c.running, func(change *directory.Change) error {
			if s.joined() && s.c.dir.AccessVersion() != s.c.keys.known.Load() {
				return errKeysChanged
			}
			for _, name := range names {
				change.PutAccess(name, changes[name])
			}
			return auth.CheckDeletions(changes, s.c.dir.QueueCount)
		})
		if err != nil {
			return err
		}
		s.c.keys.known.Store(revision)
	}
	return nil
}

// joined is false while the node starts. At that time it only adds the tenants that its settings name, and no caller is waiting.
func (s accessStore) joined() bool { return s.c.keys.reload != nil }

func (s accessStore) Propagate() {
	if s.joined() {
		s.c.broadcast(changeNotice{Revision: s.c.keys.known.Load()})
	}
}
