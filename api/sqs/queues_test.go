package sqs_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/server"
)

func set(name, value string) in { return in{"Attributes": texts{name: value}} }

func TestDefaults(t *testing.T) {
	defaults := queue.DefaultSettings()
	defaults.History, defaults.Visibility = time.Hour, time.Minute
	c := start(t, server.Config{})
	c.Config.Defaults = defaults
	c.Restart()
	now := fmt.Sprint(c.Clock.Now().Unix())
	require.Equal(t, texts{
		"QueueArn": arn("q"), "CreatedTimestamp": now, "LastModifiedTimestamp": now, "SqsManagedSseEnabled": "false",
		"ApproximateNumberOfMessages": "0", "ApproximateNumberOfMessagesNotVisible": "0", "ApproximateNumberOfMessagesDelayed": "0",
		"DelaySeconds": "0", "MaximumMessageSize": "1048576", "MessageRetentionPeriod": "345600",
		"ReceiveMessageWaitTimeSeconds": "0", "VisibilityTimeout": "30",
	}, c.attributes(c.create("q")))
	require.Equal(t, time.Hour, c.native("q").Settings().History)
}

func TestAttributesReadBack(t *testing.T) {
	inBothProtocols(t, server.Config{}, func(t *testing.T, c *client) {
		c.create("dead.fifo")
		given := texts{
			"DelaySeconds": "900", "MaximumMessageSize": "1024", "MessageRetentionPeriod": "1209600", "ReceiveMessageWaitTimeSeconds": "20",
			"VisibilityTimeout": "0", "FifoQueue": "true", "ContentBasedDeduplication": "false", "DeduplicationScope": "messageGroup",
			"FifoThroughputLimit": "perMessageGroupId", "SqsManagedSseEnabled": "false", "KmsDataKeyReusePeriodSeconds": "60",
			"RedrivePolicy":      `{"deadLetterTargetArn":"arn:aws:sqs:eu-west-1:123456789012:dead.fifo","maxReceiveCount":3}`,
			"RedriveAllowPolicy": `{"sourceQueueArns":["` + arn("a") + `"],"redrivePermission":"byQueue"}`,
			"Policy":             `{"Statement":[{"Effect":"Allow","Action":"sqs:*","Condition":{"x":"<&>"}}],"Version":"2012-10-17"}`,
		}
		c.ok("CreateQueue", "", in{"QueueName": "made.fifo", "Attributes": given})
		c.ok("SetQueueAttributes", c.create("changed.fifo"), in{"Attributes": given})
		c.Restart()
		for _, q := range []string{"made.fifo", "changed.fifo"} {
			require.Subset(t, c.attributes(q), given)
			c.ok("CreateQueue", "", in{"QueueName": q, "Attributes": given})
			c.ok("CreateQueue", "", in{"QueueName": q, "Attributes": texts{"FifoQueue": "True"}})
			c.refused("QueueAlreadyExists", "CreateQueue", "", in{"QueueName": q}, set("DelaySeconds", "1"))
			require.Subset(t, c.attributes(q), given)
		}
		c.ok("SetQueueAttributes", "made.fifo", set("RedrivePolicy", `{ "maxReceiveCount": "7", "deadLetterTargetArn": "`+arn("dead.fifo")+`" }`))
		require.Equal(t, texts{"RedrivePolicy": redriveTo("dead.fifo", 7)},
			c.ok("GetQueueAttributes", "made.fifo", in{"AttributeNames": []string{"RedrivePolicy", "KmsMasterKeyId"}}).Attributes)
		for _, name := range []string{"RedrivePolicy", "RedriveAllowPolicy", "Policy"} {
			c.ok("SetQueueAttributes", "made.fifo", set(name, ""))
			require.NotContains(t, c.attributes("made.fifo"), name)
		}
	})
}

