package sqs

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/queue"
)

const defaultRetention = 4 * 24 * time.Hour

type createRequest struct {
	QueueName  string
	Attributes map[string]string
	Tags       map[string]string `json:"tags"`
}

func (r *createRequest) read(f amazon.Form) {
	*r = createRequest{f.Text("QueueName"), f.TextMap("Attribute", "Name", "Value"), f.TextMap("Tag", "Key", "Value")}
}

type urlResult struct {
	QueueURL string `json:"QueueUrl" xml:"QueueUrl"`
}

func createQueue(c *call, r *createRequest) (*urlResult, error) {
	notAdmin := c.Caller.Allow(auth.Admin, "")
	if notAdmin != nil && c.Caller.Allow(auth.Send, "") != nil && c.Caller.Allow(auth.Consume, "") != nil {
		return nil, notAdmin
	}
	if r.QueueName == "" {
		return nil, amazon.Missing("QueueName")
	}
	if err := c.Allow(r.QueueName); err != nil {
		return nil, err
	}
	if notAdmin != nil {
		return &urlResult{c.urlOf(r.QueueName)}, c.confirmQueue(r)
	}
	_, _, err := c.PutQueue(c.Broker, c.Caller, r.QueueName, func(s *queue.Settings, isNew bool) error {
		if isNew {
			return c.initSettings(s, r)
		}
		return c.checkUnchanged(*s, r)
	})
	return &urlResult{c.urlOf(r.QueueName)}, err
}

// confirmQueue is CreateQueue for a key that may not create. Frameworks call it at start, to be sure of a queue and to get its URL.
func (c *call) confirmQueue(r *createRequest) error {
	q, err := c.queueIn("", r.QueueName)
	if amazon.KindOf(err) == noSuchQueue {
		return amazon.AccessDenied.Errorf("The queue %.100q does not exist, and creating it needs the scope %q, which the key %s lacks.",
			r.QueueName, auth.Admin, c.Caller.KeyID)
	} else if err != nil {
		return err
	}
	return c.checkUnchanged(q.Settings(), r)
}

// initSettings applies a request to a new queue. Settings for which SQS has a default get that one, and the rest keep the server's.
func (c *call) initSettings(s *queue.Settings, r *createRequest) error {
	stem, fifo := strings.CutSuffix(r.QueueName, ".fifo")
	if !amazon.IsName(stem) {
		return amazon.InvalidParameter.Errorf("A queue's name is 1 to %d letters, digits, hyphens and underscores, with .fifo at the end for a FIFO queue.",
			amazon.MaxNameLength)
	}
	if fifo != strings.EqualFold(r.Attributes[fifoQueue], "true") {
		return amazon.InvalidParameter.Errorf("A queue's name must end in .fifo if the attribute FifoQueue is true, and only then.")
	}
	standard := queue.DefaultSettings()
	s.Visibility, s.DedupWindow, s.MaxMessageBytes = standard.Visibility, standard.DedupWindow, standard.MaxMessageBytes
	s.Retention, s.Delay, s.Wait = defaultRetention, 0, 0
	if err := amazon.AddTags(s, r.Tags); err != nil {
		return err
	}
	return view{c, r.QueueName, s}.apply(r.Attributes)
}

// checkUnchanged fails if the request's attributes would change a queue that already exists.
func (c *call) checkUnchanged(current queue.Settings, r *createRequest) error {
	before, after := view{c, r.QueueName, &current}, view{c, r.QueueName, new(current.Clone())}
	if err := after.apply(r.Attributes); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(r.Attributes)) {
		if show := settable[name].show; show(before) != show(after) {
			return nameExists.Errorf("A queue already exists with the same name and a different value for attribute %s.", name)
		}
	}
	return nil
}

type getURLRequest struct {
	QueueName string
	Account   string `json:"QueueOwnerAWSAccountId"`
}

func (r *getURLRequest) read(f amazon.Form) {
	*r = getURLRequest{f.Text("QueueName"), f.Text("QueueOwnerAWSAccountId")}
}

func getQueueURL(c *call, r *getURLRequest) (*urlResult, error) {
	if r.QueueName == "" {
		return nil, amazon.Missing("QueueName")
	}
	_, err := c.queueIn(r.Account, r.QueueName)
	return &urlResult{c.urlOf(r.QueueName)}, err
}

// paging asks for part of a list of queues.
type paging struct {
	MaxResults *number
	NextToken  string
}

func (p *paging) read(f amazon.Form) { *p = paging{readNumber(f, "MaxResults"), f.Text("NextToken")} }

// page returns the URLs of one page. list must return at least limit of the queues whose names sort after the given one,
// or all of them if there are fewer.
func (c *call) page(p paging, list func(after string, limit int) []broker.Handle) (urls []string, next string, err error) {
	limit, err := p.MaxResults.within("MaxResults", 1, maxPage, maxPage)
	if err != nil {
		return nil, "", err
	}
	after, err := amazon.ReadPageToken(p.NextToken, func(name string) error { return broker.CheckName("queue", name) })
	if err != nil {
		return nil, "", err
	}
	queues := list(after, limit+1)
	for _, q := range queues[:min(limit, len(queues))] {
		urls = append(urls, c.urlOf(q.Ref().Name))
	}
	if len(queues) > limit && p.MaxResults != nil {
		next = amazon.PageToken(queues[limit-1].Ref().Name)
	}
	return urls, next, nil
}

type listRequest struct {
	paging
	QueueNamePrefix string
}

func (r *listRequest) read(f amazon.Form) {
	r.paging.read(f)
	r.QueueNamePrefix = f.Text("QueueNamePrefix")
}

type listResult struct {
	URLs      []string `json:"QueueUrls,omitzero" xml:"QueueUrl"`
	NextToken string   `json:",omitzero" xml:",omitempty"`
}

func listQueues(c *call, r *listRequest) (*listResult, error) {
	prefix, some := c.Caller.NarrowPrefix(r.QueueNamePrefix)
	urls, next, err := c.page(r.paging, func(after string, limit int) []broker.Handle {
		if !some {
			return nil
		}
		return c.Broker.Queues(c.Caller.Tenant, prefix, after, limit)
	})
	return &listResult{urls, next}, err
}

func deleteQueue[Q broker.Administrator](c *call, q Q, _ *queueAddress) (*none, error) {
	return nil, c.Audited("delete queue", q.Ref().Name, q.Delete(c.Context()))
}

func purgeQueue[Q broker.Administrator](c *call, q Q, _ *queueAddress) (*none, error) {
	_, err := q.Purge(c.Context())
	return nil, c.Audited("purge queue", q.Ref().Name, err)
}
