package api_test

import (
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/internal/frame"
	"github.com/tierq/tierq/internal/wire"
)

// described is a server whose every request and reply is checked against its own description.
type described struct {
	*testServer
	router routers.Router
	unused map[string]bool // operations that have not yet succeeded
}

func describe(s *testServer) *described {
	doc, err := openapi3.NewLoader().LoadFromData([]byte(s.ok("GET /v1/openapi.yaml", "")))
	require.NoError(s.t, err)
	doc.Servers = nil
	router, err := legacy.NewRouter(doc) // validates the document
	require.NoError(s.t, err)
	d := &described{testServer: s, router: router, unused: map[string]bool{}}
	for path, item := range doc.Paths.Map() {
		for method := range item.Operations() {
			d.unused[method+" "+path] = true
		}
	}
	return d
}

func (d *described) call(route, body string, status int, headers ...string) string {
	d.t.Helper()
	r := d.request(route, body, append(headers, "Content-Type: application/json")...)
	operation, params, err := d.router.FindRoute(r)
	require.NoError(d.t, err, route)
	input := &openapi3filter.RequestValidationInput{
		Request: r, PathParams: params, Route: operation, Options: &openapi3filter.Options{
			SkipSettingDefaults: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc,
		},
	}
	require.NoError(d.t, openapi3filter.ValidateRequest(d.t.Context(), input), route)

	got := d.do(route, body, headers...)
	require.Equal(d.t, status, got.status, "%s: %s", route, got.body)
	require.NoError(d.t, openapi3filter.ValidateResponse(d.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: got.status, Header: got.header, Body: io.NopCloser(strings.NewReader(got.body)),
	}), route)
	if status < 300 {
		delete(d.unused, operation.Method+" "+operation.Path)
	}
	return got.body
}

func TestOpenAPIDescribesTheHandlers(t *testing.T) {
	d := describe(start(t, api.Config{Cluster: sampleCluster{}}))
	var served []string
	router, _ := d.Config.Handler.(chi.Routes)
	require.NoError(t, chi.Walk(router, func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		under := func(prefix string) bool { return strings.HasPrefix(path, prefix) }
		if method != http.MethodHead && path != "/" && !slices.ContainsFunc([]string{"/{account", "/debug/", "/ui", frame.Path}, under) {
			served = append(served, method+" "+path)
		}
		return nil
	}))
	require.ElementsMatch(t, served, slices.Collect(maps.Keys(d.unused)))

	for _, path := range []string{"/healthz", "/readyz", "/v1/health", "/v1/openapi.yaml"} {
		d.call("GET "+path, "", 200)
	}
	d.call("PUT /v1/queues/dead", "", 200)
	checkSettings(t, d)
	checkListing(t, d)
	checkMessages(t, d)
	checkDeadLetters(t, d)
	checkHistory(t, d)
	checkSelections(t, d)
	checkTopics(t, d)
	checkSchedules(t, d)
	checkRoundTrips(t, d)
	for _, path := range []string{"/v1/overview?sort=oldest&search=q", "/v1/series?queue=q", "/v1/archive?scope=server", "/metrics"} {
		d.call("GET "+path, "", 200)
	}
	d.call("DELETE /v1/queues/q", "", 204)
	d.call("GET /v1/queues/q", "", 404)
	d.call("POST /v1/backups", `{"have":""}`, 200)
	d.call("PUT /v1/backups/last", `{"at":"2030-01-01T12:00:00Z"}`, 204)
	require.JSONEq(t, `{"at":"2030-01-01T12:00:00Z"}`, d.call("GET /v1/backups/last", "", 200))
	require.JSONEq(t, `{"everywhere":false,"data_keys":1,"master_key":"generated","needs_rotation":false}`, d.call("GET /v1/encryption", "", 200))
	require.Contains(t, d.call("POST /v1/encryption/rotations", "", 200), `"data_keys":2`)
	checkCluster(t, d)
	checkAccess(t, d)
	require.Empty(t, d.unused)
}

// sampleCluster gives every field a value, as no healthy cluster does. The CLI's and the console's tests run a real one.
type sampleCluster struct{ api.Cluster }

func (sampleCluster) CheckMembership() error                         { return nil }
func (sampleCluster) Secret() string                                 { return "unused" }
func (sampleCluster) RemoveNode(context.Context, string) error       { return nil }
func (sampleCluster) SetDrained(context.Context, string, bool) error { return nil }
func (sampleCluster) SetPin(context.Context, wire.PinRequest) error  { return nil }
func (sampleCluster) Partitions(_, _ string) []wire.Partition {
	return []wire.Partition{{Shard: "s0", Owner: "a"}}
}

func (sampleCluster) Status(context.Context) wire.Cluster {
	return wire.Cluster{
		Nodes:       []wire.ClusterNode{{Name: "a", URL: "http://a:9324", Answering: true, Draining: true, Shards: 1, Etcd: true}},
		RedisGroups: []wire.RedisGroup{{Name: "g", Primary: "a", Servers: []string{"a", "b"}, InSync: []string{"a"}}, {Name: "new"}},
		Shards:      []wire.Shard{{Name: "s0", Owner: "a", Wanted: "b", RedisGroup: "g", Serving: true, Partitions: 1, Moving: 2, Error: "stuck"}},
		Pins:        []wire.Pin{{Tenant: "default", Queue: "dead", Node: "b", Shards: []string{"s0"}}, {Tenant: "default", Node: "b"}},
		Held:        true, MovesLeft: 1,
	}
}

