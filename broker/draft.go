package broker

import (
	"cmp"
	"context"

	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// A Draft is a Directory of one tenant in which changes are tried out. They pass the checks that real ones must pass, and each
// sees those before it, but none reaches the server. Of the handles that it makes, only Ref and Settings may be called.
// It is for one goroutine.
type Draft struct {
	Directory // the real one, which also answers List and Subscriptions
	rules     DraftRules

	changed       map[string]*draftHandle
	subscriptions map[string]int // by topic, once one has been added to it
	grown         int64          // the memory that the changes would take
}

// DraftRules are what a Draft must know of its server.
type DraftRules struct {
	Defaults    queue.Settings
	Quota       Quota
	Queues      int // how many the tenant has
	Memory      *memory.Accountant
	Uncharged   int64                       // see CheckMemory
	RecordBytes int64                       // what each new queue adds to Uncharged
	CheckNew    func(*queue.Settings) error // may be nil
}

// NewDraft starts a draft of the changes to a directory.
func NewDraft(of Directory, rules DraftRules) *Draft {
	return &Draft{Directory: of, rules: rules, changed: map[string]*draftHandle{}, subscriptions: map[string]int{}}
}

// Draft starts a draft of changes to a tenant.
func (s singleNode) Draft(tenant string) *Draft {
	c := &s.b.config
	return NewDraft(s.Directory, DraftRules{Defaults: c.Defaults, Quota: c.Quotas(tenant), Queues: s.b.catalog.count(tenant), Memory: c.Memory})
}

type draftHandle struct {
	Handle
	ref      message.QueueRef
	settings queue.Settings
}

func (h *draftHandle) Ref() message.QueueRef    { return h.ref }
func (h *draftHandle) Settings() queue.Settings { return h.settings.Clone() }

// Defaults are the settings from which a new queue starts.
func (d *Draft) Defaults() queue.Settings { return d.rules.Defaults.Clone() }

// Over returns a service whose queues and topics are the draft's. Its other methods are those of s.
func (d *Draft) Over(s Service) Service {
	type rest struct{ Service } // one level down, so that the methods of Names win
	return struct {
		Names
		rest
	}{Names{d}, rest{s}}
}

// Find implements Directory.
func (d *Draft) Find(tenant, name string) (Handle, error) {
	if h := d.changed[name]; h != nil {
		return h, nil
	}
	return d.Directory.Find(tenant, name)
}

// Put implements Directory.
func (d *Draft) Put(_ context.Context, tenant, name string, edit Edit) (q Handle, created bool, err error) {
	siblings := Siblings(func(name string) *queue.Settings {
		if found, err := d.Find(tenant, name); err == nil {
			return new(found.Settings())
		}
		return nil
	})
	before, h := siblings(name), &draftHandle{ref: message.QueueRef{Tenant: tenant, Name: name}}
	if before != nil {
		h.settings, err = siblings.ChangedSettings(name, d.rules.Defaults, *before, func(s *queue.Settings) error { return edit(s, false) })
	} else if h.settings, err = siblings.NewSettings(name, d.rules.Defaults, edit); err == nil {
		err = d.admit(tenant, &h.settings)
	}
	if err := cmp.Or(err, CheckMemory(d.rules.Memory, d.rules.Uncharged+d.grown, before, &h.settings)); err != nil {
		return nil, false, err
	}
	d.grown += max(0, growthOf(before, &h.settings))
	d.changed[name] = h
	return h, before == nil, nil
}

// admit counts a new queue against the limits on their number.
func (d *Draft) admit(tenant string, s *queue.Settings) error {
	err := d.rules.Quota.CheckQueues(d.rules.Queues)
	if topic := s.Subscription.Topic; topic != "" {
		if d.subscriptions[topic] == 0 {
			d.subscriptions[topic] = len(d.Subscriptions(tenant, topic))
		}
		err = cmp.Or(err, CheckSubscriptions(d.subscriptions[topic]))
		d.subscriptions[topic]++
	}
	if d.rules.CheckNew != nil {
		err = cmp.Or(err, d.rules.CheckNew(s))
	}
	if err == nil {
		d.rules.Queues++
		d.grown += d.rules.RecordBytes
	}
	return err
}
