package browse

import (
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover/diskguard"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

func TestReplayIntoItselfResumesExactlyAfterKills(t *testing.T) {
	d := daemontest.Start(t, daemontest.Options{})
	r := connect(t, d.URL())
	sent := r.spread(2000, 7)
	r.acknowledge(500)
	id := r.replay("orders", client.Filter{}, 2000)
	for _, end := range []func(){d.Kill, func() { d.Stop() }, d.Kill} {
		done := r.await(id, begun).Done
		job := r.await(id, func(j client.Job) bool { return j.Done > done })
		require.Less(t, job.Done, job.Total)
		end()
		d.Restart()
		r = connect(t, d.URL())
	}
	job := r.await(id, ended)
	require.Equal(t, "done", job.State, job.Error)
	require.EqualValues(t, len(sent), job.Done)
	require.Equal(t, slices.Concat(sent, sent), r.contents(r.q))
}

func TestCopiesAreNewMessages(t *testing.T) {
	s, r := start(t, server.Config{})
	copies := r.put("copies", native.Fields{"fifo": true, "content_dedup": true})
	attributes := []client.Attribute{{Name: "kind", Value: "order"}}
	ids, err := r.q.Send(t.Context(), client.Outgoing{
		Body: []byte{0xff}, Attributes: attributes, Group: "g", DedupID: "d", Delay: new(time.Minute), TTL: time.Hour,
	})
	require.NoError(t, err)
	s.Clock.Advance(time.Second)
	for range 2 {
		require.Equal(t, "done", r.await(r.replay("copies", client.Filter{}, 0), ended).State)
	}
	got := r.browse(copies, client.BrowseOptions{})
	require.Len(t, got, 2)
	for _, m := range got {
		require.NotEqual(t, ids[0], m.ID)
		require.Equal(t, client.Found{Queue: "copies", Tier: "hot", State: "ready", Story: m.Story, Message: client.Message{
			ID: m.ID, Body: []byte{0xff}, Attributes: attributes, Group: "g", DedupID: "d", SentAt: s.Clock.Now(),
			ExpiresAt: s.Clock.Now().Add(time.Hour - time.Second),
		}}, m)
	}
	require.EqualValues(t, 1, r.stats(r.q).Delayed)
}

func TestReplayOfAGroupAndATimeRange(t *testing.T) {
	s, r := start(t, server.Config{})
	copies := r.put("copies", native.Fields{})
	r.send(0, 10, 2)
	s.Clock.Advance(time.Second)
	f := client.Filter{From: s.Clock.Now(), To: s.Clock.Now().Add(time.Second), Group: "customer-1"}
	sent := r.spread(2, 2)
	s.Clock.Advance(time.Second)
	r.send(0, 10, 2)
	job := r.await(r.replay("copies", f, 0), ended)
	require.EqualValues(t, 3, job.Total)
	require.Equal(t, []string{sent[1], sent[3], sent[5]}, r.contents(copies))
}

func TestReplayEndsEarly(t *testing.T) {
	_, r := start(t, server.Config{})
	sent := r.send(0, 1000, 1)
	copies := r.put("copies", native.Fields{})

	id := r.replay("copies", client.Filter{}, 10)
	r.await(id, begun)
	_, err := r.q.Replay(t.Context(), "copies", client.Filter{}, 0)
	require.Equal(t, "conflict", client.CodeOf(err))
	require.NoError(t, r.CancelJob(t.Context(), id))
	job := r.await(id, ended)
	require.Equal(t, "cancelled", job.State)
	require.Equal(t, sent[:job.Done], r.contents(copies))

	id = r.replay("copies", client.Filter{}, 10)
	require.NoError(t, copies.Delete(t.Context()))
	copies = r.put("copies", native.Fields{"max_message_bytes": 1024})
	require.Equal(t, "failed", r.await(id, ended).State)
	require.Empty(t, r.contents(copies), "a later queue of the same name gets nothing")

	_, err = r.q.Send(t.Context(), client.Outgoing{Body: make([]byte, 1025)})
	require.NoError(t, err)
	require.Contains(t, r.await(r.replay("copies", client.Filter{}, 0), ended).Error, "takes no message so large")
	require.Equal(t, sent, r.contents(copies))
}

// waits is a log that passes on why a job is waiting.
type waits chan string

func (w waits) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "a job waits") {
		w <- string(line)
	}
	return len(line), nil
}

func TestReplayWaitsForRoom(t *testing.T) {
	var full atomic.Bool
	log := make(waits, 8)
	s, r := start(t, server.Config{Log: slog.New(slog.NewTextHandler(log, nil)), MeasureDisk: func(string) (diskguard.Usage, error) {
		if full.Load() {
			return diskguard.Usage{Free: 100 << 20, Total: 20 << 30}, nil
		}
		return diskguard.Usage{Free: 10 << 30, Total: 20 << 30}, nil
	}})
	sent := r.send(0, 1000, 1)

	const quota = 8000
	small := r.put("small", native.Fields{"quota": native.Fields{"bytes": quota}})
	id := r.replay("small", client.Filter{}, 0)
	require.Contains(t, <-log, "the queue's quota")
	require.InDelta(t, quota*3/4, r.stats(small).Tiers.Hot.Bytes, quota/4)
	r.put("small", native.Fields{"quota": native.Fields{"bytes": 0}})
	r.await(id, ended)
	require.Equal(t, sent, r.contents(small))

	copies := r.put("copies", native.Fields{})
	full.Store(true)
	daemontest.Await(t, "the guard to notice", func() bool { _, low := s.Disk.FreeSpace(message.Warm); return low })
	id = r.replay("copies", client.Filter{}, 0)
	require.Contains(t, <-log, "disk is nearly full")
	require.Empty(t, r.contents(copies))
	full.Store(false)
	r.await(id, ended)
	require.Equal(t, sent, r.contents(copies))
}
