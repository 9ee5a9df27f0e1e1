package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/mirror"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/recovery/check"
)

// An orderly stop waits for calls, and then for its last checkpoint. The shard is not served meanwhile, so together these stay
// below the four seconds for which a node that is itself stopping lets its calls wait. The checkpoint only shortens the next start.
const stopTimeout, lastCheckpointTimeout = 2500 * time.Millisecond, time.Second

// A servedShard is a shard while this node serves it, under one grant.
type servedShard struct {
	c      *Cluster
	shard  string
	grant  int64
	broker *broker.Broker
	mover  *mover.Mover
	mirror *mirror.Copy
	scrub  *check.Scrubber // nil if it is turned off

	frozen atomic.Bool // set while the shard is part of a cut

	calls       sync.WaitGroup
	serving     context.Context // ends when the shard starts to stop
	endServing  context.CancelFunc
	callsCtx    context.Context // ends when the stop can wait no longer, which cancels the calls in progress
	cancelCalls context.CancelFunc

	followed   int64      // the revision that followCatalog last saw
	installing sync.Mutex // held from reading the catalog until the broker matches it
	installed  sync.Map   // of message.QueueID to installation
}

// An installation is a partition, with the catalog record that its settings came from.
type installation struct {
	record *directory.Queue
	queue  *broker.Queue
}

func (v *servedShard) failure() error { return cmp.Or(v.broker.Err(), v.mirror.Err()) }

// untilHandover returns a context that ends as soon as the shard starts to stop. Long calls use it, so as not to delay a handover.
func (v *servedShard) untilHandover(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(v.serving, cancel)
	return ctx, func() { stop(); cancel() }
}

// stop closes the broker. An orderly stop first lets the calls in progress finish.
func (v *servedShard) stop(orderly bool) {
	lost := errors.Is(v.failure(), hot.ErrBehind)
	v.endServing()
	v.broker.Drain()
	if orderly {
		idle := make(chan struct{})
		go func() {
			v.calls.Wait()
			close(idle)
		}()
		await.Pause(context.Background(), stopTimeout, idle)
		defer time.AfterFunc(lastCheckpointTimeout, v.mirror.Abandon).Stop()
	} else {
		v.mirror.Abandon()
	}
	v.cancelCalls()
	if err := v.broker.Close(); err != nil && orderly {
		v.c.log.Warn("the next owner has a longer journal to read", "shard", v.shard, "error", err)
	}
	v.mirror.Abandon()
	v.calls.Wait()
	if lost { // record the loss, or the next owner would treat what is left in Redis as complete
		seen := v.broker.Commits()
		if err := v.c.editShard(v.c.running, v.shard, func(s *directory.Shard) { s.Seen = max(s.Seen, seen) }); err != nil {
			v.c.log.Error("Redis has lost confirmed commits, and that could not be recorded", "shard", v.shard, "commit", seen, "error", err)
		}
	}
}

// partition returns the target's queue in the broker. It first creates or updates the queue if the catalog has changed.
func (v *servedShard) partition(ctx context.Context, t target) (*broker.Queue, error) {
	if v.c.dir.Revision() < t.Revision {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if err := v.c.dir.AwaitRevision(ctx, t.Revision); err != nil {
			return nil, errOutOfTouch
		}
	}
	if known := v.known(t.Queue.ID); known.record != nil && known.record == v.c.dir.Queue(t.Queue.Tenant, t.Queue.Name) {
		return known.queue, nil
	}
	return v.install(ctx, t.Queue)
}

func (v *servedShard) known(id message.QueueID) installation {
	found, _ := v.installed.Load(id)
	known, _ := found.(installation)
	return known
}

// install makes a partition match the catalog. A topic and all its subscriptions are installed together, and the topic counts as
// installed last, so no publish passes a subscription that this node has heard of.
func (v *servedShard) install(ctx context.Context, ref message.QueueRef) (*broker.Queue, error) {
	v.installing.Lock()
	defer v.installing.Unlock()
	log, subscriptions, err := v.currentRecords(ctx, ref)
	if err != nil {
		return nil, err
	}
	part := slices.IndexFunc(log.Parts, func(p directory.Part) bool { return p.Shard == v.shard })
	own, err := v.installPart(ctx, log, part)
	if err != nil {
		return nil, err
	}
	for _, record := range subscriptions {
		subscription, err := v.installPart(ctx, record, part)
		if err != nil {
			return nil, err
		}
		v.installed.Store(subscription.queue.Ref().ID, subscription)
	}
	v.installed.Store(own.queue.Ref().ID, own)
	return v.known(ref.ID).queue, nil
}

