package api_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/internal/wire"
)

func accountsAreChosen(t *testing.T, n network) {
	const chosen, choice = "012345678901", `{"account":"012345678901"}`
	key, shop := n.key("shop", "admin", "")
	_, other := n.key("other", "admin", "")
	own := parse[wire.Identity](t, n.ok("GET /v1/whoami", "", shop)).Account
	n.ok(put, "", other)
	n.ok(put, "", shop)
	n.ok("PUT /v1/topics/t", "", shop)
	topic := "arn:aws:sns:us-east-1:" + chosen + ":t"
	requireReply(t, n.amazon(shop, "Subscribe", "TopicArn", topic, "Protocol", "sqs", "Endpoint", "arn:aws:sqs:r:0:q"), 200, own)

	requireProblem(t, n.do("PUT /v1/tenants/shop", choice, shop), 403, "forbidden", "operator")
	requireProblem(t, n.do("PUT /v1/tenants/shop", `{"account":"1234"}`, root), 400, "invalid_request", "12 digits")
	requireProblem(t, n.do("PUT /v1/tenants/shop", `{"account":"000000000000"}`, root), 409, "conflict", "the tenant default")
	n.ok("PUT /v1/tenants/shop", choice, root)
	requireProblem(t, n.do("PUT /v1/tenants/other", choice, root), 409, "conflict", "the tenant shop")
	require.Equal(t, chosen, parse[wire.Tenant](t, n.ok("PUT /v1/tenants/shop", `{"quota":{"queues":9}}`, root)).Account)

	requireReply(t, n.amazon(shop, "GetCallerIdentity"), 200,
		"<Arn>arn:aws:iam::"+chosen+":user/"+key.ID+"</Arn><UserId>"+key.ID+"</UserId><Account>"+chosen+"</Account>")
	requireReply(t, n.amazon(shop, "AssumeRole", "Version", "2011-06-15"), 400, "only GetCallerIdentity")
	requireReply(t, n.amazon(shop+"x", "GetCallerIdentity"), 403, "InvalidClientTokenId")
	requireReply(t, n.amazon(shop, "GetQueueUrl", "QueueName", "q"), 200, "/"+chosen+"/q<")
	requireReply(t, n.amazon(other, "PurgeQueue", "QueueUrl", "/"+chosen+"/q"), 400, "NonExistentQueue")
	requireReply(t, n.amazon(shop, "Publish", "TopicArn", topic, "Message", "x"), 200, "")
	envelope := n.ok(receive, `{"wait_seconds":20}`, shop)
	require.Contains(t, envelope, "SubscriptionArn="+topic)
	require.NotContains(t, envelope, own)

	require.Equal(t, own, parse[wire.Tenant](t, n.ok("PUT /v1/tenants/shop", `{"account":""}`, root)).Account)
}

var preflight = []string{
	"Origin: https://shop.example", "Access-Control-Request-Method: POST", "Access-Control-Request-Headers: authorization,x-amz-target",
}

func otherSitesNeedAKey(t *testing.T, n network) {
	for _, path := range []string{"/", "/000000000000/free", "/v1/queues/free/messages"} {
		r := n.do("OPTIONS "+path, "", preflight...)
		require.Equal(t, 204, r.status)
		require.Equal(t, "*", r.header.Get("Access-Control-Allow-Origin"))
		require.Equal(t, "authorization,x-amz-target", r.header.Get("Access-Control-Allow-Headers"))
		require.NotContains(t, r.header, "Access-Control-Allow-Credentials")
	}
	for credential, status := range map[string]int{root: 200, "Cookie: token=" + rootToken: 403} {
		r := n.do("GET /?Action=ListQueues", "", preflight[0], credential)
		require.Equal(t, status, r.status)
		require.Equal(t, "*", r.header.Get("Access-Control-Allow-Origin"))
		require.Contains(t, r.header.Get("Access-Control-Expose-Headers"), "X-Amzn-Query-Error")
	}
	for _, path := range []string{"/healthz", "/readyz", "/ui/"} {
		require.NotContains(t, n.do("GET "+path, "", preflight[0]).header, "Access-Control-Allow-Origin")
	}
}

func TestAnOpenServerHasAnAccountAndNoCORS(t *testing.T) {
	const anyone = "Authorization: any"
	s := start(t, api.Config{})
	s.ok("PUT /v1/tenants/default", `{"account":"123456789012"}`)
	requireReply(t, s.amazon(anyone, "GetCallerIdentity"), 200, "<Account>123456789012<")
	requireReply(t, s.amazon(anyone, "ListQueues"), 200, "/123456789012/q<")
	for _, route := range []string{"OPTIONS /", "GET /?Action=ListQueues", "GET /v1/queues"} {
		r := s.do(route, "", preflight...)
		require.Equal(t, 403, r.status)
		require.NotContains(t, r.header, "Access-Control-Allow-Origin")
	}
}
