package sqs_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/access"
	"github.com/tierq/tierq/internal/node"
	"github.com/tierq/tierq/queue"
)

func key(id, tenant, prefix string, scope access.Scope) access.SecretKey {
	return access.SecretKey{Key: access.Key{ID: id, Tenant: tenant, Prefix: prefix, Scopes: []access.Scope{scope}}, Secret: access.NewSecret()}
}

func (c *client) as(k access.SecretKey) *client {
	with := *c
	with.token = k.Token()
	return &with
}

func TestScopes(t *testing.T) {
	needs := map[access.Scope]string{
		"":             "GetQueueUrl ListQueues GetQueueAttributes",
		access.Send:    "SendMessage SendMessageBatch",
		access.Consume: "ReceiveMessage DeleteMessage DeleteMessageBatch ChangeMessageVisibility ChangeMessageVisibilityBatch",
		access.Read:    "ListQueueTags ListDeadLetterSourceQueues ListMessageMoveTasks",
		access.Admin: "CreateQueue DeleteQueue PurgeQueue SetQueueAttributes TagQueue UntagQueue AddPermission RemovePermission " +
			"StartMessageMoveTask CancelMessageMoveTask",
	}
	var keys []access.SecretKey
	for _, scope := range []access.Scope{access.Send, access.Consume, access.Read, access.Admin} {
		keys = append(keys, key("key"+string(scope), access.DefaultTenant, "", scope))
	}
	c := start(t, node.Config{Seeds: keys})
	for needed, actions := range needs {
		for action := range strings.FieldsSeq(actions) {
			c.refused("MissingAuthenticationToken", action, "q")
			c.as(key("unknown", "", "", access.Admin)).refused("InvalidClientTokenId", action, "q")
			for _, k := range keys {
				allowed := slices.Contains([]access.Scope{needed, access.Admin}, k.Key.Scopes[0]) || needed == ""
				require.Equal(t, !allowed, c.as(k).call(action, "q").Code == "AccessDenied", "%s with %s", action, k.Key.ID)
			}
		}
	}
}

func TestTenantsAndPrefixes(t *testing.T) {
	ownerKey, otherKey := key("ownerkey", access.DefaultTenant, "", access.Admin), key("otherkey", "other", "", access.Admin)
	limitedKey := key("limitedkey", access.DefaultTenant, "dead", access.Admin)
	inBothProtocols(t, node.Config{Seeds: []access.SecretKey{ownerKey, otherKey, limitedKey}}, func(t *testing.T, c *client) {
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
	inBothProtocols(t, node.Config{}, func(t *testing.T, c *client) {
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
