package metrics_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/metrics"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/server"
)

func (r *rig) topic(name string) broker.Handle {
	r.t.Helper()
	topic, _, err := r.Broker.Service().PutTopic(r.t.Context(), broker.DefaultTenant, name, func(*queue.Settings, bool) error { return nil })
	require.NoError(r.t, err)
	return topic
}

func following(s queue.Subscription) broker.Edit {
	return func(settings *queue.Settings, _ bool) error {
		settings.Subscription = s
		return nil
	}
}

func (r *rig) subscribe(topic, name string) *broker.Queue {
	r.t.Helper()
	q, _, err := r.Broker.PutQueue(r.t.Context(), broker.DefaultTenant, name, following(queue.Subscription{Topic: topic}))
	require.NoError(r.t, err)
	return q
}

func (r *rig) forward(topic, name, into string) {
	r.t.Helper()
	edit := following(queue.Subscription{Topic: topic, Forward: queue.Forward{Queue: into}})
	_, _, err := r.Broker.Service().PutForwarder(r.t.Context(), broker.DefaultTenant, topic, name, edit)
	require.NoError(r.t, err)
}

// publish returns once the idle subscriptions have counted the messages.
func (r *rig) publish(topic broker.Handle, count int) {
	r.t.Helper()
	_, err := topic.Send(r.t.Context(), make([]message.Message, count), "")
	require.NoError(r.t, err)
	for _, s := range r.Broker.Service().Subscriptions(broker.DefaultTenant, topic.Ref().ShortName()) {
		_, err := s.Info(r.t.Context())
		require.NoError(r.t, err)
	}
}

