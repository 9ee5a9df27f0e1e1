package directory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tierq/tierq/hot/redisgroup"
	"github.com/tierq/tierq/internal/ordered"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// revisionBits is how much of a grant the revision takes. Each era has a new etcd, whose revisions start again.
const revisionBits = 40

// View is the cluster as this node last heard of it. Its methods never wait for etcd.
type View struct {
	mu sync.RWMutex // guards the rest
	state
	revision         int64
	changed          chan struct{} // closed at the next change
	placementChanged chan struct{} // closed at the next change that may affect who serves which shard
}

type state struct {
	durableVersion int64
	mustSuspend    bool
	lastBackup     message.Time

	version       int64
	accessVersion int64
	members       map[string]Member
	suspects      map[string]int64 // the lease of each member that the others no longer hear
	era           int
	rosters       map[string]redisgroup.Roster
	owners        map[string]Owner
	nodes         map[string]bool
	drained       map[string]bool
	shards        map[string]Shard
	pins          map[string]Pin
	tombstones    map[string]Part
	access        map[string][]byte
	uses          map[string]message.Time
	queues        ordered.Tree[queueEntry]
	subscriptions ordered.Tree[queueEntry] // those of queues, by topic
	scheduled     map[string]*Queue        // those of queues that have schedules
	queueCounts   map[string]int           // by tenant
	plain         map[string]bool          // the keys of private records that are not sealed
}

type queueEntry struct {
	key   string
	queue *Queue
}

// An entry is the state of one key at one revision. The key is without the cluster's prefix.
type entry struct {
	key             string
	value           []byte
	revision, lease int64
	deleted         bool
	isSealed        bool // as it is stored; value is plain
}

func newState(era int) state {
	byKey := func(a, b queueEntry) bool { return a.key < b.key }
	return state{
		era: era, suspects: map[string]int64{}, rosters: map[string]redisgroup.Roster{},
		members: map[string]Member{}, owners: map[string]Owner{}, nodes: map[string]bool{}, drained: map[string]bool{},
		shards: map[string]Shard{}, pins: map[string]Pin{}, tombstones: map[string]Part{}, access: map[string][]byte{},
		uses:  map[string]message.Time{},
		plain: map[string]bool{}, queueCounts: map[string]int{}, scheduled: map[string]*Queue{}, queues: ordered.New(byKey), subscriptions: ordered.New(byKey),
	}
}

// split cuts the key after its first slash.
func (e entry) split() (kind, name string) {
	if i := strings.IndexByte(e.key, '/'); i >= 0 {
		return e.key[:i+1], e.key[i+1:]
	}
	return e.key, ""
}

func (s *state) put(e entry) (err error) {
	if delete(s.plain, e.key); e.isPrivate() && !e.isSealed && !e.deleted {
		s.plain[e.key] = true
	}
	if kind, _ := e.split(); e.isDurable() && kind != useKey { // the times of use change too often to be worth a save
		s.durableVersion = max(s.durableVersion, e.revision)
	}
	switch kind, name := e.split(); kind {
	case suspendKey:
		s.mustSuspend = !e.deleted
	case backupKey:
		if !e.deleted {
			s.lastBackup, err = stored.Decode[message.Time](e.value)
		}
	case identityKey:
		_, err = decodeIdentity(e.value)
	case versionKey:
		s.version = e.revision
	case memberKey:
		err = set(s.members, name, e, Member{Lease: e.lease})
	case ownerKey:
		err = set(s.owners, name, e, Owner{Lease: e.lease, Grant: int64(s.era)<<revisionBits + e.revision})
	case suspectKey:
		err = set(s.suspects, name, e, 0)
	case groupKey:
		err = set(s.rosters, name, e, redisgroup.Roster{Revision: e.revision})
	case nodeKey:
		err = set(s.nodes, name, e, false)
	case drainKey:
		err = set(s.drained, name, e, false)
	case shardKey:
		err = set(s.shards, name, e, Shard{})
	case pinKey:
		err = set(s.pins, name, e, Pin{})
	case tombstoneKey:
		err = set(s.tombstones, name, e, Part{})
	case accessKey:
		s.accessVersion = max(s.accessVersion, e.revision)
		err = set(s.access, name, e, nil)
	case useKey:
		err = set(s.uses, name, e, 0)
	case queueKey:
		_, err = s.putQueue(name, e)
	case subscriptionKey:
		err = s.putSubscription(name, e)
	}
	if err != nil {
		return fmt.Errorf("key %s: %w", e.key, err)
	}
	return nil
}

