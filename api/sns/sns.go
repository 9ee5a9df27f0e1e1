// Package sns serves the Amazon SNS API on top of the broker. docs/reference/sns.md lists where it differs from Amazon's.
// An SNS topic is a native topic. An SNS subscription is a forwarder, whose messages the broker moves into a queue.
//
// Invariant: a handler reaches a topic, and names a queue, only within the caller's tenant and prefix.
// Nothing is checked at delivery, so the right to a queue is checked whenever a subscription is made or changed.
package sns

import (
	"maps"
	"slices"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
)

// Broker is the part of a broker.Service that SNS calls.
type Broker interface {
	broker.Catalog
	broker.TopicCatalog
}

// call is one request in progress.
type call struct {
	amazon.Call
	Broker Broker
}

// New returns the service, for an amazon.Router.
func New(b broker.Service) *amazon.Service {
	return &amazon.Service{
		Name: "sns", Version: "2010-03-31", Namespace: "http://sns.amazonaws.com/doc/2010-03-31/",
		Kinds: kinds, KindOfCode: map[fault.Code]amazon.Kind{fault.NoQueue: notFound}, Terms: terms,
		Actions: slices.AppendSeq(slices.Clone(unsupported), maps.Keys(operations)),
		Serve:   func(c amazon.Call) error { return (&call{c, c.Reachable(b)}).serve() },
	}
}

func (c *call) serve() error {
	exchange.Recycle(c.Body)
	c.Body = nil
	op, known := operations[c.Action]
	if !known && slices.Contains(unsupported, c.Action) {
		return amazon.InvalidAction.Errorf("tierq does not serve %s: it has no SMS or mobile push, and delivers only to queues.", c.Action)
	}
	if err := c.Begin(known, op.scope); err != nil {
		return err
	}
	return op.serve(c)
}

type operation struct {
	scope auth.Scope
	serve func(*call) error
}

var operations = map[string]operation{
	"CreateTopic":        {auth.Admin, replying(createTopic)},
	"DeleteTopic":        {auth.Admin, replying(deleteTopic)},
	"ListTopics":         {amazon.AnyScope, replying(listTopics)},
	"GetTopicAttributes": {amazon.AnyScope, onTopic(getTopicAttributes)},
	"SetTopicAttributes": {auth.Admin, onTopic(setTopicAttributes)},
	"AddPermission":      {auth.Admin, onTopic(addPermission)},
	"RemovePermission":   {auth.Admin, onTopic(removePermission)},

	"TagResource":             {auth.Admin, onResource(noSuchResource, tagResource)},
	"UntagResource":           {auth.Admin, onResource(noSuchResource, untagResource)},
	"ListTagsForResource":     {auth.Read, onResource(noSuchResource, listTags)},
	"GetDataProtectionPolicy": {auth.Read, onResource(notFound, getDataProtectionPolicy)},
	"PutDataProtectionPolicy": {auth.Admin, onResource(notFound, putDataProtectionPolicy)},

	"Subscribe":                 {auth.Admin, onTopic(subscribe)},
	"ConfirmSubscription":       {auth.Admin, onTopic(confirmSubscription)},
	"Unsubscribe":               {auth.Admin, replying(unsubscribe)},
	"ListSubscriptions":         {auth.Read, replying(listSubscriptions)},
	"ListSubscriptionsByTopic":  {auth.Read, onTopic(listSubscriptionsByTopic)},
	"GetSubscriptionAttributes": {auth.Read, replying(getSubscriptionAttributes)},
	"SetSubscriptionAttributes": {auth.Admin, replying(setSubscriptionAttributes)},

	"Publish":      {auth.Send, replying(publish)},
	"PublishBatch": {auth.Send, onTopic(publishBatch)},
}

// unsupported is the actions for SMS and mobile push.
var unsupported = []string{
	"CheckIfPhoneNumberIsOptedOut", "CreatePlatformApplication", "CreatePlatformEndpoint", "CreateSMSSandboxPhoneNumber",
	"DeleteEndpoint", "DeletePlatformApplication", "DeleteSMSSandboxPhoneNumber", "GetEndpointAttributes",
	"GetPlatformApplicationAttributes", "GetSMSAttributes", "GetSMSSandboxAccountStatus", "ListEndpointsByPlatformApplication",
	"ListOriginationNumbers", "ListPhoneNumbersOptedOut", "ListPlatformApplications", "ListSMSSandboxPhoneNumbers",
	"OptInPhoneNumber", "SetEndpointAttributes", "SetPlatformApplicationAttributes", "SetSMSAttributes", "VerifySMSSandboxPhoneNumber",
}

// none is the result of an operation that has no output. A nil one leaves the result's element out of the reply.
type none struct{}

// replying wraps a handler so that its result is sent as the reply.
func replying[O any](serve func(*call) (*O, error)) func(*call) error {
	return func(c *call) error {
		out, err := serve(c)
		if err != nil {
			return err
		}
		return amazon.Reply(&c.Call, out, 0)
	}
}

// onTopic is replying for a handler that also takes the topic which TopicArn names.
func onTopic[O any](serve func(*call, broker.Handle) (*O, error)) func(*call) error {
	return onTopicIn("TopicArn", notFound, serve)
}

// onResource is onTopic for the operations that call the parameter ResourceArn.
func onResource[O any](absent amazon.Kind, serve func(*call, broker.Handle) (*O, error)) func(*call) error {
	return onTopicIn("ResourceArn", absent, serve)
}

func onTopicIn[O any](parameter string, absent amazon.Kind, serve func(*call, broker.Handle) (*O, error)) func(*call) error {
	return replying(func(c *call) (*O, error) {
		topic, err := c.topicIn(parameter)
		if isNotFound(err) {
			return nil, absent.Errorf(noTopicMessage)
		} else if err != nil {
			return nil, err
		}
		return serve(c, topic)
	})
}
