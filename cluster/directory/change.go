package directory

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tierq/tierq/hot/redisgroup"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// MaxChanges keeps a Change within etcd's default limit of 128 operations.
const MaxChanges = 120

// These are the ways in which Update can fail, apart from an error of its plan. After ErrUnreachable nothing has changed.
var (
	ErrUnreachable = errors.New("etcd is not answering")
	ErrUncertain   = errors.New("etcd has not confirmed the change, which may yet take effect")
)

// A Change is a set of edits that etcd applies in one transaction.
type Change struct {
	prefix   string
	keys     *seal.Keyring
	needsKey bool // it has an encrypted queue
	ops      []clientv3.Op
	topics   map[message.QueueRef]bool // those that it concerns, without ids; true if it has an edit of the topic itself
}

// Update brings the view up to date, calls plan to fill in a Change, and applies the Change only if no other has been applied
// since. Otherwise it calls plan again. It returns once this node's view has the Change, with the revision at which other nodes'
// views have it too.
func (d *Directory) Update(ctx context.Context, plan func(*Change) error) (revision int64, err error) {
	select {
	case d.updating <- struct{}{}:
		defer func() { <-d.updating }()
	case <-ctx.Done():
		return 0, fmt.Errorf("%w: %w", ErrUnreachable, ctx.Err())
	}
	return d.commit(ctx, plan)
}

// commit is Update without its turn among this node's changes.
func (d *Directory) commit(ctx context.Context, plan func(*Change) error) (revision int64, err error) {
	for {
		if err := d.Sync(ctx); err != nil {
			return 0, fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		version, change := read(d.View, func() int64 { return d.version }), Change{prefix: d.prefix, keys: d.keys}
		if err := plan(&change); err != nil {
			return version, err
		}
		if change.needsKey && !d.keys.InUse() {
			if err := d.keys.Ensure(ctx); err != nil {
				return version, err
			}
			continue
		}
		if err := d.completeTopics(&change); err != nil || len(change.ops) == 0 {
			return version, err
		}
		applied, err := d.send(ctx, version, change.ops)
		if err == nil && applied == 0 || errors.Is(err, rpctypes.ErrLeaseNotFound) { // a member has gone since the plan
			continue
		}
		if err == nil {
			err = d.AwaitRevision(ctx, applied)
		}
		if err != nil {
			return 0, fmt.Errorf("%w: %w", ErrUncertain, err)
		}
		return applied, nil
	}
}

// send applies edits if the version is still as given, and returns their revision, or zero if another change came first.
// It sends them again after a lost reply. A token in the version's key then tells whose change it was that came first.
func (d *Directory) send(ctx context.Context, version int64, edits []clientv3.Op) (revision int64, err error) {
	key, token, tries := d.prefix+versionKey, rand.Text(), 0
	var reply *clientv3.TxnResponse
	err = d.retry(ctx, attemptTimeout, func(ctx context.Context) (err error) {
		tries++
		reply, err = d.client.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", version)).
			Then(append(edits, clientv3.OpPut(key, token))...).Commit()
		return err
	})
	switch {
	case err != nil:
		return 0, err
	case reply.Succeeded:
		return reply.Header.Revision, nil
	case tries == 1:
		return 0, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	next := <-d.client.Watch(ctx, key, clientv3.WithRev(version+1))
	if len(next.Events) == 0 {
		return 0, cmp.Or(next.Err(), ctx.Err(), ErrUnreachable)
	}
	if first := next.Events[0].Kv; string(first.Value) == token {
		return first.ModRevision, nil
	}
	return 0, nil
}

func (c *Change) put(key string, value []byte, options ...clientv3.OpOption) {
	if (entry{key: key}).isPrivate() {
		value = c.keys.Protect(value)
	}
	c.ops = append(c.ops, clientv3.OpPut(c.prefix+key, string(value), options...))
}

func (c *Change) delete(key string, options ...clientv3.OpOption) {
	c.ops = append(c.ops, clientv3.OpDelete(c.prefix+key, options...))
}

func (c *Change) putMember(m Member) {
	c.put(nodeKey+m.Name, stored.Encode(true))
	c.put(memberKey+m.Name, stored.Encode(m), clientv3.WithLease(clientv3.LeaseID(m.Lease)))
}

// Grant makes a member the owner of a shard, until the member's lease ends.
func (c *Change) Grant(shard string, to Member) {
	c.put(ownerKey+shard, stored.Encode(Owner{Node: to.Name}), clientv3.WithLease(clientv3.LeaseID(to.Lease)))
}

// Suspect frees a member's shards, and its place in its Redis group, without waiting for its lease to end.
func (c *Change) Suspect(m Member) {
	c.put(suspectKey+m.Name, stored.Encode(m.Lease), clientv3.WithLease(clientv3.LeaseID(m.Lease)))
}

// PutRoster adds or replaces the record of a Redis group.
func (c *Change) PutRoster(r redisgroup.Roster) { c.put(groupKey+r.Name, stored.Encode(r)) }

// SetDrained keeps shards off a node, across its restarts, or lets them back.
func (c *Change) SetDrained(node string, drained bool) {
	if drained {
		c.put(drainKey+node, stored.Encode(true))
	} else {
		c.delete(drainKey + node)
	}
}

// RemoveNode removes every record of a node that is not a member.
func (c *Change) RemoveNode(node string) {
	c.delete(nodeKey + node)
	c.delete(drainKey + node)
}

// PutShard adds or replaces a shard's record.
func (c *Change) PutShard(s Shard) { c.put(shardKey+s.Name, stored.Encode(s)) }

// PutPin adds or replaces a pin.
func (c *Change) PutPin(p Pin) { c.put(pinKey+nameKey(p.Tenant, p.Queue), stored.Encode(p)) }

// DeletePin removes a pin.
func (c *Change) DeletePin(p Pin) { c.delete(pinKey + nameKey(p.Tenant, p.Queue)) }

// PutQueue adds or replaces a queue.
func (c *Change) PutQueue(q *Queue) {
	c.noteTopic(q)
	c.needsKey = c.needsKey || q.Settings.Encrypted
	c.put(q.key(), stored.Encode(q))
}

// DeleteQueue removes a queue, and leaves a tombstone for each partition. A topic's subscriptions go with it. They need no
// tombstones, since a shard deletes them with the topic's partition.
func (c *Change) DeleteQueue(q *Queue) {
	c.noteTopic(q)
	if c.delete(q.key()); q.isTopic() {
		c.delete(subscriptionKey+subscriptionsOf(q.Tenant, q.Name), clientv3.WithPrefix())
	}
	for _, p := range q.Parts {
		c.put(tombstoneKey+p.ID.String(), stored.Encode(p))
	}
}

// DeleteTombstone records that a deleted partition's shard no longer holds it.
func (c *Change) DeleteTombstone(p Part) { c.delete(tombstoneKey + p.ID.String()) }

// PutAccess stores a record of a key or tenant. A nil value deletes it.
func (c *Change) PutAccess(name string, value []byte) {
	if value == nil {
		c.delete(accessKey + name)
	} else {
		c.put(accessKey+name, stored.Encode(value))
	}
}

// PutUse stores when a key was last used. Zero deletes that.
func (c *Change) PutUse(id string, at message.Time) {
	if at == 0 {
		c.delete(useKey + id)
	} else {
		c.put(useKey+id, stored.Encode(at))
	}
}
