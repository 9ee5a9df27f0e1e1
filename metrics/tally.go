package metrics

import (
	"math"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// tally is the sum of some queues and topics. It holds the oldest message's send time, not its age, so it stays true while they
// are idle.
type tally struct {
	queues, topics    int64
	broker.Reading    // only the fields that Reading.Add sums
	sendRate, ackRate float64
}

// tally is the row's own figures.
func (r row) tally() tally {
	t := tally{Reading: *r.Reading, sendRate: r.sendRate, ackRate: r.ackRate}
	if r.isQueue() {
		t.queues = 1
	} else if r.isTopic() {
		t.topics = 1
	}
	return t
}

// share is what the row adds to a sum, so that nothing counts twice: a topic adds what is published and stored, and a
// subscription adds the work that waits for its consumers. Flows have broker.Reading.TenantShare.
func (r row) share() tally {
	t := r.tally()
	switch {
	case r.isTopic():
		t.Counts, t.ReadySince, t.ackRate = queue.Counts{History: r.Counts.History}, 0, 0
	case !r.isQueue(): // a forwarder has no consumers
		return tally{Reading: broker.Reading{Counts: queue.Counts{Damaged: r.Counts.Damaged}}}
	case r.isSubscription():
		t.Counts.History, t.Tiers, t.sendRate = 0, [message.Tiers]broker.TierStats{}, 0
	}
	return t
}

func sum(rows []row) (t tally) {
	for _, r := range rows {
		t.add(r.share())
	}
	return t
}

func (t *tally) add(u tally) {
	t.queues += u.queues
	t.topics += u.topics
	t.Add(u.Reading)
	t.sendRate += u.sendRate
	t.ackRate += u.ackRate
}

func age(sentAt, now message.Time) time.Duration {
	if sentAt == 0 {
		return 0
	}
	return max(0, now.Sub(sentAt))
}

func (t tally) figures(now message.Time) wire.Figures {
	return wire.Figures{
		Queues: t.queues, Topics: t.topics, Ready: t.Counts.Ready, InFlight: t.Counts.InFlight, Delayed: t.Counts.Delayed,
		Damaged: t.Counts.Damaged, History: t.Counts.History,
		OldestReady: wire.SecondsOf(age(t.ReadySince, now)), SendRate: roundRate(t.sendRate), AckRate: roundRate(t.ackRate),
		Tiers: wire.Tiers{
			Hot: wire.TierStats(t.Tiers[message.Hot]), Warm: wire.TierStats(t.Tiers[message.Warm]), Cold: wire.TierStats(t.Tiers[message.Cold]),
		},
	}
}

func roundRate(perSecond float64) float64 { return math.Round(perSecond*1000) / 1000 }
