package sqs

import (
	"context"
	"net/http/httptrace"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

func TestStandardQueues(t *testing.T) {
	scenarios{
		"round trip":            roundTrip,
		"priorities and traces": prioritiesAndTraces,
		"largest message":       largestMessage,
		"attribute digests":     attributeDigests,
		"batches":               batches,
		"delay":                 delay,
		"shortened lease":       shortenedLeaseWakesPoll,
		"abandoned poll":        abandonedPoll,
		"old receipt handles":   oldReceiptHandles,
		"purge":                 purge,
		"groups do not lock":    groupsDoNotLock,
		"shared with other API": sharedWithNativeAPI,
	}.runInEachTier(t)
}

// The SDK checks the digest of every body that it sends or receives.
func roundTrip(t *testing.T, s stage) {
	const body = "a\rb\r\n\t<&>\"\\ é \u2028 😀"
	q := s.queue("orders", nil)
	before := time.Now().UnixMilli()
	sent := q.sendInput(sqs.SendMessageInput{MessageBody: new(body)})
	q.settle()
	require.Equal(t, native.Counts{Ready: 1}, q.counts())

	m := q.next()
	require.Equal(t, body, *m.Body)
	require.Equal(t, sent.MessageId, m.MessageId)
	require.Equal(t, sent.MD5OfMessageBody, m.MD5OfBody)
	require.Nil(t, m.MD5OfMessageAttributes)
	require.Equal(t, "1", m.Attributes["ApproximateReceiveCount"])
	require.NotEmpty(t, m.Attributes["SenderId"])
	for _, name := range []string{"SentTimestamp", "ApproximateFirstReceiveTimestamp"} {
		at, err := strconv.ParseInt(m.Attributes[name], 10, 64)
		require.NoError(t, err, name)
		require.InDelta(t, before, at, 120_000, name)
	}
	require.Equal(t, native.Counts{InFlight: 1}, q.counts())
	require.Nil(t, q.receive(10))

	q.hide(m, 0)
	again := q.next()
	require.Equal(t, "2", again.Attributes["ApproximateReceiveCount"])
	require.Equal(t, m.Attributes["ApproximateFirstReceiveTimestamp"], again.Attributes["ApproximateFirstReceiveTimestamp"])
	require.NotEqual(t, m.ReceiptHandle, again.ReceiptHandle)
	q.delete(again)
	require.Zero(t, q.counts())
}

func largestMessage(t *testing.T, s stage) {
	body := strings.Repeat("<\n", 1<<19)
	q := s.queue("large", nil)
	refused(t, badParameter, failure(q.trySend(sqs.SendMessageInput{MessageBody: new(body + "x")})))
	q.send(body)
	q.settle()
	require.True(t, body == *q.next().Body)
}

// The digests are ones that SQS and its SDKs gave for these attributes.
func attributeDigests(t *testing.T, s stage) {
	type values = map[string]types.MessageAttributeValue
	text := func(kind, value string) types.MessageAttributeValue {
		return types.MessageAttributeValue{DataType: &kind, StringValue: &value}
	}
	const trace = "Root=1-5759e988-bd862e3fe1be46a994272793;Parent=53995c3f42cd8ad8;Sampled=1"
	q := s.queue("digests", nil)
	for digest, attributes := range map[string]values{
		"9e05cca738e70ff6c6041e82d5e77ef1": {"somevalue": text("String.custom", "somevalue")},
		"fca026605781cb4126a1e9044df24232": {"Hello": text("String", "There"), "General": text("String", "Kenobi")},
		"8cbe4db156db8a94db8b801b7addb984": {"attr1": {
			DataType: new("Binary"), BinaryValue: []byte("traceparent\x1e00-774062d6c37081a5a0b9b5b88e30627c-2d2482211f6489da-01"),
		}},
	} {
		sent := q.sendInput(sqs.SendMessageInput{
			MessageBody: new("x"), MessageAttributes: attributes,
			MessageSystemAttributes: map[string]types.MessageSystemAttributeValue{
				"AWSTraceHeader": {DataType: new("String"), StringValue: new(trace)},
			},
		})
		require.Equal(t, &digest, sent.MD5OfMessageAttributes)
		require.Equal(t, new("5ae4d5d7636402d80f4eb6d213245a88"), sent.MD5OfMessageSystemAttributes)
		q.settle()
		got := q.receiveInput(sqs.ReceiveMessageInput{MessageAttributeNames: []string{"All"}})
		require.Len(t, got, 1)
		require.Equal(t, attributes, got[0].MessageAttributes)
		require.Equal(t, &digest, got[0].MD5OfMessageAttributes)
		require.Equal(t, trace, got[0].Attributes["AWSTraceHeader"])
	}

	q.sendInput(sqs.SendMessageInput{MessageBody: new("x"), MessageAttributes: values{
		"Foo": text("String", "Bar"), "Other": text("Number", "1"),
	}})
	q.settle()
	got := q.receiveInput(sqs.ReceiveMessageInput{MessageAttributeNames: []string{"Fo.*", "missing"}})
	require.Len(t, got, 1)
	require.Equal(t, values{"Foo": text("String", "Bar")}, got[0].MessageAttributes)
	require.Equal(t, new("ae7155c6026991b6d54b11589678bf9c"), got[0].MD5OfMessageAttributes, "covers only what is returned")
}

func batches(t *testing.T, s stage) {
	q := s.queue("batches", nil)
	sent, err := s.SendMessageBatch(t.Context(), &sqs.SendMessageBatchInput{QueueUrl: q.url, Entries: []types.SendMessageBatchRequestEntry{
		{Id: new("a"), MessageBody: new("first")},
		{Id: new("bad"), MessageBody: new("\x00")},
		{Id: new("b"), MessageBody: new("second")},
	}})
	require.NoError(t, err)
	require.Len(t, sent.Successful, 2)
	requireOnlyBadFailed(t, "InvalidMessageContents", sent.Failed)
	q.settle()
	got := q.receive(10)
	require.Equal(t, []string{"first", "second"}, bodies(got))
	require.Equal(t, sent.Successful[1].MessageId, got[1].MessageId)

	changed, err := s.ChangeMessageVisibilityBatch(t.Context(), &sqs.ChangeMessageVisibilityBatchInput{
		QueueUrl: q.url, Entries: []types.ChangeMessageVisibilityBatchRequestEntry{
			{Id: new("a"), ReceiptHandle: got[0].ReceiptHandle, VisibilityTimeout: 600},
			{Id: new("bad"), ReceiptHandle: new("nonsense"), VisibilityTimeout: 1},
			{Id: new("b"), ReceiptHandle: got[1].ReceiptHandle, VisibilityTimeout: 1},
		},
	})
	require.NoError(t, err)
	require.Len(t, changed.Successful, 2)
	requireOnlyBadFailed(t, badReceipt.Code, changed.Failed)
	second := q.next()
	require.Equal(t, "second", *second.Body)

	deleted, err := s.DeleteMessageBatch(t.Context(), &sqs.DeleteMessageBatchInput{QueueUrl: q.url, Entries: []types.DeleteMessageBatchRequestEntry{
		{Id: new("a"), ReceiptHandle: got[0].ReceiptHandle},
		{Id: new("b"), ReceiptHandle: second.ReceiptHandle},
	}})
	require.NoError(t, err)
	require.Len(t, deleted.Successful, 2)
	require.Nil(t, deleted.Failed, "the key is left out")
	require.Zero(t, q.counts())
}

func requireOnlyBadFailed(t *testing.T, code string, failed []types.BatchResultErrorEntry) {
	t.Helper()
	require.Len(t, failed, 1)
	require.Equal(t, "bad", *failed[0].Id)
	require.Equal(t, code, *failed[0].Code)
	require.True(t, failed[0].SenderFault)
}

func delay(t *testing.T, s stage) {
	q := s.queue("delays", attrs{"DelaySeconds": "900"})
	q.send("late")
	start := time.Now()
	q.sendInput(sqs.SendMessageInput{MessageBody: new("soon"), DelaySeconds: 1})
	q.settle()
	require.Equal(t, "soon", *q.next().Body)
	require.GreaterOrEqual(t, time.Since(start), 990*time.Millisecond)
	require.Equal(t, native.Counts{InFlight: 1, Delayed: 1}, q.counts())
}

// polled is the outcome of a long poll.
type polled struct {
	messages []types.Message
	err      error
}

// startPoll returns once a poll of 20 s has been sent, and a later call has been answered.
func (q queue) startPoll(ctx context.Context) <-chan polled {
	q.t.Helper()
	written, outcome := make(chan struct{}, 1), make(chan polled, 1)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { written <- struct{}{} }})
	go func() {
		messages, err := q.tryReceive(ctx, sqs.ReceiveMessageInput{WaitTimeSeconds: 20})
		outcome <- polled{messages, err}
	}()
	select {
	case <-written:
	case early := <-outcome:
		require.FailNow(q.t, "the poll did not wait", "%+v", early)
	}
	q.counts()
	return outcome
}

