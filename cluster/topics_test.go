package cluster_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

func (r *rig) topic(name string, settings native.Fields) native.Queue {
	r.t.Helper()
	topic := r.client().Topic(name)
	require.NoError(r.t, topic.Put(r.t.Context(), settings))
	return topic
}

func (r *rig) subscribe(topic native.Queue, name string, settings native.Fields) native.Queue {
	r.t.Helper()
	require.NoError(r.t, topic.Subscribe(r.t.Context(), name, settings))
	return r.client().Queue(name)
}

// spread sends one batch with enough groups to reach every partition of a FIFO queue or topic. The bodies count up from first.
func (r *rig) spread(q native.Queue, first int) []string {
	r.t.Helper()
	ids, err := q.Send(r.t.Context(), groupsBatch(first)...)
	require.NoError(r.t, err)
	return ids
}

const spreadGroups = 20

func groupsBatch(first int) []native.Outgoing {
	batch := make([]native.Outgoing, spreadGroups)
	for i := range batch {
		batch[i].Body, batch[i].Group = fmt.Sprint(first+i), fmt.Sprint("g", i)
	}
	return batch
}

func subscriptionsAreQueues(t *testing.T, r *rig) {
	ctx := t.Context()
	topic := r.topic("events", native.Fields{"partitions": 3, "fifo": true, "history_seconds": 3600})
	early := r.subscribe(topic, "events", native.Fields{})
	first := r.spread(topic, 0)
	require.Len(t, partitionsOf(first), 3)
	late := r.subscribe(topic, "late", native.Fields{})
	oldest := r.subscribe(topic, "oldest", native.Fields{"start": "oldest"})
	second := r.spread(topic, spreadGroups)
	all := slices.Concat(first, second)

	var browsed []native.Message
	for query := (url.Values{"limit": {"7"}}); ; {
		page, err := oldest.Browse(ctx, query)
		require.NoError(t, err)
		browsed = append(browsed, page.Messages...)
		if query.Set("cursor", page.Cursor); page.Cursor == "" {
			break
		}
	}
	assert.ElementsMatch(t, all, idsOf(browsed))
	for _, q := range []native.Queue{topic, oldest} {
		exported, err := q.Export(ctx, nil)
		require.NoError(t, err)
		assert.ElementsMatch(t, all, idsOf(exported))
	}
	for i, id := range first {
		m, err := oldest.Get(ctx, id)
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprint(i), m.Body)
		require.NoError(t, oldest.Remove(ctx, id))
	}
	for q, want := range map[*native.Queue][]string{&early: all, &late: second, &oldest: second} {
		got := r.drain(*q)
		assert.ElementsMatch(t, want, idsOf(got), q.Name)
		requireGroupOrder(t, got)
	}

	_, err := late.Send(ctx, native.Outgoing{Content: native.Content{Body: "x"}})
	assert.ErrorContains(t, err, "publish to the topic")
	err = late.Put(ctx, native.Fields{"dead_letter": native.Fields{"queue": "events+topic", "max_receives": 1}})
	assert.ErrorContains(t, err, "dead_letter")
	for _, kind := range []string{"replays", "redrives"} {
		_, err = late.RunJob(ctx, kind, native.Fields{"into": "events+topic"})
		assert.Equal(t, "invalid_request", native.Code(err), kind)
	}

	c := r.nodes[0].Cluster
	assert.Len(t, c.Queues("default", "events", "", 10), 1)
	assert.Len(t, c.Topics("default", "events", "", 10), 1)
	readings := c.Survey().Queues
	reading := readings[slices.IndexFunc(readings, func(q broker.Reading) bool { return q.Ref.Name == "late" })]
	assert.Equal(t, "events", reading.Topic)

	require.NoError(t, topic.Delete(ctx))
	_, err = late.Stats(ctx)
	assert.Equal(t, "queue_not_found", native.Code(err))
	again := r.queue("late", native.Fields{"partitions": 4, "fifo": true})
	assert.ElementsMatch(t, r.spread(again, 0), idsOf(r.drain(again)), "every shard has freed the name")
}

func jobsReachOneSubscription(t *testing.T, r *rig) {
	ctx := t.Context()
	dead := r.queue("bounced", native.Fields{"partitions": 2, "fifo": true})
	topic := r.topic("mail", native.Fields{"partitions": 3, "fifo": true, "history_seconds": 3600})
	failing := r.subscribe(topic, "smtp", native.Fields{"dead_letter": native.Fields{"queue": "bounced", "max_receives": 1}})
	other := r.subscribe(topic, "audit", native.Fields{})
	ids := r.spread(topic, 0)
	r.drain(other)
	for r.counts(failing).Live() > 0 {
		got, err := failing.Receive(ctx, native.Fields{"max": 100})
		require.NoError(t, err)
		_, err = failing.Answer(ctx, "nack", native.Receipts(got.Messages), nil)
		require.NoError(t, err)
	}
	daemontest.Await(t, "the dead letters", func() bool { return r.counts(dead).Ready == len(ids) })
	for source, request := range map[*native.Queue]native.Fields{&dead: {}, &topic: {"into": "smtp"}} {
		job, err := source.RunJob(ctx, map[bool]string{true: "redrives", false: "replays"}[source == &dead], request)
		require.NoError(t, err)
		assert.Equal(t, "done", job.State)
		r.Settle()
		if source == &dead {
			for i, id := range ids {
				m, err := failing.Get(ctx, id)
				require.NoError(t, err)
				assert.Equal(t, fmt.Sprint(i), m.Body)
			}
		}
		assert.Len(t, r.drain(failing), len(ids))
	}
	assert.Empty(t, r.drain(other))
}

