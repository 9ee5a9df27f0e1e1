package servertest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/queue"
)

// Forward subscribes a queue to a topic with raw delivery, as SNS does.
func (s *Server) Forward(t testing.TB, topic, to, filter string) {
	t.Helper()
	var topics broker.TopicCatalog = s.Cluster
	if s.Cluster == nil {
		topics = s.Broker.Service()
	}
	_, _, err := topics.PutForwarder(t.Context(), broker.DefaultTenant, topic, to, func(s *queue.Settings, _ bool) error {
		s.Subscription.Forward.Queue, s.Subscription.Filter = to, filter
		return nil
	})
	require.NoError(t, err)
}
