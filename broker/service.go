package broker

import (
	"context"
	"io"
	"time"

	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// Service is a whole server: one Broker, or a cluster of them. An API takes only the parts that it calls.
// Broker and jobs.Manager document each method.
type Service interface {
	Catalog
	TopicCatalog
	JobTracker
	Usages(tenants ...string) []Usage
	Draft(tenant string) *Draft
	ForgetJobs(ctx context.Context, tenant string) error
}

// Catalog finds, lists and creates queues.
type Catalog interface {
	Queue(tenant, name string) (Handle, error)
	Queues(tenant, prefix, after string, limit int) []Handle
	PutQueue(ctx context.Context, tenant, name string, edit Edit) (q Handle, created bool, err error)
}

// TopicCatalog finds, lists and creates topics. A topic's Handle sends, describes, browses, moves, replays, erases, configures and
// deletes; the API must not let its other methods be called. A subscription that users consume is in the Catalog.
type TopicCatalog interface {
	Topic(tenant, name string) (Handle, error)
	Topics(tenant, prefix, after string, limit int) []Handle
	PutTopic(ctx context.Context, tenant, name string, edit Edit) (topic Handle, created bool, err error)
	Subscriptions(tenant, topic string) []Handle
	Forwarder(tenant, topic, name string) (Handle, error)
	PutForwarder(ctx context.Context, tenant, topic, name string, edit Edit) (forwarder Handle, created bool, err error)
}

// JobTracker finds, lists and cancels the jobs that a JobStarter began.
type JobTracker interface {
	Job(ctx context.Context, tenant, id string) (jobs.Job, error)
	Jobs(ctx context.Context, tenant string) ([]jobs.Job, error)
	CancelJob(ctx context.Context, tenant, id string) (jobs.Job, error)
}

// Handle is one queue of a Service. A handler takes only the part that it calls, so a new operation goes into one of the parts.
// Queue documents each method.
type Handle interface {
	Sender
	Consumer
	Nacker
	Browser
	Counter
	GroupLister
	Administrator
	Maintainer
	Scheduler
	JobStarter
}

// Describer reports a queue's name, settings and counts.
type Describer interface {
	Ref() message.QueueRef
	Settings() queue.Settings
	Info(ctx context.Context) (Info, error)
}

// Sender stores messages.
type Sender interface {
	Describer
	Send(ctx context.Context, messages []message.Message, idempotencyKey string) ([]message.ID, error)
	Submit(ctx context.Context, messages []message.Message, idempotencyKey string) ([]Sent, error)
}

// Consumer leases messages, and acknowledges or extends the leases.
type Consumer interface {
	Describer
	Receive(ctx context.Context, r ReceiveRequest) ([]Delivery, []Failure, error)
	Release(deliveries []Delivery)
	Ack(ctx context.Context, receipts []string, mode queue.AckMode) ([]Failure, error)
	Extend(ctx context.Context, receipts []string, visibility time.Duration, mode queue.AckMode) ([]Failure, error)
}

// Nacker gives leased messages back at their consumer's request.
type Nacker interface {
	Nack(ctx context.Context, receipts []string, delay *time.Duration, reason string) ([]Failure, error)
	ReleaseReceipts(ctx context.Context, receipts []string) ([]Failure, error)
}

// Getter reads one message without leasing it.
type Getter interface {
	Get(ctx context.Context, id message.ID) (Found, error)
}

// Browser finds, lists and exports messages without leasing them.
type Browser interface {
	Describer
	Getter
	Locate(ctx context.Context, id message.ID, prefix string) (Handle, message.ID, error)
	Browse(ctx context.Context, r BrowseRequest) (Page, error)
	Export(ctx context.Context, f scan.Filter, w io.Writer) error
}

// Counter counts the messages that a filter selects.
type Counter interface {
	Count(ctx context.Context, r jobs.CountRequest) (jobs.Counted, error)
}

// GroupLister finds a queue's deepest groups.
type GroupLister interface {
	Describer
	DeepestGroups(ctx context.Context, limit int) ([]Group, error)
}

// Administrator changes, empties or deletes a whole queue.
type Administrator interface {
	Describer
	Configure(ctx context.Context, edit func(*queue.Settings) error) error
	Purge(ctx context.Context) (int64, error)
	Delete(ctx context.Context) error
}

// Scheduler describes a queue's schedules, and changes them with its settings.
type Scheduler interface {
	Administrator
	Schedules(ctx context.Context, name string) ([]ScheduleInfo, error)
}

// Maintainer removes a single message, or moves a queue's messages to a colder tier.
type Maintainer interface {
	Describer
	Remove(ctx context.Context, id message.ID) error
	Move(ctx context.Context, to message.Tier) error
}

// Redriver starts the job that moves dead letters out of a queue.
type Redriver interface {
	Describer
	Redrive(ctx context.Context, r jobs.RedriveRequest) (jobs.Job, error)
}

// JobStarter starts any kind of job on a queue.
type JobStarter interface {
	Redriver
	Replay(ctx context.Context, r jobs.ReplayRequest) (jobs.Job, error)
	CountReplay(ctx context.Context, r jobs.ReplayRequest) (int64, error)
	RemoveSelected(ctx context.Context, r jobs.DeletionRequest) (jobs.Job, error)
	Erase(ctx context.Context, r jobs.EraseRequest) (jobs.Job, error)
}

// Service returns the broker as a whole server.
func (b *Broker) Service() Service { return singleNode{Names{localDirectory{b}}, b.jobs, b} }

type singleNode struct {
	Names
	*jobs.Manager
	b *Broker
}

func (s singleNode) Usages(tenants ...string) []Usage { return s.b.Usages(tenants...) }

// localDirectory returns each *Queue as a Handle, and a nil one as a nil Handle.
type localDirectory struct{ b *Broker }

func (d localDirectory) Find(tenant, name string) (Handle, error) {
	q, err := d.b.Queue(tenant, name)
	if err != nil {
		return nil, err
	}
	return q, nil
}

func (d localDirectory) List(tenant string, kind message.Kind, prefix, after string, limit int) []Handle {
	return handlesOf(d.b.list(tenant, prefix, after, limit, func(q *Queue) bool { return q.ref.Kind() == kind }))
}

func (d localDirectory) Put(ctx context.Context, tenant, name string, edit Edit) (Handle, bool, error) {
	q, created, err := d.b.PutQueue(ctx, tenant, name, edit)
	if err != nil {
		return nil, false, err
	}
	return q, created, nil
}

func (d localDirectory) Subscriptions(tenant, topic string) []Handle {
	if q := d.b.catalog.find(tenant, message.TopicName(topic)); q != nil {
		return handlesOf(q.Subscriptions())
	}
	return nil
}

func handlesOf(queues []*Queue) (handles []Handle) {
	for _, q := range queues {
		handles = append(handles, q)
	}
	return handles
}
