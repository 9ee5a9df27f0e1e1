package native

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/goccy/go-json/jsontext"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/api/sns"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// The kinds of thing that definitions declare, as wire.Change spells them.
const (
	kindQueue        = "queue"
	kindTopic        = "topic"
	kindSubscription = "subscription"
	kindSNS          = "sns_subscription"
)

// subject is a queue, a topic or a subscription, as definitions name it. An SNS subscription has the name of its queue.
type subject struct{ kind, name, topic string }

func subjectOf(q broker.Describer) subject {
	switch ref, sub := q.Ref(), q.Settings().Subscription; {
	case ref.Kind() == message.KindTopic:
		return subject{kindTopic, ref.ShortName(), ""}
	case ref.Kind() == message.KindForwarder:
		return subject{kindSNS, sub.Forward.Queue, sub.Topic}
	case sub.Topic != "":
		return subject{kindSubscription, ref.Name, sub.Topic}
	default:
		return subject{kindQueue, ref.Name, ""}
	}
}

// at is where the subject is, or would be, in the definitions.
func (s subject) at() jsontext.Pointer {
	var within jsontext.Pointer
	if s.topic != "" {
		within = jsontext.Pointer("/topics").AppendToken(s.topic)
	}
	return within.AppendToken(s.kind + "s").AppendToken(s.name)
}

func (s subject) change(action string) wire.Change {
	return wire.Change{Action: action, Kind: s.kind, Name: s.name, Topic: s.topic}
}

func (s subject) auditTarget() string {
	if s.kind == kindSNS {
		return s.topic + " " + s.name
	}
	return s.name
}

func (s subject) put(ctx context.Context, catalog sns.Broker, tenant string, edit broker.Edit) (broker.Handle, bool, error) {
	switch s.kind {
	case kindTopic:
		return catalog.PutTopic(ctx, tenant, s.name, edit)
	case kindSNS:
		return catalog.PutForwarder(ctx, tenant, s.topic, sns.ForwarderName(s.topic, s.name), edit)
	default:
		return catalog.PutQueue(ctx, tenant, s.name, edit)
	}
}

func (s subject) find(catalog sns.Broker, tenant string) (broker.Handle, error) {
	switch s.kind {
	case kindTopic:
		return catalog.Topic(tenant, s.name)
	case kindSNS:
		return catalog.Forwarder(tenant, s.topic, sns.ForwarderName(s.topic, s.name))
	default:
		return catalog.Queue(tenant, s.name)
	}
}

// checkReachable refuses a subject that requires TLS, if this request lacks it. Lists have those too.
func (c *call) checkReachable(s subject) error {
	if _, err := s.find(c.Broker, c.caller.Tenant); fault.CodeOf(err) == exchange.TLSRequired {
		return err
	}
	return nil
}

// A step puts or deletes one subject.
type step struct {
	subject
	// edit makes the edit for a draft or for the server. With reset, what the definition leaves out goes back to its default.
	edit   func(catalog sns.Broker, reset bool) broker.Edit
	doomed broker.Handle // set, in place of edit, for a deletion
}

// The stages of applying. Whatever a step names is made in an earlier stage.
const (
	stageTargets = iota // topics, and the new queues that take dead letters
	stageQueues
	stageSNS
	stageDeletions
	stageTopicDeletions
	stageCount
)

// stepsFor orders the steps that some definitions call for.
func (p *planner) stepsFor(given *wire.Definitions) (stages [stageCount][]step) {
	targets := map[string]bool{}
	add := func(stage int, of subject, d wire.QueueDefinition) {
		if target := d.DeadLetter.Value; target != nil {
			targets[target.Queue] = true
		}
		stages[stage] = append(stages[stage], p.settingsStep(of, d))
	}
	for _, name := range slices.Sorted(maps.Keys(given.Queues)) {
		add(stageQueues, subject{kindQueue, name, ""}, given.Queues[name])
	}
	for _, topic := range slices.Sorted(maps.Keys(given.Topics)) {
		d := given.Topics[topic]
		add(stageTargets, subject{kindTopic, topic, ""}, d.QueueDefinition)
		for _, name := range slices.Sorted(maps.Keys(d.Subscriptions)) {
			add(stageQueues, subject{kindSubscription, name, topic}, wire.QueueDefinition{Settings: d.Subscriptions[name]})
		}
		for _, name := range slices.Sorted(maps.Keys(d.SNSSubscriptions)) {
			stages[stageSNS] = append(stages[stageSNS], p.snsStep(subject{kindSNS, name, topic}, d.SNSSubscriptions[name]))
		}
	}
	// A new target is first made without a dead letter of its own, so chains and cycles need no sorting.
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		if d, declared := given.Queues[name]; declared && p.find(p.Broker, name) == nil {
			d.DeadLetter = wire.Removable[wire.DeadLetter]{}
			add(stageTargets, subject{kindQueue, name, ""}, d)
		}
	}
	return stages
}

