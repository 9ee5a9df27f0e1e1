package sns

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

const pageSize = 100

type topicResult struct{ TopicArn string }

func createTopic(c *call) (*topicResult, error) {
	name, attributes, tags := c.Form.Text("Name"), c.givenAttributes(), c.givenTags()
	if err := cmp.Or(c.Form.Err(), broker.CheckTopicName(name), c.Allow(name), c.checkNoDataProtection()); err != nil {
		return nil, err
	}
	_, _, err := c.PutTopic(c.Broker, c.Caller, name, func(s *queue.Settings, isNew bool) error {
		v := view{c, name, s}
		if isNew {
			return cmp.Or(initTopic(v, attributes), addTags(s, tags))
		}
		for key, value := range tags {
			if current, has := s.Tags[key]; !has || current != value {
				return invalid.Errorf("Topic already exists with different tags: %.200q differs.", key)
			}
		}
		return topicAttributes.checkUnchanged("Topic", v, attributes)
	})
	return &topicResult{c.topicARN(name)}, asLimit(topicLimit, err)
}

// initTopic applies a request to a new topic. Settings for which SNS has a default get that one, and the rest keep the server's.
func initTopic(v view, attributes map[string]string) error {
	stem, fifo := strings.CutSuffix(v.name, fifoSuffix)
	if !amazon.IsWord(stem) {
		return invalid.Errorf("A topic's name is 1 to 256 letters, digits, hyphens and underscores, with .fifo at the end for a FIFO topic.")
	}
	if fifo != strings.EqualFold(attributes[fifoTopic], "true") {
		return invalid.Errorf("A topic's name must end in .fifo if the attribute FifoTopic is true, and only then.")
	}
	// A retention would drop messages that are waiting for a queue to take them.
	v.DedupWindow, v.MaxMessageBytes, v.Retention, v.Delay = queue.DefaultSettings().DedupWindow, defaultMessageBytes, 0, 0
	if fifo {
		v.History = 0 // it would read back as an ArchivePolicy that nobody set
	}
	return topicAttributes.apply(v, attributes)
}

// deleteTopic loses no message that a queue should hold. In SNS, deleting a topic never deletes or empties a queue.
func deleteTopic(c *call) (*none, error) {
	topic, err := c.topicIn("TopicArn")
	if err != nil {
		return nil, unlessNotFound(err)
	}
	name := topic.Ref().ShortName()
	subscriptions := c.Broker.Subscriptions(c.Caller.Tenant, name)
	switch {
	case showArchivePolicy(view{c, name, new(topic.Settings())}) != "":
		return nil, invalidState.Errorf("The topic has an archive. Set its %s to {} first, which erases the archive.", archivePolicy)
	case slices.ContainsFunc(subscriptions, func(s broker.Handle) bool { return s.Ref().Kind() == message.KindQueue }):
		return nil, invalidState.Errorf("The topic has native subscriptions, which are queues that would go with it. " +
			"Delete those queues first, or delete the topic through the native API.")
	}
	if err := c.awaitDelivery(subscriptions...); err != nil {
		return nil, err
	}
	return nil, unlessNotFound(c.Audited("delete topic", name, topic.Delete(c.Context())))
}

type topicsResult struct {
	Topics    []topicResult `xml:"Topics>member"`
	NextToken string        `xml:",omitempty"`
}

func listTopics(c *call) (*topicsResult, error) {
	after, err := amazon.ReadPageToken(c.Form.Text("NextToken"), broker.CheckTopicName)
	if err != nil {
		return nil, err
	}
	result, topics := new(topicsResult), c.Broker.Topics(c.Caller.Tenant, c.Caller.Prefix, after, pageSize+1)
	for _, topic := range topics[:min(pageSize, len(topics))] {
		result.Topics = append(result.Topics, topicResult{c.topicARN(topic.Ref().ShortName())})
	}
	if len(topics) > pageSize {
		result.NextToken = amazon.PageToken(topics[pageSize-1].Ref().ShortName())
	}
	return result, nil
}
