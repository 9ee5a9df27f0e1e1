package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/recovery/check"
	"github.com/tierq/tierq/warm"
)

// knownQueue is what could be read of a queue's state. It may be old, but a message that was finished then is still finished. The
// zero value says that nothing is known.
type knownQueue struct {
	mover.View
	settings *queue.Settings
	history  *message.Set
	applied  uint64
}

func unnamedQueue(id message.QueueID) message.QueueRef {
	return message.QueueRef{ID: id, Tenant: broker.DefaultTenant, Name: "recovered-" + id.String()}
}

func paused(s queue.Settings) queue.Settings {
	s = s.Clone()
	s.Paused = true
	return s
}

// findQueues finds the newest snapshot of each queue that can still be read.
func (b *builder) findQueues(ctx context.Context) error {
	consider := func(s index.Snapshot) error {
		q, err := queue.Load(s.State, nil)
		if err == nil && q.Applied() >= b.known[s.Queue.ID].applied {
			b.known[s.Queue.ID] = knownQueue{mover.View{Queue: s.Queue, Keep: q.Kept(), Next: q.NextSeq()}, new(q.Settings()), q.InState(queue.Acknowledged), q.Applied()}
		}
		return ctx.Err()
	}
	if b.old != nil {
		if err := index.NewState(b.old).Snapshots(consider); err == nil && b.store.DB != nil {
			return nil
		} else if err != nil && !rocks.IsDamage(err) {
			return err
		}
	}
	_, err := rocks.Salvage(b.WarmDir, func(found rocks.SalvagedValue) error {
		if s, ok, err := index.SnapshotIn(found, b.Rocks.Keyring); err != nil {
			return err
		} else if ok {
			return consider(s)
		}
		return nil
	})
	return err
}

// makeQueues creates every queue, paused, with all of its stored messages ready. A topic gets them as its history.
func (b *builder) makeQueues(ctx context.Context) error {
	state, err := broker.LoadStopped(b.db)
	if err != nil {
		return err
	}
	layouts, err := b.ranges.Layouts()
	if err != nil {
		return err
	}
	for id := range layouts {
		if _, known := b.known[id]; !known {
			b.known[id] = knownQueue{}
		}
	}
	taken := map[string]bool{}
	for _, id := range slices.Sorted(maps.Keys(b.known)) {
		q := b.known[id]
		if q.settings != nil && q.settings.Subscription.Topic != "" {
			b.Notify(Note{Text: describeLostSubscription(q.Queue, q.settings.Subscription)})
			continue
		}
		settings, origin := b.settingsOf(q)
		switch { // if a name is taken, one of the two was deleted
		case q.Queue.ID == 0:
			q.Queue = unnamedQueue(id)
		case taken[q.Queue.String()] && q.Queue.Kind() == message.KindTopic:
			q.Queue.Name = message.TopicName(unnamedQueue(id).Name)
		case taken[q.Queue.String()]:
			q.Queue.Name = unnamedQueue(id).Name
		}
		taken[q.Queue.String()] = true
		state.Create(q.Queue, settings, message.TimeOf(b.Now))
		adopted, err := b.adopt(ctx, state, q)
		if err != nil {
			return err
		}
		b.Notify(Note{Text: describeRebuilt(q.Queue, adopted, origin)})
	}
	if err := state.Save(); err != nil {
		return err
	}
	return b.rewind(b.db, true)
}

// settingsOf returns the settings of a rebuilt queue or topic, and says where they come from.
func (b *builder) settingsOf(q knownQueue) (settings queue.Settings, origin string) {
	settings, origin = b.Defaults, "default settings"
	if settings.FIFO = strings.HasSuffix(q.Queue.ShortName(), ".fifo"); q.settings != nil {
		settings, origin = *q.settings, "the last settings that could be read"
	}
	if q.Queue.Kind() != message.KindTopic {
		return paused(settings), origin
	}
	settings.History = queue.MaxRetention // it has no subscriptions, so only a history keeps its messages
	return settings, origin
}

