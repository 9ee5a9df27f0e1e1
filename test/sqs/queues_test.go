package sqs

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/awstest"
)

// tenantTests are tests by name.
type tenantTests map[string]func(*testing.T, user)

// run runs them all at once on one server, each in a tenant of its own.
func (all tenantTests) run(t *testing.T) {
	awstest.RunInTenants(t, func(t *testing.T, s awstest.Server) user { return server{s}.newTenant(t) }, all)
}

func TestQueues(t *testing.T) {
	tenantTests{
		"life cycle":    lifeCycle,
		"listing":       listing,
		"read-back":     readBack,
		"tags":          tags,
		"permissions":   permissions,
		"bad requests":  badRequests,
		"other host":    otherHostName,
		"reverse proxy": reverseProxy,
	}.run(t)
}

func (u user) list() []string {
	u.t.Helper()
	out, err := u.ListQueues(u.t.Context(), &sqs.ListQueuesInput{})
	require.NoError(u.t, err)
	return out.QueueUrls
}

func (u user) find(name string) (queue, error) {
	out, err := u.GetQueueUrl(u.t.Context(), &sqs.GetQueueUrlInput{QueueName: &name})
	if err != nil {
		return queue{}, err
	}
	return queue{user: u, url: out.QueueUrl}, nil
}

func lifeCycle(t *testing.T, u user) {
	_, err := u.find("orders")
	refused(t, noSuchQueue, err)
	require.ErrorAs(t, err, new(*types.QueueDoesNotExist))

	q := u.create("orders", attrs{"VisibilityTimeout": "45"})
	require.Regexp(t, "^"+u.server.URL()+`/\d{12}/orders$`, *q.url)
	require.Regexp(t, `^arn:aws:sqs:us-east-1:\d{12}:orders$`, q.arn())
	found, err := u.find("orders")
	require.NoError(t, err)
	require.Equal(t, q.url, found.url)
	require.Equal(t, q.url, u.create("orders", nil).url)
	require.Equal(t, q.url, u.create("orders", attrs{"VisibilityTimeout": "45"}).url)
	_, err = u.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("orders"), Attributes: attrs{"VisibilityTimeout": "46"}})
	refused(t, awstest.Refusal{Status: 400, Code: "QueueAlreadyExists"}, err)
	require.ErrorAs(t, err, new(*types.QueueNameExists))

	q.send("a")
	require.NoError(t, failure(u.DeleteQueue(t.Context(), &sqs.DeleteQueueInput{QueueUrl: q.url})))
	refused(t, noSuchQueue, failure(q.trySend(sqs.SendMessageInput{MessageBody: new("b")})))
	require.Zero(t, u.create("orders", nil).counts(), "unlike in SQS, the name is free at once")
}

func listing(t *testing.T, u user) {
	require.Nil(t, u.list())
	var want, got []string
	for _, name := range []string{"job-1", "job-2", "job-3", "job-4", "job-5"} {
		want = append(want, *u.create(name, nil).url)
	}
	u.create("other", nil)
	pages := sqs.NewListQueuesPaginator(u, &sqs.ListQueuesInput{QueueNamePrefix: new("job-"), MaxResults: new(int32(2))})
	for pages.HasMorePages() {
		page, err := pages.NextPage(t.Context())
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.QueueUrls), 2)
		got = append(got, page.QueueUrls...)
	}
	require.Equal(t, want, got)
	require.Len(t, u.list(), 6)
}