// find returns the settings of a queue, or nil if there is none that the caller can see.
func (p *planner) find(catalog broker.Catalog, name string) *queue.Settings {
	if q, err := catalog.Queue(p.caller.Tenant, name); err == nil && p.caller.CanSee(name) {
		return new(q.Settings())
	}
	return nil
}

// settingsStep puts a queue, a topic or a native subscription.
func (p *planner) settingsStep(of subject, d wire.QueueDefinition) step {
	return step{subject: of, edit: func(catalog sns.Broker, reset bool) broker.Edit {
		request, bindErr := d.Settings, error(nil)
		if of.kind == kindSubscription {
			topic, err := catalog.Topic(p.caller.Tenant, of.topic)
			if bindErr = err; err == nil {
				bindErr = bindToTopic(&request, topic)
			}
		}
		return func(s *queue.Settings, isNew bool) error {
			if of.kind == kindQueue && s.Subscription.Topic != "" {
				return invalid("it is a subscription of the topic %q: declare it there", s.Subscription.Topic)
			}
			if bindErr != nil {
				return bindErr
			}
			filled := request
			if reset && !isNew {
				fillIn(&filled, new(showAs(of.kind, p.defaultsFor(s))))
			}
			if err := p.editSettings(of, s, &filled); err != nil {
				return err
			}
			return editSchedules(s, d.Schedules, reset)
		}
	}}
}

func (p *planner) editSettings(of subject, s *queue.Settings, request *wire.Settings) error {
	if of.kind == kindTopic {
		return editTopic(s, request)
	}
	return p.editQueue(s, request, of.kind == kindSubscription)
}

// defaultsFor is what a reset makes of some settings. It keeps those that cannot change, and an operator's pauses.
func (p *planner) defaultsFor(s *queue.Settings) queue.Settings {
	fresh := p.defaults
	fresh.FIFO, fresh.Partitions, fresh.Paused, fresh.PausedGroups = s.FIFO, s.Partitions, s.Paused, s.PausedGroups
	fresh.Subscription = queue.Subscription{Topic: s.Subscription.Topic, Start: s.Subscription.Start}
	fresh.DedupPerGroup = broker.DividesGroups(fresh)
	return fresh
}

func editSchedules(s *queue.Settings, declared map[string]wire.ScheduleDefinition, reset bool) error {
	if reset {
		s.Schedules = slices.DeleteFunc(s.Schedules, func(old queue.Schedule) bool {
			_, kept := declared[old.Name]
			return !kept
		})
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		d := declared[name]
		schedule, err := readSchedule(name, &d.Schedule)
		if err != nil {
			return invalid("schedule %.100q: %v", name, err)
		}
		schedule.Paused = cmp.Or(s.Schedule(name), &schedule).Paused
		set(&schedule.Paused, d.Paused)
		s.PutSchedule(schedule)
	}
	return nil
}

func (p *planner) snsStep(of subject, declared wire.SNSSubscription) step {
	return step{subject: of, edit: func(catalog sns.Broker, reset bool) broker.Edit {
		d := declared
		if reset {
			fillIn(&d, new(showSNS(defaultForwarder)))
		}
		edit := sns.Declare(amazon.Call{Exchange: p.Exchange, Config: &p.Amazon, Caller: p.caller}, catalog, of.topic, of.name, d)
		return func(s *queue.Settings, isNew bool) error {
			if err := p.caller.Allow(auth.Admin, s.Subscription.Forward.DeadLetters); err != nil {
				return invalid("its dead-letter queue is outside this key's prefix")
			}
			return cmp.Or(edit(s, isNew), applySubscription(&s.Subscription, &wire.Settings{Filter: d.Filter, FilterScope: d.FilterScope}))
		}
	}}
}