// publishesHonourUnannouncedChanges changes the records behind the nodes' backs, as if every owner had missed the broadcast.
func publishesHonourUnannouncedChanges(t *testing.T, r *rig) {
	topic := r.topic("quiet", native.Fields{"partitions": 4, "fifo": true})
	r.subscribe(topic, "announced", native.Fields{})
	r.spread(topic, 0)
	options := r.config.Etcd
	options.Log = slog.New(slog.DiscardHandler)
	dir, err := directory.Open(t.Context(), options)
	require.NoError(t, err)
	defer dir.Close()
	publishAfter := func(edit func(*directory.Change)) []string {
		revision, err := dir.Update(t.Context(), func(change *directory.Change) error {
			edit(change)
			return nil
		})
		require.NoError(t, err)
		require.NoError(t, r.nodes[0].Cluster.AwaitRevision(t.Context(), revision)) // the publish makes the owners' views follow
		return r.spread(r.at(0, clustertest.Token).Topic(topic.Name), 0)
	}

	record := *dir.Queue("default", "announced")
	record.Name, record.Parts = "unannounced", slices.Clone(record.Parts)
	for i := range record.Parts {
		record.Parts[i].ID = message.NewQueueID()
	}
	wanted := publishAfter(func(change *directory.Change) { change.PutQueue(&record) })
	record.Settings.Subscription.Filter = `{"colour": ["red"]}`
	publishAfter(func(change *directory.Change) { change.PutQueue(&record) })
	assert.ElementsMatch(t, wanted, idsOf(r.drain(r.client().Queue(record.Name))))

	publishAfter(func(change *directory.Change) { change.DeleteQueue(dir.Queue("default", "announced")) })
	found, err := r.nodes[0].Cluster.Topic("default", topic.Name)
	require.NoError(t, err)
	info, err := found.Info(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, spreadGroups, info.Stats.Dropped, "no subscription took the last batch")
}

func forwardersDeliverOnceThroughAHandover(t *testing.T, r *rig) {
	topic := r.topic("orders", native.Fields{"partitions": 3, "fifo": true})
	target, reader := r.queue("billing", native.Fields{"partitions": 4, "fifo": true}), r.subscribe(topic, "shipping", native.Fields{})
	_, _, err := r.nodes[0].Cluster.PutForwarder(t.Context(), "default", topic.Name, "to-billing", func(s *queue.Settings, _ bool) error {
		s.Subscription.Forward.Queue = target.Name
		return nil
	})
	require.NoError(t, err)
	assert.Len(t, r.nodes[1].Cluster.Subscriptions("default", topic.Name), 2)
	r.spread(topic, 0)
	r.settled()
	owners := r.nodes[0].Cluster.Partitions("default", message.TopicName(topic.Name))
	require.True(t, slices.ContainsFunc(owners, func(p wire.Partition) bool { return p.Owner != "n0" }), "the restarts move a partition")

	var publisher errgroup.Group
	var stop atomic.Bool
	published := spreadGroups
	publisher.Go(func() error {
		steady := r.at(0, clustertest.Token).Topic(topic.Name)
		for !stop.Load() {
			_, err := steady.Send(native.WithIdempotencyKey(t.Context(), fmt.Sprint("k", published)), groupsBatch(published)...)
			if err != nil {
				return err
			}
			published += spreadGroups
		}
		return nil
	})
	r.nodes[1].Restart()
	r.nodes[2].Restart()
	stop.Store(true)
	require.NoError(t, publisher.Wait())
	daemontest.Await(t, "the deliveries", func() bool { return r.counts(target).Ready >= published })
	r.Settle()
	for _, q := range []native.Queue{target, reader} {
		got, err := q.Export(t.Context(), nil)
		require.NoError(t, err)
		require.Len(t, got, published)
		requireGroupOrder(t, got)
	}
}

func copiesWaitForRoomInTheirQueue(t *testing.T, r *rig) {
	ctx := t.Context()
	topic, target := r.topic("flood", native.Fields{}), r.queue("small", native.Fields{"partitions": 2, "quota": native.Fields{"bytes": 1}})
	forwarder, _, err := r.nodes[0].Cluster.PutForwarder(ctx, "default", topic.Name, "to-small", func(s *queue.Settings, _ bool) error {
		s.Subscription.Forward.Queue = target.Name
		return nil
	})
	require.NoError(t, err)
	r.fill(topic, 3, 0)
	daemontest.Await(t, "the first delivery, which an empty queue takes", func() bool {
		r.Advance(time.Second)
		return r.counts(target).Ready > 0
	})
	require.NoError(t, topic.Call(ctx, http.MethodPost, "/replays", native.Fields{"into": target.Name}, nil))
	r.awaitWarning("a job waits", "the queue's quota")
	info, err := forwarder.Info(ctx)
	require.NoError(t, err)
	require.EqualValues(t, 2, info.Stats.Ready)
	require.Equal(t, 1, r.counts(target).Ready)

	require.NoError(t, target.Put(ctx, native.Fields{"quota": native.Fields{"bytes": 1 << 20}}))
	daemontest.Await(t, "the other deliveries", func() bool {
		r.Advance(time.Second)
		return r.counts(target).Ready >= 3
	})
}