func TestNativeSettingsBeyondSQS(t *testing.T) {
	c := start(t, server.Config{})
	q, _, err := c.Broker.PutQueue(t.Context(), broker.DefaultTenant, "a.b", func(s *queue.Settings, _ bool) error {
		s.FIFO, s.Delay, s.Visibility, s.MaxMessageBytes, s.Tags = true, 48*time.Hour, 24*time.Hour, 10, texts{"bell\a": "v"}
		return nil
	})
	require.NoError(t, err)
	before, shown := q.Settings(), texts{
		"FifoQueue": "true", "DelaySeconds": "172800", "VisibilityTimeout": "86400", "MessageRetentionPeriod": "0", "MaximumMessageSize": "10",
	}
	require.Subset(t, c.attributes("a.b"), shown)
	c.ok("SetQueueAttributes", "a.b", in{"Attributes": shown})
	c.ok("CreateQueue", "", in{"QueueName": "a.b", "Attributes": shown})
	require.True(t, before.Equal(q.Settings()))
	require.Equal(t, texts{"bell%07": "v"}, c.ok("ListQueueTags", "a.b").Tags)
	c.ok("UntagQueue", "a.b", in{"TagKeys": []string{"bell%07"}})
	require.Empty(t, q.Settings().Tags)
}

func TestListing(t *testing.T) {
	inBothProtocols(t, server.Config{}, func(t *testing.T, c *client) {
		require.Empty(t, c.ok("ListQueues", "").QueueURLs)
		c.create("dead")
		var want []string
		for i := range 5 {
			want = append(want, c.urlOf(c.create(fmt.Sprint("q", i), "RedrivePolicy", redriveTo("dead", 1))))
		}
		for action, parameters := range map[string]in{"ListQueues": {"QueueNamePrefix": "q"}, "ListDeadLetterSourceQueues": {"QueueUrl": "dead"}} {
			require.Equal(t, want, c.ok(action, "", parameters).QueueURLs)
			first := c.ok(action, "", parameters, in{"MaxResults": 3})
			second := c.ok(action, "", parameters, in{"MaxResults": 2, "NextToken": first.NextToken})
			require.Equal(t, want, append(first.QueueURLs, second.QueueURLs...))
			require.Empty(t, second.NextToken)
		}
		c.send("q0", "a")
		c.ok("DeleteQueue", "q0")
		c.refused("NonExistentQueue", "GetQueueUrl", "", in{"QueueName": "q0"})
		require.Equal(t, "0/0/0", c.counts(c.create("q0")))
		require.Equal(t, want[0], c.ok("GetQueueUrl", "", in{"QueueName": "q0"}).QueueURL)
	})
}

func TestTagsAndPermissions(t *testing.T) {
	inBothProtocols(t, server.Config{}, func(t *testing.T, c *client) {
		c.ok("CreateQueue", "", in{"QueueName": "q", "tags": texts{"a": "1", "A": "2", "gone": ""}})
		c.ok("TagQueue", "q", in{"Tags": texts{"a": "<3>", "b": ""}})
		c.ok("UntagQueue", "q", in{"TagKeys": []string{"gone", "never"}})
		require.Equal(t, texts{"a": "<3>", "A": "2", "b": ""}, c.ok("ListQueueTags", "q").Tags)

		permission := in{"Label": "l", "AWSAccountIds": []string{"111122223333"}, "Actions": []string{"SendMessage", "*"}}
		c.ok("AddPermission", "q", permission)
		c.refused("InvalidParameterValue", "AddPermission", "q", permission)
		c.ok("AddPermission", "q", permission, in{"Label": "m"})
		c.ok("RemovePermission", "q", in{"Label": "m"})
		require.JSONEq(t, `{"Version":"2008-10-17","Id":"`+arn("q")+`/SQSDefaultPolicy","Statement":[{"Sid":"l","Effect":"Allow",
			"Principal":{"AWS":"arn:aws:iam::111122223333:root"},"Action":["SQS:SendMessage","SQS:*"],"Resource":"`+arn("q")+`"}]}`, c.attributes("q")["Policy"])
		c.ok("RemovePermission", "q", in{"Label": "l"})
		require.NotContains(t, c.attributes("q"), "Policy")
	})
}