func shortenedLeaseWakesPoll(t *testing.T, s stage) {
	q := s.queue("leases", attrs{"VisibilityTimeout": "600"})
	q.send("a")
	q.settle()
	m := q.next()
	poll := q.startPoll(t.Context())
	start := time.Now()
	q.hide(m, 1)
	got := <-poll
	require.NoError(t, got.err)
	require.Equal(t, []string{"a"}, bodies(got.messages))
	require.WithinRange(t, time.Now(), start.Add(990*time.Millisecond), start.Add(15*time.Second), "before the poll's own end")
}

func abandonedPoll(t *testing.T, s stage) {
	q := s.queue("abandoned", attrs{"VisibilityTimeout": "600"})
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	poll := q.startPoll(ctx)
	hangUp()
	require.ErrorIs(t, (<-poll).err, context.Canceled)
	q.counts() // a round trip, in which the server notices the hang-up
	q.send("a")
	q.settle()
	require.Equal(t, "a", *q.next().Body)
}

func oldReceiptHandles(t *testing.T, s stage) {
	q, other := s.queue("receipts", nil), s.queue("other", nil)
	q.send("a")
	q.settle()
	old := q.next()
	q.hide(old, 0)
	current := q.next()
	refused(t, badReceipt, other.tryDelete(current))
	refused(t, badReceipt, q.tryDelete(types.Message{ReceiptHandle: new("nonsense")}))
	q.hide(old, 600)
	q.delete(old)
	require.Zero(t, q.counts())
	q.delete(current)
	refused(t, badParameter, q.tryHide(current, 5))
}

