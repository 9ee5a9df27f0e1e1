package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/placement"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// recordBytes is the memory for a queue's record, and its figures in a survey.
const recordBytes = 1024

// Draft starts a draft of changes to a tenant.
func (c *Cluster) Draft(tenant string) *broker.Draft {
	return broker.NewDraft(c, broker.DraftRules{
		Defaults: c.config.Broker.Defaults, Quota: c.config.Quotas(tenant), Queues: c.dir.QueueCount(tenant), CheckNew: c.checkPartitions,
		Memory: c.config.Broker.Memory, Uncharged: recordBytes * int64(c.dir.AllQueueCount()), RecordBytes: recordBytes,
	})
}

// Find implements broker.Directory.
func (c *Cluster) Find(tenant, name string) (broker.Handle, error) {
	if record := c.dir.Queue(tenant, name); record != nil {
		return handle{c, record}, nil
	}
	return nil, fault.NoSuchQueue(name)
}

// List implements broker.Directory.
func (c *Cluster) List(tenant string, kind message.Kind, prefix, after string, limit int) []broker.Handle {
	return c.handlesOf(c.dir.QueuesOfKind(tenant, kind, prefix, after, limit))
}

// Subscriptions implements broker.Directory.
func (c *Cluster) Subscriptions(tenant, topic string) []broker.Handle {
	return c.handlesOf(c.dir.Subscriptions(tenant, message.TopicName(topic)))
}

func (c *Cluster) handlesOf(records []*directory.Queue) (handles []broker.Handle) {
	for _, record := range records {
		handles = append(handles, handle{c, record})
	}
	return handles
}

func (c *Cluster) siblings(tenant string) broker.Siblings {
	return func(name string) *queue.Settings {
		_, settings := router{c}.Find(tenant, name)
		return settings
	}
}

// Put implements broker.Directory.
func (c *Cluster) Put(ctx context.Context, tenant, name string, edit broker.Edit) (q broker.Handle, created bool, err error) {
	var record *directory.Queue
	revision, err := c.update(ctx, func(change *directory.Change) (err error) {
		if record = c.dir.Queue(tenant, name); record != nil {
			created = false
			return c.configure(change, record, func(s *queue.Settings) error { return edit(s, false) })
		}
		created = true
		record, err = c.create(change, tenant, name, edit)
		return err
	})
	if err != nil {
		return nil, false, err
	}
	c.broadcast(noticeFor(record, revision))
	h := handle{c, record}
	return h, created, h.awaitStart(ctx)
}

// awaitStart returns once every partition of a subscription that starts in the past has taken hold of the topic's kept messages.
// A shard that heard of it later might have let some go. One that starts now need not wait, since a publish installs it first.
func (h handle) awaitStart(ctx context.Context) error {
	record := h.latest()
	if record.Settings.Subscription.Start == queue.StartNow {
		return nil
	}
	_, err := callPartitions(ctx, handle{h.c, record}, statsOp, none{})
	if err != nil {
		return partialFailure("the subscription is stored; repeat the call so that every partition starts it", err)
	}
	return nil
}

func noticeFor(record *directory.Queue, revision int64) changeNotice {
	n := changeNotice{Revision: revision}
	for i := range record.Parts {
		n.Parts = append(n.Parts, partOf(record, i))
	}
	return n
}

func (c *Cluster) create(change *directory.Change, tenant, name string, edit broker.Edit) (*directory.Queue, error) {
	if err := cmp.Or(auth.CheckTenantExists(c.dir.Access(), tenant), c.config.Quotas(tenant).CheckQueues(c.dir.QueueCount(tenant))); err != nil {
		return nil, err
	}
	settings, err := c.siblings(tenant).NewSettings(name, c.config.Broker.Defaults, edit)
	if err == nil {
		err = c.checkMemory(nil, &settings)
	}
	if err != nil {
		return nil, err
	}
	record := &directory.Queue{Tenant: tenant, Name: name, Settings: settings, CreatedAt: c.Now(), ModifiedAt: c.Now()}
	if record.IsSubscription() {
		err = c.placeWithTopic(record)
	} else {
		err = c.place(change, record)
	}
	if err == nil {
		change.PutQueue(record)
	}
	return record, err
}