func TestEncryptionAttributesAreAmazons(t *testing.T) {
	c := start(t, server.Config{})
	require.Equal(t, "false", c.attributes(c.create("q"))["SqsManagedSseEnabled"])
	expect := func(encrypted bool, want texts) {
		t.Helper()
		a := c.attributes("q")
		maps.DeleteFunc(a, func(name, _ string) bool { return name[:3] != "Kms" && name[:3] != "Sqs" })
		require.Equal(t, want, a)
		q, err := c.Broker.Queue("default", "q")
		require.NoError(t, err)
		require.Equal(t, encrypted, q.Settings().Encrypted)
	}
	plain, managed := texts{"SqsManagedSseEnabled": "false"}, texts{"SqsManagedSseEnabled": "true"}
	keyed := texts{"SqsManagedSseEnabled": "false", "KmsMasterKeyId": "k", "KmsDataKeyReusePeriodSeconds": "300"}
	for _, step := range []struct {
		name, value string
		want        texts
	}{
		{"SqsManagedSseEnabled", "true", managed}, {"KmsMasterKeyId", "", managed}, {"KmsMasterKeyId", "k", keyed},
		{"SqsManagedSseEnabled", "false", keyed}, {"KmsMasterKeyId", "", plain}, {"KmsMasterKeyId", "k", keyed},
		{"SqsManagedSseEnabled", "True", managed}, {"SqsManagedSseEnabled", "false", plain},
	} {
		c.ok("SetQueueAttributes", "q", set(step.name, step.value))
		expect(!maps.Equal(step.want, plain), step.want)
	}
	c.refused("InvalidAttributeValue", "SetQueueAttributes", "q", in{"Attributes": texts{"KmsMasterKeyId": "k", "SqsManagedSseEnabled": "true"}})

	c.Config.Amazon.StorageEncrypted = true
	c.Restart()
	require.Equal(t, "true", c.attributes(c.create("on-encrypted-disks"))["SqsManagedSseEnabled"])

	c.Config.Encrypt = true
	c.Restart()
	expect(true, managed)
	c.refused("InvalidParameterValue", "SetQueueAttributes", "q", set("SqsManagedSseEnabled", "false"))
	c.ok("SetQueueAttributes", "q", set("KmsMasterKeyId", "k"))
	c.ok("SetQueueAttributes", "q", set("KmsMasterKeyId", ""))
	expect(true, managed)
}

func TestRedriveAllowPolicy(t *testing.T) {
	c := start(t, server.Config{})
	c.create("none", "RedriveAllowPolicy", `{"redrivePermission":"denyAll"}`)
	c.create("some", "RedriveAllowPolicy", `{"redrivePermission":"byQueue","sourceQueueArns":["`+arn("a")+`"]}`)
	c.create("a", "RedrivePolicy", redriveTo("some", 1))
	c.refused("InvalidParameterValue", "SetQueueAttributes", "a", set("RedrivePolicy", redriveTo("none", 1)))
	c.refused("InvalidParameterValue", "CreateQueue", "", in{"QueueName": "b"}, set("RedrivePolicy", redriveTo("some", 1)))

	for route, status := range map[string]int{"a none": 400, "b some": 400, "ba some": 400, "a some": 200} {
		source, target, _ := strings.Cut(route, " ")
		body := `{"dead_letter":{"queue":"` + target + `","max_receives":2}}`
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPut, c.URL+"/v1/queues/"+source, strings.NewReader(body))
		require.NoError(t, err)
		reply := httptest.NewRecorder()
		c.Handler().ServeHTTP(reply, r)
		require.Equal(t, status, reply.Code, route)
		require.Equal(t, status == 400, strings.Contains(reply.Body.String(), "RedriveAllowPolicy"), route)
	}
}
