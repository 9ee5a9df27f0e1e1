package cluster_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

func urgentMessagesGoFirst(t *testing.T, r *rig) {
	dead := r.queue("urgent-dead", native.Fields{"partitions": 4})
	q := r.queue("urgent", native.Fields{"partitions": 4, "dead_letter": native.Fields{"queue": dead.Name, "max_receives": 1}})
	topic := r.topic("urgent-topic", native.Fields{"partitions": 4})
	reader := r.subscribe(topic, "urgent-reader", native.Fields{})
	var batch []native.Outgoing
	var want []int
	for i := range 40 { // the deduplication ids spread them
		batch = append(batch, native.Outgoing{Content: native.Content{Body: "m", Priority: i * i % 10}, DedupID: fmt.Sprint(i)})
		want = append(want, i*i%10)
	}
	slices.Sort(want)
	slices.Reverse(want)
	for _, to := range []native.Queue{q, topic} {
		ids, err := to.Send(t.Context(), batch...)
		require.NoError(t, err)
		require.Len(t, partitionsOf(ids), 4)
	}
	var stats wire.Stats
	require.NoError(t, q.Call(t.Context(), http.MethodGet, "/stats", nil, &stats))
	require.Equal(t, wire.PriorityDepths{0: 4, 1: 8, 4: 8, 5: 4, 6: 8, 9: 8}, stats.ByPriority)

	receiveInOrder := func(from native.Queue) (receipts []string) {
		var got []int
		for len(got) < len(want) {
			reply, err := from.Receive(t.Context(), native.Fields{"max": 5})
			require.NoError(t, err)
			require.NotEmpty(t, reply.Messages)
			for _, m := range reply.Messages {
				require.Equal(t, 1, m.Receives)
				got, receipts = append(got, m.Priority), append(receipts, m.Receipt)
			}
		}
		require.Equal(t, want, got, from.Name)
		return receipts
	}
	receiveInOrder(reader)
	r.fill(dead, 20, 0) // ordinary messages, in every partition
	_, err := q.Answer(t.Context(), "nack", receiveInOrder(q), nil)
	require.NoError(t, err)
	daemontest.Await(t, "the dead letters", func() bool { return r.counts(dead).Ready == 60 })
	want = append(want, make([]int, 20)...)
	receiveInOrder(dead)

	scheduled := r.queue("urgent-scheduled", native.Fields{"partitions": 4})
	r.fill(scheduled, 39, 0)
	schedule := native.Fields{"cron": "@every 1s", "message": native.Content{Body: "m", Priority: 3}}
	require.NoError(t, scheduled.Call(t.Context(), http.MethodPut, "/schedules/tick", schedule, nil))
	r.Advance(time.Second)
	daemontest.Await(t, "the tick", func() bool { return r.counts(scheduled).Ready == 40 })
	require.NoError(t, scheduled.Call(t.Context(), http.MethodDelete, "/schedules/tick", nil, nil))
	want = append([]int{3}, make([]int, 39)...)
	receiveInOrder(scheduled)
}
