package sns

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sns/types"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/awstest"
	"github.com/tierq/tierq/test/native"
)

func envelopeAndRaw(t *testing.T, u user) {
	const text = "<a> & \"b\"\r\n😀"
	p := u.topic("orders", nil)
	wrapped, bare := p.subscribe("wrapped", nil), p.subscribe("bare", raw)
	out := p.publish(sns.PublishInput{Message: new(text), Subject: new("Hello"), MessageGroupId: new("g"), MessageAttributes: messageAttributes{
		"sizes": typed("String.Array", `["s",1]`), "key": {DataType: new("Binary"), BinaryValue: []byte{0, 255}},
	}}).ok(t)
	require.Nil(t, out.SequenceNumber)

	m := wrapped.take(1)[0]
	got := envelopeOf(t, m)
	require.Regexp(t, `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$`, got["Timestamp"])
	require.Equal(t, native.Fields{
		"Type": "Notification", "MessageId": *out.MessageId, "TopicArn": *p.arn, "Subject": "Hello", "Message": text, "Timestamp": got["Timestamp"],
		"UnsubscribeURL": u.server.URL() + "/?Action=Unsubscribe&SubscriptionArn=" + *wrapped.arn,
		"MessageAttributes": map[string]any{
			"sizes": map[string]any{"Type": "String.Array", "Value": `["s",1]`}, "key": map[string]any{"Type": "Binary", "Value": "AP8="},
		},
	}, got)
	require.Empty(t, m.MessageAttributes)

	m = bare.take(1)[0]
	require.Equal(t, []string{text, "g"}, []string{*m.Body, m.Attributes["MessageGroupId"]})
	require.Len(t, m.MessageAttributes, 2)
	require.Equal(t, []byte{0, 255}, m.MessageAttributes["key"].BinaryValue)

	p.say("not in XML: \x01\ufffe\uffff")
	require.Equal(t, "not in XML: \x01\ufffe\uffff", envelopeOf(t, wrapped.take(1)[0])["Message"])

	wrapped.set("RawMessageDelivery", "true").ok(t)
	try(u.Publish(t.Context(), &sns.PublishInput{TargetArn: p.arn, Message: new("by target")})).ok(t)
	wrapped.expect("by target")
}

func filters(t *testing.T, u user) {
	p := u.topic("orders", nil)
	europe := p.subscribe("europe", attrs{"RawMessageDelivery": "true", "FilterPolicy": `{"region":[{"prefix":"eu-"}]}`})
	large := p.subscribe("large", attrs{
		"RawMessageDelivery": "true", "FilterPolicy": `{"order":{"total":[{"numeric":[">",99]}]}}`, "FilterPolicyScope": "MessageBody",
	})
	const small, big = `{"order":{"total":5}}`, `{"order":{"total":500}}`
	p.publish(sns.PublishInput{Message: new(small), MessageAttributes: messageAttributes{"region": typed("String", "eu-west")}}).ok(t)
	p.say(big)
	europe.set("FilterPolicy", "").ok(t)
	p.say("plain")
	europe.expect(small, "plain")
	large.expect(big)
}

func structure(t *testing.T, u user) {
	p := u.topic("orders", nil)
	s := p.subscribe("q", raw)
	publish := func(text string) outcome[*sns.PublishOutput] {
		return p.publish(sns.PublishInput{Message: &text, MessageStructure: new("json")})
	}
	for text, want := range (attrs{
		`{"default":"d","sqs":"first","email":"e","sqs":"last"}`: "last", `{"default":"d\n","SQS":"x"}`: "d\n", `{"default":"d","sqs":{"a":1}}`: "d",
	}) {
		publish(text).ok(t)
		s.expect(want)
	}
	for _, text := range []string{`{"sqs":"s"}`, `{"default":1}`, `["default"]`, `null`, `{"default":"d"`, `{"default":""}`} {
		publish(text).refused(t, invalid)
	}
}

