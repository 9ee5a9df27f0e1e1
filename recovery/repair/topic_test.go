package repair_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/recovery/check"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/servertest"
)

// newTopicRig returns a stopped store whose topic "events" has ten messages in cold, then in warm, then in hot.
// The subscription "busy" has acknowledged the first and leased the rest, "idle" has them all, and "none" has filtered them out.
func newTopicRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{Server: servertest.Start(t, server.Config{}), t: t}
	_, _, err := r.Broker.Service().PutTopic(t.Context(), broker.DefaultTenant, "events", func(*queue.Settings, bool) error { return nil })
	require.NoError(t, err)
	busy := r.subscribe("busy", queue.Subscription{})
	r.subscribe("idle", queue.Subscription{})
	r.subscribe("none", queue.Subscription{Filter: `{"a": ["b"]}`})
	for i, tier := range []message.Tier{message.Cold, message.Warm, message.Hot} {
		if r.send(r.topic(), message.Seq(10*i+1), 10); tier != message.Hot {
			require.NoError(t, r.topic().Move(t.Context(), tier))
		}
	}
	_, err = busy.Ack(t.Context(), []string{r.receive(busy, 30)[0].Receipt}, queue.AckLatest)
	require.NoError(t, err)
	r.Restart()
	r.Stop()
	return r
}

func (r *rig) named(name string) *broker.Queue {
	q, err := r.Broker.Queue(broker.DefaultTenant, name)
	require.NoError(r.t, err)
	return q
}

func (r *rig) stats(name string) broker.Stats {
	info, err := r.named(name).Info(r.t.Context())
	require.NoError(r.t, err)
	return info.Stats
}

func (r *rig) topic() *broker.Queue { return r.named(message.TopicName("events")) }

func (r *rig) subscribe(name string, subscription queue.Subscription) *broker.Queue {
	q, _, err := r.Broker.PutQueue(r.t.Context(), broker.DefaultTenant, name, func(s *queue.Settings, _ bool) error {
		s.Subscription, s.Subscription.Topic = subscription, "events"
		return nil
	})
	require.NoError(r.t, err)
	return q
}

func (r *rig) wantReceived(name string, want *message.Set) {
	r.t.Helper()
	got := new(message.Set)
	for _, d := range r.receive(r.named(name), 500) {
		require.Equal(r.t, bodyOf(d.ID.Seq), d.Message.Body)
		got.Add(d.ID.Seq)
	}
	require.Equal(r.t, all(want), all(got), name)
}

// wantSubscriptions starts the server, and requires that the subscriptions have what is left and get a new publish.
func (r *rig) wantSubscriptions(left *message.Set) {
	r.t.Helper()
	r.Restart()
	r.Advance(time.Hour) // the leases end
	r.wantReceived("idle", left)
	left.Remove(1)
	r.wantReceived("busy", left)
	r.wantReceived("none", none)
	r.send(r.topic(), 1, 1)
	require.Len(r.t, r.receive(r.named("idle"), 500), 1)
	r.Stop()
	require.Empty(r.t, r.check().Findings)
}

func (r *rig) said() string {
	said := fmt.Sprint(r.notes)
	require.NotContains(r.t, said, message.TopicName(""))
	return said
}

func TestATopicOutlivesALostRedis(t *testing.T) {
	t.Parallel()
	r := newTopicRig(t)
	require.NoError(t, os.RemoveAll(r.path("hot")))
	require.Equal(t, all(span(21, 30)), all(r.repair(false)))
	require.Contains(t, r.said(), "messages of topic default/events, 10 in all")
	for _, loss := range []string{"in all", "is lost"} {
		require.Equal(t, 1, strings.Count(r.said(), loss), "each loss is reported once")
	}
	r.wantSubscriptions(span(1, 20))
}

