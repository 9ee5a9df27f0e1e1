package sns

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/awstest"
	"github.com/tierq/tierq/test/native"
)

func rights(t *testing.T, u user) {
	p, other := u.topic("app-orders", nil), u.topic("other", nil)
	outside := p.subscribe("secret", raw)
	admin := topic{u.withKey("app-", "admin"), p.arn}
	admin.trySubscribe(p.queueARN("private"), nil).refused(t, denied)
	admin.trySubscribe(p.queueARN("app-q"), attrs{"RedrivePolicy": redriveTo(p.queueARN("private"))}).refused(t, denied)
	topic{admin.user, other.arn}.trySubscribe(p.queueARN("app-q"), nil).refused(t, denied)
	admin.tryCreate("mine", nil).refused(t, denied)
	require.Empty(t, admin.subscriptions())
	outside.user = admin.user
	outside.set("RawMessageDelivery", "false").refused(t, denied)
	outside.unsubscribe().refused(t, denied)
	require.Len(t, try(admin.ListTopics(t.Context(), &sns.ListTopicsInput{})).ok(t).Topics, 1)
	inside := admin.subscribe("app-q", raw)

	sender := topic{u.withKey("app-", "send"), p.arn}
	sender.say("allowed")
	require.Equal(t, sender.key.ID, inside.take(1)[0].Attributes["SenderId"])
	sender.trySubscribe(p.queueARN("app-other"), nil).refused(t, denied)
	sender.delete().refused(t, denied)
	topic{u.withKey("", "consume"), p.arn}.publish(sns.PublishInput{Message: new("x")}).refused(t, denied)

	theirs := newTenant(t, u.server).topic("app-orders", nil)
	theirs.trySubscribe(p.queueARN("app-q"), nil).refused(t, denied)
	stranger := topic{theirs.user, p.arn}
	stranger.trySubscribe(theirs.queueARN("q"), nil).refused(t, notFound)
	stranger.publish(sns.PublishInput{Message: new("x")}).refused(t, notFound)
	stranger.delete().ok(t)
	require.Len(t, p.subscriptions(), 2)
	theirs.attributes()

	quota := native.Fields{"quota": native.Fields{"queues": 1}}
	require.NoError(t, u.server.Operator.Call(t.Context(), http.MethodPut, "/v1/tenants/"+theirs.tenant, quota, nil))
	theirs.tryCreate("more", nil).refused(t, awstest.Refusal{Status: 403, Code: "TopicLimitExceeded"})
	theirs.trySubscribe(theirs.queueARN("q"), nil).refused(t, awstest.Refusal{Status: 403, Code: "SubscriptionLimitExceeded"})

	u.Client = awstest.Key{ID: u.key.ID, Secret: "wrong"}.SNS(u.server.URL)
	u.tryCreate("a", nil).refused(t, awstest.Refusal{Status: 403, Code: "SignatureDoesNotMatch"})
}

// post sends a form with the key's token in place of a signature.
func (u user) post(t *testing.T, form string) (status int, body string) {
	t.Helper()
	request := try(http.NewRequestWithContext(t.Context(), http.MethodPost, u.server.URL(), strings.NewReader(form))).ok(t)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "Bearer "+u.key.Token)
	response, err := awstest.Direct.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(try(io.ReadAll(response.Body)).ok(t))
}

// routing checks which API answers a request that has no signature to say so.
func routing(t *testing.T, u user) {
	const sns, sqs = `xmlns="http://sns.amazonaws.com/doc/2010-03-31/"`, `xmlns="http://queue.amazonaws.com/doc/2012-11-05/"`
	for form, namespace := range (attrs{
		"Action=ListTopics": sns, "Action=ListQueues": sqs, "Action=AddPermission": sqs, "Action=AddPermission&Version=2010-03-31": sns,
		"Action=AddPermission&Version=2012-11-05": sqs, "Action=ListQueues&Version=2010-03-31": sns, "Action=GetSMSAttributes": sns,
	}) {
		_, body := u.post(t, form)
		require.Contains(t, body, namespace, form)
	}
	_, body := u.withKey("", "read").post(t, "Action=CreateTopic&Name=a")
	require.Contains(t, body, "<Code>AuthorizationError</Code>")

	p := u.topic("orders", nil)
	s := p.subscribe("q", nil)
	p.say("a")
	link := try(url.Parse(envelopeOf(t, s.take(1)[0])["UnsubscribeURL"].(string))).ok(t)
	status, _ := u.post(t, link.RawQuery)
	require.Equal(t, http.StatusOK, status)
	require.Empty(t, p.subscriptions())
}

func refusals(t *testing.T, u user) {
	p := u.topic("orders", nil)
	s := p.subscribe("q", raw)
	on := "&TopicArn=" + *p.arn
	publish, attribute := "Action=Publish"+on+"&Message=m", "&MessageAttributes.entry.1."
	for form, want := range (attrs{
		"Action=Dance":                                            "InvalidAction.*SNS has no action",
		"Action=CreatePlatformEndpoint":                           "InvalidAction.*mobile push",
		"Action=Publish&PhoneNumber=1&Message=m":                  "InvalidParameter<.*no SMS",
		"Action=Publish&TopicArn=orders&Message=m":                "InvalidParameter<.*ARN",
		"Action=Publish" + on:                                     "InvalidParameter<.*not empty",
		"Action=Publish" + on + "&Message=%ff":                    "InvalidParameter<.*UTF-8",
		publish + "&Subject=":                                     "InvalidParameter<.*Subject",
		publish + "&Subject=a%0Ab":                                "InvalidParameter<.*Subject",
		publish + "&MessageStructure=xml":                         "InvalidParameter<.*MessageStructure",
		publish + "&MessageDeduplicationId=d":                     "InvalidParameter<.*FIFO",
		publish + attribute + "Name=a":                            "ValidationError",
		"Action=Subscribe&Protocol=http" + on:                     "InvalidParameter<.*must be sqs",
		"Action=Subscribe&Protocol=email" + on:                    "InvalidParameter<.*must be sqs",
		"Action=ConfirmSubscription&Token=t" + on:                 "InvalidParameter<.*no confirmation",
		"Action=Unsubscribe&SubscriptionArn=" + *p.arn + ":topic": "InvalidParameter<.*ARN",

		"Action=PublishBatch" + on + "&PublishBatchRequestEntries.member.1.Id=a.b":                                             "InvalidBatchEntryId",
		publish + attribute + "Name=AWS.SNS.Subject" + attribute + "Value.DataType=String" + attribute + "Value.StringValue=v": "ParameterValueInvalid",
	}) {
		status, body := u.post(t, form+"&Version=2010-03-31")
		require.Equal(t, http.StatusBadRequest, status, form)
		require.Regexp(t, "<Code>"+want, body, form)
	}
	s.expect()
}
