package native

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tierq/tierq/api/sns"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/queue"
)

// defaultForwarder stands for an SNS subscription with no attributes, which has an envelope.
var defaultForwarder = queue.Subscription{Forward: queue.Forward{Envelope: queue.Envelope{TopicARN: "any"}}}

func getDefinitions(c *call, _ *wire.Empty) error {
	const usualSize = 256
	all, defaults := c.declarable(), c.Broker.Draft(c.caller.Tenant).Defaults()
	shown := wire.Definitions{Queues: map[string]wire.QueueDefinition{}, Topics: map[string]wire.TopicDefinition{}}
	for _, q := range all {
		s, settings := subjectOf(q), q.Settings()
		if err := c.checkReachable(s); err != nil { // its schedules have messages
			return err
		}
		// A value is left out only if it is the default both here and on a server that has no settings.
		d, topic := c.define(s.kind, settings, defaults, queue.DefaultSettings()), shown.Topics[s.topic]
		switch s.kind {
		case kindQueue:
			shown.Queues[s.name] = d.QueueDefinition
		case kindTopic:
			shown.Topics[s.name] = wire.TopicDefinition{QueueDefinition: d.QueueDefinition}
		case kindSubscription:
			topic.Subscriptions = with(topic.Subscriptions, s.name, d.Settings)
			shown.Topics[s.topic] = topic
		case kindSNS:
			topic.SNSSubscriptions = with(topic.SNSSubscriptions, s.name, *d.sns)
			shown.Topics[s.topic] = topic
		}
		if lost := undeclarable(s.kind, settings, &d.Settings); len(lost) > 0 {
			shown.Omitted = append(shown.Omitted, fmt.Sprintf("%s also has %s, which only SQS or SNS can set", s.at(), strings.Join(lost, ", ")))
		}
	}
	return c.replyLarge(&shown, usualSize*len(all))
}

func with[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}

// declarable lists all that the caller could declare, each topic before its subscriptions. A key with a prefix needs every name
// that a subscription has to be within it.
func (c *call) declarable() []broker.Handle {
	tenant, prefix := c.caller.Tenant, c.caller.Prefix
	all := slices.DeleteFunc(c.Broker.Queues(tenant, prefix, "", math.MaxInt), func(q broker.Handle) bool {
		return q.Settings().Subscription.Topic != ""
	})
	for _, topic := range c.Broker.Topics(tenant, prefix, "", math.MaxInt) {
		all = append(append(all, topic), slices.DeleteFunc(c.subscriptions(topic.Ref().ShortName()), func(s broker.Handle) bool {
			return !c.caller.CanSee(cmp.Or(s.Settings().Subscription.Forward.DeadLetters, prefix))
		})...)
	}
	return all
}

// undeclarable names the attributes of SQS and SNS that a queue has, and that one made from its definition would lack.
func undeclarable(kind string, s queue.Settings, defined *wire.Settings) (names []string) {
	var rebuilt queue.Settings
	if len(s.Extra) > 0 {
		_ = applySettings(&rebuilt, defined) // whatever it fails to set is reported
	}
	for _, key := range slices.Sorted(maps.Keys(s.Extra)) {
		_, name, _ := strings.Cut(key, ".")
		if _, kept := rebuilt.Extra[key]; !kept && (kind != kindSNS || !sns.IsDeclared(name)) {
			names = append(names, name)
		}
	}
	return names
}

// A definition declares a subject of any kind.
type definition struct {
	wire.QueueDefinition
	sns *wire.SNSSubscription // set, in place of the rest, for an SNS subscription
}

// value is what a file would hold.
func (d definition) value() any {
	if d.sns != nil {
		return d.sns
	}
	return d.QueueDefinition
}

// define shows settings as a definition. If there are defaults, it leaves out each value that all of them share with it.
func (c *call) define(kind string, s queue.Settings, defaults ...queue.Settings) (d definition) {
	if kind == kindSNS {
		if d.sns = new(showSNS(s.Subscription)); len(defaults) > 0 {
			leaveOut(d.sns, showSNS(defaultForwarder))
		}
		return d
	}
	d.Settings = showAs(kind, s)
	leaveOut(&d.Settings, convert(defaults, func(fresh queue.Settings) wire.Settings {
		fresh.Subscription.Topic = s.Subscription.Topic
		return showAs(kind, fresh)
	})...)
	for _, schedule := range s.Schedules {
		shown := wire.ScheduleDefinition{Schedule: c.showSchedule(broker.ScheduleInfo{Schedule: schedule}), Paused: &schedule.Paused}
		if shown.Name = ""; len(defaults) > 0 {
			leaveOut(&shown, wire.ScheduleDefinition{Schedule: wire.Schedule{TimeZone: "UTC", Missed: missedNames[queue.SendLatest]}, Paused: new(false)})
		}
		d.Schedules = with(d.Schedules, schedule.Name, shown)
	}
	return d
}

// difference lists the values that a change of settings alters, as definitions spell them.
func (c *call) difference(kind string, before, after *queue.Settings) []wire.SettingChange {
	if before.Equal(*after) {
		return nil
	}
	return differences(c.define(kind, *before).value(), c.define(kind, *after).value())
}

func showAs(kind string, s queue.Settings) wire.Settings {
	if kind == kindTopic {
		return showStorageSettings(s)
	}
	return showSettings(s)
}

func showSNS(s queue.Subscription) wire.SNSSubscription {
	shown := sns.Declaration(s.Forward)
	shown.Filter, shown.FilterScope = showFilter(s)
	return shown
}
