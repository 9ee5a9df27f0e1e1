package cluster_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

func schedulesSendOnceThroughAHandover(t *testing.T, r *rig) {
	const groups, ticks = 6, 3
	fifo, standard := r.queue("ticks", native.Fields{"partitions": 4, "fifo": true}), r.queue("tocks", native.Fields{"partitions": 4})
	put := func(q native.Queue, name, group string) error {
		return q.Call(t.Context(), http.MethodPut, "/schedules/"+name, native.Fields{"cron": "@every 1s", "message": native.Fields{"body": "", "group": group}}, nil)
	}
	for i := range groups {
		require.NoError(t, put(fifo, fmt.Sprint("s", i), fmt.Sprint("g", i)))
	}
	require.NoError(t, put(standard, "s", ""))
	require.ErrorContains(t, put(fifo, "s0", "g1"), "delete the schedule first")

	for tick := range ticks {
		if r.Advance(time.Second); tick == 1 {
			r.nodes[tick].Restart()
		}
	}
	daemontest.Await(t, "the ticks", func() bool { return r.counts(fifo).Ready >= groups*ticks && r.counts(standard).Ready >= ticks })
	var list wire.ScheduleList
	require.NoError(t, fifo.Call(t.Context(), http.MethodGet, "/schedules", nil, &list))
	require.Len(t, list.Schedules, groups)
	require.Equal(t, r.clock.Now().Truncate(time.Second), list.Schedules[groups-1].LastAt.UTC())
	require.Equal(t, ticks, r.counts(standard).Ready)

	sent := r.spread(fifo, 0)
	all, err := fifo.Export(t.Context(), nil)
	require.NoError(t, err)
	all = slices.DeleteFunc(all, func(m native.Message) bool { return m.Attributes[message.ScheduleAttribute] == "" })
	require.Len(t, all, groups*ticks)
	for _, m := range all {
		require.Len(t, partitionsOf([]string{m.ID, sent[m.Group[1]-'0']}), 1, "a tick is in the partition of its group")
	}

	unasked := r.copyUnannounced(standard.Name, "unasked")
	daemontest.Await(t, "a tick of a queue that has had no call", func() bool {
		r.Advance(time.Second)
		var overview wire.Overview
		require.NoError(t, r.client().Call(t.Context(), http.MethodGet, "/v1/overview?search=unasked", nil, &overview))
		return len(overview.Queues) == 1 && overview.Queues[0].Ready > 0
	})
	require.NoError(t, standard.Put(t.Context(), native.Fields{"quota": native.Fields{"bytes": 1}}))
	daemontest.Await(t, "the failing schedule in the account of health", func() bool {
		r.Advance(time.Second)
		var health wire.Health
		require.NoError(t, r.client().Call(t.Context(), http.MethodGet, wire.HealthPath, nil, &health))
		return slices.ContainsFunc(health.Problems, func(p wire.HealthProblem) bool { return p.Code == "schedule_failing" })
	})
	for _, q := range []native.Queue{fifo, standard, unasked} {
		require.NoError(t, q.Delete(t.Context()))
	}
}

// copyUnannounced adds a queue to the catalog as if its shards had been down.
func (r *rig) copyUnannounced(from, name string) native.Queue {
	options := r.config.Etcd
	options.Log = slog.New(slog.DiscardHandler)
	dir, err := directory.Open(r.t.Context(), options)
	require.NoError(r.t, err)
	defer dir.Close()
	record := *dir.Queue("default", from)
	record.Name, record.Parts = name, slices.Clone(record.Parts)
	for i := range record.Parts {
		record.Parts[i].ID = message.NewQueueID()
	}
	_, err = dir.Update(r.t.Context(), func(change *directory.Change) error {
		change.PutQueue(&record)
		return nil
	})
	require.NoError(r.t, err)
	return r.client().Queue(name)
}
