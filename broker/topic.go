package broker

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/queue/filter"
)

// A topic and each of its subscriptions is a Queue with a lock of its own. queue/topic.go has the rules.

// idlePullDelay is how long after a publish the subscriptions that nobody is calling pull its messages, so that their timers
// run and their metrics are current.
const idlePullDelay = 500 * time.Millisecond

// topic is the part of a Queue that only a topic has.
type topic struct {
	// subscribers is replaced, never changed, and only while the topic is locked. It is in the order of names.
	subscribers atomic.Pointer[[]subscriber]
	idlePullAt  message.Time // guarded by the topic's lock; zero if no pull is due
}

type subscriber struct {
	*Queue
	policy *filter.Policy // nil: every message
	// A subscription whose filter is only "{}" has no policy, but its inbox takes only the messages that are listed for it.
	filtered bool
}

// subscribers returns nil unless the queue is a topic.
func (q *Queue) subscribers() []subscriber {
	if q.topic == nil {
		return nil
	}
	return *cmp.Or(q.topic.subscribers.Load(), new([]subscriber))
}

// Subscriptions lists a topic's subscriptions and forwarders, by name.
func (q *Queue) Subscriptions() (subscriptions []*Queue) {
	for _, s := range q.subscribers() {
		subscriptions = append(subscriptions, s.Queue)
	}
	return subscriptions
}

// setSubscriber adds a subscription to its locked topic's list, brings its entry up to date, or removes it if it is deleted.
func (q *Queue) setSubscriber(s *Queue) {
	list := slices.Clone(q.subscribers())
	i, found := slices.BinarySearchFunc(list, s.ref.Name, func(s subscriber, name string) int { return cmp.Compare(s.ref.Name, name) })
	if found {
		list = slices.Delete(list, i, i+1)
	}
	if !s.deleted {
		settings := s.state.Settings().Subscription
		policy, _ := settings.Policy() // the settings have been validated
		list = slices.Insert(list, i, subscriber{s, policy, settings.Filter != ""})
	}
	q.topic.subscribers.Store(&list)
}

// A routing is the result of running a topic's filters over a batch.
type routing struct {
	subscribers *[]subscriber // whose filters they were
	takers      []*Queue      // the subscriptions that get any of the batch
	matches     []queue.Match
}

// route runs the filters. That is the costly part of a publish, so it is done before the topic is locked.
func (q *Queue) route(messages []message.Message) routing {
	r := routing{subscribers: q.topic.subscribers.Load()}
	var filtered []subscriber
	for _, s := range *cmp.Or(r.subscribers, new([]subscriber)) {
		if s.filtered {
			filtered = append(filtered, s)
		} else {
			r.takers = append(r.takers, s.Queue)
		}
	}
	if len(filtered) == 0 {
		return r
	}
	var in filter.Input
	matches := make([]queue.Match, len(filtered))
	for i := range messages {
		in.Reset(&messages[i])
		for f, s := range filtered {
			if s.policy == nil || s.policy.Matches(&in) {
				matches[f].Add(i)
			}
		}
	}
	for f, match := range matches {
		if match.Subscription = filtered[f].ref.ID; match.Mask != nil {
			r.takers, r.matches = append(r.takers, filtered[f].Queue), append(r.matches, match)
		}
	}
	return r
}

// publish is the part of Send that changes a locked topic.
func (q *Queue) publish(now message.Time, messages []message.Message, key string, r *routing) (seqs []message.Seq, fresh []message.Message, err error) {
	if r.subscribers != q.topic.subscribers.Load() {
		*r = q.route(messages)
	}
	if seqs, fresh, err = q.state.Publish(now, messages, key, r.matches); len(fresh) > 0 {
		q.announce(now, r.takers...)
	}
	return seqs, fresh, err
}

// announce tells subscriptions of a locked topic that it has something for them to pull.
func (q *Queue) announce(now message.Time, subscriptions ...*Queue) {
	for _, s := range subscriptions {
		s.sub.behind.Store(true)
	}
	if len(subscriptions) > 0 && q.topic.idlePullAt == 0 {
		q.topic.idlePullAt = now.Add(idlePullDelay)
	}
}

