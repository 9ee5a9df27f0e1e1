package sqs

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/awstest"
	"github.com/tierq/tierq/test/native"
)

func TestAccess(t *testing.T) {
	tenantTests{
		"bad credentials": badCredentials,
		"presigned URL":   presignedURL,
		"signed gzip":     signedGzip,
		"revoked key":     revokedKey,
		"scopes":          scopes,
		"queue quota":     queueQuota,
		"tenant quota":    tenantQuota,
		"foreign URL":     foreignURL,
		"foreign ARN":     foreignARN,
		"foreign receipt": foreignReceipt,
		"foreign task":    foreignTask,
	}.run(t)
}

func badCredentials(t *testing.T, u user) {
	q := u.create("orders", nil)
	send := func(id, secret string) error {
		other := u
		other.key = awstest.Key{ID: id, Secret: secret}
		return failure(q.as(other.through(u.server.URL)).trySend(sqs.SendMessageInput{MessageBody: new("x")}))
	}
	text := refused(t, badSignature, send(u.key.ID, "wrong"))
	require.Contains(t, text, strings.TrimPrefix(u.server.URL(), "http://"), "says which host the server saw")
	require.NotContains(t, text, u.key.Secret)
	refused(t, unknownKey, send("NOSUCHKEY", u.key.Secret))
	refused(t, awstest.Refusal{Status: 403, Code: "MissingAuthenticationToken"},
		failure(u.ListQueues(t.Context(), &sqs.ListQueuesInput{}, func(o *sqs.Options) { o.Credentials = nil })))
	require.Zero(t, q.counts())
}

func presignedURL(t *testing.T, u user) {
	q := u.create("orders", nil)
	presign := func(at time.Time) string {
		request, err := http.NewRequest(http.MethodGet, *q.url+"?Action=SendMessage&MessageBody=a%20b%2B%C3%A9~&X-Amz-Expires=3600", nil)
		require.NoError(t, err)
		signed, _, err := v4.NewSigner().PresignHTTP(t.Context(), u.key.Credentials(), request, fmt.Sprintf("%x", sha256.Sum256(nil)), "sqs", region, at)
		require.NoError(t, err)
		return signed
	}
	get := func(address string, status int, content string) {
		t.Helper()
		response, err := awstest.Direct.Get(address)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.Equal(t, status, response.StatusCode, string(body))
		require.Contains(t, string(body), content)
	}
	valid := presign(time.Now().Add(-30 * time.Minute)) // older than the clock skew allowed for a signed header
	get(valid, http.StatusOK, "<MessageId>")
	get(strings.Replace(valid, "MessageBody=a", "MessageBody=z", 1), http.StatusForbidden, badSignature.Code)
	get(presign(time.Now().Add(-2*time.Hour)), http.StatusForbidden, "<ErrorResponse")
	require.Equal(t, []string{"a b+é~"}, bodies(q.receive(10)))
}

func signedGzip(t *testing.T, u user) {
	q := u.create("orders", nil)
	for contentType, plain := range map[string]string{
		"application/x-amz-json-1.0":        `{"MessageBody":"packed"}`,
		"application/x-www-form-urlencoded": "Action=SendMessage&MessageBody=packed",
	} {
		var encoded bytes.Buffer
		writer := gzip.NewWriter(&encoded)
		_, err := io.WriteString(writer, plain)
		require.NoError(t, err)
		require.NoError(t, writer.Close())
		for signed, status := range map[string]int{encoded.String(): http.StatusOK, plain: http.StatusForbidden} {
			request, err := http.NewRequest(http.MethodPost, u.server.URL()+"/queue/orders", bytes.NewReader(encoded.Bytes()))
			require.NoError(t, err)
			request.Header = http.Header{"Content-Type": {contentType}, "Content-Encoding": {"gzip"}}
			if strings.Contains(contentType, "json") {
				request.Header.Set("X-Amz-Target", "AmazonSQS.SendMessage")
			}
			digest := fmt.Sprintf("%x", sha256.Sum256([]byte(signed)))
			require.NoError(t, v4.NewSigner().SignHTTP(t.Context(), u.key.Credentials(), request, digest, "sqs", region, time.Now()))
			response, err := awstest.Direct.Do(request)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			require.Equal(t, status, response.StatusCode, contentType)
		}
	}
	require.Equal(t, []string{"packed", "packed"}, bodies(q.receive(10)))
}

