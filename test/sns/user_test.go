package sns

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sns/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/awstest"
	"github.com/tierq/tierq/test/native"
)

func TestMain(m *testing.M) { awstest.Main(m) }

func TestSNS(t *testing.T) {
	awstest.RunInTenants(t, newTenant, map[string]func(*testing.T, user){
		"topic life cycle": topicLifeCycle, "topic attributes": topicAttributes, "tags": tags, "permissions": permissions,
		"paging": paging, "subscribing again": subscribingAgain, "subscription attributes": subscriptionAttributes,
		"envelope and raw": envelopeAndRaw, "filters": filters, "structure": structure, "batch": batch, "sizes": sizes,
		"priorities and traces": prioritiesAndTraces,
		"FIFO":                  fifo, "redrive": redrive, "replay": replay, "backlog": backlogOutlastsDeletion,
		"native topic": nativeTopic, "SQS on a subscription": sqsOnSubscription, "start-ups": startUps,
		"rights": rights, "routing": routing, "refusals": refusals,
	})
}

var (
	invalid      = awstest.Refusal{Status: 400, Code: "InvalidParameter"}
	invalidState = awstest.Refusal{Status: 400, Code: "InvalidState"}
	notFound     = awstest.Refusal{Status: 404, Code: "NotFound"}
	denied       = awstest.Refusal{Status: 403, Code: "AuthorizationError"}
)

// user is the holder of one key, with a client for each API.
type user struct {
	*sns.Client
	sqs    *sqs.Client
	native native.Client
	t      *testing.T
	server awstest.Server
	tenant string
	key    awstest.Key
}

func newTenant(t *testing.T, s awstest.Server) user {
	return user{t: t, server: s, tenant: awstest.NewTenantName()}.withKey("", "admin")
}

// withKey returns another user of the same tenant.
func (u user) withKey(prefix string, scopes ...string) user {
	u.key = awstest.NewKey(u.t, u.server.Operator, u.tenant, prefix, scopes...)
	u.Client, u.sqs, u.native = u.key.SNS(u.server.URL), u.key.SQS(u.server.URL), native.Client{URL: u.server.URL, Token: u.key.Token}
	return u
}

// outcome holds a call's results, so that a test can take either in one expression.
type outcome[T any] struct {
	out T
	err error
}

func try[T any](out T, err error) outcome[T] { return outcome[T]{out, err} }

func (o outcome[T]) ok(t *testing.T) T {
	t.Helper()
	require.NoError(t, o.err)
	return o.out
}

func (o outcome[T]) refused(t *testing.T, want awstest.Refusal) string {
	t.Helper()
	return awstest.Refused(t, want, o.err)
}

type attrs = map[string]string

// topic is a topic as one user sees it.
type topic struct {
	user
	arn *string
}

func (u user) tryCreate(name string, attributes attrs) outcome[*sns.CreateTopicOutput] {
	return try(u.CreateTopic(u.t.Context(), &sns.CreateTopicInput{Name: &name, Attributes: attributes}))
}

func (u user) topic(name string, attributes attrs) topic {
	u.t.Helper()
	return topic{u, u.tryCreate(name, attributes).ok(u.t).TopicArn}
}

func (p topic) attributes() attrs {
	p.t.Helper()
	return try(p.GetTopicAttributes(p.t.Context(), &sns.GetTopicAttributesInput{TopicArn: p.arn})).ok(p.t).Attributes
}

func (p topic) set(name, value string) outcome[*sns.SetTopicAttributesOutput] {
	return try(p.SetTopicAttributes(p.t.Context(), &sns.SetTopicAttributesInput{TopicArn: p.arn, AttributeName: &name, AttributeValue: &value}))
}

func (p topic) delete() outcome[*sns.DeleteTopicOutput] {
	return try(p.DeleteTopic(p.t.Context(), &sns.DeleteTopicInput{TopicArn: p.arn}))
}

func (p topic) publish(in sns.PublishInput) outcome[*sns.PublishOutput] {
	in.TopicArn = p.arn
	return try(p.Publish(p.t.Context(), &in))
}

// say publishes texts. In a FIFO topic they are in one group, and each is its own deduplication id.
func (p topic) say(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		in := sns.PublishInput{Message: &text}
		if strings.HasSuffix(*p.arn, ".fifo") {
			in.MessageGroupId, in.MessageDeduplicationId = new("g"), &text
		}
		p.publish(in).ok(p.t)
	}
}

// queueARN is the ARN of a queue of the topic's account, which need not exist.
func (p topic) queueARN(name string) string {
	return strings.Replace((*p.arn)[:strings.LastIndex(*p.arn, ":")+1], ":sns:", ":sqs:", 1) + name
}

