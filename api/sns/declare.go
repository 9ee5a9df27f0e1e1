package sns

import (
	"strconv"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/queue"
)

// Declare returns the edit that makes a forwarder as Subscribe would, or changes it as SetSubscriptionAttributes would. It leaves
// the filter to its caller, since a native subscription has the same.
func Declare(a amazon.Call, b Broker, topicName, queueName string, given wire.SNSSubscription) broker.Edit {
	c := &call{a, b}
	return func(s *queue.Settings, isNew bool) error {
		v := view{c, ForwarderName(topicName, queueName), s}
		if isNew {
			topic, err := b.Topic(c.Caller.Tenant, topicName)
			if err == nil {
				_, err = c.endpointFor(topic, c.ARN(sqsProtocol, queueName))
			}
			if err != nil {
				return err
			}
			s.Subscription.Forward = queue.Forward{Queue: queueName, Envelope: envelopeOf(v)}
		}
		attributes, was := map[string]string{}, Declaration(s.Subscription.Forward)
		if given.Raw != nil && *given.Raw != *was.Raw {
			attributes[rawDelivery] = strconv.FormatBool(*given.Raw)
		}
		if target := given.DeadLetterQueue; target != nil && *target != *was.DeadLetterQueue {
			if attributes[redrivePolicy] = ""; *target != "" {
				attributes[redrivePolicy] = encode(redrive{c.ARN(sqsProtocol, *target)})
			}
		}
		return subscriptionAttributes.apply(v, attributes)
	}
}

// Declaration undoes Declare.
func Declaration(f queue.Forward) wire.SNSSubscription {
	return wire.SNSSubscription{Raw: new(f.Envelope == queue.Envelope{}), DeadLetterQueue: &f.DeadLetters}
}

// IsDeclared reports whether Declaration covers an attribute that is kept among a forwarder's extras.
func IsDeclared(attribute string) bool { return attribute == redrivePolicy || attribute == endpoint }
