package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tierq/tierq/internal/ordered"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

const (
	maxNameLength = 80
	fifoSuffix    = ".fifo"
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)

// CheckName says what is wrong with the name of a queue or tenant, if anything.
func CheckName(what, name string) error {
	if len(name) > maxNameLength || !namePattern.MatchString(name) {
		return invalid(fmt.Errorf("%s name %.100q must be 1 to %d letters, digits, hyphens and underscores, with dots only between them",
			what, name, maxNameLength))
	}
	return nil
}

// catalog finds queues.
type catalog struct {
	creating sync.Mutex // held from finding a name free until it is taken

	mu       sync.RWMutex // guards the rest
	byName   ordered.Tree[named]
	byID     map[message.QueueID]*Queue
	tenants  map[string]*tenant
	removing []<-chan struct{} // the commits of recent deletions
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

func (c *catalog) add(q *Queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if q.tenant = c.tenants[q.ref.Tenant]; q.tenant == nil {
		q.tenant = newTenant()
		c.tenants[q.ref.Tenant] = q.tenant
	}
	q.tenant.queues++
	c.byName.Set(named{catalogKey(q.ref.Tenant, q.ref.Name), q})
	c.byID[q.ref.ID] = q
}

func (c *catalog) remove(q *Queue, done <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removing = append(slices.DeleteFunc(c.removing, isClosed), done)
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

// Queue finds a queue by name.
func (b *Broker) Queue(tenant, name string) (*Queue, error) {
	if q := b.catalog.find(tenant, name); q != nil {
		return q, nil
	}
	if err := CheckName("queue", name); err != nil {
		return nil, err
	}
	return nil, cmp.Or[error](b.awaitDeletions(), noQueue(name))
}

// awaitDeletions keeps a queue from being reported missing before its deletion is durable.
func (b *Broker) awaitDeletions() error {
	b.catalog.mu.RLock()
	removing := slices.Clone(b.catalog.removing)
	b.catalog.mu.RUnlock()
	for _, done := range removing {
		if err := b.journal.wait(b.running, done); err != nil {
			return cmp.Or(b.Ready(), err)
		}
	}
	return nil
}

// Queues lists at most limit of a tenant's queues by name: those that start with prefix and come after after.
func (b *Broker) Queues(tenant, prefix, after string, limit int) (queues []*Queue) {
	defer func() { _ = b.awaitDeletions() }() // while commits are stalled, the queues themselves refuse
	b.catalog.mu.RLock()
	defer b.catalog.mu.RUnlock()
	b.catalog.byName.Ascend(named{key: catalogKey(tenant, max(prefix, after))}, func(n named) bool {
		q := n.queue
		if q.ref.Tenant != tenant || !strings.HasPrefix(q.ref.Name, prefix) || len(queues) == limit {
			return false
		}
		if q.ref.Name != after {
			queues = append(queues, q)
		}
		return true
	})
	return queues
}

// PutQueue creates a queue or changes it. edit starts from the defaults or the
// current settings; it may be called twice, and its error is returned as it is.
func (b *Broker) PutQueue(ctx context.Context, tenant, name string, edit func(s *queue.Settings, isNew bool) error) (q *Queue, created bool, err error) {
	if err := CheckName("queue", name); err != nil {
		return nil, false, err
	}
	for {
		q, done, err := b.create(tenant, name, edit)
		if err != nil {
			return nil, false, err
		}
		if done != nil {
			return q, true, b.journal.wait(ctx, done)
		}
		err = q.Configure(ctx, func(s *queue.Settings) error { return edit(s, false) })
		if !errors.Is(err, errDeleted) {
			return q, false, err
		}
	}
}

// create returns the queue of that name, and the commit to wait on if it is new.
func (b *Broker) create(tenant, name string, edit func(*queue.Settings, bool) error) (*Queue, <-chan struct{}, error) {
	b.catalog.creating.Lock()
	defer b.catalog.creating.Unlock()
	if q := b.catalog.find(tenant, name); q != nil {
		return q, nil, nil
	}
	if err := cmp.Or(b.Ready(), b.checkQueueQuota(tenant)); err != nil {
		return nil, nil, err
	}
	q := b.newQueue(message.QueueRef{ID: message.NewQueueID(), Tenant: tenant, Name: name})
	settings := b.config.Defaults.Clone()
	settings.FIFO = strings.HasSuffix(name, fifoSuffix)
	if err := edit(&settings, true); err != nil {
		return nil, nil, err
	}
	if err := q.checkSettings(queue.Settings{FIFO: settings.FIFO}, settings); err != nil {
		return nil, nil, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.state.Configure(b.clock.now(), settings)
	q.publishSettings()
	ch := new(change)
	ch.add(entry{Queue: q.ref.ID, Created: &q.ref})
	b.commit(ch, q)
	b.catalog.add(q)
	return q, q.pending, nil
}

// Configure changes the settings. edit works on a copy, and its error is returned as it is.
func (q *Queue) Configure(ctx context.Context, edit func(*queue.Settings) error) error {
	return q.do(ctx, func(now message.Time, _ *change) error {
		settings := q.state.Settings.Clone()
		if err := edit(&settings); err != nil {
			return err
		}
		if err := q.checkSettings(q.state.Settings, settings); err != nil {
			return err
		}
		if !settings.Equal(q.state.Settings) {
			q.state.Configure(now, settings)
			q.publishSettings()
		}
		return nil
	})
}

func (q *Queue) checkSettings(before, s queue.Settings) error {
	if err := invalid(s.Validate(), mover.ValidatePolicy(s.Tiers)); err != nil {
		return err
	}
	switch {
	case s.FIFO != before.FIFO:
		return refuse(Conflict, "fifo cannot change once queue %q exists", q.ref.Name)
	case !s.FIFO && strings.HasSuffix(q.ref.Name, fifoSuffix):
		return refuse(Invalid, "a queue whose name ends in %s must have fifo set", fifoSuffix)
	case s.DeadLetter == queue.DeadLetter{} || s.DeadLetter == before.DeadLetter:
		return nil
	}
	_, err := q.partner("dead_letter.queue", s.DeadLetter.Queue, s.FIFO)
	return err
}

// partner finds a queue that can take this one's messages.
func (q *Queue) partner(role, name string, fifo bool) (*Queue, error) {
	other := q.b.catalog.find(q.ref.Tenant, name)
	switch {
	case name == q.ref.Name:
		return nil, refuse(Invalid, "%s must be another queue", role)
	case other == nil:
		return nil, invalid(fmt.Errorf("%s: %w; create it first", role, noQueue(name)))
	case other.settings.Load().FIFO != fifo:
		return nil, refuse(Invalid, "%s must be FIFO if this queue is, and standard if it is not", role)
	}
	return other, nil
}

// Delete removes the queue with all its messages. Its name is free at once.
func (q *Queue) Delete(ctx context.Context) error {
	return q.do(ctx, func(now message.Time, ch *change) error {
		if j, ok := q.runningJob(); j.Erasure != nil {
			return erasureMustFinish(j)
		} else if ok {
			ch.job = ended(j, now, q.gone())
		}
		q.deleted = true
		ch.queues = append(ch.queues, q)
		ch.add(entry{Queue: q.ref.ID, Deleted: true})
		return nil
	})
}