func (p topic) trySubscribe(endpoint string, attributes attrs) outcome[*sns.SubscribeOutput] {
	return try(p.Subscribe(p.t.Context(), &sns.SubscribeInput{TopicArn: p.arn, Protocol: new("sqs"), Endpoint: &endpoint, Attributes: attributes}))
}

func (p topic) subscriptions() []types.Subscription {
	p.t.Helper()
	return try(p.ListSubscriptionsByTopic(p.t.Context(), &sns.ListSubscriptionsByTopicInput{TopicArn: p.arn})).ok(p.t).Subscriptions
}

var raw = attrs{"RawMessageDelivery": "true"}

// subscription is a subscription with its queue.
type subscription struct {
	queue
	arn *string
}

// subscribe creates a queue and subscribes it.
func (p topic) subscribe(name string, attributes attrs) subscription {
	p.t.Helper()
	return subscription{p.queue(name), p.trySubscribe(p.queueARN(name), attributes).ok(p.t).SubscriptionArn}
}

func (s subscription) get() outcome[*sns.GetSubscriptionAttributesOutput] {
	return try(s.GetSubscriptionAttributes(s.t.Context(), &sns.GetSubscriptionAttributesInput{SubscriptionArn: s.arn}))
}

func (s subscription) set(name, value string) outcome[*sns.SetSubscriptionAttributesOutput] {
	in := sns.SetSubscriptionAttributesInput{SubscriptionArn: s.arn, AttributeName: &name, AttributeValue: &value}
	return try(s.SetSubscriptionAttributes(s.t.Context(), &in))
}

func (s subscription) unsubscribe() outcome[*sns.UnsubscribeOutput] {
	return try(s.Unsubscribe(s.t.Context(), &sns.UnsubscribeInput{SubscriptionArn: s.arn}))
}

type queue struct {
	user
	url *string
}

// queue creates a queue, FIFO if its name says so.
func (u user) queue(name string) queue {
	u.t.Helper()
	in := sqs.CreateQueueInput{QueueName: &name}
	if strings.HasSuffix(name, ".fifo") {
		in.Attributes = attrs{"FifoQueue": "true"}
	}
	return queue{u, try(u.sqs.CreateQueue(u.t.Context(), &in)).ok(u.t).QueueUrl}
}

func (q queue) configure(attributes attrs) outcome[*sqs.SetQueueAttributesOutput] {
	return try(q.sqs.SetQueueAttributes(q.t.Context(), &sqs.SetQueueAttributesInput{QueueUrl: q.url, Attributes: attributes}))
}

func (q queue) queueAttributes() attrs {
	q.t.Helper()
	in := sqs.GetQueueAttributesInput{QueueUrl: q.url, AttributeNames: []sqstypes.QueueAttributeName{"All"}}
	return try(q.sqs.GetQueueAttributes(q.t.Context(), &in)).ok(q.t).Attributes
}

// take receives and deletes messages until it has the given number, and fails if the queue has more.
func (q queue) take(count int) (messages []sqstypes.Message) {
	q.t.Helper()
	for len(messages) < count {
		out := try(q.sqs.ReceiveMessage(q.t.Context(), &sqs.ReceiveMessageInput{
			QueueUrl: q.url, MaxNumberOfMessages: 10, WaitTimeSeconds: 20,
			MessageAttributeNames: []string{"All"}, MessageSystemAttributeNames: []sqstypes.MessageSystemAttributeName{"All"},
		})).ok(q.t)
		require.NotEmpty(q.t, out.Messages, "after %d of %d", len(messages), count)
		for _, m := range out.Messages {
			try(q.sqs.DeleteMessage(q.t.Context(), &sqs.DeleteMessageInput{QueueUrl: q.url, ReceiptHandle: m.ReceiptHandle})).ok(q.t)
		}
		messages = append(messages, out.Messages...)
	}
	require.Len(q.t, messages, count)
	require.Equal(q.t, "0", q.queueAttributes()["ApproximateNumberOfMessages"])
	return messages
}

// expect takes all of a queue's messages, which must have these bodies.
func (q queue) expect(bodies ...string) {
	q.t.Helper()
	for i, m := range q.take(len(bodies)) {
		require.Equal(q.t, bodies[i], *m.Body)
	}
}

func envelopeOf(t *testing.T, m sqstypes.Message) (fields native.Fields) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(*m.Body), &fields))
	return fields
}

type messageAttributes = map[string]types.MessageAttributeValue

func typed(dataType, value string) types.MessageAttributeValue {
	return types.MessageAttributeValue{DataType: &dataType, StringValue: &value}
}
