package sns

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/queue"
)

// These are the names of the attributes that the code refers to in more than one place.
const (
	displayName     = "DisplayName"
	fifoTopic       = "FifoTopic"
	throughputScope = "FifoThroughputScope"
	maxMessageSize  = "MaximumMessageSize"
)

const defaultMessageBytes = 256 << 10

var topicAttributes = withFeedbackAttributes(attributeTable{
	displayName:        {set: setDisplayName},
	amazon.Policy:      {show: showPolicy, set: func(v view, _, value string) error { return v.extras().SetPolicy(value) }},
	deliveryPolicy:     {set: setTopicDeliveryPolicy},
	maxMessageSize:     {show: showMessageSize, set: setMessageSize, implied: strconv.Itoa(defaultMessageBytes)},
	amazon.KMSKey:      {show: showKMSKey, set: setKMSKey},
	"SignatureVersion": stored("1", "2").implying("1"),
	"TracingConfig":    stored("PassThrough", "Active").implying("PassThrough"),

	fifoTopic:                   {show: func(view) string { return "true" }, set: checkFIFO, implied: "false", fifoOnly: true},
	"ContentBasedDeduplication": {show: showContentDedup, set: setContentDedup, implied: "false", fifoOnly: true},
	throughputScope:             {show: showThroughputScope, set: setThroughputScope, implied: "Topic", fifoOnly: true},
	archivePolicy:               {show: showArchivePolicy, set: setArchivePolicy, implied: "{}", fifoOnly: true},
})

// withFeedbackAttributes adds the attributes that set up Amazon's logs of deliveries.
func withFeedbackAttributes(t attributeTable) attributeTable {
	for _, protocol := range []string{"HTTP", "SQS", "Lambda", "Firehose", "Application"} {
		t[protocol+"SuccessFeedbackRoleArn"], t[protocol+"FailureFeedbackRoleArn"] = stored(), stored()
		t[protocol+"SuccessFeedbackSampleRate"] = attribute{set: func(v view, name, value string) (err error) {
			if v.extras().Set(name, value); value != "" {
				_, err = amazon.ParseCount(name, value, 0, 100)
			}
			return err
		}}
	}
	return t
}

func setDisplayName(v view, name, value string) error {
	if !isShortLine(value) {
		return amazon.BadValue(name, shortLineRule)
	}
	v.extras().Set(name, value)
	return nil
}

func showMessageSize(v view) string {
	if v.MaxMessageBytes == defaultMessageBytes {
		return v.extras().Get(maxMessageSize)
	}
	return strconv.Itoa(v.MaxMessageBytes)
}

func setMessageSize(v view, name, value string) (err error) {
	// A client may write back the value that it read, even if the native API set that below SNS's range.
	least := min(1024, v.MaxMessageBytes)
	v.MaxMessageBytes, err = amazon.ParseCount(name, cmp.Or(value, strconv.Itoa(defaultMessageBytes)), least, queue.MaxMessageBytes)
	if v.extras().Set(name, ""); value != "" && v.MaxMessageBytes == defaultMessageBytes {
		v.extras().Set(name, strconv.Itoa(defaultMessageBytes))
	}
	return err
}

// showKMSKey hides the key of a topic whose encryption the native API has turned off.
func showKMSKey(v view) string {
	if !v.Encrypted && !v.c.StorageEncrypted {
		return ""
	}
	return v.extras().Get(amazon.KMSKey)
}

func setKMSKey(v view, _, value string) error {
	v.extras().SetKMSKey(v.c.Config, value)
	return nil
}

func checkFIFO(_ view, name, value string) error {
	if !strings.EqualFold(value, "true") {
		return amazon.BadValue(name, "the topic already exists as a FIFO topic, and its type cannot change")
	}
	return nil
}

func showContentDedup(v view) string { return strconv.FormatBool(v.ContentDedup) }

func setContentDedup(v view, name, value string) (err error) {
	v.ContentDedup, err = amazon.ParseChoice(name, value, "false", "true")
	return err
}

func showThroughputScope(v view) string {
	switch {
	case v.DedupPerGroup:
		return "MessageGroup"
	case v.extras().Get(throughputScope) != "":
		return "Topic"
	}
	return ""
}

func setThroughputScope(v view, name, value string) (err error) {
	v.DedupPerGroup, err = amazon.ParseChoice(name, cmp.Or(value, "Topic"), "Topic", "MessageGroup")
	v.extras().Set(name, value)
	return err
}

func getTopicAttributes(c *call, topic broker.Handle) (*attributesResult, error) {
	info, err := topic.Info(c.Context())
	if err != nil {
		return nil, err
	}
	v := view{c, info.Ref.ShortName(), &info.Settings}
	values := map[string]string{
		"TopicArn": c.topicARN(v.name), "Owner": c.Caller.Account, displayName: "",
		"SubscriptionsConfirmed": strconv.Itoa(len(c.forwardersOf(v.name, ""))), "SubscriptionsPending": "0", "SubscriptionsDeleted": "0",
		"EffectiveDeliveryPolicy": effectiveDeliveryPolicy(v),
	}
	if showArchivePolicy(v) != "" {
		values[archiveStart] = archiveBeginning(v, info.CreatedAt)
	}
	return topicAttributes.result(v, values), nil
}

func setTopicAttributes(c *call, topic broker.Handle) (*none, error) {
	err := c.configure(topic, func(v view) error { return topicAttributes.apply(v, c.givenAttribute()) })
	return nil, c.Audited("configure topic", topic.Ref().ShortName(), err)
}

// configure changes the settings of a topic or a forwarder.
func (c *call) configure(q broker.Administrator, edit func(view) error) error {
	return q.Configure(c.Context(), func(s *queue.Settings) error { return edit(view{c, q.Ref().ShortName(), s}) })
}
