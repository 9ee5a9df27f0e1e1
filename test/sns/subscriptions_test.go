package sns

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/test/awstest"
	"github.com/tierq/tierq/test/native"
)

func subscribingAgain(t *testing.T, u user) {
	p, q := u.topic("orders", nil), u.queue("q")
	var calls errgroup.Group
	for range 8 {
		calls.Go(func() error { return p.trySubscribe(p.queueARN("q"), raw).err })
	}
	require.NoError(t, calls.Wait())
	elsewhere := "arn:aws:sqs:eu-west-1:123456789012:q"
	arn := p.trySubscribe(elsewhere, attrs{"RawMessageDelivery": "TRUE", "FilterPolicy": "{}"}).ok(t).SubscriptionArn
	require.Len(t, p.subscriptions(), 1)
	require.Equal(t, arn, p.subscriptions()[0].SubscriptionArn)
	require.Contains(t, p.trySubscribe(elsewhere, attrs{"RawMessageDelivery": "false"}).refused(t, invalid), "already exists")
	p.say("once")
	subscription{q, arn}.unsubscribe().ok(t)
	p.say("unheard")
	q.expect("once")

	p.trySubscribe(elsewhere, attrs{"FilterPolicy": `{"a": [1], "b": [2]}`}).ok(t)
	p.trySubscribe(elsewhere, attrs{"FilterPolicy": `{"b":[2],"a":[1]}`, "FilterPolicyScope": "MessageAttributes"}).ok(t)
	require.Equal(t, elsewhere, *p.subscriptions()[0].Endpoint)
	p.trySubscribe(*q.url, nil).refused(t, invalid)
	p.trySubscribe(p.queueARN("q.fifo"), nil).refused(t, invalid)
}

func subscriptionAttributes(t *testing.T, u user) {
	p := u.topic("orders", nil)
	s, account := p.subscribe("q", nil), strings.Split(*p.arn, ":")[4]
	want := attrs{
		"SubscriptionArn": *s.arn, "TopicArn": *p.arn, "Owner": account, "Protocol": "sqs", "Endpoint": p.queueARN("q"),
		"SubscriptionPrincipal": "arn:aws:iam::" + account + ":root", "PendingConfirmation": "false",
		"ConfirmationWasAuthenticated": "true", "RawMessageDelivery": "false",
	}
	s.set("FilterPolicy", `{"a":{"b":[1]}}`).refused(t, invalid)
	s.set("FilterPolicyScope", "MessageBody").ok(t)
	for name, value := range (attrs{
		"FilterPolicy": `{"a":[{"near":1}]}`, "FilterPolicyScope": "Subject", "RawMessageDelivery": "yes", "Endpoint": p.queueARN("other"),
		"RedrivePolicy": redriveTo(p.queueARN("dead.fifo")), "ReplayPolicy": `{"PointType":"Timestamp","StartingPoint":"2020-01-01T00:00:00Z"}`,
	}) {
		s.set(name, value).refused(t, invalid)
	}
	require.Equal(t, want, s.get().ok(t).Attributes)

	s.set("FilterPolicy", `{"a":{"b":[1]}}`).ok(t)
	s.set("DeliveryPolicy", `{"healthyRetryPolicy":{"numRetries":1}}`).ok(t)
	want["FilterPolicy"], want["FilterPolicyScope"] = `{"a":{"b":[1]}}`, "MessageBody"
	want["DeliveryPolicy"] = `{"healthyRetryPolicy":{"numRetries":1},"sicklyRetryPolicy":null,"throttlePolicy":null,"requestPolicy":null,"guaranteed":false}`
	require.Equal(t, want, s.get().ok(t).Attributes)
}

func redriveTo(arn string) string { return `{"deadLetterTargetArn":"` + arn + `"}` }

func redrive(t *testing.T, u user) {
	p, dead := u.topic("orders", nil), u.queue("dead")
	policy := redriveTo(p.queueARN("dead"))
	s := subscription{queue{user: u}, p.trySubscribe(p.queueARN("q"), attrs{"RawMessageDelivery": "true", "RedrivePolicy": policy}).ok(t).SubscriptionArn}
	require.Equal(t, policy, s.get().ok(t).Attributes["RedrivePolicy"])
	p.say("early")
	dead.expect("early")
	try(u.SetSubscriptionAttributes(t.Context(), &sns.SetSubscriptionAttributesInput{SubscriptionArn: s.arn, AttributeName: new("RedrivePolicy")})).ok(t)
	require.NotContains(t, s.get().ok(t).Attributes, "RedrivePolicy")
	p.say("dropped")
	q := u.queue("q")
	p.say("in time")
	q.expect("in time")
	dead.expect()
}

