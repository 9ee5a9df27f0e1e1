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

// Find implements broker.Directory.
func (c *Cluster) Find(tenant, name string) (broker.Handle, error) {
	if record := c.dir.Queue(tenant, name); record != nil {
		return handle{c, record}, nil
	}
	return nil, fault.NoSuchQueue(name)
}

// List implements broker.Directory.
func (c *Cluster) List(tenant string, _ message.Kind, prefix, after string, limit int) (handles []broker.Handle) {
	for _, record := range c.dir.Queues(tenant, prefix, after, limit) {
		handles = append(handles, handle{c, record})
	}
	return handles
}

// Subscriptions implements broker.Directory.
func (c *Cluster) Subscriptions(string, string) []broker.Handle { return nil }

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
	return handle{c, record}, created, nil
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
	total := c.dir.Identity().Shards
	if settings.PartitionCount() > total {
		return nil, fault.New(fault.Invalid, "partitions must be at most %d, the number of this cluster's shards", total)
	}
	shards := placement.Shards(tenant, name, settings.PartitionCount(), total)
	if pin := c.effectivePin(tenant, name); pin.Node != "" {
		for i := range shards {
			shards[i] = fmt.Sprintf("p%08x-%d", uint32(xxhash.Sum64String(pin.Tenant+"/"+pin.Queue)), i)
		}
		pin.Shards = slices.Compact(slices.Sorted(slices.Values(slices.Concat(pin.Shards, shards))))
		change.PutPin(pin)
	}
	record := &directory.Queue{Tenant: tenant, Name: name, Settings: settings, CreatedAt: c.Now(), ModifiedAt: c.Now()}
	for _, shard := range shards {
		if c.dir.Shard(shard).Name == "" {
			change.PutShard(c.newShard(shard))
		}
		record.Parts = append(record.Parts, directory.Part{ID: message.NewQueueID(), Shard: shard})
	}
	change.PutQueue(record)
	return record, nil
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
	const recordBytes = 1024 // a queue's record, and its figures in a survey
	return broker.CheckMemory(c.config.Broker.Memory, recordBytes*int64(c.dir.AllQueueCount()), before, after)
}

func (c *Cluster) configure(change *directory.Change, record *directory.Queue, edit func(*queue.Settings) error) error {
	settings, err := c.siblings(record.Tenant).ChangedSettings(record.Name, record.Settings, edit)
	if err == nil {
		err = c.checkMemory(&record.Settings, &settings)
	}
	if err == nil && !settings.Equal(record.Settings) {
		changed := *record
		changed.Settings, changed.ModifiedAt = settings, c.Now()
		change.PutQueue(&changed)
	}
	return err
}

// Configure changes the settings.
func (h handle) Configure(ctx context.Context, edit func(*queue.Settings) error) error {
	return h.change(ctx, func(change *directory.Change, record *directory.Queue) error {
		return h.c.configure(change, record, edit)
	})
}

// Delete removes the queue. If a partition's shard is not being served, its next owner deletes the partition.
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