// currentRecords returns the record of the queue or topic that stores a partition's messages, and those of its subscriptions.
// The broker then has no deleted partition with any of their names. The caller holds installing.
func (v *servedShard) currentRecords(ctx context.Context, ref message.QueueRef) (*directory.Queue, []*directory.Queue, error) {
	dir := v.c.dir
	for {
		var log *directory.Queue
		var subscriptions []*directory.Queue
		record := dir.Queue(ref.Tenant, ref.Name)
		if record != nil {
			log, subscriptions = dir.Queue(ref.Tenant, record.LogName()), dir.Subscriptions(ref.Tenant, record.LogName())
		}
		if _, err := v.deleteTombstoned(ctx); err != nil { // after reading the records, to cover any earlier queues of their names
			return nil, nil, unavailable("an earlier queue of that name is still being deleted; nothing was changed", err)
		}
		if record == nil || !slices.Contains(record.Parts, directory.Part{ID: ref.ID, Shard: v.shard}) {
			return nil, nil, fault.NoSuchQueue(ref.Name)
		}
		if log == dir.Queue(ref.Tenant, record.LogName()) && record == dir.Queue(ref.Tenant, ref.Name) {
			return log, subscriptions, nil
		}
	}
}

// installPart gives the broker's partition the settings of a record, unless it has them. The caller stores the result.
func (v *servedShard) installPart(ctx context.Context, record *directory.Queue, part int) (installation, error) {
	ref := record.PartRef(part)
	if known := v.known(ref.ID); known.record == record || known.record != nil && known.record.Settings.Equal(record.Settings) {
		return installation{record, known.queue}, nil
	}
	v.installed.Delete(ref.ID) // after a failure, nothing says which settings it has
	q, err := v.broker.Install(ctx, ref, partitionSettings(record, part))
	return installation{record, q}, err
}

// partitionSettings returns the settings of a partition: the queue's own, with the schedules shared out.
func partitionSettings(record *directory.Queue, part int) queue.Settings {
	s := record.Settings
	if len(record.Parts) > 1 {
		s.Quota.Rate = 0 // handle.checkRate counts the calls, since one may reach many partitions
	}
	s.Schedules = schedulesOf(record, part)
	return s
}

// deleteTombstoned deletes the partitions that have tombstones, and returns the tombstones. The caller holds installing.
func (v *servedShard) deleteTombstoned(ctx context.Context) ([]directory.Part, error) {
	tombstones := v.c.dir.Tombstones(v.shard)
	for _, part := range tombstones {
		if q := v.broker.Partition(part.ID); q != nil {
			for _, gone := range append(q.Subscriptions(), q) {
				v.installed.Delete(gone.Ref().ID)
			}
		}
		if err := v.broker.Uninstall(ctx, part.ID); err != nil {
			return nil, err
		}
	}
	return tombstones, nil
}

// followCatalog applies changes of the catalog to every partition, including those that get no calls.
func (v *servedShard) followCatalog(ctx context.Context) error {
	revision := v.c.dir.Revision()
	if revision == v.followed {
		return nil
	}
	if err := v.clearTombstones(ctx); err != nil {
		return err
	}
	for _, q := range v.broker.Partitions() {
		if _, err := v.partition(ctx, target{Queue: q.Ref()}); err != nil && fault.CodeOf(err) != fault.NoQueue {
			return err
		}
	}
	if err := v.installScheduled(ctx); err != nil {
		return err
	}
	v.followed = revision
	return nil
}

func (v *servedShard) clearTombstones(ctx context.Context) error {
	v.installing.Lock()
	deleted, err := v.deleteTombstoned(ctx)
	v.installing.Unlock()
	if err != nil || len(deleted) == 0 {
		return err
	}
	// A tombstone may go only once the deletion is durable, and only if this node is still the owner.
	if err := v.broker.Confirm(ctx); err != nil {
		return err
	}
	for some := range slices.Chunk(deleted, directory.MaxChanges) {
		_, err := v.c.update(ctx, func(change *directory.Change) error {
			for _, part := range some {
				change.DeleteTombstone(part)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