// Only the topic knows the groups of the leased messages that are lost, and their groups must not stay blocked.
func TestAFIFOSubscriptionOutlivesALostRedis(t *testing.T) {
	t.Parallel()
	r := &rig{Server: servertest.Start(t, server.Config{}), t: t}
	_, _, err := r.Broker.Service().PutTopic(t.Context(), broker.DefaultTenant, "events", func(s *queue.Settings, _ bool) error {
		s.FIFO = true
		return nil
	})
	require.NoError(t, err)
	publish := func(groups ...string) {
		for _, group := range groups {
			_, err := r.topic().Send(t.Context(), []message.Message{{Body: []byte(group), Group: group[:1]}}, "")
			require.NoError(t, err)
		}
	}
	busy := r.subscribe("busy", queue.Subscription{})
	publish("a1")
	require.NoError(t, r.topic().Move(t.Context(), message.Warm))
	publish("a2", "b1", "b2")
	require.NotEmpty(t, r.receive(busy, 10))
	r.Stop()
	require.NoError(t, os.RemoveAll(r.path("hot")))
	require.Equal(t, all(span(2, 4)), all(r.repair(false)))

	r.Restart()
	publish("a3", "b3")
	var got []string
	for batch := r.receive(r.named("busy"), 1); len(batch) > 0; batch = r.receive(r.named("busy"), 1) {
		got = append(got, string(batch[0].Message.Body))
		_, err := r.named("busy").Ack(t.Context(), []string{batch[0].Receipt}, queue.AckLatest)
		require.NoError(t, err)
	}
	require.ElementsMatch(t, []string{"a1", "a3", "b3"}, got)
}

func TestDamageInATopicIsScrubbedAndGivenUp(t *testing.T) {
	t.Parallel()
	r := newTopicRig(t)
	segment := r.files("cold", ".gz")[0]
	require.Contains(t, segment, "/default/events%2Btopic/")
	r.edit(segment, flipMiddle)
	report, err := json.Marshal(r.check())
	require.NoError(t, err)
	require.Contains(t, string(report), `"tenant":"default","topic":"events","count":10`)

	r.Config.ScrubRate = 1 << 30
	r.Restart()
	require.EqualValues(t, 30, r.stats("idle").Ready)
	require.NoError(t, r.Scrub.Pass(t.Context()))
	require.EqualValues(t, 10, r.stats("idle").Damaged)
	r.Stop()

	require.Equal(t, all(span(1, 10)), all(r.repair(true)))
	r.wantSubscriptions(span(11, 30))
}

func TestAFIFOForwarderWaitsBehindADamagedMessage(t *testing.T) {
	t.Parallel()
	r, ctx := &rig{Server: servertest.Start(t, server.Config{}), t: t}, t.Context()
	put := func(name string, edit func(*queue.Settings)) {
		_, _, err := r.Broker.PutQueue(ctx, broker.DefaultTenant, name, func(s *queue.Settings, _ bool) error {
			edit(s)
			return nil
		})
		require.NoError(t, err)
	}
	publish := func(seq message.Seq) {
		_, err := r.topic().Send(ctx, []message.Message{{Body: bodyOf(seq), Group: "a", DedupID: fmt.Sprint(seq)}}, "")
		require.NoError(t, err)
	}
	forwarder := message.ForwarderName("events", "target")
	put(message.TopicName("events"), func(s *queue.Settings) { s.FIFO = true })
	put("target", func(s *queue.Settings) { s.FIFO, s.Quota.Bytes = true, 1 })
	put(forwarder, func(s *queue.Settings) { s.Subscription.Topic, s.Subscription.Forward.Queue = "events", "target" })
	publish(1) // it fills the target, so the next one waits in the topic
	publish(2)
	require.NoError(t, r.topic().Move(ctx, message.Cold))
	r.Stop()
	r.edit(r.files("cold", ".gz")[0], flipMiddle)

	r.Restart()
	put("target", func(s *queue.Settings) { s.Quota.Bytes = 0 })
	for seq := message.Seq(3); seq <= 4; seq++ {
		r.Advance(time.Minute) // past the forwarder's back-off
		publish(seq)
	}
	require.EqualValues(t, 1, r.stats(forwarder).Damaged)
	require.EqualValues(t, 1, r.stats("target").Ready)
	r.Stop()

	require.Equal(t, []message.Seq{2}, all(r.repair(true)))
	r.Restart()
	publish(5)
	require.EqualValues(t, 4, r.stats("target").Ready)
}

