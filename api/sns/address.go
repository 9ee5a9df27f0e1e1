package sns

import (
	"cmp"
	"strings"

	"github.com/google/uuid"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/message"
)

const (
	fifoSuffix  = ".fifo"
	maxARNBytes = 256 // of a queue, whose ARN is stored as it was written
)

func (c *call) topicARN(topic string) string { return c.ARN("sns", topic) }

func (c *call) subscriptionARN(topic, name string) string { return c.ARN("sns", topic+":"+name) }

// ForwarderName is the UUID in a subscription's ARN. It follows from the topic and the queue, so that two calls which
// subscribe one queue, even at once, make one forwarder. The names are stored, so this must not change.
func ForwarderName(topic, queueName string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("tierq:sns:"+topic+":"+queueName)).String()
}

// topicIn finds the topic whose ARN a parameter holds, if the caller may use it for this operation.
func (c *call) topicIn(parameter string) (broker.Handle, error) {
	arn := c.Form.Text(parameter)
	account, name, ok := amazon.ParseARN("sns", arn)
	if !ok || broker.CheckTopicName(name) != nil {
		return nil, invalid.Errorf("%s must be a topic's ARN, not %.400q.", parameter, arn)
	}
	if c.IsAnothersAccount(c.Caller, account) {
		return nil, errNoTopic
	}
	if err := c.Allow(name); err != nil {
		return nil, err
	}
	topic, err := c.Broker.Topic(c.Caller.Tenant, name)
	if isNotFound(err) {
		return nil, errNoTopic
	}
	return topic, err
}

// subscription finds the forwarder that SubscriptionArn names, if the caller may use both its topic and its queue.
func (c *call) subscription() (broker.Handle, error) {
	arn := c.Form.Text("SubscriptionArn")
	account, resource, ok := amazon.ParseARN("sns", arn)
	topic, name, _ := strings.Cut(resource, ":")
	if !ok || broker.CheckTopicName(topic) != nil || uuid.Validate(name) != nil {
		return nil, invalid.Errorf("SubscriptionArn must be a subscription's ARN, not %.400q.", arn)
	}
	if c.IsAnothersAccount(c.Caller, account) {
		return nil, errNoSubscription
	}
	if err := c.Allow(topic); err != nil {
		return nil, err
	}
	forwarder, err := c.Broker.Forwarder(c.Caller.Tenant, topic, name)
	switch {
	case isNotFound(err):
		return nil, errNoSubscription
	case err != nil:
		return nil, err
	case !c.canSee(forwarder):
		return nil, amazon.AccessDenied.Errorf("The subscription delivers to a queue outside this key's prefix, %q.", c.Caller.Prefix)
	}
	return forwarder, nil
}

// canSee reports whether a subscription is a forwarder, all of whose queues are within the caller's prefix.
func (c *call) canSee(subscription broker.Describer) bool {
	if subscription.Ref().Kind() != message.KindForwarder {
		return false
	}
	to := subscription.Settings().Subscription.Forward
	return c.Caller.CanSee(to.Queue) && c.Caller.CanSee(cmp.Or(to.DeadLetters, to.Queue))
}

// destination checks that the caller may have messages delivered to the queue with this ARN, which need not exist yet.
func (c *call) destination(parameter, arn string) (name string, fifo bool, err error) {
	account, name, ok := amazon.ParseQueueARN(arn)
	if !ok || broker.CheckName("queue", name) != nil || len(arn) > maxARNBytes {
		return "", false, invalid.Errorf("%s must be the ARN of an SQS queue, not %.200q.", parameter, arn)
	}
	if c.IsAnothersAccount(c.Caller, account) {
		return "", false, amazon.AccessDenied.Errorf("%s must be a queue of this key's account, %s.", parameter, c.Caller.Account)
	}
	if err := c.Allow(name); err != nil {
		return "", false, err
	}
	fifo, err = c.isFIFOQueue(parameter, name)
	return name, fifo, err
}

// isFIFOQueue judges a queue that does not exist by its name. It refuses a native subscription.
func (c *call) isFIFOQueue(parameter, name string) (bool, error) {
	q, err := c.Broker.Queue(c.Caller.Tenant, name)
	if err != nil {
		return strings.HasSuffix(name, fifoSuffix), unlessNotFound(err)
	}
	settings := q.Settings()
	if settings.Subscription.Topic != "" {
		return false, invalid.Errorf("%s: the queue %s is a native subscription, which gets messages only from its own topic.", parameter, name)
	}
	return settings.FIFO, nil
}
