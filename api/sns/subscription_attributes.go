package sns

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/queue/filter"
)

const (
	rawDelivery   = "RawMessageDelivery"
	filterPolicy  = "FilterPolicy"
	filterScope   = "FilterPolicyScope"
	redrivePolicy = "RedrivePolicy"
	// endpoint is also the extra that keeps the queue's ARN as the client wrote it, if tierq's spelling differs.
	endpoint = "Endpoint"

	attributesScope, bodyScope = "MessageAttributes", "MessageBody"
	maxFilterBytes             = 256 << 10
)

var subscriptionAttributes = attributeTable{
	rawDelivery:           {show: showRaw, set: setRaw},
	filterPolicy:          {show: func(v view) string { return v.Subscription.Filter }, set: setFilter, maxBytes: maxFilterBytes},
	filterScope:           {show: showFilterScope, set: setFilterScope},
	redrivePolicy:         {set: setRedrivePolicy},
	replayPolicy:          {set: setReplayPolicy},
	deliveryPolicy:        {set: setSubscriptionDeliveryPolicy},
	"SubscriptionRoleArn": stored(),
}

// applyToSubscription checks the filter last, since its scope decides what it may hold.
func applyToSubscription(v view, attributes map[string]string) error {
	if err := subscriptionAttributes.apply(v, attributes); err != nil {
		return err
	}
	if _, err := v.Subscription.Policy(); err != nil {
		return amazon.BadValue(filterPolicy, err.Error())
	}
	return nil
}

func envelopeOf(v view) queue.Envelope {
	topic := v.Subscription.Topic
	return queue.Envelope{
		TopicARN:       v.c.topicARN(topic),
		UnsubscribeURL: v.c.BaseURL() + "/?Action=Unsubscribe&SubscriptionArn=" + v.c.subscriptionARN(topic, v.name),
	}
}

func showRaw(v view) string {
	return strconv.FormatBool(v.Subscription.Forward.Envelope == queue.Envelope{})
}

func setRaw(v view, name, value string) error {
	raw, err := amazon.ParseChoice(name, value, "false", "true")
	if v.Subscription.Forward.Envelope = envelopeOf(v); raw {
		v.Subscription.Forward.Envelope = queue.Envelope{}
	}
	return err
}

func setFilter(v view, _, value string) error {
	if v.Subscription.Filter = value; isEmptyObject(strings.TrimSpace(value)) {
		v.Subscription.Filter = ""
	}
	return nil
}

func showFilterScope(v view) string {
	switch {
	case v.Subscription.Filter == "":
		return ""
	case v.Subscription.FilterScope == filter.Body:
		return bodyScope
	}
	return attributesScope
}

func setFilterScope(v view, name, value string) error {
	body, err := amazon.ParseChoice(name, cmp.Or(value, attributesScope), attributesScope, bodyScope)
	if v.Subscription.FilterScope = filter.Attributes; body {
		v.Subscription.FilterScope = filter.Body
	}
	return err
}

type redrive struct {
	Target string `json:"deadLetterTargetArn"`
}

func setRedrivePolicy(v view, name, value string) error {
	const target = "deadLetterTargetArn"
	to := &v.Subscription.Forward
	if isEmptyObject(value) {
		to.DeadLetters = ""
		return v.extras().SetJSON(name, "")
	}
	given, err := readObject[redrive](name, value, "only a "+target)
	if err != nil {
		return err
	}
	deadLetters, fifo, err := v.c.destination(target, given.Target)
	if err != nil {
		return err
	}
	// If the endpoint has become a native subscription, it takes nothing, so any dead-letter queue is better than none.
	if endpointFIFO, err := v.c.isFIFOQueue(endpoint, to.Queue); err == nil && fifo != endpointFIFO {
		return amazon.BadValue(name, "the dead-letter queue and the endpoint must be both FIFO queues, or both standard ones")
	}
	to.DeadLetters = deadLetters
	return v.extras().SetJSON(name, value)
}

func getSubscriptionAttributes(c *call) (*attributesResult, error) {
	forwarder, err := c.subscription()
	if err != nil {
		return nil, err
	}
	info, err := forwarder.Info(c.Context())
	if err != nil {
		return nil, err
	}
	v := view{c, info.Ref.ShortName(), &info.Settings}
	s := describe(v)
	values := map[string]string{
		"SubscriptionArn": s.SubscriptionArn, "Owner": s.Owner, "Protocol": s.Protocol, endpoint: s.Endpoint, "TopicArn": s.TopicArn,
		"SubscriptionPrincipal": "arn:aws:iam::" + s.Owner + ":root", "PendingConfirmation": "false", "ConfirmationWasAuthenticated": "true",
	}
	if v.extras().Get(replayPolicy) != "" {
		if values["ReplayStatus"] = "Completed"; backlog(info.Stats) > 0 {
			values["ReplayStatus"] = "In progress"
		}
	}
	return subscriptionAttributes.result(v, values), nil
}

func setSubscriptionAttributes(c *call) (*none, error) {
	forwarder, err := c.subscription()
	if err != nil {
		return nil, err
	}
	err = c.configure(forwarder, func(v view) error { return applyToSubscription(v, c.givenAttribute()) })
	return nil, c.Audited("configure subscription", auditTarget(forwarder), err)
}
