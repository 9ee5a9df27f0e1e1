package directory

import (
	"fmt"
	"strings"

	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// A topic and its subscriptions are entries of the catalog like any queue, with two more invariants:
//
//   - A subscription's key is below its topic's name, so one operation deletes all of them with the topic, however many they are.
//   - A change to a subscription also writes its topic's record again. So whoever has acted on a topic's current record knows,
//     without looking at the subscriptions, that none has changed.

func (q *Queue) isTopic() bool { return message.KindOf(q.Name) == message.KindTopic }

// IsSubscription is true also of a forwarder.
func (q *Queue) IsSubscription() bool { return q.Settings.Subscription.Topic != "" }

// LogName is the stored name of the queue that stores this one's messages: its own, or its topic's.
func (q *Queue) LogName() string {
	if q.IsSubscription() {
		return message.TopicName(q.Settings.Subscription.Topic)
	}
	return q.Name
}

func (q *Queue) key() string {
	if q.IsSubscription() {
		return subscriptionKey + subscriptionsOf(q.Tenant, q.LogName()) + q.Name
	}
	return queueKey + nameKey(q.Tenant, q.Name)
}

// subscriptionsOf is what the keys of a topic's subscriptions start with, after subscriptionKey.
func subscriptionsOf(tenant, topic string) string { return nameKey(tenant, topic) + "/" }

func (s *state) putSubscription(key string, e entry) error {
	tenant, _, _ := strings.Cut(key, "/")
	q, err := s.putQueue(nameKey(tenant, key[strings.LastIndexByte(key, '/')+1:]), e)
	if q != nil {
		s.subscriptions.Set(queueEntry{key, q})
	} else if err == nil {
		s.subscriptions.Delete(queueEntry{key: key})
	}
	return err
}

// Subscriptions lists, by name, the subscriptions and forwarders of the topic with that stored name.
func (v *View) Subscriptions(tenant, topic string) (subscriptions []*Queue) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	prefix := subscriptionsOf(tenant, topic)
	v.subscriptions.Ascend(queueEntry{key: prefix}, func(n queueEntry) bool {
		if !strings.HasPrefix(n.key, prefix) {
			return false
		}
		subscriptions = append(subscriptions, n.queue)
		return true
	})
	return subscriptions
}

// noteTopic records that the Change writes or deletes a topic, or one of its subscriptions.
func (c *Change) noteTopic(q *Queue) {
	if !q.isTopic() && !q.IsSubscription() {
		return
	}
	if c.topics == nil {
		c.topics = map[message.QueueRef]bool{}
	}
	topic := message.QueueRef{Tenant: q.Tenant, Name: q.LogName()}
	c.topics[topic] = c.topics[topic] || q.isTopic()
}

// completeTopics adds to a planned Change what keeps the invariants of topics.
func (d *Directory) completeTopics(c *Change) error {
	for ref, written := range c.topics {
		if topic := d.Queue(ref.Tenant, ref.Name); !written && topic == nil {
			return fmt.Errorf("the topic %s/%s has been deleted", ref.Tenant, ref.ShortName())
		} else if !written {
			c.put(topic.key(), stored.Encode(topic))
		}
	}
	return nil
}
