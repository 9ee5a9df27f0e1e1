package broker

import (
	"context"
	"fmt"

	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

// Stopped is the delivery state of a store that no server is running on, for check and repair.
// It reads the stores as a start would, but does not claim Redis, and only Save writes. It is not safe for concurrent use.
type Stopped struct {
	recovery
	meta   index.Meta
	listed bool // whether the topics have their lists of subscriptions
}

// LoadStopped reads the last checkpoint.
func LoadStopped(db *rocks.DB) (s *Stopped, err error) {
	b := newBroker(Config{DB: db})
	s = new(Stopped)
	if s.meta, err = b.index.Meta(); err == nil {
		s.recovery, err = b.loadCheckpoint()
	}
	if err != nil {
		return nil, fmt.Errorf("read the last checkpoint: %w", err)
	}
	return s, nil
}

// Meta identifies the store, and says how far the state reaches.
func (s *Stopped) Meta() index.Meta { return s.meta }

// ApplyJournal applies the commits after the checkpoint, up to the first one that is damaged.
func (s *Stopped) ApplyJournal(ctx context.Context, store *hot.Store) (err error) {
	s.meta.Through, err = journal.Read(ctx, store, s.b.index.Keyring(), s.meta.Through, s.apply)
	s.meta.Seen = max(s.meta.Seen, s.meta.Through)
	return err
}

// Views says what each queue keeps.
func (s *Stopped) Views() map[message.QueueID]mover.View {
	views := make(map[message.QueueID]mover.View, len(s.queues))
	for id, q := range s.queues {
		if !q.deleted && q.sub == nil {
			views[id] = q.view()
		}
	}
	return views
}

// Dangling returns the messages that subscriptions keep although their topic does not, by topic. A sound store has none.
func (s *Stopped) Dangling() map[message.QueueID]*message.Set {
	dangling := map[message.QueueID]*message.Set{}
	for id, topic := range s.queues {
		if topic.topic == nil || topic.deleted {
			continue
		}
		needed := new(message.Set)
		for _, subscriber := range topic.state.Subscribers() {
			if q := s.queues[subscriber]; q != nil && !q.deleted {
				needed = message.Union(needed, q.state.Kept())
			}
		}
		if needed.RemoveSet(topic.state.Kept()); !needed.Empty() {
			dangling[id] = needed
		}
	}
	return dangling
}

// Create adds an empty queue, unless the id is in use or deleted.
func (s *Stopped) Create(ref message.QueueRef, settings queue.Settings, now message.Time) {
	if s.queues[ref.ID] == nil {
		q := s.b.newQueue(ref)
		settings.Topic = q.topic != nil
		q.state.Configure(now, settings)
		s.queues[ref.ID] = q
	}
}

// Adopt makes live those of a block's messages whose numbers its queue has not
// issued, and returns how many there were. A topic gives them to its subscriptions. It may Save, to keep memory bounded.
func (s *Stopped) Adopt(block message.Block) (int, error) {
	q := s.queues[block.Queue]
	if q == nil || q.deleted {
		return 0, nil
	}
	if q.topic != nil && !s.listed {
		s.listSubscribers()
		s.listed = true
	}
	n := q.adopt(block.Messages)
	q.state.TakeChanges()
	if q.tables.UnwrittenBytes() >= s.b.memory.Limit(memory.Rows)/2 {
		return n, s.Save()
	}
	return n, nil
}

// GiveUp removes messages, whether live or in history, from a queue or from a topic and its subscriptions.
func (s *Stopped) GiveUp(id message.QueueID, lost *message.Set) {
	for _, q := range s.queues {
		if q.LogID() == id && !q.deleted {
			q.state.RemoveLost(lost)
		}
	}
}

// Save writes a checkpoint of everything, in one synced write. A store that has no identity gets one.
func (s *Stopped) Save() error {
	if s.meta.Store == "" {
		s.meta = journal.NewMeta("", s.b.clock.now())
	}
	var cp index.Checkpoint
	s.b.jobs.Registry.Snapshot(&cp)
	marks := make(map[*Queue]uint64, len(s.queues))
	for _, q := range s.queues {
		_, marks[q] = q.snapshot(&cp)
	}
	if err := s.b.Err(); err != nil {
		return err
	}
	if err := s.b.index.Write(&cp, s.meta); err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	for q, mark := range marks {
		q.checkpointed(mark)
	}
	return nil
}

// SetAside stops delivering the ready messages that found names, as a receive that met them would.
func (b *Broker) SetAside(found *message.DamageError) {
	if q := b.catalog.findID(found.Queue); q != nil {
		q.setAside(found)
	}
}

// View says what a queue keeps at this moment, which may be ahead of what is durable.
func (b *Broker) View(id message.QueueID) (view mover.View, exists bool) {
	q := b.catalog.findID(id)
	if q == nil {
		return view, false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.view(), !q.deleted
}
