package watch

import (
	"math"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// tally is the sum of some queues. It holds the oldest message's time and not its age, so it stays true while they are idle.
type tally struct {
	queues int64
	queue.Counts
	oldestSentAt      message.Time
	sendRate, ackRate float64
	tiers             [message.Tiers]broker.TierStats
}

func (r row) tally() tally {
	return tally{1, r.Counts, r.OldestSentAt, r.sendRate, r.ackRate, r.Tiers}
}

func sum(rows []row) (t tally) {
	for _, r := range rows {
		t.add(r.tally())
	}
	return t
}

func (t *tally) add(u tally) {
	t.queues += u.queues
	t.Ready += u.Ready
	t.InFlight += u.InFlight
	t.Delayed += u.Delayed
	t.Damaged += u.Damaged
	t.History += u.History
	t.sendRate += u.sendRate
	t.ackRate += u.ackRate
	if u.oldestSentAt != 0 && (t.oldestSentAt == 0 || u.oldestSentAt < t.oldestSentAt) {
		t.oldestSentAt = u.oldestSentAt
	}
	for tier, share := range u.tiers {
		t.tiers[tier].Messages += share.Messages
		t.tiers[tier].Bytes += share.Bytes
	}
}

func age(sentAt, now message.Time) time.Duration {
	if sentAt == 0 {
		return 0
	}
	return max(0, now.Sub(sentAt))
}

func (t tally) figures(now message.Time) wire.Figures {
	return wire.Figures{
		Queues: t.queues, Ready: t.Ready, InFlight: t.InFlight, Delayed: t.Delayed, Damaged: t.Damaged, History: t.History,
		OldestReady: wire.SecondsOf(age(t.oldestSentAt, now)), SendRate: roundRate(t.sendRate), AckRate: roundRate(t.ackRate),
		Tiers: wire.Tiers{
			Hot: wire.TierStats(t.tiers[message.Hot]), Warm: wire.TierStats(t.tiers[message.Warm]), Cold: wire.TierStats(t.tiers[message.Cold]),
		},
	}
}

func roundRate(perSecond float64) float64 { return math.Round(perSecond*1000) / 1000 }