// set applies an entry to a table. It decodes into value, in which the caller has set the fields that come from etcd's metadata.
func set[T any](table map[string]T, name string, e entry, value T) error {
	if e.deleted {
		delete(table, name)
		return nil
	}
	err := stored.DecodeInto(e.value, &value)
	if err == nil {
		table[name] = value
	}
	return err
}

// putQueue returns the new record, or nil if there is none.
func (s *state) putQueue(key string, e entry) (*Queue, error) {
	tenant, _, _ := strings.Cut(key, "/")
	if delete(s.scheduled, key); e.deleted {
		if _, had := s.queues.Delete(queueEntry{key: key}); had {
			s.queueCounts[tenant]--
		}
		return nil, nil
	}
	q := &Queue{Revision: e.revision}
	if err := stored.DecodeInto(e.value, q); err != nil {
		return nil, err
	}
	if len(q.Settings.Schedules) > 0 {
		s.scheduled[key] = q
	}
	if _, had := s.queues.Set(queueEntry{key, q}); !had {
		s.queueCounts[tenant]++
	}
	return q, nil
}

func (v *View) replace(s state, revision int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	s.accessVersion = revision // the last change may have been a deletion, which leaves no key to show its revision
	s.durableVersion = revision
	v.state, v.revision = s, revision
	notify(&v.changed)
	notify(&v.placementChanged)
}

// apply applies the events of a watch. They must be whole revisions, so that no reader sees half of a Change.
func (v *View) apply(entries []entry) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, e := range entries {
		if err := v.put(e); err != nil {
			return err
		}
		if kind, _ := e.split(); !slices.Contains([]string{versionKey, queueKey, subscriptionKey, accessKey, useKey}, kind) {
			notify(&v.placementChanged)
		}
	}
	if len(entries) > 0 {
		v.revision = entries[len(entries)-1].revision
		notify(&v.changed)
	}
	return nil
}

func notify(c *chan struct{}) {
	close(*c)
	*c = make(chan struct{})
}

// await returns once reached is true. It calls that with the view locked.
func (v *View) await(ctx context.Context, reached func() bool) error {
	for {
		v.mu.RLock()
		done, changed := reached(), v.changed
		v.mu.RUnlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func read[T any](v *View, get func() T) T {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return get()
}

func sorted[T any](table map[string]T) (values []T) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		values = append(values, table[name])
	}
	return values
}

// Revision rises with every change.
func (v *View) Revision() int64 { return read(v, func() int64 { return v.revision }) }

// PlacementChanged returns a channel that is closed at the next change of members, owners, rosters, shards, pins or tombstones.
func (v *View) PlacementChanged() <-chan struct{} {
	return read(v, func() chan struct{} { return v.placementChanged })
}

// Members lists the live nodes, by name.
func (v *View) Members() []Member {
	return read(v, func() []Member {
		return slices.DeleteFunc(sorted(v.members), func(m Member) bool { return v.suspects[m.Name] == m.Lease })
	})
}

// LeaseHolders is Members with the suspects too. Those have no shards, but may answer clients until their leases end.
func (v *View) LeaseHolders() []Member { return read(v, func() []Member { return sorted(v.members) }) }

// Rosters lists the Redis groups by name, with the channel of PlacementChanged.
func (v *View) Rosters() ([]redisgroup.Roster, <-chan struct{}) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return sorted(v.rosters), v.placementChanged
}

// Member returns a live node. If the node is not live, the result has no Lease.
func (v *View) Member(name string) Member {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if m := v.members[name]; m.Lease != v.suspects[name] {
		return m
	}
	return Member{}
}

// Nodes lists every node that has been a member and has not been removed since.
func (v *View) Nodes() []string {
	return read(v, func() []string {
		names := slices.AppendSeq(slices.Collect(maps.Keys(v.nodes)), maps.Keys(v.members))
		return slices.Compact(slices.Sorted(slices.Values(names)))
	})
}

