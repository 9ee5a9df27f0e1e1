package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/ordered"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// catalog finds queues.
type catalog struct {
	creating  sync.Mutex // held from finding a name free until it is taken
	outboxing sync.Mutex // the same for an outbox, which is made while its source is locked

	mu       sync.RWMutex // guards the rest
	byName   ordered.Tree[named]
	byID     map[message.QueueID]*Queue
	tenants  map[string]*tenant
	removing []journal.Commit // the commits of recent deletions
}

type named struct {
	key   string
	queue *Queue
}

func (c *catalog) init() {
	c.byName = ordered.New(func(a, b named) bool { return a.key < b.key })
	c.byID, c.tenants = map[message.QueueID]*Queue{}, map[string]*tenant{}
}

// catalogKey keeps each tenant's queues together, since no name holds a NUL.
func catalogKey(tenant, name string) string { return tenant + "\x00" + name }

// join gives a new queue its tenant. add must follow.
func (c *catalog) join(q *Queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if q.tenant = c.tenants[q.ref.Tenant]; q.tenant == nil {
		q.tenant = newTenant()
		c.tenants[q.ref.Tenant] = q.tenant
	}
	q.tenant.queues++
}

func (c *catalog) add(q *Queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byName.Set(named{catalogKey(q.ref.Tenant, q.ref.Name), q})
	c.byID[q.ref.ID] = q
}

func (c *catalog) remove(q *Queue, done journal.Commit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removing = append(slices.DeleteFunc(c.removing, await.Closed), done)
	c.byName.Delete(named{key: catalogKey(q.ref.Tenant, q.ref.Name)})
	delete(c.byID, q.ref.ID)
	if q.tenant.queues--; q.tenant.queues == 0 {
		delete(c.tenants, q.ref.Tenant)
	}
}

func (c *catalog) find(tenant, name string) *Queue {
	c.mu.RLock()
	defer c.mu.RUnlock()
	found, _ := c.byName.Get(named{key: catalogKey(tenant, name)})
	return found.queue
}

func (c *catalog) findID(id message.QueueID) *Queue {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byID[id]
}

// count is how many queues of every kind a tenant has.
func (c *catalog) count(tenant string) int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if t := c.tenants[tenant]; t != nil {
		return t.queues
	}
	return 0
}

func (c *catalog) all() []*Queue {
	c.mu.RLock()
	defer c.mu.RUnlock()
	queues := make([]*Queue, 0, c.byName.Len())
	c.byName.Scan(func(n named) bool {
		queues = append(queues, n.queue)
		return true
	})
	return queues
}

// Queue finds a queue, topic or forwarder by its stored name.
func (b *Broker) Queue(tenant, name string) (*Queue, error) {
	if q := b.catalog.find(tenant, name); q != nil {
		return q, nil
	}
	return nil, cmp.Or[error](b.awaitDeletions(), fault.NoSuchQueue(name))
}

// awaitDeletions keeps a queue from being reported missing before its deletion is durable.
func (b *Broker) awaitDeletions() error {
	b.catalog.mu.RLock()
	removing := slices.Clone(b.catalog.removing)
	b.catalog.mu.RUnlock()
	for _, done := range removing {
		if err := b.journal.Wait(b.running, done); err != nil {
			return cmp.Or(b.Ready(), err)
		}
	}
	return nil
}

// Queues lists at most limit of a tenant's queues of every kind by stored name: those that start with prefix and come after after.
func (b *Broker) Queues(tenant, prefix, after string, limit int) []*Queue {
	return b.list(tenant, prefix, after, limit, func(*Queue) bool { return true })
}

func (b *Broker) list(tenant, prefix, after string, limit int, wanted func(*Queue) bool) (queues []*Queue) {
	defer func() { _ = b.awaitDeletions() }() // while commits are stalled, the queues themselves refuse
	b.catalog.mu.RLock()
	defer b.catalog.mu.RUnlock()
	b.catalog.byName.Ascend(named{key: catalogKey(tenant, max(prefix, after))}, func(n named) bool {
		q := n.queue
		if q.ref.Tenant != tenant || !strings.HasPrefix(q.ref.Name, prefix) || len(queues) == limit {
			return false
		}
		if q.ref.Name != after && wanted(q) {
			queues = append(queues, q)
		}
		return true
	})
	return queues
}

// PutQueue is the Put of a Directory.
func (b *Broker) PutQueue(ctx context.Context, tenant, name string, edit Edit) (q *Queue, created bool, err error) {
	for {
		q, done, err := b.create(ctx, tenant, name, edit)
		if err != nil {
			return nil, false, err
		}
		if done != nil {
			return q, true, b.journal.Wait(ctx, done)
		}
		err = q.Configure(ctx, func(s *queue.Settings) error { return edit(s, false) })
		if !errors.Is(err, fault.ErrDeleted) {
			return q, false, err
		}
	}
}

