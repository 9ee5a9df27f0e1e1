package cluster_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

func testPartitions(t *testing.T, engines *shared) {
	r := newRig(t, engines, 3)
	for name, test := range map[string]func(*testing.T, *rig){
		"a standard queue spreads":  spreads,
		"groups keep their order":   groupsKeepOrder,
		"browsing merges by time":   browsingMerges,
		"a poll wakes for any":      pollWakesForAny,
		"repeats are stored once":   repeatsAreStoredOnce,
		"dead letters and redrives": deadLettersCross,
		"urgent messages go first":  urgentMessagesGoFirst,
		"replays":                   replaysCross,
		"selections and groups":     selectionsCross,
		"topic subscriptions":       subscriptionsAreQueues,
		"topic jobs":                jobsReachOneSubscription,
		"topic changes unannounced": publishesHonourUnannouncedChanges,
		"topic forwarders":          forwardersDeliverOnceThroughAHandover,
		"quotas of copies":          copiesWaitForRoomInTheirQueue,
		"quota of a skewed queue":   aSkewedQueueGetsItsWholeQuota,
		"quotas of a tenant":        aTenantsQuotasHoldAcrossNodes,
		"schedules":                 schedulesSendOnceThroughAHandover,
		"refusals":                  partitionRefusals,
	} {
		t.Run(name, func(sub *testing.T) {
			r.t = sub
			defer func() { r.t = t }()
			test(sub, r)
		})
	}
}

// partitionsOf counts messages by the part of their ids that names a partition.
func partitionsOf(ids []string) map[string]int {
	counts := map[string]int{}
	for _, id := range ids {
		counts[id[:18]]++
	}
	return counts
}

func spreads(t *testing.T, r *rig) {
	q := r.queue("spread", native.Fields{"partitions": 4})
	ids := r.fill(q, 120, 0)
	require.Len(t, partitionsOf(ids), 4)
	require.NoError(t, q.Move(t.Context(), "cold"))
	stats, err := q.Stats(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 120, stats.Ready)
	assert.Equal(t, 120, stats.Tiers["cold"].Messages)
	for i := 0; i < len(ids); i += 11 {
		m, err := q.Get(t.Context(), ids[i])
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprint(i), m.Body)
	}
	var overview wire.Overview
	require.NoError(t, q.Client.Call(t.Context(), http.MethodGet, "/v1/overview?search=spread", nil, &overview))
	require.Len(t, overview.Queues, 1)
	assert.EqualValues(t, 120, overview.Queues[0].Ready)
	var archive wire.Archive
	require.NoError(t, q.Client.Call(t.Context(), http.MethodGet, "/v1/archive?queue=spread", nil, &archive))
	require.Len(t, archive.Days, 1)
	assert.EqualValues(t, 120, archive.Days[0].Messages)

	require.NoError(t, q.Remove(t.Context(), ids[0]))
	assert.ElementsMatch(t, ids[1:], idsOf(r.drain(q)))
	assert.Zero(t, r.counts(q))
	r.fill(q, 20, 0)
	require.NoError(t, q.Act(t.Context(), "purge"))
	assert.Zero(t, r.counts(q))
}

func requireGroupOrder(t *testing.T, messages []native.Message) {
	t.Helper()
	last := map[string]int{}
	for _, m := range messages {
		n, err := strconv.Atoi(m.Body)
		require.NoError(t, err)
		require.GreaterOrEqual(t, n, last[m.Group], "group %s", m.Group)
		last[m.Group] = n + 1
	}
}

func groupsKeepOrder(t *testing.T, r *rig) {
	q := r.queue("ordered", native.Fields{"partitions": 3, "fifo": true})
	batch := make([]native.Outgoing, 200)
	for i := range batch {
		batch[i].Body, batch[i].Group = fmt.Sprint(i), fmt.Sprint("g", i%20)
	}
	ids, err := q.Send(t.Context(), batch...)
	require.NoError(t, err)
	require.Len(t, partitionsOf(ids), 3)
	got := r.drain(q)
	require.Len(t, got, len(batch))
	requireGroupOrder(t, got)
	for _, m := range got {
		assert.Equal(t, fmt.Sprint(slices.Index(ids, m.ID)), m.Body, "ids are in the order of the batch")
	}
}