func revokedKey(t *testing.T, u user) {
	consumer := u.server.newUser(t, u.tenant, "", "consume")
	q := u.create("orders", nil)
	poll := q.as(consumer).startPoll(t.Context())
	require.NoError(t, u.server.Operator.Call(t.Context(), http.MethodDelete, "/v1/keys/"+consumer.key.ID, nil, nil))
	q.send("a")
	refused(t, unknownKey, (<-poll).err)
	refused(t, unknownKey, failure(consumer.find("orders")))
	require.Equal(t, "a", *q.next().Body)
}

func scopes(t *testing.T, u user) {
	inside, outside := u.create("app-orders", nil), u.create("billing", nil)
	sender := u.server.newUser(t, u.tenant, "app-", "send")
	q, err := sender.find("app-orders")
	require.NoError(t, err)
	q.send("a")
	refused(t, denied, failure(q.tryReceive(t.Context(), sqs.ReceiveMessageInput{})))
	refused(t, denied, failure(sender.PurgeQueue(t.Context(), &sqs.PurgeQueueInput{QueueUrl: q.url})))
	refused(t, denied, failure(outside.as(sender).trySend(sqs.SendMessageInput{MessageBody: new("x")})))

	admin := u.server.newUser(t, u.tenant, "app-", "admin")
	require.Equal(t, []string{*inside.url}, admin.list())
	refused(t, denied, inside.as(admin).set(attrs{"RedrivePolicy": redrivePolicy(outside.arn(), 1)}))
	require.Equal(t, native.Counts{Ready: 1}, inside.counts())
	require.Zero(t, outside.counts())
}

// onceInAWhile is a rate that allows one call in the time that a test takes.
var onceInAWhile = native.Fields{"requests_per_second": 0.01}

func requireThrottled(t *testing.T, err error) {
	t.Helper()
	refused(t, throttled, err)
	require.Equal(t, aws.TrueTernary, retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err), "the SDK would back off")
}

func queueQuota(t *testing.T, u user) {
	q := u.create("slow", nil)
	require.NoError(t, u.native.Queue("slow").Put(t.Context(), native.Fields{"quota": onceInAWhile}))
	q.send("a")
	requireThrottled(t, failure(q.trySend(sqs.SendMessageInput{MessageBody: new("b")})))
	require.Equal(t, native.Counts{Ready: 1}, q.counts())
	u.create("other", nil).send("a", "b")
}

func tenantQuota(t *testing.T, u user) {
	q, quiet := u.create("slow", nil), u.server.newTenant(t)
	require.NoError(t, u.server.Operator.Call(t.Context(), http.MethodPut, "/v1/tenants/"+u.tenant, native.Fields{"quota": onceInAWhile}, nil))
	q.send("a")
	requireThrottled(t, failure(q.trySend(sqs.SendMessageInput{MessageBody: new("b")})))
	quiet.create("slow", nil).send("a", "b")
}

// requireHidden checks that the stranger's call is refused in the same words whether or not the owner's "orders" exists.
func requireHidden(t *testing.T, want awstest.Refusal, reference string, call func(reference *string) error) {
	t.Helper()
	present := refused(t, want, call(&reference))
	absent := refused(t, want, call(new(strings.Replace(reference, "orders", "absent", 1))))
	require.Equal(t, strings.ReplaceAll(absent, "absent", "orders"), present)
}

func foreignURL(t *testing.T, owner user) {
	q, stranger, ctx := owner.create("orders", nil), owner.server.newTenant(t), t.Context()
	q.send("private")
	account := path.Base(path.Dir(*q.url))
	require.Empty(t, stranger.list())
	refused(t, noSuchQueue, failure(stranger.find("orders")))

	own := stranger.create("orders", nil) // the owner's URL must not come to mean this one either
	require.NotEqual(t, q.url, own.url)
	require.NoError(t, failure(owner.AddPermission(ctx, &sqs.AddPermissionInput{ // a policy grants nothing
		QueueUrl: q.url, Label: new("all"), AWSAccountIds: []string{path.Base(path.Dir(*own.url))}, Actions: []string{"*"},
	})))
	before := q.attributes()
	refused(t, noSuchQueue, failure(stranger.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: new("orders"), QueueOwnerAWSAccountId: &account})))
	for _, call := range []func(*string) error{
		func(at *string) error {
			return failure(stranger.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: at, MessageBody: new("x")}))
		},
		func(at *string) error {
			return failure(stranger.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: at}))
		},
		func(at *string) error {
			return failure(stranger.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: at}))
		},
		func(at *string) error { return queue{user: stranger, url: at}.set(attrs{"DelaySeconds": "1"}) },
		func(at *string) error {
			return failure(stranger.ListQueueTags(ctx, &sqs.ListQueueTagsInput{QueueUrl: at}))
		},
		func(at *string) error {
			return failure(stranger.ListDeadLetterSourceQueues(ctx, &sqs.ListDeadLetterSourceQueuesInput{QueueUrl: at}))
		},
		func(at *string) error { return failure(stranger.PurgeQueue(ctx, &sqs.PurgeQueueInput{QueueUrl: at})) },
		func(at *string) error { return failure(stranger.DeleteQueue(ctx, &sqs.DeleteQueueInput{QueueUrl: at})) },
	} {
		requireHidden(t, noSuchQueue, *q.url, call)
	}
	require.Equal(t, before, q.attributes())
	require.Zero(t, own.counts())
}