func (sampleCluster) CheckShard(_ context.Context, shard string, _ bool) (wire.ShardCheck, error) {
	return wire.ShardCheck{Shard: shard, Findings: []wire.Damage{{Kind: "damaged", Files: []string{"f"}, Messages: 1, Text: "cause"}}}, nil
}

func checkCluster(t *testing.T, d *described) {
	d.call("GET /v1/cluster", "", 200)
	d.call("PUT /v1/cluster/drains/a", "", 204)
	d.call("DELETE /v1/cluster/drains/a", "", 204)
	d.call("DELETE /v1/cluster/nodes/a", "", 204)
	d.call("POST /v1/cluster/shards/s0/check", `{"mend":true}`, 200)
	d.call("POST /v1/cluster/pins", `{"tenant":"default","queue":"dead","node":"b","with_neighbours":true}`, 204)
	require.NotEmpty(t, parse[wire.Queue](t, d.call("GET /v1/queues/dead", "", 200)).Placement)
	require.True(t, parse[wire.Identity](t, d.call("GET /v1/whoami", "", 200)).Cluster)
}

func checkAccess(t *testing.T, d *described) {
	d.call("PUT /v1/tenants/acme", `{"quota":{"queues":3,"bytes":1000,"requests_per_second":100}}`, 200)
	d.call("DELETE /v1/tenants/acme", "", 204)
	d.call("POST /v1/keys/resume", "", 200)
	key := parse[wire.NewKey](t, d.call("POST /v1/keys", `{"tenant":"acme","scopes":["admin"]}`, 201))
	for _, path := range []string{"whoami", "keys?tenant=acme", "tenants", "tenants/acme"} {
		d.call("GET /v1/"+path, "", 200, bearer(key.Token))
	}
	d.call("DELETE /v1/keys/"+key.ID, "", 204, bearer(key.Token))
	d.call("GET /v1/whoami", "", 401, bearer(key.Token))
}

func bearer(token string) string { return "Authorization: Bearer " + token }

func checkSettings(t *testing.T, d *described) {
	const all = `{"fifo":false,"partitions":4,"visibility_seconds":90.5,"retention_seconds":86400,"history_seconds":7,"delay_seconds":8,
		"wait_seconds":0.25,"dedup_window_seconds":600,"content_dedup":true,"dedup_per_group":true,"require_tls":true,"max_message_bytes":4096,"encrypted":true,
		"group_max_in_flight":9,"paused":true,"backoff":{"initial_seconds":1,"max_seconds":60,"factor":1.5},
		"dead_letter":{"queue":"dead","max_receives":3},"tags":{"team":"<billing>"},"quota":{"bytes":5000000,"requests_per_second":2.5},
		"tiers":{"hot_seconds":100,"hot_bytes":2000000,"warm_seconds":3000,"warm_bytes":40000000,"archive_schedule":"0 3 * * *"}}`
	settings := func(route, body string) wire.Settings { return parse[wire.Queue](t, d.call(route, body, 200)).Settings }
	want := parse[wire.Settings](t, all)
	require.Equal(t, want, settings("PUT /v1/queues/all", all))
	require.Equal(t, want, settings("PUT /v1/queues/all", `{}`))

	want.Backoff.Value, want.DeadLetter.Value, want.Tiers.HotBytes, want.Tags = nil, nil, new(int64(0)), map[string]string{}
	require.Equal(t, want, settings("PUT /v1/queues/all", `{"backoff":null,"dead_letter":null,"tiers":{"hot_bytes":0},"tags":{}}`))
	require.False(t, *settings("POST /v1/queues/all/resume", "").Paused)
	require.Equal(t, want, settings("POST /v1/queues/all/pause", ""))
	require.Equal(t, want, settings("GET /v1/queues/all", ""))
}

func checkListing(t *testing.T, d *described) {
	page := func(query string) (names []string, cursor string) {
		list := parse[wire.QueueList](t, d.call("GET /v1/queues?"+query, "", 200))
		for _, q := range list.Queues {
			names = append(names, q.Name)
		}
		return names, list.Cursor
	}
	names, cursor := page("limit=2")
	require.Equal(t, []string{"all", "dead"}, names)
	names, cursor = page("limit=1&cursor=" + cursor)
	require.Equal(t, []string{"q"}, names)
	require.Empty(t, cursor)
	require.JSONEq(t, `{"queues":[]}`, d.call("GET /v1/queues?prefix=z", "", 200))
}