// create returns the queue of that name, which it makes if there is none. For a new queue it also returns the commit to wait on.
func (b *Broker) create(ctx context.Context, tenant, name string, edit Edit) (*Queue, journal.Commit, error) {
	b.catalog.creating.Lock()
	defer b.catalog.creating.Unlock()
	if q := b.catalog.find(tenant, name); q != nil {
		return q, nil, nil
	}
	if err := cmp.Or(b.Ready(), b.checkQueueQuota(tenant)); err != nil {
		return nil, nil, err
	}
	settings, err := b.siblings(tenant).NewSettings(name, b.config.Defaults, edit)
	if err == nil {
		err = cmp.Or(CheckMemory(b.config.Memory, 0, nil, &settings), b.prepareKey(ctx, settings.Encrypted))
	}
	var topic *Queue
	if err == nil {
		topic, err = b.topicFor(tenant, &settings)
	}
	if err == nil && topic != nil {
		err = CheckSubscriptions(len(topic.subscribers()))
	}
	if err != nil {
		return nil, nil, err
	}
	q := b.add(message.QueueRef{ID: message.NewQueueID(), Tenant: tenant, Name: name}, settings, topic)
	q.mu.Lock()
	defer q.mu.Unlock()
	return q, q.pending, nil
}

// add makes a queue whose name the caller has found free. topic is nil unless the queue is a subscription.
func (b *Broker) add(ref message.QueueRef, settings queue.Settings, topic *Queue) *Queue {
	q := b.newQueue(ref)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.state.Upgrade(); topic != nil {
		q.state.Attach(topic.ref.ID)
		q.attach(topic)
	}
	ch := new(journal.Change)
	ch.Add(journal.Entry{Queue: q.ref.ID, Created: &q.ref})
	b.catalog.join(q) // a publish may use the queue's tenant as soon as the topic is unlocked
	q.configure(b.clock.now(), settings, ch)
	b.commit(ch, q)
	b.catalog.add(q)
	return q
}

// Configure changes the settings. edit works on a copy, and its error is returned as it is.
func (q *Queue) Configure(ctx context.Context, edit func(*queue.Settings) error) error {
	return q.do(ctx, func(now message.Time, ch *journal.Change) error {
		settings, err := q.b.siblings(q.ref.Tenant).ChangedSettings(q.ref.Name, q.b.config.Defaults, q.state.Settings(), edit)
		if err == nil {
			err = cmp.Or(CheckMemory(q.b.config.Memory, 0, new(q.state.Settings()), &settings), q.b.prepareKey(ctx, settings.Encrypted))
		}
		if err == nil {
			q.configure(now, settings, ch)
		}
		return err
	})
}

func (q *Queue) configure(now message.Time, settings queue.Settings, ch *journal.Change) {
	switch {
	case settings.Equal(q.state.Settings()):
	case q.sub != nil:
		q.changeLog(ch, func() {
			q.follow(now, settings)
			q.publishSettings()
		})
	default:
		if q.topic != nil && settings.Retention != q.state.Settings().Retention {
			q.announce(now, q.Subscriptions()...)
		}
		needsConversion := settings.Encrypted && !q.state.Settings().Encrypted && q.state.NextSeq() > 1
		q.state.Configure(now, settings)
		if q.publishSettings(); needsConversion {
			q.b.jobs.Runner(access{q}).StartEncryption(now, q.state)
		}
	}
}

// Delete removes the queue with all its messages, or the topic with all its subscriptions. Its name is free at once.
func (q *Queue) Delete(ctx context.Context) error { return q.delete(ctx, false) }

// delete also ends the queue's running job. Unless it is forced, it refuses to end an erasure.
func (q *Queue) delete(ctx context.Context, force bool) error {
	if q.topic != nil {
		return q.deleteTopic(ctx, force)
	}
	return q.doWith(ctx, queue.CatchUpLeases, func(now message.Time, ch *journal.Change) error {
		if err := q.checkDeletable(force); err != nil {
			return err
		}
		if q.markDeleted(now, ch); q.sub != nil {
			q.changeLog(ch, q.unsubscribe)
		}
		return nil
	})
}

func (q *Queue) checkDeletable(force bool) error {
	if j, ok := q.b.jobs.Registry.RunningOn(q.ref.ID); ok && j.Erasure != nil && !force {
		return jobs.ErasureMustFinish(j)
	}
	return nil
}

func (q *Queue) markDeleted(now message.Time, ch *journal.Change) {
	for _, j := range q.b.jobs.Registry.AllRunningOn(q.ref.ID) {
		q.jobs = append(q.jobs, jobs.Ended(j, now, q.gone()))
	}
	q.deleted = true
	q.reportTickFailures()
	q.markDirty()
	ch.Add(journal.Entry{Queue: q.ref.ID, Deleted: true})
}
