package sqs

import (
	"context"
	"path"
	"strconv"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/awstest"
	"github.com/tierq/tierq/test/native"
)

const region = awstest.Region

// user is the holder of one key, with a client for each API.
type user struct {
	*sqs.Client
	t      *testing.T
	server server
	tenant string
	key    awstest.Key
	native native.Client
}

// through returns the user with an SDK client that calls the given address, and never retries.
func (u user) through(address func() string) user {
	u.Client = u.key.SQS(address)
	return u
}

// attrs are a queue's attributes.
type attrs = map[string]string

// queue is a queue as one user sees it. Its methods that return no error must succeed.
type queue struct {
	user
	url  *string
	tier string // where settle puts the messages
}

func (u user) create(name string, attributes attrs) queue {
	u.t.Helper()
	out, err := u.CreateQueue(u.t.Context(), &sqs.CreateQueueInput{QueueName: &name, Attributes: attributes})
	require.NoError(u.t, err)
	return queue{user: u, url: out.QueueUrl}
}

// as is the same URL in another user's hands.
func (q queue) as(u user) queue { return queue{user: u, url: q.url} }

func (q queue) name() string { return path.Base(*q.url) }

func (q queue) arn() string { return q.attributes()["QueueArn"] }

func (q queue) attributes() attrs {
	q.t.Helper()
	out, err := q.GetQueueAttributes(q.t.Context(), &sqs.GetQueueAttributesInput{
		QueueUrl: q.url, AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameAll},
	})
	require.NoError(q.t, err)
	return out.Attributes
}

func (q queue) set(attributes attrs) error {
	_, err := q.SetQueueAttributes(q.t.Context(), &sqs.SetQueueAttributesInput{QueueUrl: q.url, Attributes: attributes})
	return err
}

func (q queue) counts() native.Counts {
	q.t.Helper()
	all := q.attributes()
	count := func(suffix string) int {
		n, err := strconv.Atoi(all["ApproximateNumberOfMessages"+suffix])
		require.NoError(q.t, err)
		return n
	}
	return native.Counts{Ready: count(""), InFlight: count("NotVisible"), Delayed: count("Delayed")}
}

func (q queue) trySend(in sqs.SendMessageInput) (*sqs.SendMessageOutput, error) {
	in.QueueUrl = q.url
	return q.SendMessage(q.t.Context(), &in)
}

func (q queue) sendInput(in sqs.SendMessageInput) *sqs.SendMessageOutput {
	q.t.Helper()
	out, err := q.trySend(in)
	require.NoError(q.t, err)
	return out
}

func (q queue) send(bodies ...string) {
	q.t.Helper()
	for _, body := range bodies {
		q.sendInput(sqs.SendMessageInput{MessageBody: &body})
	}
}

// sendInGroup uses each body as its deduplication id.
func (q queue) sendInGroup(group string, bodies ...string) {
	q.t.Helper()
	for _, body := range bodies {
		q.sendInput(sqs.SendMessageInput{MessageBody: &body, MessageGroupId: &group, MessageDeduplicationId: &body})
	}
}

func (q queue) tryReceive(ctx context.Context, in sqs.ReceiveMessageInput) ([]types.Message, error) {
	in.QueueUrl = q.url
	in.MessageSystemAttributeNames = []types.MessageSystemAttributeName{types.MessageSystemAttributeNameAll}
	out, err := q.ReceiveMessage(ctx, &in)
	if err != nil {
		return nil, err
	}
	return out.Messages, nil
}

func (q queue) receiveInput(in sqs.ReceiveMessageInput) []types.Message {
	q.t.Helper()
	messages, err := q.tryReceive(q.t.Context(), in)
	require.NoError(q.t, err)
	return messages
}

// receive does not wait.
func (q queue) receive(limit int32) []types.Message {
	q.t.Helper()
	return q.receiveInput(sqs.ReceiveMessageInput{MaxNumberOfMessages: limit})
}

// next waits for one message.
func (q queue) next() types.Message {
	q.t.Helper()
	messages := q.receiveInput(sqs.ReceiveMessageInput{WaitTimeSeconds: 20})
	require.Len(q.t, messages, 1)
	return messages[0]
}

func (q queue) tryDelete(m types.Message) error {
	_, err := q.DeleteMessage(q.t.Context(), &sqs.DeleteMessageInput{QueueUrl: q.url, ReceiptHandle: m.ReceiptHandle})
	return err
}

func (q queue) delete(m types.Message) {
	q.t.Helper()
	require.NoError(q.t, q.tryDelete(m))
}

func (q queue) tryHide(m types.Message, seconds int32) error {
	_, err := q.ChangeMessageVisibility(q.t.Context(), &sqs.ChangeMessageVisibilityInput{
		QueueUrl: q.url, ReceiptHandle: m.ReceiptHandle, VisibilityTimeout: seconds,
	})
	return err
}

func (q queue) hide(m types.Message, seconds int32) {
	q.t.Helper()
	require.NoError(q.t, q.tryHide(m, seconds))
}

func bodies(messages []types.Message) (all []string) {
	for _, m := range messages {
		all = append(all, *m.Body)
	}
	return all
}

func redrivePolicy(targetARN string, maxReceives int) string {
	return `{"deadLetterTargetArn":"` + targetARN + `","maxReceiveCount":` + strconv.Itoa(maxReceives) + `}`
}

const simple = "AWS.SimpleQueueService."

var (
	noSuchQueue  = awstest.Refusal{Status: 400, Code: simple + "NonExistentQueue"}
	badParameter = awstest.Refusal{Status: 400, Code: "InvalidParameterValue"}
	badReceipt   = awstest.Refusal{Status: 404, Code: "ReceiptHandleIsInvalid"}
	notFound     = awstest.Refusal{Status: 404, Code: "ResourceNotFoundException"}
	badSignature = awstest.Refusal{Status: 403, Code: "SignatureDoesNotMatch"}
	unknownKey   = awstest.Refusal{Status: 403, Code: "InvalidClientTokenId"}
	denied       = awstest.Refusal{Status: 403, Code: "AccessDenied"}
	throttled    = awstest.Refusal{Status: 403, Code: "RequestThrottled"}
)

var refused = awstest.Refused

// failure drops a call's output.
func failure[T any](_ T, err error) error { return err }
