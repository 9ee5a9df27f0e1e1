package identity

import (
	"crypto/rand"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

func TestATenantCountsATopicOnceAndIsNotDeletedBeforeIt(t *testing.T) {
	node, s := startNode(t)
	ctx, tenant := t.Context(), "/v1/tenants/shop"
	require.NoError(t, s.Client.Call(ctx, http.MethodPut, tenant, native.Fields{"quota": native.Fields{"bytes": 25_000}}, nil))
	var key struct{ Token string }
	require.NoError(t, s.Client.Call(ctx, http.MethodPost, "/v1/keys", native.Fields{"tenant": "shop", "scopes": []string{"admin"}}, &key))
	operator := s.Client
	s.Client.Token = key.Token
	topic := s.topic("t")
	for _, name := range []string{"a", "b", "c"} {
		s.subscribe(topic, name, native.Fields{})
	}
	large := native.Outgoing{Content: native.Content{Binary: make([]byte, 10_000)}}
	rand.Read(large.Binary) // so that it does not compress
	s.send(topic, large)
	s.send(topic, large)
	_, err := topic.Send(ctx, large)
	require.ErrorContains(t, err, "the tenant's quota")
	usage := node.Broker.Usage("shop")
	require.Equal(t, 4, usage.Queues)
	require.InDelta(t, 20_000, usage.Bytes, 1000)

	require.ErrorContains(t, operator.Call(ctx, http.MethodDelete, tenant, nil, nil), "topics")
	require.NoError(t, topic.Delete(ctx))
	require.NoError(t, operator.Call(ctx, http.MethodDelete, tenant, nil, nil))
}