// Terraform waits until what it has set reads back the same.
func readBack(t *testing.T, u user) {
	require.Subset(t, u.create("plain", nil).attributes(), attrs{
		"DelaySeconds": "0", "MaximumMessageSize": "1048576", "MessageRetentionPeriod": "345600",
		"ReceiveMessageWaitTimeSeconds": "0", "VisibilityTimeout": "30", "SqsManagedSseEnabled": "false",
	})
	dead := u.create("dead.fifo", attrs{"FifoQueue": "true"})
	all := attrs{
		"DelaySeconds": "900", "MaximumMessageSize": "1024", "MessageRetentionPeriod": "1209600",
		"ReceiveMessageWaitTimeSeconds": "20", "VisibilityTimeout": "0", "SqsManagedSseEnabled": "false",
		"ContentBasedDeduplication": "true", "DeduplicationScope": "messageGroup", "FifoThroughputLimit": "perMessageGroupId",
		"RedrivePolicy":      redrivePolicy(dead.arn(), 1000),
		"RedriveAllowPolicy": `{"redrivePermission":"byQueue","sourceQueueArns":["` + dead.arn() + `"]}`,
		"Policy":             `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*","Action":"sqs:SendMessage"}]}`,
	}
	q := u.create("changed.fifo", attrs{"FifoQueue": "true"})
	require.NoError(t, q.set(all))
	require.Subset(t, q.attributes(), all)
	all["FifoQueue"] = "true"
	require.Subset(t, u.create("created.fifo", all).attributes(), all)
	u.create("changed.fifo", all)

	require.NoError(t, q.set(attrs{"RedrivePolicy": "", "Policy": ""}))
	require.NotContains(t, q.attributes(), "RedrivePolicy")
	require.NotContains(t, q.attributes(), "Policy")
}

func tags(t *testing.T, u user) {
	created, err := u.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("tagged"), Tags: attrs{"team": "a", "old": "x"}})
	require.NoError(t, err)
	at := created.QueueUrl
	require.NoError(t, failure(u.TagQueue(t.Context(), &sqs.TagQueueInput{QueueUrl: at, Tags: attrs{"team": "b", "Team": ""}})))
	require.NoError(t, failure(u.UntagQueue(t.Context(), &sqs.UntagQueueInput{QueueUrl: at, TagKeys: []string{"old", "absent"}})))
	listed, err := u.ListQueueTags(t.Context(), &sqs.ListQueueTagsInput{QueueUrl: at})
	require.NoError(t, err)
	require.Equal(t, attrs{"team": "b", "Team": ""}, listed.Tags)
}

func permissions(t *testing.T, u user) {
	q := u.create("shared", nil)
	require.NoError(t, failure(u.AddPermission(t.Context(), &sqs.AddPermissionInput{
		QueueUrl: q.url, Label: new("partner"), AWSAccountIds: []string{"111122223333"}, Actions: []string{"SendMessage"},
	})))
	require.Contains(t, q.attributes()["Policy"], `"Sid":"partner"`)
	require.Contains(t, q.attributes()["Policy"], "111122223333")
	remove := &sqs.RemovePermissionInput{QueueUrl: q.url, Label: new("partner")}
	require.NoError(t, failure(u.RemovePermission(t.Context(), remove)))
	require.NotContains(t, q.attributes(), "Policy")
	refused(t, badParameter, failure(u.RemovePermission(t.Context(), remove)))
}