// place gives a new queue or topic its partitions, and adds the shards that have had none before.
func (c *Cluster) place(change *directory.Change, record *directory.Queue) error {
	if err := c.checkPartitions(&record.Settings); err != nil {
		return err
	}
	shards := placement.Shards(record.Tenant, record.Name, record.Settings.PartitionCount(), c.dir.Identity().Shards)
	if pin := c.effectivePin(record.Tenant, pinName(record)); pin.Node != "" {
		for i := range shards {
			shards[i] = fmt.Sprintf("p%08x-%d", uint32(xxhash.Sum64String(pin.Tenant+"/"+pin.Queue)), i)
		}
		pin.Shards = slices.Compact(slices.Sorted(slices.Values(slices.Concat(pin.Shards, shards))))
		change.PutPin(pin)
	}
	for _, shard := range shards {
		record.Parts = append(record.Parts, directory.Part{ID: message.NewQueueID(), Shard: shard})
	}
	for _, fresh := range c.newShards(slices.DeleteFunc(shards, func(shard string) bool { return c.dir.Shard(shard).Name != "" })...) {
		change.PutShard(fresh)
	}
	return nil
}

func (c *Cluster) checkPartitions(s *queue.Settings) error {
	if total := c.dir.Identity().Shards; s.PartitionCount() > total && s.Subscription.Topic == "" {
		return fault.New(fault.Invalid, "partitions must be at most %d, the number of this cluster's shards", total)
	}
	return nil
}

// placeWithTopic puts each partition of a new subscription beside the topic's partition that it reads.
func (c *Cluster) placeWithTopic(record *directory.Queue) error {
	topic := c.dir.Queue(record.Tenant, record.LogName())
	if topic == nil {
		return fault.NoSuchQueue(record.LogName())
	}
	for _, part := range topic.Parts {
		record.Parts = append(record.Parts, directory.Part{ID: message.NewQueueID(), Shard: part.Shard})
		record.TopicIDs = append(record.TopicIDs, part.ID)
	}
	return broker.CheckSubscriptions(len(c.dir.Subscriptions(topic.Tenant, topic.Name)))
}

// pinName is the name under which users pin a queue or a topic. A subscription goes with its topic.
func pinName(record *directory.Queue) string {
	_, name := message.SplitName(record.LogName())
	return name
}

// effectivePin is the queue's own pin, or else its tenant's.
func (c *Cluster) effectivePin(tenant, name string) directory.Pin {
	if pin := c.dir.Pin(tenant, name); pin.Node != "" {
		return pin
	}
	return c.dir.Pin(tenant, "")
}

// checkMemory checks a new or changed queue against this node's memory only. That stands for every node's, because shards are
// spread evenly and each node holds the whole catalog.
func (c *Cluster) checkMemory(before, after *queue.Settings) error {
	return broker.CheckMemory(c.config.Broker.Memory, recordBytes*int64(c.dir.AllQueueCount()), before, after)
}

func (c *Cluster) configure(change *directory.Change, record *directory.Queue, edit func(*queue.Settings) error) error {
	settings, err := c.siblings(record.Tenant).ChangedSettings(record.Name, c.config.Broker.Defaults, record.Settings, edit)
	if err == nil {
		err = c.checkMemory(&record.Settings, &settings)
	}
	if err == nil && !settings.Equal(record.Settings) {
		changed := *record
		changed.Settings, changed.ModifiedAt = settings, c.Now()
		changed.Prioritized = changed.Prioritized || schedulesPriorities(&settings)
		change.PutQueue(&changed)
	}
	return err
}

// Configure changes the settings.
func (h handle) Configure(ctx context.Context, edit func(*queue.Settings) error) error {
	err := h.change(ctx, func(change *directory.Change, record *directory.Queue) error {
		return h.c.configure(change, record, edit)
	})
	if err == nil && h.Settings().Subscription.Forward.RewoundAt != 0 {
		err = h.awaitStart(ctx)
	}
	return err
}

// Delete removes the queue, or the topic with its subscriptions.
// If a partition's shard is not being served, its next owner deletes the partition.
func (h handle) Delete(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	running, _ := h.runningJobs(asking, true) // if a shard does not answer, the deletion goes ahead and any erasure there fails
	for _, j := range running {
		if j.Erasure != nil {
			return jobs.ErasureMustFinish(j)
		}
	}
	return h.change(ctx, func(change *directory.Change, record *directory.Queue) error {
		change.DeleteQueue(record)
		return nil
	})
}

// change applies plan to the queue's current record, and tells every node.
func (h handle) change(ctx context.Context, plan func(*directory.Change, *directory.Queue) error) error {
	revision, err := h.c.update(ctx, func(change *directory.Change) error {
		record := h.c.record(h.Ref())
		if record == nil {
			return fault.NoSuchQueue(h.record.Name)
		}
		return plan(change, record)
	})
	if err == nil {
		h.c.broadcast(noticeFor(h.record, revision))
	}
	return err
}

// record returns a queue's record, or nil if the queue has been deleted, even if a new queue has its name.
func (c *Cluster) record(ref message.QueueRef) *directory.Queue {
	if record := c.dir.Queue(ref.Tenant, ref.Name); record != nil && record.PartOf(ref.ID) >= 0 {
		return record
	}
	return nil
}