func replay(t *testing.T, u user) {
	const archive = `{"MessageRetentionPeriod":"30"}`
	p := u.topic("orders.fifo", attrs{"FifoTopic": "true", "ArchivePolicy": archive})
	require.Equal(t, archive, p.attributes()["ArchivePolicy"])
	start, first := p.attributes()["BeginningArchiveTime"], p.subscribe("first.fifo", nil)
	p.say("a")
	a := envelopeOf(t, first.take(1)[0])
	p.say("b")
	b := envelopeOf(t, first.take(1)[0])
	require.NotContains(t, a, "Replayed")

	between := func(from, to any) string {
		return fmt.Sprintf(`{"PointType":"Timestamp","StartingPoint":%q,"EndingPoint":%q}`, from, to)
	}
	late := p.subscribe("late.fifo", attrs{"RawMessageDelivery": "true", "ReplayPolicy": between(start, a["Timestamp"])})
	late.expect("a")
	p.say("c")
	first.take(1)
	late.expect()
	from := fmt.Sprintf(`{"PointType":"Timestamp","StartingPoint":%q}`, b["Timestamp"])
	late.set("ReplayPolicy", from).ok(t)
	late.expect("b", "c")
	require.Equal(t, "Completed", late.get().ok(t).Attributes["ReplayStatus"])

	first.set("ReplayPolicy", from).ok(t)
	again := envelopeOf(t, first.take(2)[0])
	b["Replayed"] = true
	require.Equal(t, b, again)
	first.set("ReplayPolicy", between(time.Now().Add(time.Hour).Format(time.RFC3339), "")).refused(t, invalid)
	first.set("ReplayPolicy", between(b["Timestamp"], "2020-01-01T00:00:00Z")).refused(t, invalid)

	p.set("ArchivePolicy", `{"MessageRetentionPeriod":366}`).refused(t, invalid)
	p.delete().refused(t, invalidState)
	p.set("ArchivePolicy", "{}").ok(t)
	p.delete().ok(t)
}

func backlogOutlastsDeletion(t *testing.T, u user) {
	p := u.topic("orders", nil)
	s := p.subscribe("q", raw)
	// A delay holds a message in the forwarder, on one node and in a cluster alike, as a queue that cannot take it does.
	require.NoError(t, u.native.Topic("orders").Put(t.Context(), native.Fields{"delay_seconds": 3600, "history_seconds": 7200}))
	p.say("waiting")
	replaying := p.subscribe("again", attrs{"ReplayPolicy": `{"PointType":"Timestamp","StartingPoint":"2020-01-01T00:00:00Z"}`})
	require.Equal(t, "In progress", replaying.get().ok(t).Attributes["ReplayStatus"])
	deletion, stopped := make(chan error), make(chan error)
	go func() { deletion <- p.delete().err }()
	go func() { stopped <- replaying.unsubscribe().err }()
	unsubscribed := s.unsubscribe()
	require.NoError(t, <-stopped)
	awstest.Refused(t, invalidState, <-deletion)
	require.Contains(t, unsubscribed.refused(t, invalidState), "1 published")
	require.Len(t, p.subscriptions(), 1)
}

func nativeTopic(t *testing.T, u user) {
	made := u.native.Topic("shop.orders")
	require.NoError(t, made.Put(t.Context(), native.Fields{}))
	require.NoError(t, made.Subscribe(t.Context(), "audit", native.Fields{}))
	p := topic{u, try(u.ListTopics(t.Context(), &sns.ListTopicsInput{})).ok(t).Topics[0].TopicArn}
	require.Equal(t, p.arn, u.topic("shop.orders", nil).arn)
	s, audit := p.subscribe("q", raw), queue{u, new("audit")}
	id := p.publish(sns.PublishInput{Message: new("from SNS")}).ok(t).MessageId
	require.Equal(t, id, audit.take(1)[0].MessageId)
	try(made.Send(t.Context(), native.Outgoing{Content: native.Content{Body: "native"}})).ok(t)
	s.expect("from SNS", "native")
	require.Len(t, p.subscriptions(), 1)

	require.Contains(t, p.trySubscribe(p.queueARN("audit"), nil).refused(t, invalid), "native subscription")
	s.set("RedrivePolicy", redriveTo(p.queueARN("audit"))).refused(t, invalid)
	p.delete().refused(t, invalidState)
	audit.expect("native")
	try(u.sqs.DeleteQueue(t.Context(), &sqs.DeleteQueueInput{QueueUrl: audit.url})).ok(t)
	p.delete().ok(t)
}