func purge(t *testing.T, s stage) {
	q := s.queue("purged", nil)
	q.send("in flight", "ready")
	q.sendInput(sqs.SendMessageInput{MessageBody: new("delayed"), DelaySeconds: 900})
	q.settle()
	q.next()
	require.Equal(t, native.Counts{Ready: 1, InFlight: 1, Delayed: 1}, q.counts())
	for range 2 { // unlike SQS, there is no wait between purges
		require.NoError(t, failure(s.PurgeQueue(t.Context(), &sqs.PurgeQueueInput{QueueUrl: q.url})))
	}
	require.Zero(t, q.counts())
	q.send("after")
	require.Equal(t, []string{"after"}, bodies(q.receive(10)))
}

func groupsDoNotLock(t *testing.T, s stage) {
	q := s.queue("fair", nil)
	for _, body := range []string{"a", "b"} {
		q.sendInput(sqs.SendMessageInput{MessageBody: &body, MessageGroupId: new("customer")})
	}
	q.settle()
	for range 2 {
		require.Equal(t, "customer", q.next().Attributes["MessageGroupId"])
	}
}

func sharedWithNativeAPI(t *testing.T, s stage) {
	q := s.queue("shared", nil)
	ids, err := s.native.Queue("shared").Send(t.Context(), native.Outgoing{
		Content: native.Content{Body: "native", Attributes: map[string]string{"Foo": "Bar"}},
	})
	require.NoError(t, err)
	q.send("sqs")
	q.settle()
	got := q.receiveInput(sqs.ReceiveMessageInput{MessageAttributeNames: []string{"All"}})
	require.Equal(t, []string{"native"}, bodies(got))
	require.Equal(t, ids[0], *got[0].MessageId)
	require.Equal(t, new("ae7155c6026991b6d54b11589678bf9c"), got[0].MD5OfMessageAttributes)
	received, err := s.native.Queue("shared").Receive(t.Context(), native.Fields{})
	require.NoError(t, err)
	require.Len(t, received.Messages, 1)
	require.Equal(t, "sqs", received.Messages[0].Body)
}