func TestATopicCountsOnceAndNamesWhoHoldsIt(t *testing.T) {
	r := start(t, server.Config{MetricQueues: 10})
	r.fill("orders", 1)
	topic := r.topic("orders")
	r.publish(topic, 2)
	billing, slow := r.subscribe("orders", "billing"), r.subscribe("orders", "slow")
	r.subscribe("orders", "old")
	r.publish(topic, 10)
	require.NoError(t, topic.Move(t.Context(), message.Cold))
	r.consume(billing, 10)
	require.Empty(t, r.overview().Forgotten)
	r.Advance(25 * time.Hour)
	r.consume(slow, 5)

	o := get[wire.Overview](r, operator, "/v1/overview?topic=orders&sort=ready")
	stored := o.Topics[0].Tiers.Cold
	require.EqualValues(t, 10, stored.Messages)
	require.Len(t, o.Queues, 3)
	require.Equal(t, &wire.SubscriptionFigures{Topic: "orders", Lag: 10, HeldBytes: stored.Bytes, Forgotten: true}, o.Queues[0].Subscription)
	require.Equal(t, &wire.SubscriptionFigures{Topic: "orders", Lag: 5, HeldBytes: stored.Bytes / 2}, o.Queues[1].Subscription)
	require.Equal(t, &o.Queues[0], o.Topics[0].Holder)
	require.Equal(t, o.Queues[:1], o.Forgotten)
	require.Equal(t, o.Topics, get[wire.Overview](r, operator, "/v1/overview?list=topics").Topics)
	require.Zero(t, get[wire.Overview](r, operator, "/v1/overview?list=topics&search=topic").Matched)
	require.Equal(t, 4, r.overview().Matched)

	const old = `{forwards_to="",subscription="old",tenant="default",topic="orders"}`
	scraped := r.scrape(operator)
	for series, want := range map[string]int64{
		`tierq_tenant_sent_total{tenant="default"}`:                    13,
		`tierq_tenant_acknowledged_total{tenant="default"}`:            15,
		`tierq_tenant_dropped_total{tenant="default"}`:                 2,
		`tierq_tenant_messages{state="ready",tenant="default"}`:        16,
		`tierq_tenant_queues{tenant="default"}`:                        4,
		`tierq_tenant_topics{tenant="default"}`:                        1,
		`tierq_queue_sent_total{queue="orders",tenant="default"}`:      1,
		`tierq_topic_published_total{tenant="default",topic="orders"}`: 12,
		`tierq_topic_dropped_total{tenant="default",topic="orders"}`:   2,
		`tierq_subscription_lag_messages` + old:                        10,
		`tierq_subscription_forgotten` + old:                           1,
		`tierq_subscription_held_bytes` + old:                          stored.Bytes,
	} {
		require.EqualValues(t, want, scraped[series], series)
	}
	tiers := o.Totals.Tiers
	require.EqualValues(t, 11, tiers.Hot.Messages+tiers.Warm.Messages+tiers.Cold.Messages)

	require.EqualValues(t, 10, get[wire.Series](r, operator, "/v1/series?topic=orders").Points[0].Ready)
	require.EqualValues(t, 1, get[wire.Series](r, operator, "/v1/series?queue=orders").Points[0].Ready)
	require.Equal(t, stored.Bytes, get[wire.Archive](r, operator, "/v1/archive?topic=orders").Days[0].Bytes)
	for path, want := range map[string]int{
		"/v1/series?topic=orders&queue=orders": http.StatusBadRequest, "/v1/series?queue=orders%2Btopic": http.StatusBadRequest,
		"/v1/overview?list=all": http.StatusBadRequest, "/v1/overview?topic=billing": http.StatusNotFound,
	} {
		status, _ := r.do(operator, "GET", path, "")
		require.Equal(t, want, status, path)
	}

	r.forward("orders", "sns", "missing")
	r.publish(topic, 3)
	require.Eventually(t, func() bool {
		return r.scrape(operator)[`tierq_subscription_undelivered_total{forwards_to="missing",subscription="sns",tenant="default",topic="orders"}`] == 3
	}, time.Minute, 10*time.Millisecond)
	require.Zero(t, r.scrape(operator)[`tierq_tenant_expired_total{tenant="default"}`])
	for _, path := range []string{"/metrics", "/v1/overview", "/v1/overview?list=topics", "/v1/overview?topic=orders"} {
		require.NotContains(t, r.ok(operator, "GET", path, ""), "orders+", path)
	}

	require.NoError(t, topic.Delete(t.Context()))
	scraped = r.scrape(operator)
	require.EqualValues(t, 3, scraped[`tierq_tenant_undelivered_total{tenant="default"}`])
	require.EqualValues(t, 16, scraped[`tierq_tenant_sent_total{tenant="default"}`])
}

func TestSubscriptionsAreBoundedAndHiddenOutsideAPrefix(t *testing.T) {
	queues := &idleQueues{now: message.Time(0).Add(72 * time.Hour)}
	add := func(name, topic string, ready int64, since message.Time) {
		queues.readings = append(queues.readings, broker.Reading{
			Ref:   message.QueueRef{ID: message.QueueID(len(queues.readings) + 1), Tenant: "acme", Name: name},
			Topic: topic, Counts: queue.Counts{Ready: ready}, ReadySince: since,
		})
	}
	add("old", "t", 100, 1)
	for i := range 1000 {
		add("s"+strconv.Itoa(1000+i), "t", 50, queues.now)
	}
	add(message.TopicName("t"), "", 100, 1)
	queues.readings[1001].Tiers[message.Cold].Bytes = 1 << 20
	sampler := metrics.New(metrics.Config{Queues: queues, MetricQueues: 4})

	text, err := sampler.Prometheus(metrics.Viewer{Tenant: "acme"})
	require.NoError(t, err)
	require.Equal(t, 4*4, strings.Count(string(text), "\ntierq_subscription_"))
	require.Contains(t, string(text), `tierq_subscription_forgotten{forwards_to="",subscription="old",tenant="acme",topic="t"} 1`)

	o := sampler.Overview(metrics.Viewer{Tenant: "acme", Prefix: "t"}, metrics.Page{Topic: "t", Limit: 10})
	require.Nil(t, o.Topics[0].Holder)
	require.Empty(t, append(o.Queues, o.Forgotten...))
}