func checkMessages(t *testing.T, d *described) {
	const batch = `{"messages":[{"body_base64":"/wA=","group":"g","dedup_id":"d","delay_seconds":0,"ttl_seconds":600,
		"attributes":{"a":"text","b":{"type":"Binary","value_base64":"YQ=="},"n":{"type":"Number","value":"1"}}}]}`
	sent := d.call(send, batch, 200, "Idempotency-Key: k")
	id := parse[wire.SendReply](t, sent).IDs[0]
	keyed := d.call(send, batchOf(1, "later"), 200, "Idempotency-Key: other")
	repeated := parse[wire.SendReply](t, d.call(send, batchOf(1, "later"), 200, "Idempotency-Key: other"))
	require.Equal(t, wire.SendReply{IDs: parse[wire.SendReply](t, keyed).IDs, Duplicates: []int{0}}, repeated)
	require.EqualValues(t, 2, parse[wire.Stats](t, d.call("POST /v1/queues/q/moves", `{"to":"cold"}`, 200)).Tiers.Cold.Messages)
	d.call("DELETE /v1/queues/q/messages/"+parse[wire.SendReply](t, keyed).IDs[0], "", 204)

	got := parse[wire.ReceiveReply](t, d.call(receive, `{"max":5,"wait_seconds":1,"visibility_seconds":60,"ack":["forged"]}`, 200))
	require.Equal(t, []wire.Failure{{Receipt: "forged", Code: "invalid_receipt"}}, got.Failed)
	require.Len(t, got.Messages, 1)
	m, in := got.Messages[0], parse[wire.SendRequest](t, batch).Messages[0]
	want := wire.Message{
		ID: id, Receipt: m.Receipt, Body: in.Body, Attributes: in.Attributes, Group: "g", DedupID: "d",
		SentAt: m.SentAt, ExpiresAt: m.SentAt + 600_000, ReceiveCount: 1, FirstReceivedAt: m.FirstReceivedAt,
	}
	require.Equal(t, want, m)
	want.Receipt, want.Queue, want.Tier, want.State = "", "q", "cold", "in_flight"
	want.Story = []wire.Event{{Event: "sent", At: m.SentAt, Queue: "q"}, {Event: "received", At: m.FirstReceivedAt, Queue: "q", Count: 1}}
	require.Equal(t, want, parse[wire.Message](t, d.call("GET /v1/queues/q/messages/"+id, "", 200)))

	receipts := `{"receipts":["` + m.Receipt + `"]`
	require.JSONEq(t, `{"failed":[]}`, d.call(extend, receipts+`,"visibility_seconds":120}`, 200))
	require.JSONEq(t, `{"failed":[]}`, d.call(extend, receipts+`}`, 200))
	require.JSONEq(t, `{"failed":[{"receipt":"r","code":"invalid_receipt"}]}`, d.call(release, `{"receipts":["r"]}`, 200))
	require.JSONEq(t, `{"failed":[]}`, d.call(ack, receipts+`}`, 200))
	d.call("GET /v1/queues/q/messages/"+id, "", 404)
}

func checkDeadLetters(t *testing.T, d *described) {
	d.call(put, `{"dead_letter":{"queue":"dead","max_receives":1}}`, 200)
	d.call(send, batchOf(1, "poison"), 200)
	m := parse[wire.ReceiveReply](t, d.call(receive, "", 200)).Messages[0]
	d.call(nack, `{"receipts":["`+m.Receipt+`"],"delay_seconds":0,"error":"no such user"}`, 200)
	dead := parse[wire.ReceiveReply](t, d.call("POST /v1/queues/dead/receive", `{"wait_seconds":10,"visibility_seconds":0}`, 200)).Messages[0]
	want := wire.Origin{ID: m.ID, Queue: "q", SentAt: m.SentAt, FirstReceivedAt: m.FirstReceivedAt, ReceiveCount: 1, Error: "no such user"}
	require.Equal(t, &want, dead.Origin)

	job := parse[wire.JobStarted](t, d.call("POST /v1/queues/dead/redrives", `{"into":"q","rate":100}`, 202)).Job
	eventually(t, func() bool { return parse[wire.Job](t, d.call("GET /v1/jobs/"+job, "", 200)).State == "done" })
	require.Len(t, parse[wire.JobList](t, d.call("GET /v1/jobs", "", 200)).Jobs, 1)
	d.call("DELETE /v1/jobs/"+job, "", 204)
	require.EqualValues(t, 1, parse[wire.Stats](t, d.call("GET /v1/queues/q/stats", "", 200)).Ready)
	require.JSONEq(t, `{"purged":1}`, d.call("POST /v1/queues/q/purge", "", 200))

	job = parse[wire.JobStarted](t, d.call("POST /v1/queues/q/erasures", `{"ids":["`+m.ID+`"]}`, 202)).Job
	eventually(t, func() bool { return parse[wire.Job](t, d.call("GET /v1/jobs/"+job, "", 200)).State == "done" })

	d.call("POST /v1/queues/dead/messages", batchOf(1, "not a dead letter"), 200)
	job = parse[wire.JobStarted](t, d.call("POST /v1/queues/dead/redrives", "", 202)).Job
	eventually(t, func() bool { return parse[wire.Job](t, d.call("GET /v1/jobs/"+job, "", 200)).Left != nil })
}

// eventually polls on the test's own goroutine, so that done may use require.
func eventually(t testing.TB, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "the condition never held")
	}
}
