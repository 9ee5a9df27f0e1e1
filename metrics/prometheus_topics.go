package metrics

import (
	"math"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/message"
)

const (
	droppedHelp     = "Published messages that no subscription took and no history kept."
	undeliveredHelp = "Messages that SNS could neither deliver nor dead-letter."
)

var (
	tenantTopics      = gauge("tierq_tenant_topics", "Topics.", "tenant")
	tenantDropped     = counter("tierq_tenant_dropped_total", droppedHelp, "tenant")
	tenantUndelivered = counter("tierq_tenant_undelivered_total", undeliveredHelp, "tenant")

	topicSubscriptions = gauge("tierq_topic_subscriptions", "Subscriptions, native and SNS.", "tenant", "topic")
	topicPublished     = counter("tierq_topic_published_total", "Messages published.", "tenant", "topic")
	topicDropped       = counter("tierq_topic_dropped_total", droppedHelp, "tenant", "topic")
	topicTierMessages  = gauge("tierq_topic_tier_messages", "Messages that a subscription has yet to finish with.", "tier", "tenant", "topic")
	topicTierBytes     = gauge("tierq_topic_tier_bytes", "Compressed bytes in each tier, with history.", "tier", "tenant", "topic")

	subscriptionLabels      = []string{"tenant", "topic", "subscription", "forwards_to"}
	subscriptionLag         = gauge("tierq_subscription_lag_messages", "Messages that it has yet to finish with.", subscriptionLabels...)
	subscriptionLagSeconds  = gauge("tierq_subscription_lag_seconds", "Age of the oldest ready message, or 0.", subscriptionLabels...)
	subscriptionHeld        = gauge("tierq_subscription_held_bytes", "About how much of its topic it keeps stored.", subscriptionLabels...)
	subscriptionForgotten   = gauge("tierq_subscription_forgotten", "1 if its messages have had no consumer for a day.", subscriptionLabels...)
	subscriptionUndelivered = counter("tierq_subscription_undelivered_total", undeliveredHelp, subscriptionLabels...)
)

func putTopicTotals(out sink, t tally, f broker.Flow, tenant string) {
	out.put(tenantTopics, float64(t.topics), tenant)
	out.put(tenantDropped, float64(f.Dropped), tenant)
	out.put(tenantUndelivered, float64(f.Undelivered), tenant)
}

func putTopic(out sink, r row) {
	tenant, topic := r.Ref.Tenant, r.Ref.ShortName()
	out.put(topicSubscriptions, float64(r.fanOut.subscriptions), tenant, topic)
	out.put(topicPublished, float64(r.Flow.Sent), tenant, topic)
	out.put(topicDropped, float64(r.Flow.Dropped), tenant, topic)
	for tier, share := range r.Tiers {
		out.put(topicTierMessages, float64(share.Messages), message.Tier(tier).String(), tenant, topic)
		out.put(topicTierBytes, float64(share.Bytes), message.Tier(tier).String(), tenant, topic)
	}
}

func putSubscription(out sink, r row, now message.Time) {
	labels := []string{r.Ref.Tenant, r.Topic, r.Ref.ShortName(), r.ForwardsTo}
	out.put(subscriptionLag, float64(r.lag()), labels...)
	out.put(subscriptionLagSeconds, age(r.ReadySince, now).Seconds(), labels...)
	out.put(subscriptionHeld, math.Floor(heldBytes(r)), labels...)
	out.put(subscriptionForgotten, oneIf(r.isForgotten(now)), labels...)
	if !r.isQueue() {
		out.put(subscriptionUndelivered, float64(r.Flow.Undelivered), labels...)
	}
}
