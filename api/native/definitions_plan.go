package native

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/queue"
)

// A planner tries definitions on a draft, and keeps the steps that change something.
type planner struct {
	*call
	options  ApplyOptions
	defaults queue.Settings
	draft    broker.Service // as far as this request may reach it

	outcomes map[subject]*outcome
	failed   map[string]bool // the names of the refused queues
	mistakes []string
	code     fault.Code // of the first mistake

	stages           [stageCount][]step
	changes, skipped []wire.Change
}

// outcome is what the steps do to a subject.
type outcome struct {
	before  *queue.Settings // nil if it is new
	after   queue.Settings
	refused bool
	isEmpty bool // it has no messages that a shorter retention or history could drop; found out only if that matters
}

func newPlanner(c *call, options ApplyOptions) *planner {
	draft := c.Broker.Draft(c.caller.Tenant)
	return &planner{
		call: c, options: options, defaults: draft.Defaults(), draft: c.Reachable(draft.Over(c.Server.Broker)),
		outcomes: map[subject]*outcome{}, failed: map[string]bool{}, changes: []wire.Change{}, skipped: []wire.Change{},
	}
}

func (p *planner) plan(given *wire.Definitions) error {
	var last []step // each subject's last step, which has its whole definition
	for stage, steps := range p.stepsFor(given) {
		for _, s := range steps {
			if p.try(s) {
				p.stages[stage] = append(p.stages[stage], s)
			}
			if stage != stageTargets || s.kind == kindTopic {
				last = append(last, s)
			}
		}
	}
	doomed := p.planDeletions()
	for _, s := range last {
		if o := p.outcomes[s.subject]; !o.refused {
			p.report(s, o)
			p.checkTargets(s.subject, o, doomed)
		}
	}
	// Deletions were found first, and come last.
	slices.SortStableFunc(p.changes, func(a, b wire.Change) int { return cmp.Compare(actionOrder[a.Action], actionOrder[b.Action]) })
	return p.refusal()
}

var actionOrder = map[string]int{"create": 0, "update": 1, "delete": 2}

// try runs a step on the draft, and reports whether it changes anything.
func (p *planner) try(s step) bool {
	o, seen := p.outcomes[s.subject]
	if !seen {
		o = new(outcome)
		p.outcomes[s.subject] = o
	}
	if topic := p.outcomes[subject{kindTopic, s.topic, ""}]; o.refused || topic != nil && topic.refused {
		o.refused, p.failed[s.name] = true, true
		return false
	}
	var before *queue.Settings
	o.isEmpty = p.shortensEmpty(s)
	edit := p.guarded(s, p.draft)
	err := cmp.Or(p.caller.Allow(auth.Admin, s.name), p.checkDeclaredOnce(s.subject))
	var q broker.Handle
	if err == nil {
		q, _, err = s.put(p.Context(), p.draft, p.caller.Tenant, func(settings *queue.Settings, isNew bool) error {
			if !isNew {
				before = new(settings.Clone())
			}
			err := edit(settings, isNew)
			// A dead-letter queue that was refused is one mistake, and not one more for each queue that names it.
			if p.failed[settings.DeadLetter.Queue] {
				settings.DeadLetter = queue.DeadLetter{}
			}
			return err
		})
	}
	if err != nil {
		p.refuse(s.subject, err)
		o.refused, p.failed[s.name] = true, p.failed[s.name] || s.kind == kindQueue
		return false
	}
	if o.after = q.Settings(); !seen {
		o.before = before
	}
	return before == nil || len(p.difference(s.kind, before, &o.after)) > 0
}

// checkDeclaredOnce refuses a subscription whose name another subscription or a queue has, since they share their names.
func (p *planner) checkDeclaredOnce(s subject) error {
	if s.kind != kindSubscription {
		return nil
	}
	other := subject{kindQueue, s.name, ""}
	if found := p.find(p.draft, s.name); found != nil && found.Subscription.Topic != "" {
		other = subject{kindSubscription, s.name, found.Subscription.Topic}
	}
	if other != s && p.outcomes[other] != nil {
		return invalid("a subscription is a queue, and this name is also declared at %s", other.at())
	}
	return nil
}

// shortensEmpty reports whether a step shortens the retention or the history of something that has no messages.
func (p *planner) shortensEmpty(s step) bool {
	q, err := s.find(p.Broker, p.caller.Tenant)
	if err != nil {
		return false
	}
	before, after := q.Settings(), q.Settings().Clone()
	if s.edit(p.draft, true)(&after, false) != nil || shortened(&before, &after) == "" {
		return false
	}
	info, err := q.Info(p.Context())
	stats := info.Stats
	return err == nil && stats.Ready+stats.InFlight+stats.Delayed+stats.Damaged+stats.History+stats.Unfiltered == 0
}

