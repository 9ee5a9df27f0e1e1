package exchange

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

const tlsAdvice = "use HTTPS, or have the operator add the proxy to trusted-proxies"

// Reachable returns the service as this request may use it. Every API takes its broker from here, so that
// a request that is not secure has no way to a queue or topic that requires TLS. Lists still show those.
func (x *Exchange) Reachable(s broker.Service) broker.Service {
	if x.IsSecure() {
		return s
	}
	return plainService{s}
}

// CheckAllReachable refuses a request that is not secure if any tenant's queue or topic requires TLS.
func (x *Exchange) CheckAllReachable(s broker.Service) error {
	if x.IsSecure() {
		return nil
	}
	for _, tenant := range x.gate.config.Auth.TenantNames() {
		for _, q := range slices.Concat(s.Queues(tenant, "", "", math.MaxInt), s.Topics(tenant, "", "", math.MaxInt)) {
			if err := checkOwnSetting(q); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkOwnSetting(q broker.Describer) error {
	if q.Settings().RequireTLS {
		return needsTLS(q.Ref().Name)
	}
	return nil
}

func needsTLS(storedName string) error {
	kind, name := message.SplitName(storedName)
	return fault.New(TLSRequired, "the %s %q takes only requests over TLS: %s", kind, name, tlsAdvice)
}

// plainService is the Service of a request that is not secure.
type plainService struct{ broker.Service }

// checkNamed passes a name that find does not know, and leaves it to the broker to refuse that.
func checkNamed(find func(tenant, name string) (broker.Handle, error), tenant, name string) error {
	if name == "" {
		return nil
	}
	if _, err := find(tenant, name); fault.CodeOf(err) == TLSRequired {
		return err
	}
	return nil
}

// admit also refuses a subscription whose topic requires TLS, since it has that topic's messages.
func (s plainService) admit(q broker.Handle, err error) (broker.Handle, error) {
	if err == nil {
		err = cmp.Or(checkOwnSetting(q), checkNamed(s.Topic, q.Ref().Tenant, q.Settings().Subscription.Topic))
	}
	if err != nil {
		return nil, err
	}
	return plainHandle{q, s}, nil
}

func (s plainService) Queue(tenant, name string) (broker.Handle, error) {
	return s.admit(s.Service.Queue(tenant, name))
}

func (s plainService) Topic(tenant, name string) (broker.Handle, error) {
	return s.admit(s.Service.Topic(tenant, name))
}

func (s plainService) Forwarder(tenant, topic, name string) (broker.Handle, error) {
	return s.admit(s.Service.Forwarder(tenant, topic, name))
}

// Queues lists every queue. The handles describe their queues, but do not configure those that require TLS.
func (s plainService) Queues(tenant, prefix, after string, limit int) []broker.Handle {
	queues := s.Service.Queues(tenant, prefix, after, limit)
	for i, q := range queues {
		queues[i] = plainHandle{q, s}
	}
	return queues
}

func (s plainService) PutQueue(ctx context.Context, tenant, name string, edit broker.Edit) (broker.Handle, bool, error) {
	return s.Service.PutQueue(ctx, tenant, name, s.guard(tenant, name, edit))
}

func (s plainService) PutTopic(ctx context.Context, tenant, name string, edit broker.Edit) (broker.Handle, bool, error) {
	return s.Service.PutTopic(ctx, tenant, name, s.guard(tenant, message.TopicName(name), edit))
}

func (s plainService) PutForwarder(ctx context.Context, tenant, topic, name string, edit broker.Edit) (broker.Handle, bool, error) {
	return s.Service.PutForwarder(ctx, tenant, topic, name, s.guard(tenant, message.TopicName(topic), edit))
}

// guard checks within the edit, so that no other change can come between the check and the edit.
func (s plainService) guard(tenant, storedName string, edit broker.Edit) broker.Edit {
	return func(settings *queue.Settings, isNew bool) error {
		if settings.RequireTLS {
			return needsTLS(storedName)
		}
		deadLetters := settings.DeadLetter.Queue
		if err := cmp.Or(edit(settings, isNew), checkNamed(s.Topic, tenant, settings.Subscription.Topic)); err != nil {
			return err
		}
		switch {
		case settings.RequireTLS:
			return fault.New(TLSRequired, "this request did not come over TLS, so requiring TLS would lock its sender out: %s", tlsAdvice)
		case settings.DeadLetter.Queue != deadLetters:
			return checkNamed(s.Queue, tenant, settings.DeadLetter.Queue)
		}
		return nil
	}
}

func (s plainService) CancelJob(ctx context.Context, tenant, id string) (jobs.Job, error) {
	job, err := s.Job(ctx, tenant, id)
	if err != nil {
		return job, err
	}
	find := s.Queue
	kind, name := message.SplitName(job.Queue)
	if kind == message.KindTopic {
		find = s.Topic
	}
	if err := checkNamed(find, tenant, name); err != nil {
		return jobs.Job{}, err
	}
	return s.Service.CancelJob(ctx, tenant, id)
}

// plainHandle guards the operations that change a queue's settings, or that lead to another queue.
type plainHandle struct {
	broker.Handle
	service plainService
}

func (h plainHandle) Configure(ctx context.Context, edit func(*queue.Settings) error) error {
	guarded := h.service.guard(h.Ref().Tenant, h.Ref().Name, func(s *queue.Settings, _ bool) error { return edit(s) })
	return h.Handle.Configure(ctx, func(s *queue.Settings) error { return guarded(s, false) })
}

func (h plainHandle) Locate(ctx context.Context, id message.ID, prefix string) (broker.Handle, message.ID, error) {
	holder, stored, err := h.Handle.Locate(ctx, id, prefix)
	holder, err = h.service.admit(holder, err)
	return holder, stored, err
}

func (h plainHandle) Redrive(ctx context.Context, r jobs.RedriveRequest) (jobs.Job, error) {
	if err := checkNamed(h.service.Queue, h.Ref().Tenant, r.Into); err != nil {
		return jobs.Job{}, err
	}
	return h.Handle.Redrive(ctx, r)
}

func (h plainHandle) Replay(ctx context.Context, r jobs.ReplayRequest) (jobs.Job, error) {
	if err := checkNamed(h.service.Queue, h.Ref().Tenant, r.Into); err != nil {
		return jobs.Job{}, err
	}
	return h.Handle.Replay(ctx, r)
}