// wakeTakers wakes a long poll of each subscription that has one. The topic must not be locked.
func (r *routing) wakeTakers() {
	for _, s := range r.takers {
		if s.sub.polled.Load() {
			s.wake()
		}
	}
}

// wantedSoon reports whether any subscription is about to read messages that start at a sequence number.
func (r *routing) wantedSoon(now message.Time, first message.Seq) bool {
	return slices.ContainsFunc(r.takers, func(s *Queue) bool { return s.sub.approaches(now, first) })
}

// pullIdle has a topic's subscriptions pull what they have not, once that is due.
func (q *Queue) pullIdle() {
	due := false
	q.undo(func() {
		if due = q.topic.idlePullAt != 0 && q.topic.idlePullAt <= q.b.clock.now(); due {
			q.topic.idlePullAt = 0
		}
	})
	for _, s := range q.subscribers() {
		if due && s.sub.behind.Load() {
			s.undo(func() { s.b.expiry.move(s.Queue, atOnce) })
			await.Signal(q.b.expiry.wake)
		}
	}
}

// retireFinished brings a topic up to date with its subscriptions, so that what it lists and counts is exact.
func (q *Queue) retireFinished() {
	progress := map[message.QueueID]*queue.Progress{}
	for _, s := range q.subscribers() {
		access{s.Queue}.Peek(func(state *queue.Queue) { progress[s.ref.ID] = state.Progress() })
	}
	q.undo(func() {
		q.state.Retire(progress)
		q.pending = q.b.journal.Newest() // nobody may see the result before the subscriptions' acks are durable
	})
}

// reclaim lets a locked topic go of what its subscriptions did not need at their latest snapshots. Only a checkpoint may call it.
func (q *Queue) reclaim() {
	if q.topic == nil || q.deleted {
		return
	}
	progress := map[message.QueueID]*queue.Progress{}
	for _, s := range q.subscribers() {
		progress[s.ref.ID] = s.sub.saved
	}
	q.state.Reclaim(progress)
}

// topicFor returns the topic that the settings of a new queue name, or nil if they name none.
// The caller holds catalog.creating, which keeps the topic from being deleted.
func (b *Broker) topicFor(tenant string, settings *queue.Settings) (*Queue, error) {
	if settings.Subscription.Topic == "" {
		return nil, nil
	}
	name := message.TopicName(settings.Subscription.Topic)
	topic := b.catalog.find(tenant, name)
	if topic == nil {
		return nil, fault.NoSuchQueue(name)
	}
	if settings.Subscription.Start != queue.StartNow {
		topic.retireFinished()
	}
	return topic, nil
}

// CheckSubscriptions refuses another subscription to a topic that already has so many.
func CheckSubscriptions(has int) error {
	if has >= queue.MaxSubscriptions {
		return overQuota(time.Minute, "the topic has 10,000 subscriptions, which is the limit")
	}
	return nil
}

// deleteTopic deletes a topic with all its subscriptions, in one commit.
func (q *Queue) deleteTopic(ctx context.Context, force bool) error {
	if err := q.b.Ready(); err != nil {
		return err
	}
	q.b.catalog.creating.Lock() // so that it gains no subscription meanwhile
	all := append(q.Subscriptions(), q)
	done, err := q.b.changeTogether(all, func(now message.Time, ch *journal.Change) error {
		if q.deleted {
			return q.gone()
		}
		all = slices.DeleteFunc(all, func(q *Queue) bool { return q.deleted })
		for _, q := range all {
			if err := q.checkDeletable(force); err != nil {
				return err
			}
		}
		for _, q := range all {
			q.markDeleted(now, ch)
		}
		q.topic.subscribers.Store(nil)
		return nil
	})
	q.b.catalog.creating.Unlock()
	return cmp.Or(q.b.journal.Wait(ctx, done), err)
}
