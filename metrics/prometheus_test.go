package metrics_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/server"
)

func TestCountersOutliveQueuesAndTheirPlaces(t *testing.T) {
	const sent, ofSmall = `tierq_tenant_sent_total{tenant="default"}`, `tierq_queue_sent_total{queue="small",tenant="default"}`
	r := start(t, server.Config{MetricQueues: 1})
	require.Contains(t, r.scrape(operator), sent, "a rate needs the zero")
	r.fill("small", 2)
	require.EqualValues(t, 2, r.scrape(operator)[ofSmall])

	big := r.fill("big", 10)
	r.fill("small", 1)
	require.NotContains(t, r.scrape(operator), ofSmall)
	r.consume(big, 4)
	require.NoError(t, big.Delete(t.Context()))
	require.NoError(t, r.fill("never-seen", 100).Delete(t.Context()))
	metrics := r.scrape(operator)
	require.EqualValues(t, 113, metrics[sent])
	require.EqualValues(t, 4, metrics[`tierq_tenant_acknowledged_total{tenant="default"}`])
	require.EqualValues(t, 3, metrics[ofSmall])

	r.Restart()
	r.fill("small", 1)
	require.EqualValues(t, 1, r.scrape(operator)[sent])
}

func TestExpiriesDeadLettersAndTiersAreCounted(t *testing.T) {
	r := start(t, server.Config{MetricQueues: 10})
	r.fill("dead", 0)
	r.ok(operator, "PUT", "/v1/queues/q", `{"retention_seconds":1000,"dead_letter":{"queue":"dead","max_receives":1}}`)
	receipt := r.lease(r.fill("q", 3), 1)[0]
	r.ok(operator, "POST", "/v1/queues/q/nack", `{"receipts":["`+receipt+`"]}`)
	r.ok(operator, "POST", "/v1/queues/dead/receive", `{"wait_seconds":20,"visibility_seconds":0}`)
	r.Advance(2000 * time.Second)
	metrics := r.scrape(operator)
	for series, want := range map[string]float64{
		`tierq_tenant_expired_total{tenant="default"}`:                         2,
		`tierq_queue_dead_lettered_total{queue="q",tenant="default"}`:          1,
		`tierq_queue_is_dead_letter{queue="dead",tenant="default"}`:            1,
		`tierq_queue_oldest_ready_seconds{queue="dead",tenant="default"}`:      2000,
		`tierq_queue_tier_messages{queue="dead",tenant="default",tier="warm"}`: 1,
		`tierq_tenant_messages{state="ready",tenant="default"}`:                1,
	} {
		require.Equal(t, want, metrics[series], series)
	}
	require.Positive(t, metrics["tierq_commit_duration_seconds_count"])
}

func TestSeriesAreBoundedAndAStuckQueueKeepsItsPlace(t *testing.T) {
	r := start(t, server.Config{MetricQueues: 4})
	r.fill("stuck", 1)
	r.Clock.Advance(time.Second)
	r.fill("z-deep", 50)
	r.fillMany(500)
	text := r.ok(operator, "GET", "/metrics", "")
	require.Equal(t, 4*18, strings.Count(text, "\ntierq_queue_"))
	require.Contains(t, text, `queue="stuck"`)
	require.Contains(t, text, `queue="z-deep"`)
	require.Contains(t, text, `tierq_tenant_queues{tenant="default"} 502`)
}

func TestRequestsAreLabelledByWhatTheServerKnows(t *testing.T) {
	r := start(t, server.Config{})
	r.fill("q", 0)
	serve := func(ctx context.Context, method, path, body string) {
		request := httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body))
		request.Header.Set("Authorization", "Bearer "+operator)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		r.Handler().ServeHTTP(httptest.NewRecorder(), request)
	}
	serve(t.Context(), http.MethodGet, "/v1/queues/invented", "")
	serve(t.Context(), http.MethodGet, "/invented", "")
	serve(t.Context(), http.MethodPost, "/", "Action=invented")
	serve(t.Context(), http.MethodPost, "/", "Action=ListQueues")
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	serve(gone, http.MethodPost, "/v1/queues/q/receive", `{"wait_seconds":60}`)

	require.NotContains(t, r.ok(operator, "GET", "/metrics", ""), "invented")
	metrics := r.scrape(operator)
	for _, series := range []string{
		`tierq_requests_total{api="native",code="404",operation="GET /v1/queues/{queue}"}`,
		`tierq_requests_total{api="native",code="499",operation="POST /v1/queues/{queue}/receive"}`,
		`tierq_requests_total{api="other",code="404",operation="other"}`,
		`tierq_requests_total{api="sqs",code="400",operation="other"}`,
		`tierq_request_duration_seconds_count{api="sqs",operation="ListQueues"}`,
	} {
		require.EqualValues(t, 1, metrics[series], series)
	}
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "promtool", args...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "promtool, which \"scripts/setup test\" installs:\n%s", output)
}

// namesIn returns what the pattern's group matches in a file.
func namesIn(t *testing.T, file, pattern string) (names []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		names = append(names, string(match[1]))
	}
	require.NotEmpty(t, names)
	return names
}

const rules, ruleTests, manual = "../configs/alerts.yaml", "testdata/alerts_test.yaml", "../docs/production/monitoring.md"

func TestAlertRules(t *testing.T) {
	promtool(t, "", "check", "rules", "--lint-fatal", rules)
	promtool(t, "", "test", "rules", ruleTests)
	alerts := namesIn(t, rules, `alert: (\w+)`)
	require.Subset(t, namesIn(t, ruleTests, `alertname="(\w+)"`), alerts)
	require.ElementsMatch(t, namesIn(t, manual, "`(Tierq\\w+)`"), alerts)
}

func TestTheRulesAndTheManualNameWhatIsExported(t *testing.T) {
	r := start(t, server.Config{MetricQueues: 1, ScrubRate: 1 << 20})
	_, err := r.fill("q", 1).Send(t.Context(), []message.Message{{Priority: 1}}, "")
	require.NoError(t, err)
	r.topic("t")
	r.forward("t", "sns", "q")
	r.overview()
	r.overview() // on the same connection, so the first has been counted
	text := r.ok(operator, "GET", "/metrics", "") + r.clusterLines()
	promtool(t, text, "check", "metrics")

	var exported []string
	for _, match := range regexp.MustCompile(`# TYPE (tierq_\w+)`).FindAllStringSubmatch(text, -1) {
		exported = append(exported, match[1])
	}
	require.ElementsMatch(t, exported, slices.Compact(slices.Sorted(slices.Values(namesIn(t, manual, `(tierq_\w+)`)))))
	for _, name := range namesIn(t, rules, `(tierq_\w+)`) {
		require.Regexp(t, "\n"+name+"[ {]", text)
	}
	for _, selector := range namesIn(t, rules, `(tierq_\w+\{\w+="\w+")`) {
		name, label, _ := strings.Cut(selector, "{")
		require.Regexp(t, "\n"+name+"{.*"+label, text)
	}
	require.Contains(t, text, "\ngo_goroutines ")
	require.Contains(t, text, "\nprocess_resident_memory_bytes ")
}
