package broker

import (
	"context"
	"regexp"
	"strings"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/message"
)

const maxNameLength, maxTopicNameLength = 80, 256

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)

// CheckName says what is wrong with the name of a queue or tenant, if anything.
func CheckName(what, name string) error { return checkName(what, name, maxNameLength) }

// CheckTopicName says what is wrong with the name of a topic, if anything.
func CheckTopicName(name string) error { return checkName("topic", name, maxTopicNameLength) }

func checkName(what, name string, maxLength int) error {
	if len(name) > maxLength || !namePattern.MatchString(name) {
		return fault.New(fault.Invalid, "%s name %.100q must be 1 to %d letters, digits, hyphens and underscores, with dots only between them",
			what, name, maxLength)
	}
	return nil
}

// Directory has the queues, topics and forwarders of a server under their stored names (see message.Kind), which it does not check.
type Directory interface {
	Find(tenant, name string) (Handle, error)
	// List returns, by name, at most limit of those of one kind that start with prefix and come after after.
	List(tenant string, kind message.Kind, prefix, after string, limit int) []Handle
	// Put creates one or changes it. edit starts from the defaults or the current settings. It may be called twice, and its error
	// is returned as it is. An edit that names a topic in the settings of a new queue makes it a subscription.
	Put(ctx context.Context, tenant, name string, edit Edit) (q Handle, created bool, err error)
	// Subscriptions returns a topic's subscriptions and forwarders, by name. The topic is named as users know it.
	Subscriptions(tenant, topic string) []Handle
}

// Names implements Catalog and TopicCatalog. It checks the names that users give, so that none can reach another kind.
type Names struct{ Directory Directory }

// Queue finds a queue, which may be a subscription.
func (n Names) Queue(tenant, name string) (Handle, error) {
	q, err := n.Directory.Find(tenant, name)
	if err != nil || message.KindOf(name) != message.KindQueue {
		if invalid := CheckName("queue", name); invalid != nil {
			return nil, invalid
		}
	}
	return q, err
}

// Queues lists some of a tenant's queues.
func (n Names) Queues(tenant, prefix, after string, limit int) []Handle {
	return n.Directory.List(tenant, message.KindQueue, prefix, after, limit)
}

// PutQueue creates a queue or a subscription, or changes it.
func (n Names) PutQueue(ctx context.Context, tenant, name string, edit Edit) (Handle, bool, error) {
	if err := CheckName("queue", name); err != nil {
		return nil, false, err
	}
	return n.Directory.Put(ctx, tenant, name, edit)
}

// Topic finds a topic.
func (n Names) Topic(tenant, name string) (Handle, error) {
	if err := CheckTopicName(name); err != nil {
		return nil, err
	}
	return n.Directory.Find(tenant, message.TopicName(name))
}

// Topics lists some of a tenant's topics.
func (n Names) Topics(tenant, prefix, after string, limit int) []Handle {
	if message.KindOf(prefix) != message.KindQueue { // it would match the mark of a stored name
		return nil
	}
	if after != "" {
		after = message.TopicName(after)
	}
	return n.Directory.List(tenant, message.KindTopic, prefix, after, limit)
}

// PutTopic creates a topic or changes it.
func (n Names) PutTopic(ctx context.Context, tenant, name string, edit Edit) (Handle, bool, error) {
	if err := CheckTopicName(name); err != nil {
		return nil, false, err
	}
	return n.Directory.Put(ctx, tenant, message.TopicName(name), edit)
}

// Subscriptions lists a topic's subscriptions and forwarders.
func (n Names) Subscriptions(tenant, topic string) []Handle {
	return n.Directory.Subscriptions(tenant, topic)
}

// Forwarder finds one of a topic's forwarders.
func (n Names) Forwarder(tenant, topic, name string) (Handle, error) {
	stored, err := forwarderName(topic, name)
	if err != nil {
		return nil, err
	}
	return n.Directory.Find(tenant, stored)
}

// PutForwarder creates a forwarder or changes it. edit sets Subscription.Forward.
func (n Names) PutForwarder(ctx context.Context, tenant, topic, name string, edit Edit) (Handle, bool, error) {
	stored, err := forwarderName(topic, name)
	if err != nil {
		return nil, false, err
	}
	return n.Directory.Put(ctx, tenant, stored, edit)
}

func forwarderName(topic, name string) (string, error) {
	stored := message.ForwarderName(topic, name)
	if err := CheckTopicName(topic); err != nil {
		return "", err
	}
	if message.KindOf(stored) != message.KindForwarder {
		return "", fault.New(fault.Invalid, "the subscription name %q is reserved", name)
	}
	return stored, CheckName("subscription", name)
}

// topicOfForwarder undoes message.ForwarderName.
func topicOfForwarder(stored string) string {
	_, name := message.SplitName(stored)
	return strings.TrimSuffix(stored, message.ForwarderName("", name))
}
