package sns

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sns/types"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/test/awstest"
)

func topicLifeCycle(t *testing.T, u user) {
	p := u.topic("orders", attrs{"DisplayName": "Orders"})
	require.Regexp(t, `^arn:aws:sns:us-east-1:\d{12}:orders$`, *p.arn)
	require.Equal(t, p.arn, u.topic("orders", nil).arn)
	u.topic("orders", attrs{"DisplayName": "Orders", "FifoTopic": "false", "MaximumMessageSize": "262144", "TracingConfig": "PassThrough"})
	require.Contains(t, u.tryCreate("orders", attrs{"DisplayName": "Other"}).refused(t, invalid), "already exists")
	for _, name := range []string{"", "a.b", "a b", "a+topic", "a.fifo", strings.Repeat("a", 257)} {
		u.tryCreate(name, nil).refused(t, invalid)
	}
	u.tryCreate("a", attrs{"FifoTopic": "true"}).refused(t, invalid)
	longest := u.topic(strings.Repeat("a", 251)+".fifo", attrs{"FifoTopic": "true"})
	far := longest.subscribe("far", raw)
	longest.say("long")
	far.expect("long")

	s := p.subscribe("orders", raw)
	p.say("kept")
	p.delete().ok(t)
	p.delete().ok(t)
	p.publish(sns.PublishInput{Message: new("late")}).refused(t, notFound)
	s.get().refused(t, notFound)
	s.unsubscribe().ok(t)
	s.expect("kept")
	require.Empty(t, u.topic("orders", nil).subscriptions())
}

func topicAttributes(t *testing.T, u user) {
	p := u.topic("orders", nil)
	got := p.attributes()
	require.Contains(t, got["Policy"], `"Sid":"__default_statement_ID"`)
	require.Contains(t, got["EffectiveDeliveryPolicy"], `"numRetries":3`)
	require.Equal(t, attrs{
		"TopicArn": *p.arn, "Owner": strings.Split(*p.arn, ":")[4], "DisplayName": "", "Policy": got["Policy"],
		"SubscriptionsConfirmed": "0", "SubscriptionsPending": "0", "SubscriptionsDeleted": "0", "EffectiveDeliveryPolicy": got["EffectiveDeliveryPolicy"],
	}, got)
	for name, value := range (attrs{
		"DisplayName": "<a&b>", "SignatureVersion": "2", "TracingConfig": "Active", "MaximumMessageSize": "262144",
		"SQSSuccessFeedbackSampleRate": "0", "HTTPFailureFeedbackRoleArn": "arn:aws:iam::123456789012:role/logs",
		"Policy":         `{"Statement":[{"Effect":"Allow","Principal":"*","Action":"SNS:Publish"}]}`,
		"DeliveryPolicy": `{"http":{"defaultHealthyRetryPolicy":{"numRetries":5},"disableSubscriptionOverrides":false}}`,
	}) {
		p.set(name, value).ok(t)
		require.Equal(t, value, p.attributes()[name], name)
		p.set(name, "").ok(t)
	}
	for name, value := range (attrs{
		"FifoTopic": "true", "Colour": "red",
		"ContentBasedDeduplication": "true", "ArchivePolicy": `{"MessageRetentionPeriod":1}`, "MaximumMessageSize": "1023",
		"SignatureVersion": "3", "DeliveryPolicy": "[]", "DisplayName": "a\nb", "SQSSuccessFeedbackSampleRate": "101",
	}) {
		p.set(name, value).refused(t, invalid)
	}
	p.set("Policy", `{"Statement":[{"Effect":"Deny"}]}`).refused(t, awstest.Refusal{Status: 400, Code: "ValidationError"})
	require.Equal(t, got, p.attributes())

	protect := func(policy string) outcome[*sns.PutDataProtectionPolicyOutput] {
		return try(u.PutDataProtectionPolicy(t.Context(), &sns.PutDataProtectionPolicyInput{ResourceArn: p.arn, DataProtectionPolicy: &policy}))
	}
	protect("").ok(t)
	protect(`{"Name":"mask"}`).refused(t, invalid)
	try(u.CreateTopic(t.Context(), &sns.CreateTopicInput{Name: new("masked"), DataProtectionPolicy: new("{}")})).refused(t, invalid)
	require.Empty(t, *try(u.GetDataProtectionPolicy(t.Context(), &sns.GetDataProtectionPolicyInput{ResourceArn: p.arn})).ok(t).DataProtectionPolicy)
}

