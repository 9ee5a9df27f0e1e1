package broker

import (
	"context"
	"errors"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

// Info describes a queue at one instant.
type Info struct {
	Ref                   message.QueueRef
	Settings              queue.Settings
	CreatedAt, ModifiedAt message.Time
	Stats                 Stats
}

// Stats is the exact counts of a queue. Ready, for a topic, is the messages that some subscription has yet to finish with.
type Stats struct {
	Ready, InFlight, Delayed, Damaged, History int64
	OldestReady                                time.Duration
	Totals                                     queue.Totals
	Tiers                                      [message.Tiers]TierStats
	ByPriority                                 [message.Priorities]int64 // the messages that are ready, in flight, delayed or damaged
	Dropped                                    int64                     // of a topic: published, but taken by no subscription and kept in no history
	Unfiltered                                 int64                     // of a subscription: older than it, and yet to be read by its filter
	DeadLetterMissing                          bool                      // the dead-letter queue has been deleted, or replaced by one that cannot serve
}

// TierStats is a queue's share of a tier: its live messages, and the bytes
// stored, which cover history and whatever is still to be reclaimed. A subscription has no bytes, since its topic has them.
type TierStats struct{ Messages, Bytes int64 }

// Plus is the stats of two partitions together.
func (s Stats) Plus(t Stats) Stats {
	a, b := s.Totals, t.Totals
	for p, depth := range t.ByPriority {
		s.ByPriority[p] += depth
	}
	return Stats{
		ByPriority: s.ByPriority, DeadLetterMissing: s.DeadLetterMissing || t.DeadLetterMissing,
		Ready: s.Ready + t.Ready, InFlight: s.InFlight + t.InFlight, Delayed: s.Delayed + t.Delayed,
		Damaged: s.Damaged + t.Damaged, History: s.History + t.History, Dropped: s.Dropped + t.Dropped, Unfiltered: s.Unfiltered + t.Unfiltered,
		OldestReady: max(s.OldestReady, t.OldestReady), Tiers: SumTiers(s.Tiers, t.Tiers),
		Totals: queue.Totals{
			Sent: a.Sent + b.Sent, Received: a.Received + b.Received, Acknowledged: a.Acknowledged + b.Acknowledged,
			Expired: a.Expired + b.Expired, DeadLettered: a.DeadLettered + b.DeadLettered,
		},
	}
}

// SumTiers adds up the stats of each tier.
func SumTiers(a, b [message.Tiers]TierStats) [message.Tiers]TierStats {
	for tier, share := range b {
		a[tier].Messages += share.Messages
		a[tier].Bytes += share.Bytes
	}
	return a
}

// Info reports on the queue.
func (q *Queue) Info(ctx context.Context) (info Info, err error) {
	err = q.do(ctx, func(now message.Time, _ *journal.Change) error {
		s, c := q.state, q.state.Counts()
		info = Info{Ref: q.ref, Settings: s.Settings(), CreatedAt: s.CreatedAt(), ModifiedAt: s.ModifiedAt(), Stats: Stats{
			Ready: c.Ready, InFlight: c.InFlight, Delayed: c.Delayed, Damaged: c.Damaged, History: c.History,
			OldestReady: s.OldestReady(now), Totals: s.Totals(), Tiers: q.tierStats(), Dropped: s.Dropped(), ByPriority: s.DepthByPriority(),
		}}
		info.Stats.DeadLetterMissing = q.deadLetterQueueIsMissing()
		if q.sub != nil {
			q.withLog(func() { info.Stats.Unfiltered = s.CountUnfiltered(q.ref.ID, q.log.state) })
		}
		return nil
	})
	return info, err
}

func (q *Queue) tierStats() [message.Tiers]TierStats {
	layout := q.b.mover.Layout(q.LogID())
	if q.sub != nil {
		layout.Bytes = [message.Tiers]int64{}
	}
	cold, warm := max(layout.ColdBelow, 1), max(layout.WarmBelow, layout.ColdBelow, 1)
	return [message.Tiers]TierStats{
		message.Hot:  {q.state.CountLive(warm, q.state.NextSeq()), layout.Bytes[message.Hot]},
		message.Warm: {q.state.CountLive(cold, warm-1), layout.Bytes[message.Warm]},
		message.Cold: {q.state.CountLive(0, cold-1), layout.Bytes[message.Cold]},
	}
}

// Found is a stored message and its delivery state.
type Found struct {
	Message         *message.Message // shared with other readers
	ID              message.ID       // under which it is stored; users know it by Message.ID
	Tier            message.Tier
	State           queue.State
	DueAt           message.Time // of a delayed message
	Receives        int
	FirstReceivedAt message.Time
	LastError       string
	Unread          bool // it is damaged, so Message has only its sequence number and send time
}

// Get finds one of the queue's messages by any of its ids, in any tier, with one block read. It changes nothing.
func (q *Queue) Get(ctx context.Context, id message.ID) (Found, error) {
	var status queue.Status
	var horizon message.Horizon
	stored := id
	err := q.do(ctx, func(now message.Time, _ *journal.Change) (err error) {
		horizon = q.state.Horizon(now)
		if status, err = q.status(id); err != nil {
			if at := q.aliased(id); at != (Location{}) {
				stored = at.ID
				status, err = q.status(stored)
			}
		}
		return err
	})
	if err != nil {
		return Found{}, err
	}
	m, err := q.readOne(ctx, stored.Seq, horizon)
	if err != nil {
		return Found{}, err
	}
	if m == nil {
		return Found{}, NoSuchMessage(id)
	}
	return q.describe(m, status), nil
}

func (q *Queue) describe(m *message.Message, status queue.Status) Found {
	return Found{
		Message: m, ID: message.ID{Queue: q.LogID(), Seq: m.Seq}, Tier: q.b.mover.Layout(q.LogID()).Tier(m.Seq), State: status.State,
		DueAt: status.DueAt(m), Receives: status.Receives, FirstReceivedAt: status.FirstReceivedAt, LastError: status.LastError,
	}
}

func (q *Queue) status(id message.ID) (queue.Status, error) {
	status, ok := q.state.Status(id.Seq)
	if !ok || id.Queue != q.LogID() {
		return status, NoSuchMessage(id)
	}
	return status, nil
}

// NoSuchMessage is the NoMessage error for an id.
func NoSuchMessage(id message.ID) error {
	return fault.New(fault.NoMessage, "this queue has no message %s", id)
}

// Move returns once everything sent before the call is in the given tier or a colder one.
func (q *Queue) Move(ctx context.Context, to message.Tier) error {
	if to != message.Warm && to != message.Cold {
		return fault.New(fault.Invalid, "messages move only to warm or cold, never back to %s", message.Hot)
	}
	if err := q.catchUp(ctx); err != nil {
		return err
	}
	if err := q.b.mover.Move(ctx, q.LogID(), to); errors.Is(err, mover.ErrNoRoom) {
		return diskFull("the move has stopped, and nothing is lost")
	} else if err != nil {
		return fault.Transient(fault.Unavailable, "the move did not finish; nothing is lost, and the server's log has the cause", err)
	}
	return nil
}
