package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// A Merger makes one store of all the shards of a backup. Every key of a shard has its queue's id, so they never collide.
//
// A queue of a single node is one log, and two logs cannot be joined without giving their messages new numbers and times. So the
// first partition keeps the queue's name, and each other one becomes a queue of its own, with all of its state.
type Merger struct {
	catalog *Catalog
	db      *rocks.DB
	meta    index.Meta
	jobs    []index.Job
}

// A Split is a partition that has become a queue, topic or subscription of its own.
type Split struct {
	From message.QueueRef
	Name string // as users know it
}

// NewMerger returns a Merger into an empty database.
func (c *Catalog) NewMerger(db *rocks.DB) *Merger {
	taken := map[[2]string]bool{}
	for _, record := range c.Queues {
		taken[[2]string{record.Tenant, record.Name}] = true
	}
	for _, record := range c.Queues {
		for i := 1; i < len(record.Parts); i++ {
			name := c.partName(&record, i, fmt.Sprint("-p", i))
			for try := 2; taken[[2]string{record.Tenant, name}]; try++ {
				name = c.partName(&record, i, fmt.Sprint("-p", i, "-", try))
			}
			c.names[record.Parts[i].ID], taken[[2]string{record.Tenant, name}] = name, true
		}
	}
	return &Merger{catalog: c, db: db, meta: journal.NewMeta("", 0)}
}

// partName puts a suffix into a stored name. The topic of a forwarder must have been named before.
func (c *Catalog) partName(record *directory.Queue, part int, suffix string) string {
	const longest = 80 // of a queue's name
	kind, name := message.SplitName(record.Name)
	if kind == message.KindForwarder {
		return message.ForwarderName(c.topicName(record, part), name)
	}
	if stem, isFIFO := strings.CutSuffix(name, ".fifo"); isFIFO {
		name, suffix = stem, suffix+".fifo"
	}
	if name = name[:min(len(name), longest-len(suffix))] + suffix; kind == message.KindTopic {
		return message.TopicName(name)
	}
	return name
}

func (c *Catalog) topicName(subscription *directory.Queue, part int) string {
	_, name := message.SplitName(c.names[subscription.TopicIDs[part]])
	return name
}

// Add copies a stopped shard, which it changes.
func (m *Merger) Add(ctx context.Context, shard *rocks.DB) error {
	// The outboxes of two shards may have one name.
	err := m.catalog.fit(shard, func(ref message.QueueRef) string { return ref.ID.String() + ref.Name })
	if err != nil {
		return err
	}
	state := index.NewState(shard)
	meta, err := state.Meta()
	if m.meta.At = max(m.meta.At, meta.At); err != nil {
		return err
	}
	err = state.Jobs(func(j index.Job) error {
		m.jobs = append(m.jobs, j)
		return nil
	})
	return cmp.Or(err, copyFamily(ctx, shard, m.db, rocks.Index, io.Discard), copyFamily(ctx, shard, m.db, rocks.Blocks, io.Discard))
}

// Finish stores the keys, the tenants and the jobs. A job that was running has a part in each partition, which one node cannot resume.
func (m *Merger) Finish() error {
	var cp index.Checkpoint
	for _, j := range jobs.Merge(m.jobs) {
		if j.State == jobs.Running && j.Kind != jobs.KindEncrypt {
			j = jobs.Ended(j, m.meta.At, errors.New("it was running when its cluster was backed up: start it again"))
		}
		cp.PutJob(j)
	}
	access := index.NewAccess(m.db)
	return errors.Join(index.NewState(m.db).Write(&cp, m.meta), access.Write(m.catalog.Access), access.Write(auth.Uses(m.catalog.Uses).Records()))
}

// Settle does in an idle broker what the shards had yet to do: it applies the catalog, and empties the outboxes. It then deletes the
// further partitions that keep no message, and returns the others.
func (m *Merger) Settle(ctx context.Context, b *broker.Broker) (splits []Split, err error) {
	c, targets := m.catalog, map[message.QueueID]*directory.Queue{}
	for _, record := range c.Queues {
		targets[record.Ref().ID] = &record
		for i, part := range record.Parts {
			ref := message.QueueRef{ID: part.ID, Tenant: record.Tenant, Name: c.names[part.ID]}
			if _, err := b.Install(ctx, ref, c.settingsAlone(&record, i)); err != nil {
				return nil, fmt.Errorf("queue %s: %w", ref, err)
			}
		}
	}
	for _, o := range b.Outboxes() {
		if err := emptyOutbox(ctx, b, o, targets[o.Target.ID]); err != nil {
			return nil, fmt.Errorf("deliver the messages that were on their way between shards: %w", err)
		}
	}
	for _, record := range c.Queues {
		for _, part := range record.Parts[1:] {
			q := b.Partition(part.ID)
			if q == nil { // it has gone with its topic
				continue
			}
			if view, _ := b.View(q.LogID()); !view.Keep.Empty() {
				splits = append(splits, Split{From: record.Ref(), Name: q.Ref().ShortName()})
			} else if err := b.Uninstall(ctx, part.ID); err != nil {
				return nil, err
			}
		}
	}
	return splits, nil
}

// settingsAlone returns the settings of a partition that stands by itself.
func (c *Catalog) settingsAlone(record *directory.Queue, part int) queue.Settings {
	s := record.Settings
	if part > 0 {
		if s.Partitions, s.Schedules = 0, nil; record.IsSubscription() {
			s.Subscription.Topic = c.topicName(record, part)
		}
	}
	return s
}

// emptyOutbox delivers as the cluster would have, so each partition skips what it has taken already. A deleted target is nil.
func emptyOutbox(ctx context.Context, b *broker.Broker, o *broker.Outbox, to *directory.Queue) (err error) {
	for more := to != nil; more; {
		more, err = o.Pop(ctx, func(messages []message.Message) (err error) {
			for _, share := range splitArrivals(to, messages) {
				err = errors.Join(err, b.Partition(to.Parts[share.part].ID).Take(ctx, o.ID, share.items))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return o.Delete(ctx)
}