func foreignARN(t *testing.T, owner user) {
	stranger, ctx := owner.server.newTenant(t), t.Context()
	arn := owner.create("orders", nil).arn()
	owner.create("source", attrs{"RedrivePolicy": redrivePolicy(arn, 1)})
	dead := stranger.create("orders", nil)
	source := stranger.create("source", attrs{"RedrivePolicy": redrivePolicy(dead.arn(), 1)})

	requireHidden(t, badParameter, arn, func(arn *string) error { return source.set(attrs{"RedrivePolicy": redrivePolicy(*arn, 1)}) })
	requireHidden(t, notFound, arn, func(arn *string) error {
		return failure(stranger.ListMessageMoveTasks(ctx, &sqs.ListMessageMoveTasksInput{SourceArn: arn}))
	})
	requireHidden(t, notFound, arn, func(arn *string) error {
		return failure(stranger.StartMessageMoveTask(ctx, &sqs.StartMessageMoveTaskInput{SourceArn: arn}))
	})
	requireHidden(t, notFound, arn, func(arn *string) error {
		return failure(stranger.StartMessageMoveTask(ctx, &sqs.StartMessageMoveTaskInput{SourceArn: new(dead.arn()), DestinationArn: arn}))
	})
	sources, err := stranger.ListDeadLetterSourceQueues(ctx, &sqs.ListDeadLetterSourceQueuesInput{QueueUrl: dead.url})
	require.NoError(t, err)
	require.Equal(t, []string{*source.url}, sources.QueueUrls)
}

func foreignReceipt(t *testing.T, owner user) {
	q, twin := owner.create("orders", nil), owner.server.newTenant(t).create("orders", nil)
	q.send("private")
	twin.send("own")
	m := q.next()
	twin.next()
	nonsense := refused(t, badReceipt, twin.tryDelete(types.Message{ReceiptHandle: new("nonsense")}))
	require.Equal(t, strings.ReplaceAll(nonsense, "nonsense", *m.ReceiptHandle), refused(t, badReceipt, twin.tryDelete(m)))
	refused(t, badReceipt, twin.tryHide(m, 0))
	refused(t, noSuchQueue, q.as(twin.user).tryDelete(m))
	require.Equal(t, native.Counts{InFlight: 1}, q.counts())
	require.Equal(t, native.Counts{InFlight: 1}, twin.counts())
}

func foreignTask(t *testing.T, owner user) {
	source, dead := stage{user: owner}.withDeadLetters("orders")
	stranger := owner.server.newTenant(t)
	_, twin := stage{user: stranger}.withDeadLetters("orders")
	dead.fill(10)
	cancel := &sqs.CancelMessageMoveTaskInput{TaskHandle: dead.startTask(sqs.StartMessageMoveTaskInput{
		DestinationArn: new(source.arn()), MaxNumberOfMessagesPerSecond: new(int32(1)),
	})}
	whileRunning := refused(t, notFound, failure(stranger.CancelMessageMoveTask(t.Context(), cancel)))
	tasks, err := stranger.ListMessageMoveTasks(t.Context(), &sqs.ListMessageMoveTasksInput{SourceArn: new(twin.arn())})
	require.NoError(t, err)
	require.Empty(t, tasks.Results)
	require.NoError(t, failure(owner.CancelMessageMoveTask(t.Context(), cancel)), "it was still running")
	require.Equal(t, whileRunning, refused(t, notFound, failure(stranger.CancelMessageMoveTask(t.Context(), cancel))))
}