func browsingMerges(t *testing.T, r *rig) {
	q := r.queue("browsed", native.Fields{"partitions": 4})
	ids := r.fill(q, 60, 0)
	exported, err := q.Export(t.Context(), nil)
	require.NoError(t, err)
	assert.Equal(t, ids, idsOf(exported))
	assert.Equal(t, "ready", exported[0].State)
	later := r.queue("browsed-later", native.Fields{"partitions": 2, "delay_seconds": 3600})
	r.fill(later, 1, 0)
	exported, err = later.Export(t.Context(), nil)
	require.NoError(t, err)
	assert.Equal(t, time.Hour, exported[0].DueAt.Sub(exported[0].SentAt))
	for _, order := range []string{"oldest", "newest"} {
		var seen []string
		for query := (url.Values{"order": {order}, "limit": {"7"}}); ; {
			page, err := q.Browse(t.Context(), query)
			require.NoError(t, err)
			if seen = append(seen, idsOf(page.Messages)...); page.Cursor == "" {
				break
			}
			query.Set("cursor", page.Cursor)
		}
		assert.Equal(t, ids, seen, order)
		slices.Reverse(ids)
	}
	var found []string
	for query := (url.Values{"order": {"oldest"}, "limit": {"4"}, "contains": {"5"}}); !query.Has("cursor") || query.Get("cursor") != ""; {
		var page wire.MessagePage
		require.NoError(t, q.Call(t.Context(), http.MethodGet, "/messages?"+query.Encode(), nil, &page))
		assert.EqualValues(t, 60, page.Progress.Total)
		assert.Equal(t, page.Cursor == "", page.Progress.Scanned == 60)
		for _, m := range page.Messages {
			found = append(found, m.ID)
		}
		query.Set("cursor", page.Cursor)
	}
	assert.Equal(t, append([]string{ids[5], ids[15], ids[25], ids[35], ids[45]}, ids[50:]...), found)
	for _, query := range []url.Values{{"contains": {"5"}}, {"id": found}} {
		exported, err = q.Export(t.Context(), query)
		require.NoError(t, err)
		assert.Equal(t, found, idsOf(exported))
	}
	_, err = q.Browse(t.Context(), url.Values{"cursor": {"a.b"}})
	assert.Equal(t, "invalid_request", native.Code(err))
}

func pollWakesForAny(t *testing.T, r *rig) {
	q := r.queue("polled", native.Fields{"partitions": 4, "fifo": true})
	var ids []string
	r.fill(q, 1, 0)
	latest, err := q.Receive(t.Context(), native.Fields{})
	require.NoError(t, err)
	for group := range 12 {
		polled := make(chan native.Received)
		go func() {
			got, err := q.Receive(t.Context(), native.Fields{"wait_seconds": 60, "ack": native.Receipts(latest.Messages)})
			assert.NoError(t, err)
			polled <- got
		}()
		r.awaitRidingAck(q)
		sent, err := q.Send(t.Context(), native.Outgoing{Content: native.Content{Body: "x", Group: fmt.Sprint("g", group)}})
		require.NoError(t, err)
		latest = <-polled
		require.Equal(t, sent, idsOf(latest.Messages))
		ids = append(ids, sent...)
	}
	require.Len(t, partitionsOf(ids), 4)
}

func repeatsAreStoredOnce(t *testing.T, r *rig) {
	q := r.queue("deduplicated", native.Fields{"partitions": 4})
	batch := make([]native.Outgoing, 20)
	for i := range batch {
		if batch[i].Body = fmt.Sprint(i); i%2 == 0 {
			batch[i].DedupID = fmt.Sprint("d", i)
		}
	}
	keyed := native.WithIdempotencyKey(t.Context(), "once")
	first, err := q.Send(keyed, batch...)
	require.NoError(t, err)
	for i := 0; i < len(batch); i += 2 {
		again, err := q.Send(keyed, batch...)
		require.NoError(t, err)
		require.Equal(t, first, again)
		alone, err := q.Send(t.Context(), batch[i])
		require.NoError(t, err)
		require.Equal(t, first[i:i+1], alone)
	}
	assert.Equal(t, len(batch), r.counts(q).Ready)

	var reply struct {
		IDs        []string `json:"ids"`
		Duplicates []int    `json:"duplicates"`
	}
	require.NoError(t, q.Call(t.Context(), http.MethodPost, "/messages", native.Fields{"messages": batch}, &reply))
	assert.Equal(t, []int{0, 2, 4, 6, 8, 10, 12, 14, 16, 18}, reply.Duplicates)
}

