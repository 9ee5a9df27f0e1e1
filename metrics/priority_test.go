package metrics_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/server"
)

func TestDepthsByPriority(t *testing.T) {
	r := start(t, server.Config{MetricQueues: 10})
	r.ok(operator, http.MethodPut, "/v1/queues/mixed", "")
	r.ok(operator, http.MethodPut, "/v1/queues/plain", "")
	r.ok(operator, http.MethodPost, "/v1/queues/mixed/messages", `{"messages": [{"body": "a"}, {"body": "b"}, {"body": "c", "priority": 7}]}`)
	series := r.scrape(operator)
	require.EqualValues(t, 2, series[`tierq_queue_priority_messages{priority="0",queue="mixed",tenant="default"}`])
	require.EqualValues(t, 1, series[`tierq_queue_priority_messages{priority="7",queue="mixed",tenant="default"}`])
	require.NotContains(t, series, `tierq_queue_priority_messages{priority="0",queue="plain",tenant="default"}`)
	require.Equal(t, wire.PriorityDepths{0: 2, 7: 1}, get[wire.Overview](r, operator, "/v1/overview?search=mixed").Queues[0].ByPriority)
}