func sqsOnSubscription(t *testing.T, u user) {
	p, dead := u.topic("orders", nil), u.queue("dead")
	require.NoError(t, u.native.Topic("orders").Subscribe(t.Context(), "audit", native.Fields{}))
	q, badValue := u.queue("audit"), awstest.Refusal{Status: 400, Code: "InvalidParameterValue"}
	text := try(u.sqs.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: q.url, MessageBody: new("x")})).refused(t, badValue)
	require.Contains(t, text, `publish to the topic "orders"`)
	dead.configure(attrs{"RedrivePolicy": `{"maxReceiveCount":1,"deadLetterTargetArn":"` + p.queueARN("audit") + `"}`}).refused(t, badValue)
	p.say("purged")
	require.Equal(t, "1", q.queueAttributes()["ApproximateNumberOfMessages"])
	try(u.sqs.PurgeQueue(t.Context(), &sqs.PurgeQueueInput{QueueUrl: q.url})).ok(t)

	q.configure(attrs{"RedrivePolicy": `{"maxReceiveCount":1,"deadLetterTargetArn":"` + p.queueARN("dead") + `"}`}).ok(t)
	id := p.publish(sns.PublishInput{Message: new("failing")}).ok(t).MessageId
	for _, from := range []queue{q, dead} {
		m := try(u.sqs.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: from.url, WaitTimeSeconds: 20})).ok(t).Messages
		require.Len(t, m, 1)
		require.Equal(t, id, m[0].MessageId)
		try(u.sqs.ChangeMessageVisibility(t.Context(), &sqs.ChangeMessageVisibilityInput{QueueUrl: from.url, ReceiptHandle: m[0].ReceiptHandle})).ok(t)
	}
	try(u.sqs.StartMessageMoveTask(t.Context(), &sqs.StartMessageMoveTaskInput{SourceArn: new(p.queueARN("dead"))})).ok(t)
	q.expect("failing")
}

// startUps makes the calls with which messaging libraries set themselves up, each with the queue policy that it writes.
func startUps(t *testing.T, u user) {
	for name, statement := range (attrs{
		"masstransit": `"Sid":"a1","Principal":{"Service":"sns.amazonaws.com"},"Action":"sqs:SendMessage","Condition":{"ArnLike":{"aws:SourceArn":["TOPIC"]}}`,
		"nservicebus": `"Principal":{"AWS":"*"},"Action":"sqs:SendMessage","Condition":{"ArnLike":{"aws:SourceArn":"TOPIC"}}`,
		"watermill":   `"Principal":{"Service":"sns.amazonaws.com"},"Action":"sqs:SendMessage","Condition":{"ArnEquals":{"aws:SourceArn":"TOPIC"}}`,
		"terraform":   `"Sid":"","Principal":"*","Action":["SQS:SendMessage"],"Condition":{"ForAllValues:ArnEquals":{"aws:SourceArn":["TOPIC"]}}`,
	}) {
		try(u.ListTopics(t.Context(), &sns.ListTopicsInput{})).ok(t)
		p := u.topic(name, attrs{})
		require.Equal(t, *p.arn, p.attributes()["TopicArn"])
		s := p.subscribe(name, raw)
		policy := `{ "Version": "2012-10-17", "Id": "p", "Statement": [{"Effect": "Allow", "Resource": "` + p.queueARN(name) + `", ` +
			strings.Replace(statement, "TOPIC", *p.arn, 1) + "}]\n}"
		s.configure(attrs{"Policy": policy}).ok(t)
		require.JSONEq(t, policy, s.queueAttributes()["Policy"])
		p.publish(sns.PublishInput{Message: &name, MessageAttributes: messageAttributes{"timestamp": typed("Number.java.lang.Long", "17")}}).ok(t)
		s.expect(name)
	}
}