func describeRebuilt(ref message.QueueRef, adopted int, origin string) string {
	if ref.Kind() != message.KindTopic {
		return fmt.Sprintf("%s is paused, with %d messages and %s.", titleOf(ref), adopted, origin)
	}
	return fmt.Sprintf("%s has no subscriptions and %s, but the longest possible history, which keeps its %d messages. "+
		`Subscribe again with the start "oldest", and then shorten history_seconds.`, titleOf(ref), origin, adopted)
}

func describeLostSubscription(ref message.QueueRef, s queue.Subscription) string {
	what := fmt.Sprintf("subscription %q", ref.Name)
	if ref.Kind() == message.KindForwarder {
		what = fmt.Sprintf("SNS subscription of the queue %q", s.Forward.Queue)
	}
	topic := message.QueueRef{Tenant: ref.Tenant, Name: message.TopicName(s.Topic)}
	return fmt.Sprintf("%s: the %s is lost. Its filter was %s.", titleOf(topic), what, cmp.Or(s.Filter, "empty"))
}

// titleOf names a queue or topic at the start of a sentence.
func titleOf(ref message.QueueRef) string {
	if ref.Kind() == message.KindTopic {
		return "Topic " + ref.Tenant + "/" + ref.ShortName()
	}
	return "Queue " + ref.String()
}

// adopt makes a queue's stored messages live, and lists those that are known to be lost.
func (b *builder) adopt(ctx context.Context, state *broker.Stopped, q knownQueue) (adopted int, err error) {
	lost := new(message.Set)
	if q.Keep != nil {
		q.Keep = q.Keep.Clone()
		q.Keep.RemoveSet(q.history) // they were acknowledged, and must not be delivered
		lost = q.Keep.Clone()
	}
	take := func(block message.Block, err error) error {
		if damage, ok := errors.AsType[*message.DamageError](err); ok {
			b.Notify(Note{Text: fmt.Sprintf("%s: %v. Those messages are lost.", titleOf(q.Queue), damage)})
			return nil
		} else if err != nil {
			return err
		}
		for i := range block.Messages {
			lost.Remove(block.Messages[i].Seq)
		}
		n, err := state.Adopt(unfinished(block, q.View))
		adopted += n
		return errors.Join(err, ctx.Err())
	}
	for _, tier := range []message.Tier{message.Cold, message.Warm} {
		for r, err := range b.ranges.After(index.Range{Queue: q.Queue.ID, Tier: tier}) {
			if err == nil && (r.Queue != q.Queue.ID || r.Tier != tier) {
				break
			}
			if err == nil {
				err = b.read(ctx, r, take)
			}
			if err != nil {
				return 0, err
			}
		}
	}
	if !lost.Empty() {
		b.Notify(Note{Text: "Giving up, as in no tier,", Messages: &check.Messages{Queue: q.Queue, Numbers: lost}})
	}
	return adopted, nil
}

func (b *builder) read(ctx context.Context, r index.Range, take func(message.Block, error) error) error {
	if r.File == "" {
		return take(warm.New(b.db).Get(r.Queue, r.Last))
	}
	for block, err := range b.Archive.Blocks(ctx, mover.SegmentOf(r), r.First) {
		if err := take(block, err); err != nil {
			return err
		}
	}
	return nil
}

// copyKeys copies keys only from a RocksDB whose log is complete, since a gap in the log could hide a revocation.
func (b *builder) copyKeys(context.Context) error {
	if b.store.DB != nil {
		if records, err := index.NewAccess(b.store.DB).Load(); err == nil && len(records) > 0 {
			b.Notify(Note{Text: "Tenants and keys are as RocksDB last had them."})
			return index.NewAccess(b.db).Write(records)
		} else if err != nil && !rocks.IsDamage(err) {
			return err
		}
	}
	b.Notify(Note{Text: "Any stored tenants and keys are lost: create them again."})
	if !b.NeedsCredentials {
		return nil
	}
	return auth.RequireCredentials(index.NewAccess(b.db))
}

// suspendKeys runs whenever RocksDB's state was lost, since the latest revocations may have been lost with it.
func (b *builder) suspendKeys(context.Context) error {
	b.Notify(Note{Text: `Any keys, stored or in the settings, are suspended: review them with "tierq keys list", then run "tierq keys resume".`})
	_, err := auth.Suspend(index.NewAccess(b.db))
	return err
}