func deadLettersCross(t *testing.T, r *rig) {
	dead := r.queue("dead", native.Fields{"partitions": 2, "fifo": true})
	q := r.queue("failing", native.Fields{"partitions": 3, "fifo": true, "dead_letter": native.Fields{"queue": "dead", "max_receives": 1}})
	r.fill(q, 60, 10)
	for r.counts(q).Live() > 0 {
		got, err := q.Receive(t.Context(), native.Fields{"max": 100})
		require.NoError(t, err)
		failures, err := q.Answer(t.Context(), "nack", native.Receipts(got.Messages), nil)
		require.NoError(t, err)
		require.Empty(t, failures)
	}
	daemontest.Await(t, "the dead letters", func() bool { return r.counts(dead).Ready == 60 })
	job, err := dead.RunJob(t.Context(), "redrives", native.Fields{})
	require.NoError(t, err)
	assert.Equal(t, "done", job.State)
	assert.Zero(t, r.counts(dead))
	got := r.drain(q)
	require.Len(t, got, 60)
	requireGroupOrder(t, got)
}

func replaysCross(t *testing.T, r *rig) {
	q, copies := r.queue("kept", native.Fields{"partitions": 3, "history_seconds": 3600}), r.queue("copies", native.Fields{"partitions": 2})
	r.fill(q, 40, 4)
	r.drain(q)
	request := native.Fields{"into": "copies", "group": "g1"}
	count, err := q.CountReplay(t.Context(), native.Fields{"into": "copies", "group": "g1", "dry_run": true})
	require.NoError(t, err)
	assert.Equal(t, 10, count)
	job, err := q.RunJob(t.Context(), "replays", request)
	require.NoError(t, err)
	assert.Equal(t, "done", job.State)
	assert.Equal(t, 10, r.counts(copies).Ready)

	var slow wire.JobStarted
	require.NoError(t, q.Call(t.Context(), http.MethodPost, "/replays", native.Fields{"into": "copies", "rate": 3}, &slow))
	_, err = q.RunJob(t.Context(), "replays", request)
	assert.Equal(t, "conflict", native.Code(err))
	require.NoError(t, q.Client.Call(t.Context(), http.MethodDelete, "/v1/jobs/"+slow.Job, nil, nil))
	var shown wire.Job
	require.NoError(t, q.Client.Call(t.Context(), http.MethodGet, "/v1/jobs/"+slow.Job, nil, &shown))
	assert.Equal(t, []string{"cancelled", "3", "40"}, []string{shown.State, fmt.Sprint(shown.Rate), fmt.Sprint(shown.Total)})
}

func partitionRefusals(t *testing.T, r *rig) {
	q := r.queue("strict", native.Fields{"partitions": 3, "fifo": true, "max_message_bytes": 10})
	assert.Equal(t, "conflict", native.Code(q.Put(t.Context(), native.Fields{"partitions": 2})))
	assert.ErrorContains(t, q.Put(t.Context(), native.Fields{"dedup_per_group": false}), "dedup_per_group must stay true")
	assert.ErrorContains(t, r.client().Queue("wide").Put(t.Context(), native.Fields{"partitions": 5}), "at most 4")

	batch := make([]native.Outgoing, 12)
	for i := range batch {
		batch[i].Body, batch[i].Group = strings.Repeat("x", i+1), fmt.Sprint("g", i)
	}
	_, err := q.Send(t.Context(), batch...)
	assert.ErrorContains(t, err, "messages[10]")
	assert.Zero(t, r.counts(q), "a bad batch stores nothing in any partition")

	r.fill(q, 1, 1)
	got, err := q.Receive(t.Context(), native.Fields{})
	require.NoError(t, err)
	good := got.Messages[0].Receipt
	other := map[bool]string{true: "01", false: "00"}[good[:2] == "00"] + good[2:]
	bad := []string{"", "f", "ff" + good[2:], good[2:], other}
	failures, err := q.Answer(t.Context(), "ack", bad, nil)
	require.NoError(t, err)
	require.Len(t, failures, len(bad))
	for i, failure := range failures {
		assert.Equal(t, native.Failure{Receipt: bad[i], Code: "invalid_receipt"}, failure)
	}
	assert.Equal(t, 1, r.counts(q).InFlight)
}
