package sqs

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

// prioritiesAndTraces relies on the SDK to check the digests.
func prioritiesAndTraces(t *testing.T, s stage) {
	const traceparent = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"
	with := func(body, name, value string) sqs.SendMessageInput {
		return sqs.SendMessageInput{
			MessageBody: &body, MessageAttributes: map[string]types.MessageAttributeValue{name: {DataType: new("String"), StringValue: &value}},
		}
	}
	q, due := s.queue("q", nil), time.Now().Add(24*time.Hour).Truncate(time.Second)
	q.send("plain")
	traced := q.sendInput(with("traced", "traceparent", traceparent))
	later := q.sendInput(with("later", "tierq.deliver-at", due.Format(time.RFC3339)))
	full := map[string]string{}
	for i := range 10 {
		full[fmt.Sprint("a", i)] = "v"
	}
	_, err := s.native.Queue("q").Send(t.Context(),
		native.Outgoing{Content: native.Content{Body: "full", Priority: 2, Traceparent: traceparent, Attributes: full}},
		native.Outgoing{Content: native.Content{Body: "native", Priority: 3, Traceparent: traceparent}})
	require.NoError(t, err)
	q.sendInput(with("urgent", "tierq.priority", "9"))

	lookUp := func(sent *sqs.SendMessageOutput) (m native.Fields) {
		require.NoError(t, s.native.Queue("q").Call(t.Context(), http.MethodGet, "/messages/"+*sent.MessageId, nil, &m))
		return m
	}
	require.Equal(t, due.UTC().Format(time.RFC3339), lookUp(later)["due_at"])
	require.Equal(t, traceparent, lookUp(traced)["traceparent"])

	got := q.receiveInput(sqs.ReceiveMessageInput{MaxNumberOfMessages: 10, MessageAttributeNames: []string{"All"}})
	require.Equal(t, []string{"urgent", "native", "full", "plain", "traced"}, bodies(got))
	require.Equal(t, traceparent, *got[1].MessageAttributes["traceparent"].StringValue)
	require.Equal(t, "3", *got[1].MessageAttributes["tierq.priority"].StringValue)
	for i, count := range []int{1, 2, 10, 0, 1} {
		require.Len(t, got[i].MessageAttributes, count, *got[i].Body)
	}

	require.ErrorContains(t, failure(q.trySend(with("m", "tierq.priority", "10"))), "from 0 to 9")
	require.ErrorContains(t, failure(q.trySend(with("m", "tierq.deliver-at", "tomorrow"))), "2027-01-15T08:00:00+01:00")
	both := with("m", "tierq.deliver-at", due.Format(time.RFC3339))
	both.DelaySeconds = 5
	require.ErrorContains(t, failure(q.trySend(both)), "not both")
}