// guarded keeps a step's edit from dropping messages unless that is allowed. It acts inside the edit, so it also holds if the
// settings have changed since the plan was made.
func (p *planner) guarded(of step, catalog broker.Service) broker.Edit {
	edit := of.edit(catalog, p.options.Prune)
	if p.options.DropMessages || p.options.DryRun || p.outcomes[of.subject].isEmpty {
		return edit
	}
	return func(s *queue.Settings, isNew bool) error {
		before := *s
		err := edit(s, isNew)
		switch name := shortened(&before, s); {
		case err != nil || isNew || name == "":
		case p.options.SkipDrops:
			if s.History = max(s.History, before.History); shortened(&before, s) != "" {
				s.Retention = before.Retention
			}
		default:
			return fault.New(fault.Conflict, "%s would be shorter, which drops messages: allow that with drop_messages", name)
		}
		return err
	}
}

// shortened names a setting whose change may drop messages, or returns "".
func shortened(before, after *queue.Settings) string {
	return firstFound([]candidate{
		{"retention_seconds", after.Retention != 0 && (before.Retention == 0 || after.Retention < before.Retention)},
		{"history_seconds", after.History < before.History},
	})
}

// report lists what happens to a subject, and what else would if the options allowed it.
func (p *planner) report(s step, o *outcome) {
	if o.before == nil {
		change := s.change("create")
		change.Settings = differences(wire.Empty{}, p.define(s.kind, o.after, p.defaults).value())
		p.changes = append(p.changes, change)
		return
	}
	update := func(list *[]wire.Change, before, after *queue.Settings) {
		change := s.change("update")
		change.Settings, change.Drops = p.difference(s.kind, before, after), shortened(before, after) != "" && !o.isEmpty
		if len(change.Settings) > 0 {
			*list = append(*list, change)
		}
	}
	update(&p.changes, o.before, &o.after)
	if exact := o.after.Clone(); s.edit(p.draft, true)(&exact, false) == nil {
		update(&p.skipped, &o.after, &exact)
	}
}

// planDeletions finds what the tenant has and the definitions lack. It returns the names of the queues that will be deleted.
func (p *planner) planDeletions() (doomed map[string]bool) {
	doomed = map[string]bool{}
	for _, q := range p.declarable() {
		s := step{subject: subjectOf(q), doomed: q}
		if p.outcomes[s.subject] != nil {
			continue
		}
		change := s.change("delete")
		if change.Drops = true; !p.options.Prune {
			p.skipped = append(p.skipped, change)
			continue
		}
		stage := stageDeletions
		p.refuse(s.subject, p.checkReachable(s.subject))
		switch s.kind {
		case kindTopic:
			stage = stageTopicDeletions
			p.refuse(s.subject, p.caller.AllowSubscriptions(p.Broker, s.name))
		case kindQueue, kindSubscription:
			doomed[s.name] = true
		}
		if !p.options.DropMessages && !p.options.DryRun {
			p.refuse(s.subject, fault.New(fault.Conflict, "pruning would delete it, which drops its messages: allow that with drop_messages"))
		}
		p.changes, p.stages[stage] = append(p.changes, change), append(p.stages[stage], s)
	}
	return doomed
}

// checkTargets refuses to leave a subject naming a queue that is gone. The API allows that, but in definitions it is a slip.
func (p *planner) checkTargets(s subject, o *outcome, doomed map[string]bool) {
	was, now := cmp.Or(o.before, new(queue.Settings)), &o.after
	for _, target := range []struct{ role, was, now string }{
		{"dead_letter.queue: ", was.DeadLetter.Queue, now.DeadLetter.Queue},
		{"", was.Subscription.Forward.Queue, now.Subscription.Forward.Queue},
		{"dead_letter_queue: ", was.Subscription.Forward.DeadLetters, now.Subscription.Forward.DeadLetters},
	} {
		switch {
		case target.now == "" || p.failed[target.now]:
		case doomed[target.now]:
			p.refuse(s, invalid("%spruning would delete the queue %q: declare it too", target.role, target.now))
		case target.now != target.was && p.find(p.draft, target.now) == nil:
			p.refuse(s, invalid("%sthere is no queue %q: declare it too", target.role, target.now))
		}
	}
}

// refuse notes each line of an error, which may be nil, as a mistake in a subject's definition.
func (p *planner) refuse(s subject, err error) {
	if err == nil {
		return
	}
	if code := fault.CodeOf(err); p.code == "" && (code == fault.Conflict || code == exchange.Forbidden || code == exchange.TLSRequired) {
		p.code = code
	}
	p.code = cmp.Or(p.code, fault.Invalid) // also for a quota, since trying again would not help
	for line := range strings.Lines(err.Error()) {
		p.mistakes = append(p.mistakes, fmt.Sprintf("%.400s: %s", s.at(), strings.TrimSpace(line)))
	}
}

func (p *planner) refusal() error {
	const listed = 20
	if len(p.mistakes) == 0 {
		return nil
	}
	lines := p.mistakes
	if len(lines) > listed {
		lines = append(lines[:listed], fmt.Sprintf("and %d more", len(lines)-listed))
	}
	return fault.New(p.code, "nothing was changed, because:\n%s", strings.Join(lines, "\n"))
}
