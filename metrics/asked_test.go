package metrics_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/server"
)

func TestAQueueThatIsAskedForHasSeries(t *testing.T) {
	r := start(t, server.Config{MetricQueues: 1})
	key := r.key("my-")
	for path, count := range map[string]int{"deep": 9, "idle": 0, "acme/my-deep": 5, "acme/my-idle": 0, "acme/private": 1} {
		r.fill(path, count)
	}
	require.NotContains(t, r.ok(operator, "GET", "/metrics", ""), `queue="idle"`)
	text := r.ok(operator, "GET", "/metrics?queue=idle&queue=idle&queue=deep&queue=acme/my-idle&queue=absent&queue=acme/priv", "")
	require.Contains(t, text, `tierq_queue_messages{queue="idle",state="ready",tenant="default"} 0`)
	require.Contains(t, text, `tierq_queue_messages{queue="my-idle",state="ready",tenant="acme"} 0`)
	require.Equal(t, 3, strings.Count(text, "\ntierq_queue_paused"))
	require.NotContains(t, r.ok(operator, "GET", "/metrics", ""), `queue="idle"`, "one scrape does not change another")

	require.Contains(t, r.ok(key, "GET", "/metrics?queue=my-idle", ""), `queue="my-idle"`)
	for path, want := range map[string]int{
		"/metrics?queue=private": http.StatusForbidden, "/metrics?queue=default/my-idle": http.StatusForbidden,
		"/metrics?queue=my-a,my-b": http.StatusBadRequest, "/v1/series?queue=my-idle&queue=my-deep": http.StatusBadRequest,
		"/metrics?" + strings.Repeat("queue=my-idle&", 1001): http.StatusRequestEntityTooLarge,
	} {
		status, _ := r.do(key, "GET", path, "")
		require.Equal(t, want, status, path)
	}
}
