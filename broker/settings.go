package broker

import (
	"cmp"
	"crypto/rand"
	"strings"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

const fifoSuffix = ".fifo"

// Edit changes a copy of a queue's settings: the defaults, if the queue is new.
type Edit = func(s *queue.Settings, isNew bool) error

// Siblings finds the settings of a tenant's queues by name. It gives nil if there is no such queue.
type Siblings func(name string) *queue.Settings

// NewSettings makes and checks the settings of a new queue. An error of edit is returned as it is.
func (siblings Siblings) NewSettings(name string, defaults queue.Settings, edit Edit) (queue.Settings, error) {
	s := defaults.Clone()
	kind, shortName := message.SplitName(name)
	if kind == message.KindForwarder { // a default retention would drop what it has yet to deliver
		s = queue.DefaultSettings()
		s.Subscription.Topic, s.Tiers, s.Quota = topicOfForwarder(name), defaults.Tiers, defaults.Quota
	}
	s.FIFO, s.Topic = strings.HasSuffix(shortName, fifoSuffix), kind == message.KindTopic
	if err := edit(&s, true); err != nil {
		return s, err
	}
	if err := checkEncryption(defaults, s); err != nil {
		return s, err
	}
	if s.Encrypted {
		s.HashKey = rand.Text()
	}
	if err := siblings.inherit(&s); err != nil {
		return s, err
	}
	s.DedupPerGroup = s.DedupPerGroup || DividesGroups(s)
	before := queue.Settings{FIFO: s.FIFO, Partitions: s.Partitions, Subscription: s.Subscription, Tiers: defaults.Tiers, Quota: defaults.Quota}
	return s, siblings.check(name, before, s)
}

// inherit gives a new subscription the settings that its topic decides.
func (siblings Siblings) inherit(s *queue.Settings) error {
	if s.Subscription.Topic == "" {
		return nil
	}
	name := message.TopicName(s.Subscription.Topic)
	switch topic := siblings(name); {
	case topic == nil || s.Topic:
		return fault.NoSuchQueue(name)
	case s.FIFO && !topic.FIFO:
		return fault.New(fault.Invalid, "a FIFO subscription needs a FIFO topic, and %q is a standard one", s.Subscription.Topic)
	case s.Partitions != 0 && s.PartitionCount() != topic.PartitionCount():
		return fault.New(fault.Invalid, "a subscription has the partitions of its topic")
	default:
		s.FIFO, s.Partitions, s.HashKey, s.Encrypted = topic.FIFO, topic.Partitions, topic.HashKey, false
		return nil
	}
}

// checkSubscription refuses changes to what a subscription shares with its topic.
func checkSubscription(name string, before, s queue.Settings) error {
	was, now := before.Subscription, s.Subscription
	switch {
	case was.Topic == "" && now.Topic != "":
		return fault.New(fault.Conflict, "queue %q exists, and is not a subscription", name)
	case was.Topic != now.Topic:
		return fault.New(fault.Conflict, "queue %q is a subscription of the topic %q", name, was.Topic)
	case now.Topic == "":
		return nil
	case was.Start != now.Start && was.Forward.RewoundAt == now.Forward.RewoundAt:
		return fault.New(fault.Conflict, "start cannot change once subscription %q exists: replay the topic's history into it instead", name)
	case s.Tiers != before.Tiers || s.Quota.Bytes != before.Quota.Bytes || s.Encrypted:
		return fault.New(fault.Invalid, "a subscription stores no messages of its own: set tiers, quota.bytes and encrypted on the topic %q", now.Topic)
	}
	return nil
}

// ChangedSettings is NewSettings for a queue that exists.
func (siblings Siblings) ChangedSettings(name string, defaults, before queue.Settings, edit func(*queue.Settings) error) (queue.Settings, error) {
	s := before.Clone()
	if err := edit(&s); err != nil {
		return s, err
	}
	if before.Encrypted {
		if err := checkEncryption(defaults, s); err != nil {
			return s, err
		}
	}
	return s, siblings.check(name, before, s)
}

// checkEncryption refuses to leave a queue or a topic unencrypted on a server that encrypts them all.
func checkEncryption(defaults, s queue.Settings) error {
	if defaults.Encrypted && !s.Encrypted && s.Subscription.Topic == "" {
		return fault.New(fault.Invalid, "encryption cannot be turned off, since the server's setting encrypt asks for it everywhere")
	}
	return nil
}

func (siblings Siblings) check(name string, before, s queue.Settings) error {
	kind, name := message.SplitName(name)
	if err := cmp.Or(fault.Check(s.Validate(), mover.ValidatePolicy(s.Tiers)), checkSubscription(name, before, s), checkSchedules(&before, &s)); err != nil {
		return err
	}
	switch {
	case s.FIFO != before.FIFO:
		return fault.New(fault.Conflict, "fifo cannot change once %s %q exists", kind, name)
	case s.PartitionCount() != before.PartitionCount():
		return fault.New(fault.Conflict, "partitions cannot change once %s %q exists", kind, name)
	case DividesGroups(s) && !s.DedupPerGroup:
		return fault.New(fault.Invalid, "%s %q has its groups in several partitions, so dedup_per_group must stay true", kind, name)
	case !s.FIFO && strings.HasSuffix(name, fifoSuffix):
		return fault.New(fault.Invalid, "a %s whose name ends in %s must have fifo set", kind, fifoSuffix)
	case s.DeadLetter == queue.DeadLetter{} || s.DeadLetter == before.DeadLetter:
		return nil
	}
	target := s.DeadLetter.Queue
	if settings := siblings(target); settings != nil && target != before.DeadLetter.Queue && !AdmitsDeadLetters(settings, name) {
		return fault.New(fault.Invalid, "dead_letter.queue: the RedriveAllowPolicy of %q does not let this queue use it for dead letters", target)
	}
	if settings := siblings(target); settings != nil && settings.Subscription.Topic != "" {
		return fault.New(fault.Invalid, "dead_letter.queue: %q is a subscription, which gets messages only from its topic", target)
	}
	return siblings.checkPartner("dead_letter.queue", name, target, s.FIFO)
}

// DividesGroups reports whether a queue has its groups in several partitions, and so must deduplicate within each group.
func DividesGroups(s queue.Settings) bool { return s.FIFO && s.PartitionCount() > 1 }

// checkPartner says why the queue called other cannot take the messages of the one called own.
func (siblings Siblings) checkPartner(role, own, other string, fifo bool) error {
	switch settings := siblings(other); {
	case other == own:
		return fault.New(fault.Invalid, "%s must be another queue", role)
	case settings == nil || message.KindOf(other) != message.KindQueue:
		return fault.New(fault.Invalid, "%s: %v; create it first", role, fault.NoSuchQueue(other))
	case settings.FIFO != fifo:
		return fault.New(fault.Invalid, "%s must be FIFO if this queue is, and standard if it is not", role)
	}
	return nil
}

func (b *Broker) siblings(tenant string) Siblings {
	return func(name string) *queue.Settings { return b.router.Settings(tenant, name) }
}

// partner returns where to append messages that move to the named queue. An error calls that queue by its role.
func (q *Queue) partner(role, name string) (*Queue, error) {
	if err := q.b.siblings(q.ref.Tenant).checkPartner(role, q.ref.Name, name, q.settings.Load().FIFO); err != nil {
		return nil, err
	}
	if other := q.b.router.Destination(q.ref.Tenant, name); other != nil {
		return other, nil
	}
	return nil, fault.NoSuchQueue(name)
}