func badRequests(t *testing.T, u user) {
	q, fifo := u.create("plain", nil), u.create("strict.fifo", attrs{"FifoQueue": "true"})
	before := q.attributes()
	batch := func(body string, ids ...string) error {
		in := &sqs.SendMessageBatchInput{QueueUrl: q.url, Entries: []types.SendMessageBatchRequestEntry{}}
		for _, id := range ids {
			in.Entries = append(in.Entries, types.SendMessageBatchRequestEntry{Id: &id, MessageBody: &body})
		}
		return failure(u.SendMessageBatch(t.Context(), in))
	}
	refused(t, awstest.Refusal{Status: 400, Code: simple + "EmptyBatchRequest"}, batch("x"))
	refused(t, awstest.Refusal{Status: 400, Code: simple + "TooManyEntriesInBatchRequest"}, batch("x", strings.Split("abcdefghijk", "")...))
	refused(t, awstest.Refusal{Status: 400, Code: simple + "BatchEntryIdsNotDistinct"}, batch("x", "a", "a"))
	refused(t, awstest.Refusal{Status: 400, Code: simple + "InvalidBatchEntryId"}, batch("x", "a b"))
	refused(t, awstest.Refusal{Status: 400, Code: simple + "BatchRequestTooLong"}, batch(strings.Repeat("x", 600_000), "a", "b"))

	badValue, missing := awstest.Refusal{Status: 400, Code: "InvalidAttributeValue"}, awstest.Refusal{Status: 400, Code: "MissingParameter"}
	refused(t, awstest.Refusal{Status: 400, Code: "InvalidAttributeName"}, q.set(attrs{"Colour": "red"}))
	refused(t, awstest.Refusal{Status: 400, Code: "InvalidAttributeName"}, q.set(attrs{"ContentBasedDeduplication": "true"}))
	refused(t, badValue, q.set(attrs{"DelaySeconds": "1", "VisibilityTimeout": "43201"}))
	refused(t, badParameter, q.set(attrs{"RedrivePolicy": redrivePolicy(fifo.arn(), 1)}))
	refused(t, badValue, q.set(attrs{"SqsManagedSseEnabled": "true", "KmsMasterKeyId": "alias/aws/sqs"}))
	// This would claim a protection that is not there.
	refused(t, badValue, q.set(attrs{"Policy": `{"Statement":[{"Effect":"Deny","Principal":"*","Action":"sqs:*"}]}`}))

	refused(t, badParameter, failure(u.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("a b")})))
	refused(t, badParameter, failure(u.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("plain.fifo")})))
	refused(t, missing, failure(q.trySend(sqs.SendMessageInput{MessageBody: new("")})))
	refused(t, awstest.Refusal{Status: 400, Code: "InvalidMessageContents"}, failure(q.trySend(sqs.SendMessageInput{MessageBody: new("\x01")})))
	refused(t, badParameter, failure(q.trySend(sqs.SendMessageInput{MessageBody: new("x"), DelaySeconds: 901})))
	refused(t, badParameter, failure(q.tryReceive(t.Context(), sqs.ReceiveMessageInput{MaxNumberOfMessages: 11})))
	refused(t, badParameter, failure(q.tryReceive(t.Context(), sqs.ReceiveMessageInput{WaitTimeSeconds: 21})))
	refused(t, missing, failure(fifo.trySend(sqs.SendMessageInput{MessageBody: new("x"), MessageDeduplicationId: new("d")})))
	refused(t, badParameter, failure(fifo.trySend(sqs.SendMessageInput{MessageBody: new("x"), MessageGroupId: new("g")})))
	require.Equal(t, before, q.attributes())
	require.Zero(t, fifo.counts())
}

// requireInterchangeable checks that a caller at the address gets URLs there, and that each side's URLs work for the other.
func requireInterchangeable(t *testing.T, near user, address string) {
	t.Helper()
	far := near.through(func() string { return address })
	made := far.create("orders", nil)
	require.True(t, strings.HasPrefix(*made.url, address+"/"), *made.url)
	require.Equal(t, []string{*made.url}, far.list())
	found, err := near.find("orders")
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(*found.url, near.server.URL()+"/"), *found.url)
	made.as(near).send("a")
	found.as(far).delete(found.as(far).next())
	require.Zero(t, made.counts())
}

func otherHostName(t *testing.T, u user) {
	requireInterchangeable(t, u, strings.Replace(u.server.URL(), "127.0.0.1", "localhost", 1))
}

// startProxy keeps the Host header, as any proxy must whose callers sign it.
func startProxy(t *testing.T, upstream func() string) string {
	proxy := httptest.NewServer(&httputil.ReverseProxy{Transport: &http.Transport{}, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: strings.TrimPrefix(upstream(), "http://")})
		r.SetXForwarded()
		r.Out.Host = r.In.Host
	}})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func reverseProxy(t *testing.T, u user) {
	requireInterchangeable(t, u, startProxy(t, u.server.URL))
}

func TestPublicURL(t *testing.T) {
	t.Parallel()
	var upstream atomic.Pointer[server] // each must be told where the other is
	public := startProxy(t, func() string { return upstream.Load().URL() })
	s := startServer(t, "TIERQ_PUBLIC_URL="+public)
	upstream.Store(&s)
	u := s.newTenant(t)
	q := u.create("orders", nil)
	require.True(t, strings.HasPrefix(*q.url, public+"/"), *q.url)
	q.send("a")
	require.Equal(t, "a", *q.as(u.through(func() string { return *q.url })).next().Body, "some clients call the URL itself")
}
