package sqs_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/server"
)

func key(id, tenant, prefix string, scope auth.Scope) auth.SecretKey {
	return auth.SecretKey{Key: auth.Key{ID: id, Tenant: tenant, Prefix: prefix, Scopes: []auth.Scope{scope}}, Secret: auth.NewSecret()}
}

func (c *client) as(k auth.SecretKey) *client {
	with := *c
	with.token = k.Token()
	return &with
}

func TestScopes(t *testing.T) {
	needs := map[auth.Scope]string{
		"":           "GetQueueUrl ListQueues GetQueueAttributes",
		auth.Send:    "SendMessage SendMessageBatch",
		auth.Consume: "ReceiveMessage DeleteMessage DeleteMessageBatch ChangeMessageVisibility ChangeMessageVisibilityBatch",
		auth.Read:    "ListQueueTags ListDeadLetterSourceQueues ListMessageMoveTasks",
		auth.Admin: "DeleteQueue PurgeQueue SetQueueAttributes TagQueue UntagQueue AddPermission RemovePermission " +
			"StartMessageMoveTask CancelMessageMoveTask",
	}
	var keys []auth.SecretKey
	for _, scope := range []auth.Scope{auth.Send, auth.Consume, auth.Read, auth.Admin, auth.Metrics} {
		keys = append(keys, key("key"+string(scope), auth.DefaultTenant, "", scope))
	}
	c := start(t, server.Config{Seeds: keys})
	for needed, actions := range needs {
		for action := range strings.FieldsSeq(actions) {
			c.refused("MissingAuthenticationToken", action, "q")
			c.as(key("unknown", "", "", auth.Admin)).refused("InvalidClientTokenId", action, "q")
			for _, k := range keys {
				allowed := slices.Contains([]auth.Scope{needed, auth.Admin}, k.Key.Scopes[0]) || needed == ""
				require.Equal(t, !allowed, c.as(k).call(action, "q").Code == "AccessDenied", "%s with %s", action, k.Key.ID)
			}
		}
	}

	// A key that sends or consumes may ask for a queue that is there already.
	create := in{"QueueName": "jobs"}
	sender, consumer, reader, admin := c.as(keys[0]), c.as(keys[1]), c.as(keys[2]), c.as(keys[3])
	require.Contains(t, sender.refused("AccessDenied", "CreateQueue", "", create).Message, "does not exist")
	made := admin.ok("CreateQueue", "", create, set("VisibilityTimeout", "1800")).QueueURL
	require.Equal(t, made, sender.ok("CreateQueue", "", create).QueueURL)
	require.Equal(t, made, consumer.ok("CreateQueue", "", create, set("VisibilityTimeout", "1800")).QueueURL)
	consumer.refused("QueueAlreadyExists", "CreateQueue", "", create, set("VisibilityTimeout", "5"))
	reader.refused("AccessDenied", "CreateQueue", "", create)
	require.Equal(t, "1800", admin.attributes("jobs")["VisibilityTimeout"])
}

func TestTenantsAndPrefixes(t *testing.T) {
	ownerKey, otherKey := key("ownerkey", auth.DefaultTenant, "", auth.Admin), key("otherkey", "other", "", auth.Admin)
	limitedKey := key("limitedkey", auth.DefaultTenant, "dead", auth.Admin)
	inBothProtocols(t, server.Config{Seeds: []auth.SecretKey{ownerKey, otherKey, limitedKey}}, func(t *testing.T, c *client) {
		owner, other, limited := c.as(ownerKey), c.as(otherKey), c.as(limitedKey)
		require.Equal(t, "ownerkey", owner.fillDead()[0].Attributes["SenderId"])

		theirs := other.ok("CreateQueue", "", in{"QueueName": "dead"}).QueueURL
		require.Equal(t, []string{theirs}, other.ok("ListQueues", "").QueueURLs)
		require.Equal(t, other.refused("NonExistentQueue", "PurgeQueue", "absent").Message, other.refused("NonExistentQueue", "PurgeQueue", "dead").Message)
		owner.refused("NonExistentQueue", "PurgeQueue", "", in{"QueueUrl": theirs})
		other.refused("NonExistentQueue", "GetQueueUrl", "", in{"QueueName": "dead", "QueueOwnerAWSAccountId": "000000000000"})
		other.refused("InvalidParameterValue", "CreateQueue", "", in{"QueueName": "q"}, set("RedrivePolicy", redriveTo("dead", 1)))
		other.refused("ResourceNotFoundException", "ListMessageMoveTasks", "", fromDead)

		require.Equal(t, []string{c.urlOf("dead")}, limited.ok("ListQueues", "").QueueURLs)
		require.Empty(t, limited.ok("ListQueues", "", in{"QueueNamePrefix": "q"}).QueueURLs)
		require.Empty(t, limited.ok("ListDeadLetterSourceQueues", "dead").QueueURLs)
		limited.refused("AccessDenied", "GetQueueAttributes", "q")
		limited.refused("AccessDenied", "CreateQueue", "", in{"QueueName": "new"})
		limited.refused("AccessDenied", "SetQueueAttributes", "dead", set("RedrivePolicy", redriveTo("q", 1)))
		limited.refused("AccessDenied", "StartMessageMoveTask", "", fromDead)
		limited.refused("AccessDenied", "StartMessageMoveTask", "", fromDead, in{"DestinationArn": arn("q")})

		task := owner.ok("StartMessageMoveTask", "", fromDead, in{"MaxNumberOfMessagesPerSecond": 1})
		other.refused("ResourceNotFoundException", "CancelMessageMoveTask", "", in{"TaskHandle": task.TaskHandle})
	})
}

func TestQuotaIsThrottling(t *testing.T) {
	inBothProtocols(t, server.Config{}, func(t *testing.T, c *client) {
		require.NoError(t, c.native(c.create("q")).Configure(t.Context(), func(s *queue.Settings) error {
			s.Quota.Bytes = 1
			return nil
		}))
		c.call("SendMessage", "q", in{"MessageBody": "enough to fill it"})
		o := c.refused("RequestThrottled", "SendMessageBatch", "q", entries("more"))
		require.Equal(t, http.StatusForbidden, o.status)
		require.NotEmpty(t, o.header.Get("Retry-After"))
	})
}