// Drained lists the nodes, live or not, that an operator has drained.
func (v *View) Drained() []string {
	return read(v, func() []string { return slices.Sorted(maps.Keys(v.drained)) })
}

// Owner says who has a shard. A suspect has none.
func (v *View) Owner(shard string) Owner {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if o := v.owners[shard]; o.Lease != v.suspects[o.Node] {
		return o
	}
	return Owner{}
}

// Shards lists the shards in use, by name.
func (v *View) Shards() []Shard { return read(v, func() []Shard { return sorted(v.shards) }) }

// Shard returns a shard's record. If the shard is not in use, the result has no Name.
func (v *View) Shard(name string) Shard { return read(v, func() Shard { return v.shards[name] }) }

// Pins lists every pin, by tenant and queue.
func (v *View) Pins() []Pin { return read(v, func() []Pin { return sorted(v.pins) }) }

// Pin returns the pin of a queue, or of a tenant if queue is empty. If there is none, the result has no Node.
func (v *View) Pin(tenant, queue string) Pin {
	return read(v, func() Pin { return v.pins[nameKey(tenant, queue)] })
}

// Tombstones lists the deleted partitions that a shard may still hold.
func (v *View) Tombstones(shard string) []Part {
	return slices.DeleteFunc(read(v, func() []Part { return sorted(v.tombstones) }), func(p Part) bool { return p.Shard != shard })
}

// Access returns the records of keys and tenants.
func (v *View) Access() map[string][]byte {
	return read(v, func() map[string][]byte { return maps.Clone(v.access) })
}

// Uses returns when each key was last used, as far as the nodes have saved that.
func (v *View) Uses() map[string]message.Time {
	return read(v, func() map[string]message.Time { return maps.Clone(v.uses) })
}

// AccessVersion rises whenever the result of Access may have changed.
func (v *View) AccessVersion() int64 { return read(v, func() int64 { return v.accessVersion }) }

// Queue returns a queue's record, or nil if there is no such queue.
func (v *View) Queue(tenant, name string) *Queue {
	v.mu.RLock()
	defer v.mu.RUnlock()
	found, _ := v.queues.Get(queueEntry{key: nameKey(tenant, name)})
	return found.queue
}

// QueueCount is how many queues a tenant has.
func (v *View) QueueCount(tenant string) int {
	return read(v, func() int { return v.queueCounts[tenant] })
}

// Queues lists at most limit of a tenant's queues of every kind by stored name: those that start with prefix and come after after.
func (v *View) Queues(tenant, prefix, after string, limit int) []*Queue {
	return v.list(tenant, prefix, after, limit, func(string) bool { return true })
}

// QueuesOfKind is Queues for only queues, topics or forwarders.
func (v *View) QueuesOfKind(tenant string, kind message.Kind, prefix, after string, limit int) []*Queue {
	return v.list(tenant, prefix, after, limit, func(name string) bool { return message.KindOf(name) == kind })
}

func (v *View) list(tenant, prefix, after string, limit int, wanted func(name string) bool) (queues []*Queue) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	v.queues.Ascend(queueEntry{key: nameKey(tenant, max(prefix, after))}, func(n queueEntry) bool {
		if n.queue.Tenant != tenant || !strings.HasPrefix(n.queue.Name, prefix) || len(queues) == limit {
			return false
		}
		if n.queue.Name != after && wanted(n.queue.Name) {
			queues = append(queues, n.queue)
		}
		return true
	})
	return queues
}

// AllQueueCount is how many queues all tenants have.
func (v *View) AllQueueCount() int { return read(v, func() int { return v.queues.Len() }) }

// Scheduled lists the queues and topics that have schedules, in no order.
func (v *View) Scheduled() []*Queue {
	return read(v, func() []*Queue { return slices.Collect(maps.Values(v.scheduled)) })
}

// AllQueues lists the queues of every tenant.
func (v *View) AllQueues() (queues []*Queue) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	v.queues.Scan(func(n queueEntry) bool {
		queues = append(queues, n.queue)
		return true
	})
	return queues
}
