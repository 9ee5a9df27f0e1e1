package metrics

import (
	"strings"
	"time"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

// This file decides which subscriptions hold a topic's storage. The overview and Prometheus both report what it decides.

const (
	// FilterBytes is the most of a filter's text that an overview has.
	FilterBytes = 500

	forgottenAfter = 24 * time.Hour
	forgottenShown = 3
)

// fanOut is what a snapshot knows of a topic together with its subscriptions.
type fanOut struct {
	topic         *row
	holder        *row // the subscription that holds the most; nil if none holds anything
	subscriptions int
	dropRate      float64
}

// topic returns nil if there is no such topic.
func (s *snapshot) topic(tenant, name string) *row {
	stored := message.TopicName(name)
	if rows := s.rowsFrom(tenant, stored); len(rows) > 0 && rows[0].Ref.Tenant == tenant && rows[0].Ref.Name == stored {
		return &rows[0]
	}
	return nil
}

// linkSubscriptions fills in each topic's fanOut, and gives the topic the ack rate of all its subscriptions.
func (s *snapshot) linkSubscriptions() {
	for i := range s.rows {
		r := &s.rows[i]
		if !r.isSubscription() {
			continue
		}
		topic := s.topic(r.Ref.Tenant, r.Topic)
		if topic == nil { // it was deleted during the survey
			continue
		}
		r.fanOut = topic.fanOut
		r.fanOut.subscriptions++
		topic.ackRate += r.ackRate
		if holder := r.fanOut.holder; r.lag() > 0 && (holder == nil || r.lag() > holder.lag()) {
			r.fanOut.holder = r
		}
	}
}

// lag is how many messages a subscription has yet to finish with.
func (r row) lag() int64 {
	return r.Counts.Ready + r.Counts.InFlight + r.Counts.Delayed + r.Counts.Damaged
}

// heldBytes estimates how many of its topic's bytes a subscription keeps stored, as if all messages were of one size.
func heldBytes(r row) float64 {
	if !r.isSubscription() || r.fanOut == nil || r.lag() == 0 {
		return 0
	}
	topic := r.fanOut.topic
	kept := max(topic.Counts.Ready+topic.Counts.History, r.lag())
	return float64(topic.bytes()) * (float64(r.lag()) / float64(kept))
}

// isForgotten reports whether nobody consumes a subscription, while it holds messages that its topic would have let go.
func (r row) isForgotten(now message.Time) bool {
	return r.fanOut != nil && age(r.ReadySince, now) >= max(forgottenAfter, r.fanOut.topic.History) && now.Sub(r.AckedAt) >= forgottenAfter
}

// forgotten lists those of a subject's forgotten subscriptions that hold the most.
func (s *snapshot) forgotten(subject Subject, now message.Time) (figures []wire.QueueFigures) {
	holders := s.holders.get(subject, func() []row {
		return sortDescending(only(s.listable(subject), func(r row) bool { return heldBytes(r) > 0 }), heldBytes)
	})
	for _, r := range holders {
		if len(figures) < forgottenShown && r.isForgotten(now) {
			figures = append(figures, listedRow{row: r}.queueFigures(now))
		}
	}
	return figures
}

// subscriptionFigures returns nil unless the row is a subscription.
func (r row) subscriptionFigures(now message.Time) *wire.SubscriptionFigures {
	if !r.isSubscription() {
		return nil
	}
	filter := r.Filter
	if len(filter) > FilterBytes {
		filter = strings.ToValidUTF8(filter[:FilterBytes-len("…")], "") + "…"
	}
	return &wire.SubscriptionFigures{
		Topic: r.Topic, Filter: filter, Lag: r.lag(), HeldBytes: int64(heldBytes(r)), Forgotten: r.isForgotten(now),
		ForwardsTo: r.ForwardsTo, Undelivered: r.Flow.Undelivered,
	}
}

// topicFigures leaves out a holder that is outside the viewer's prefix.
func (r row) topicFigures(v Viewer, now message.Time) wire.TopicFigures {
	figures := wire.TopicFigures{
		Name: r.Ref.ShortName(), FIFO: r.FIFO, Stale: r.Stale, Subscriptions: r.fanOut.subscriptions,
		DropRate: roundRate(r.fanOut.dropRate), Figures: r.tally().figures(now),
	}
	if holder := r.fanOut.holder; holder != nil && v.subject().canName(*holder) {
		figures.Holder = new(listedRow{row: *holder}.queueFigures(now))
	}
	return figures
}