func batch(t *testing.T, u user) {
	p := u.topic("orders", nil)
	s := p.subscribe("q", raw)
	publish := func(entries ...types.PublishBatchRequestEntry) outcome[*sns.PublishBatchOutput] {
		return try(u.PublishBatch(t.Context(), &sns.PublishBatchInput{TopicArn: p.arn, PublishBatchRequestEntries: entries}))
	}
	var entries []types.PublishBatchRequestEntry
	var want []string
	for i := range 11 {
		id := fmt.Sprint(20 - i)
		entries = append(entries, types.PublishBatchRequestEntry{Id: &id, Message: &id, MessageAttributes: messageAttributes{"n": typed("Number", id)}})
		want = append(want, id)
	}
	publish(entries...).refused(t, awstest.Refusal{Status: 400, Code: "TooManyEntriesInBatchRequest"})
	publish(entries[:0]...).refused(t, awstest.Refusal{Status: 400, Code: "EmptyBatchRequest"})
	publish(entries[0], entries[0]).refused(t, awstest.Refusal{Status: 400, Code: "BatchEntryIdsNotDistinct"})
	entries[10].MessageAttributes = messageAttributes{"n": typed("Number", "x")}
	publish(entries[9:]...).refused(t, awstest.Refusal{Status: 400, Code: "ParameterValueInvalid"})
	entries[10].Message = new(strings.Repeat("x", 256<<10-8))
	publish(entries[9:]...).refused(t, awstest.Refusal{Status: 400, Code: "BatchRequestTooLong"})

	entries[0].Subject = new(strings.Repeat("s", 101))
	out := publish(entries[:10]...).ok(t)
	require.Len(t, out.Failed, 1)
	require.Equal(t, []any{"20", "InvalidParameter", true}, []any{*out.Failed[0].Id, *out.Failed[0].Code, out.Failed[0].SenderFault})
	require.Len(t, out.Successful, 9)
	for i, entry := range out.Successful {
		require.Equal(t, want[i+1], *entry.Id)
		require.Len(t, *entry.MessageId, 36)
	}
	s.expect(want[1:10]...)
}

func sizes(t *testing.T, u user) {
	p := u.topic("orders", nil)
	s, largest := p.subscribe("q", raw), strings.Repeat("x", 256<<10)
	p.publish(sns.PublishInput{Message: &largest, Subject: new(strings.Repeat("é", 100))}).ok(t)
	p.publish(sns.PublishInput{Message: new(largest + "x")}).refused(t, invalid)
	p.set("MaximumMessageSize", "1048576").ok(t)
	p.say(largest + "x")
	s.expect(largest, largest+"x")

	many := messageAttributes{}
	for i := range 99 {
		many[fmt.Sprint("a", i)] = typed("String", "v")
	}
	p.publish(sns.PublishInput{Message: new("m"), Subject: new("s"), MessageAttributes: many}).ok(t)
	require.Len(t, s.take(1)[0].MessageAttributes, 99)
}

func fifo(t *testing.T, u user) {
	p := u.topic("orders.fifo", attrs{"FifoTopic": "true"})
	ordered, standard := p.subscribe("q.fifo", nil), p.subscribe("q", raw)
	require.Equal(t, "false", p.attributes()["ContentBasedDeduplication"])
	in := sns.PublishInput{Message: new("a"), MessageGroupId: new("g")}
	p.publish(in).refused(t, invalid)
	p.publish(sns.PublishInput{Message: new("a"), MessageDeduplicationId: new("d")}).refused(t, invalid)
	p.set("ContentBasedDeduplication", "true").ok(t)
	first := p.publish(in).ok(t)
	in.MessageGroupId = new("h")
	require.Equal(t, first.MessageId, p.publish(in).ok(t).MessageId)

	m := ordered.take(1)[0]
	require.Regexp(t, `^1\d{19}$`, *first.SequenceNumber)
	require.Equal(t, *first.SequenceNumber, envelopeOf(t, m)["SequenceNumber"])
	require.Equal(t, "g", m.Attributes["MessageGroupId"])
	require.Equal(t, "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb", m.Attributes["MessageDeduplicationId"])
	var copies struct{ Messages []native.Outgoing }
	require.NoError(t, u.native.Queue("q").Call(t.Context(), http.MethodGet, "/messages", nil, &copies))
	require.Equal(t, "AWS.SNS.FIFO:"+*first.MessageId, copies.Messages[0].DedupID, "a consumer that passes the id on must not see duplicates")
	shown := standard.take(1)[0].Attributes
	require.NotContains(t, shown, "MessageGroupId")
	require.NotContains(t, shown, "MessageDeduplicationId")

	p.set("FifoThroughputScope", "MessageGroup").ok(t)
	in.Message = new("b")
	p.publish(in).ok(t)
	in.MessageGroupId = new("g")
	p.publish(in).ok(t)
	standard.expect("b", "b")
	p.set("FifoTopic", "false").refused(t, invalid)
}

func TestKillAndRestart(t *testing.T) {
	t.Parallel()
	u := newTenant(t, awstest.StartServer(t))
	p := u.topic("orders.fifo", attrs{"FifoTopic": "true", "DisplayName": "Orders"})
	s := p.subscribe("q.fifo", raw)
	topicBefore, subscriptionBefore := p.attributes(), s.get().ok(t).Attributes
	p.say("a", "b")
	u.server.Kill()
	u.server.Restart()
	p.say("b", "c")
	s.expect("a", "b", "c")
	require.Equal(t, topicBefore, p.attributes())
	require.Equal(t, subscriptionBefore, s.get().ok(t).Attributes)
}