func TestASubscriptionMustKeepOnlyWhatItsTopicStores(t *testing.T) {
	t.Parallel()
	r := newTopicRig(t)
	r.editRocks(func(db *rocks.DB, _ *rocks.Batch) {
		state := index.NewState(db)
		var cp index.Checkpoint
		require.NoError(t, state.Snapshots(func(s index.Snapshot) error {
			tables := state.Tables(s.Queue.ID)
			q, err := queue.Load(s.State, tables)
			if err == nil && s.Queue.Kind() == message.KindTopic {
				q.RemoveLost(span(12, 13))
				s.State = q.Snapshot()
				cp.PutQueue(s, tables)
			}
			return err
		}))
		meta, err := state.Meta()
		require.NoError(t, err)
		require.NoError(t, state.Write(&cp, meta))
	})
	report := r.check()
	require.ErrorContains(t, report.Err(), "its topic does not store them")
	require.Equal(t, []message.Seq{12, 13}, all(r.repair(true)))
	r.wantSubscriptions(message.Union(span(1, 11), span(14, 30)))
}

// A repair adopts the blocks in Redis whose commits are in neither the checkpoint nor the intact part of the journal.
func TestAdoptedMessagesReachTheSubscriptions(t *testing.T) {
	t.Parallel()
	r := newTopicRig(t)
	r.editRocks(func(db *rocks.DB, _ *rocks.Batch) {
		state, err := broker.LoadStopped(db)
		require.NoError(t, err)
		for id := range state.Views() {
			block := message.Block{Queue: id}
			for _, seq := range []message.Seq{30, 31, 32, 35} {
				block.Messages = append(block.Messages, message.Message{Seq: seq, SentAt: message.TimeOf(r.Clock.Now()), Body: bodyOf(seq)})
			}
			block.Messages[2].Attributes = []message.Attribute{{Name: "a", Value: "b"}}
			adopted, err := state.Adopt(block)
			require.NoError(t, err)
			require.Equal(t, 3, adopted)
		}
		require.NoError(t, state.Save())
	})
	r.Restart()
	for name, want := range map[string]int64{"idle": 33, "busy": 3, "none": 1} {
		require.Equal(t, want, r.stats(name).Ready, name)
	}
}

func TestARebuiltTopicKeepsItsMessagesForNewSubscriptions(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lost string
		left *message.Set
		says string
	}{
		"from the archive":  {"", message.Union(span(1, 10), span(21, 30)), "default settings"},
		"from a checkpoint": {"CURRENT", span(1, 30), `the subscription "none" is lost. Its filter was {"a"`},
	} {
		t.Run(name, func(t *testing.T) {
			r := newTopicRig(t)
			r.Restart() // leaves the subscription's snapshot in RocksDB's log, where a repair can find it
			require.NoError(t, r.named("none").Configure(t.Context(), func(s *queue.Settings) error { s.Visibility *= 2; return nil }))
			r.Stop()
			require.NoError(t, os.RemoveAll(r.path("warm", c.lost)))
			require.True(t, new(r.check()).Has(check.LostState))
			r.repair(false)
			require.Contains(t, r.said(), "Topic default/events has no subscriptions")
			require.Contains(t, r.said(), c.says)
			r.Restart()
			r.Advance(time.Hour)
			r.Restart() // a checkpoint lets the mover reclaim what is not kept
			require.Empty(t, r.topic().Subscriptions())
			r.subscribe("idle", queue.Subscription{Start: queue.StartOldest})
			r.wantReceived("idle", c.left)
		})
	}
}
