package sns

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/queue"
)

const sqsProtocol = "sqs"

type subscriptionResult struct{ SubscriptionArn string }

func subscribe(c *call, topic broker.Handle) (*subscriptionResult, error) {
	protocol, arn, attributes := c.Form.Text("Protocol"), c.Form.Text(endpoint), c.givenAttributes()
	if err := c.Form.Err(); err != nil {
		return nil, err
	}
	if !strings.EqualFold(protocol, sqsProtocol) {
		return nil, invalid.Errorf("Protocol must be sqs, not %.40q: tierq delivers only to its own queues.", protocol)
	}
	queueName, err := c.endpointFor(topic, arn)
	if err != nil {
		return nil, err
	}
	topicName := topic.Ref().ShortName()
	name := ForwarderName(topicName, queueName)
	edit := func(s *queue.Settings, isNew bool) error {
		v := view{c, name, s}
		if !isNew {
			return subscriptionAttributes.checkUnchanged("Subscription", v, attributes)
		}
		s.Subscription.Forward = queue.Forward{Queue: queueName, Envelope: envelopeOf(v)}
		if arn != c.ARN(sqsProtocol, queueName) {
			v.extras().Set(endpoint, arn)
		}
		return applyToSubscription(v, attributes)
	}
	_, created, err := c.Put(c.Caller, func() (broker.Handle, bool, error) {
		return c.Broker.PutForwarder(c.Context(), c.Caller.Tenant, topicName, name, edit)
	})
	if created {
		c.Audit(c.Caller, "subscribe queue", topicName+" "+queueName)
	}
	return &subscriptionResult{c.subscriptionARN(topicName, name)}, asLimit(subscriptionLimit, err)
}

// endpointFor returns the name of the queue with this ARN, if it may subscribe to the topic.
func (c *call) endpointFor(topic broker.Describer, arn string) (string, error) {
	name, fifo, err := c.destination(endpoint, arn)
	if err == nil && fifo && !topic.Settings().FIFO {
		return "", invalid.Errorf("Endpoint is a FIFO queue, which cannot subscribe to a standard topic.")
	}
	return name, err
}

func confirmSubscription(*call, broker.Handle) (*subscriptionResult, error) {
	return nil, invalid.Errorf("Token is not one that this server gave: a queue's subscription needs no confirmation.")
}

func unsubscribe(c *call) (*none, error) {
	forwarder, err := c.subscription()
	if err != nil {
		return nil, unlessNotFound(err)
	}
	if err := c.awaitDelivery(forwarder); err != nil && (amazon.KindOf(err) != invalidState || !c.replaysArchive(forwarder)) {
		return nil, err
	}
	return nil, unlessNotFound(c.Audited("unsubscribe queue", auditTarget(forwarder), forwarder.Delete(c.Context())))
}

// auditTarget names a forwarder by its topic and its queue.
func auditTarget(forwarder broker.Describer) string {
	s := forwarder.Settings().Subscription
	return s.Topic + " " + s.Forward.Queue
}

// listed is a subscription in a list.
type listed struct{ SubscriptionArn, Owner, Protocol, Endpoint, TopicArn string }

func describe(v view) listed {
	c, s := v.c, &v.Subscription
	return listed{
		SubscriptionArn: c.subscriptionARN(s.Topic, v.name), Owner: c.Caller.Account, Protocol: sqsProtocol,
		Endpoint: cmp.Or(v.extras().Get(endpoint), c.ARN(sqsProtocol, s.Forward.Queue)), TopicArn: c.topicARN(s.Topic),
	}
}

// forwardersOf lists the forwarders of a topic that the caller can see, and whose names sort after the given one.
func (c *call) forwardersOf(topic, after string) []broker.Handle {
	return slices.DeleteFunc(c.Broker.Subscriptions(c.Caller.Tenant, topic), func(s broker.Handle) bool {
		return s.Ref().ShortName() <= after || !c.canSee(s)
	})
}

type subscriptionsResult struct {
	Subscriptions []listed `xml:"Subscriptions>member"`
	NextToken     string   `xml:",omitempty"`
}

// page returns the first page of forwarders. Its token holds the topic and the name of the last one.
func (c *call) page(forwarders []broker.Handle) *subscriptionsResult {
	result := new(subscriptionsResult)
	for i, f := range forwarders[:min(pageSize, len(forwarders))] {
		v := view{c, f.Ref().ShortName(), new(f.Settings())}
		result.Subscriptions = append(result.Subscriptions, describe(v))
		if i == pageSize-1 && len(forwarders) > pageSize {
			result.NextToken = amazon.PageToken(v.Subscription.Topic + ":" + v.name)
		}
	}
	return result
}

// pageStart reads the token that page made.
func (c *call) pageStart() (topic, after string, err error) {
	last, err := amazon.ReadPageToken(c.Form.Text("NextToken"), func(last string) error {
		topic, name, _ := strings.Cut(last, ":")
		return cmp.Or(broker.CheckTopicName(topic), uuid.Validate(name), c.Allow(topic))
	})
	topic, after, _ = strings.Cut(last, ":")
	return topic, after, err
}

func listSubscriptionsByTopic(c *call, topic broker.Handle) (*subscriptionsResult, error) {
	_, after, err := c.pageStart()
	if err != nil {
		return nil, err
	}
	return c.page(c.forwardersOf(topic.Ref().ShortName(), after)), nil
}

func listSubscriptions(c *call) (*subscriptionsResult, error) {
	first, after, err := c.pageStart()
	if err != nil {
		return nil, err
	}
	forwarders := c.forwardersOf(first, after)
	for _, topic := range c.Broker.Topics(c.Caller.Tenant, c.Caller.Prefix, first, math.MaxInt) {
		if len(forwarders) > pageSize {
			break
		}
		forwarders = append(forwarders, c.forwardersOf(topic.Ref().ShortName(), "")...)
	}
	return c.page(forwarders), nil
}
