package broker_test

import (
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/servertest"
)

func put(t *testing.T, s *servertest.Server, name string, edit func(*queue.Settings)) *broker.Queue {
	t.Helper()
	q, _, err := s.Broker.PutQueue(t.Context(), broker.DefaultTenant, name, func(s *queue.Settings, _ bool) error {
		edit(s)
		return nil
	})
	require.NoError(t, err)
	return q
}

func createTopic(t *testing.T, s *servertest.Server, history time.Duration) *broker.Queue {
	t.Helper()
	return put(t, s, message.TopicName("events"), func(s *queue.Settings) { s.History = history })
}

func subscribe(t *testing.T, s *servertest.Server, name string) *broker.Queue {
	t.Helper()
	return put(t, s, name, func(s *queue.Settings) { s.Subscription.Topic = "events" })
}

func forwardTo(t *testing.T, s *servertest.Server, forward queue.Forward) *broker.Queue {
	t.Helper()
	return put(t, s, message.ForwarderName("events", forward.Queue), func(s *queue.Settings) { s.Subscription.Forward = forward })
}

func statsOf(t *testing.T, q *broker.Queue) broker.Stats {
	t.Helper()
	info, err := q.Info(t.Context())
	require.NoError(t, err)
	return info.Stats
}

func drain(t *testing.T, q *broker.Queue) []string {
	t.Helper()
	bodies, receipts := receive(t, q)
	_, err := q.Ack(t.Context(), receipts, queue.AckLatest)
	require.NoError(t, err)
	return bodies
}

func TestAPublishWakesAPollOfEverySubscription(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	topic, first, second := createTopic(t, s, 0), subscribe(t, s, "first"), subscribe(t, s, "second")
	polls := []<-chan int{park(t.Context(), first), park(t.Context(), second)}
	send(t, topic, 1, "")
	for _, got := range polls {
		require.Equal(t, 1, <-got)
	}
}

func TestATopicKeepsItsBytesUntilTheLastSubscriptionHasFinished(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	topic, quick, slow := createTopic(t, s, 0), subscribe(t, s, "quick"), subscribe(t, s, "slow")
	send(t, topic, 500, "")
	require.Len(t, drain(t, quick), 500)
	require.NoError(t, topic.Move(t.Context(), message.Cold))
	require.NoError(t, s.Broker.RunPending(t.Context()))
	require.EqualValues(t, 500, statsOf(t, topic).Tiers[message.Cold].Messages)
	require.Equal(t, broker.TierStats{Messages: 500}, statsOf(t, slow).Tiers[message.Cold])

	require.Len(t, drain(t, slow), 500)
	require.Zero(t, statsOf(t, topic).Ready)
	require.NoError(t, s.Broker.RunPending(t.Context()))
	require.Zero(t, statsOf(t, topic).Tiers)
}

func TestASubscriptionThatStartsInTheFutureGetsNothingEarlier(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	topic, start := createTopic(t, s, 0), s.Broker.Now().Add(time.Minute)
	later := put(t, s, "later", func(s *queue.Settings) { s.Subscription = queue.Subscription{Topic: "events", Start: start} })
	send(t, topic, 2, "")
	s.Advance(time.Minute)
	send(t, topic, 1, "")
	require.Equal(t, []string{"0"}, drain(t, later))
	require.EqualValues(t, 2, statsOf(t, topic).Dropped)
}

func TestForwardersDeliverEachMessageOnceAndInOrder(t *testing.T) {
	const publishers, each = 4, 25
	s := servertest.Start(t, server.Config{})
	topic, target := createTopic(t, s, 0), create(t, s, "target", queue.DeadLetter{})
	forwardTo(t, s, queue.Forward{Queue: "target"})
	witness := subscribe(t, s, "witness")
	var publishing sync.WaitGroup
	for p := range publishers {
		publishing.Go(func() {
			for i := range each {
				if _, err := topic.Send(t.Context(), []message.Message{{Body: []byte(strconv.Itoa(p*each + i))}}, ""); err != nil {
					t.Error(err)
				}
			}
		})
	}
	publishing.Wait()
	published := drain(t, witness)
	require.Len(t, published, publishers*each)
	require.Equal(t, published, drain(t, target))
}

func TestAForwarderWaitsForRoomInItsQueue(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	topic, target := createTopic(t, s, 0), put(t, s, "target", func(s *queue.Settings) { s.Quota.Bytes = 1 })
	forwarder := forwardTo(t, s, queue.Forward{Queue: "target"})
	send(t, topic, 1, "")
	send(t, topic, 2, "")
	require.EqualValues(t, 2, statsOf(t, forwarder).Ready)
	require.Equal(t, []string{"0"}, drain(t, target))

	poll := park(t.Context(), target)
	s.Advance(time.Minute)
	require.Equal(t, 1, <-poll)
	require.EqualValues(t, 1, statsOf(t, forwarder).Ready, "an empty queue takes one step, not the whole backlog")
}