func tags(t *testing.T, u user) {
	tag := func(key, value string) types.Tag { return types.Tag{Key: &key, Value: &value} }
	create := func(tags ...types.Tag) outcome[*sns.CreateTopicOutput] {
		return try(u.CreateTopic(t.Context(), &sns.CreateTopicInput{Name: new("orders"), Tags: tags}))
	}
	arn := create(tag("team", "a"), tag("old", "")).ok(t).TopicArn
	create(tag("team", "a")).ok(t)
	create(tag("team", "b")).refused(t, invalid)
	add := func(tags ...types.Tag) outcome[*sns.TagResourceOutput] {
		return try(u.TagResource(t.Context(), &sns.TagResourceInput{ResourceArn: arn, Tags: tags}))
	}
	add(tag("team", "b"), tag("cost", "1")).ok(t)
	add(tag("x", "1"), tag("x", "2")).refused(t, invalid)
	add(tag(strings.Repeat("k", 129), "")).refused(t, invalid)
	var many []types.Tag
	for i := range 48 {
		many = append(many, tag(fmt.Sprint(i), ""))
	}
	add(many...).refused(t, awstest.Refusal{Status: 400, Code: "TagLimitExceeded"})
	try(u.UntagResource(t.Context(), &sns.UntagResourceInput{ResourceArn: arn, TagKeys: []string{"old", "absent"}})).ok(t)
	listed := try(u.ListTagsForResource(t.Context(), &sns.ListTagsForResourceInput{ResourceArn: arn})).ok(t)
	require.Equal(t, []types.Tag{tag("cost", "1"), tag("team", "b")}, listed.Tags)
	*arn += "-absent"
	add(tag("a", "b")).refused(t, awstest.Refusal{Status: 404, Code: "ResourceNotFound"})
}

func permissions(t *testing.T, u user) {
	p := u.topic("orders", nil)
	initial := p.attributes()["Policy"]
	add := func(label, action string) outcome[*sns.AddPermissionOutput] {
		in := sns.AddPermissionInput{TopicArn: p.arn, Label: &label, AWSAccountId: []string{"111122223333"}, ActionName: []string{action}}
		return try(u.AddPermission(t.Context(), &in))
	}
	add("partner", "Publish").ok(t)
	add("partner", "Publish").refused(t, invalid)
	add("other", "Dance").refused(t, invalid)
	require.Regexp(t, `__default_statement_ID.*"Sid":"partner".*"Action":"SNS:Publish"`, p.attributes()["Policy"])
	remove := sns.RemovePermissionInput{TopicArn: p.arn, Label: new("partner")}
	try(u.RemovePermission(t.Context(), &remove)).ok(t)
	try(u.RemovePermission(t.Context(), &remove)).refused(t, invalid)
	require.JSONEq(t, initial, p.attributes()["Policy"])
}

func paging(t *testing.T, u user) {
	const count = 101
	first, last := u.topic("a", nil), u.topic("z", nil)
	last.trySubscribe(last.queueARN("q"), nil).ok(t)
	var calls errgroup.Group
	calls.SetLimit(16)
	for i := range count {
		calls.Go(func() error { return u.tryCreate(fmt.Sprint("t", i), nil).err })
		calls.Go(func() error { return first.trySubscribe(first.queueARN(fmt.Sprint("q", i)), nil).err })
	}
	require.NoError(t, calls.Wait())

	topics := try(u.ListTopics(t.Context(), &sns.ListTopicsInput{})).ok(t)
	rest := try(u.ListTopics(t.Context(), &sns.ListTopicsInput{NextToken: topics.NextToken})).ok(t)
	require.Equal(t, []int{100, 3}, []int{len(topics.Topics), len(rest.Topics)})
	require.Nil(t, rest.NextToken)
	try(u.ListTopics(t.Context(), &sns.ListTopicsInput{NextToken: new("?")})).refused(t, invalid)

	all := try(u.ListSubscriptions(t.Context(), &sns.ListSubscriptionsInput{})).ok(t)
	more := try(u.ListSubscriptions(t.Context(), &sns.ListSubscriptionsInput{NextToken: all.NextToken})).ok(t)
	require.Equal(t, first.subscriptions(), all.Subscriptions)
	require.Len(t, more.Subscriptions, 2)
	require.NotContains(t, all.Subscriptions, more.Subscriptions[0])
	require.Equal(t, last.arn, more.Subscriptions[1].TopicArn)
	own := try(u.ListSubscriptionsByTopic(t.Context(), &sns.ListSubscriptionsByTopicInput{TopicArn: first.arn, NextToken: all.NextToken})).ok(t)
	require.Equal(t, more.Subscriptions[:1], own.Subscriptions)
	require.Equal(t, "101", first.attributes()["SubscriptionsConfirmed"])
}