func TestForwardersWithBacklogsTakeTurns(t *testing.T) {
	const forwarders, batches = 8, 3
	s := servertest.Start(t, server.Config{})
	topic := put(t, s, message.TopicName("events"), func(s *queue.Settings) { s.Delay = time.Minute })
	target := create(t, s, "target", queue.DeadLetter{})
	for i := range forwarders {
		forward := queue.Forward{Queue: "target", Envelope: queue.Envelope{TopicARN: strconv.Itoa(i)}}
		put(t, s, message.ForwarderName("events", strconv.Itoa(i)), func(s *queue.Settings) { s.Subscription.Forward = forward })
	}
	for range batches {
		_, err := topic.Send(t.Context(), slices.Repeat([]message.Message{{Body: []byte("x"), Delay: broker.QueueDelay}}, broker.MaxBatch), "")
		require.NoError(t, err)
	}
	s.Advance(2 * time.Minute)
	served := map[string]bool{}
	for range forwarders * batches / 2 {
		got, _, err := target.Receive(t.Context(), broker.ReceiveRequest{Max: broker.MaxBatch, Wait: new(longPoll)})
		require.NoError(t, err)
		served[regexp.MustCompile(`"TopicArn":"\d"`).FindString(string(got[0].Message.Body))] = true
	}
	require.GreaterOrEqual(t, len(served), forwarders-1, "one may be slow with its first batch")
}

func TestWhatAForwarderCannotDeliverIsDeadLetteredOrCounted(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	topic, dead := createTopic(t, s, 0), create(t, s, "dead", queue.DeadLetter{})
	careful := forwardTo(t, s, queue.Forward{Queue: "missing", DeadLetters: "dead"})
	careless := forwardTo(t, s, queue.Forward{Queue: "absent"})
	send(t, topic, 2, "")
	require.Equal(t, []string{"0", "1"}, drain(t, dead))
	require.Equal(t, queue.Totals{Sent: 2, DeadLettered: 2}, statsOf(t, careful).Totals)
	require.Equal(t, queue.Totals{Sent: 2, Expired: 2}, statsOf(t, careless).Totals)
}

func TestARewoundForwarderDeliversTheHistoryAgain(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	topic, target := createTopic(t, s, time.Hour), create(t, s, "target", queue.DeadLetter{})
	forwarder := forwardTo(t, s, queue.Forward{Queue: "target", Envelope: queue.Envelope{TopicARN: "arn"}})
	send(t, topic, 1, "")
	require.NotContains(t, drain(t, target)[0], "Replayed")

	s.Advance(time.Second)
	poll := park(t.Context(), target)
	require.NoError(t, forwarder.Configure(t.Context(), func(settings *queue.Settings) error {
		settings.Subscription.Start, settings.Subscription.Forward.RewoundAt = queue.StartOldest, s.Broker.Now()
		return nil
	}))
	require.Equal(t, 1, <-poll)
	s.Advance(time.Minute)
	again := drain(t, target)
	require.Len(t, again, 1)
	require.Contains(t, again[0], `"Message":"0"`)
	require.Contains(t, again[0], `"Replayed":true`)
}

func TestANameOfOneKindNeverReachesAnother(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	createTopic(t, s, 0)
	forwardTo(t, s, queue.Forward{Queue: "target"})
	service := s.Broker.Service()
	for _, name := range []string{message.TopicName("events"), message.ForwarderName("events", "target")} {
		_, err := service.Queue(broker.DefaultTenant, name)
		require.Equal(t, fault.Invalid, fault.CodeOf(err), name)
		_, _, err = service.PutQueue(t.Context(), broker.DefaultTenant, "work", func(s *queue.Settings, _ bool) error {
			s.DeadLetter = queue.DeadLetter{Queue: name, MaxReceives: 1}
			return nil
		})
		require.Equal(t, fault.Invalid, fault.CodeOf(err), name)
	}
	_, err := service.Forwarder(broker.DefaultTenant, "events", "topic")
	require.Equal(t, fault.Invalid, fault.CodeOf(err))
	require.Empty(t, service.Queues(broker.DefaultTenant, "", "", 10))
	require.Len(t, service.Topics(broker.DefaultTenant, "", "", 10), 1)
}
