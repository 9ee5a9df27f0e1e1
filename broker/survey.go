package broker

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

// Survey is the counts of every queue, for metrics. It waits for no commit, so it works while
// Redis is down, and may count changes that are not yet durable.
type Survey struct {
	Queues  []Reading       // by tenant, then name
	Tenants map[string]Flow // with the share of queues that have been deleted
}

// Reading is one queue, topic or forwarder in a Survey.
type Reading struct {
	Ref             message.QueueRef
	FIFO, Paused    bool
	Stale           bool // in a cluster, a partition did not report: its share is old, or missing
	DeadLetterQueue string
	History         time.Duration
	Topic           string // of a subscription or a forwarder
	Filter          string `cbor:"-"` // it may be long, and every node of a cluster has it
	ForwardsTo      string // the queue of a forwarder
	Counts          queue.Counts
	ReadySince      message.Time // when the message that has been ready longest became so; zero if none is ready
	AckedAt         message.Time // of the survey that last found new acks; zero if none has since the broker opened
	Tiers           [message.Tiers]TierStats
	Flow            Flow
	Lifetime        Flow    // since the queue was made
	Prioritized     []int64 // live messages by priority, without those of zero; nil if there are none; never changed in place
}

// DepthByPriority is how many live messages have each priority.
func (r *Reading) DepthByPriority() (depths [message.Priorities]int64) {
	copy(depths[:], r.Prioritized)
	depths[0] = r.Counts.Ready + r.Counts.InFlight + r.Counts.Delayed + r.Counts.Damaged
	for _, depth := range r.Prioritized {
		depths[0] -= depth
	}
	return depths
}

// NewReading returns a Reading that has counted nothing yet.
func NewReading(ref message.QueueRef, s *queue.Settings) Reading {
	return Reading{
		Ref: ref, FIFO: s.FIFO, Paused: s.Paused, DeadLetterQueue: cmp.Or(s.Subscription.Forward.DeadLetters, s.DeadLetter.Queue),
		History: s.History, Topic: s.Subscription.Topic, Filter: s.Subscription.Filter, ForwardsTo: s.Subscription.Forward.Queue,
	}
}

// TenantShare is the part of a flow of this queue that counts for its tenant. A publish is sent once, however many subscriptions
// take it. Only consumers acknowledge, and only what waits for one expires.
func (r *Reading) TenantShare(f Flow) Flow {
	switch kind := r.Ref.Kind(); {
	case kind == message.KindTopic:
		return Flow{Sent: f.Sent, Dropped: f.Dropped}
	case kind == message.KindForwarder:
		return Flow{DeadLettered: f.DeadLettered, Undelivered: f.Undelivered}
	case r.Topic != "":
		f.Sent = 0
	}
	return f
}

// Add counts another queue, or partition, in with this one.
func (r *Reading) Add(s Reading) {
	r.Counts.Ready += s.Counts.Ready
	r.Counts.InFlight += s.Counts.InFlight
	r.Counts.Delayed += s.Counts.Delayed
	r.Counts.Damaged += s.Counts.Damaged
	r.Counts.History += s.Counts.History
	r.AckedAt = max(r.AckedAt, s.AckedAt)
	if s.ReadySince != 0 && (r.ReadySince == 0 || s.ReadySince < r.ReadySince) {
		r.ReadySince = s.ReadySince
	}
	if s.Prioritized != nil {
		sums := make([]int64, message.Priorities)
		copy(sums, r.Prioritized)
		for p, depth := range s.Prioritized {
			sums[p] += depth
		}
		r.Prioritized = sums
	}
	r.Tiers, r.Flow = SumTiers(r.Tiers, s.Tiers), r.Flow.Plus(s.Flow)
}

// Flow counts messages since the broker opened. It never falls.
type Flow struct {
	Sent, Acknowledged, Expired, DeadLettered int64
	Dropped                                   int64 // by a topic: see Stats
	Undelivered                               int64 // given up by a forwarder
}

// combine applies op to each count of two flows.
func (f Flow) combine(g Flow, op func(a, b int64) int64) Flow {
	return Flow{
		op(f.Sent, g.Sent), op(f.Acknowledged, g.Acknowledged), op(f.Expired, g.Expired), op(f.DeadLettered, g.DeadLettered),
		op(f.Dropped, g.Dropped), op(f.Undelivered, g.Undelivered),
	}
}

// Plus is the sum of two flows.
func (f Flow) Plus(g Flow) Flow { return f.combine(g, func(a, b int64) int64 { return a + b }) }

// Since is what has been added to an earlier flow.
func (f Flow) Since(g Flow) Flow { return f.combine(g, func(a, b int64) int64 { return a - b }) }

// AtLeast is the greater of each count.
func (f Flow) AtLeast(g Flow) Flow { return f.combine(g, func(a, b int64) int64 { return max(a, b) }) }

// surveyed is what a queue remembers between surveys.
type surveyed struct {
	atOpen   Flow // its totals when the broker opened
	recorded Flow // how much of its flow is in the ledger
	ackedAt  message.Time
	oldest   message.Seq
	oldestAt message.Time
}

// ledger sums each tenant's flow.
type ledger struct {
	mu    sync.Mutex
	flows map[string]Flow
}

func (l *ledger) add(tenant string, f Flow) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.flows == nil {
		l.flows = map[string]Flow{}
	}
	l.flows[tenant] = l.flows[tenant].Plus(f)
}

func (l *ledger) copy() map[string]Flow {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.flows)
}

// Survey locks one queue at a time, and commits nothing.
func (b *Broker) Survey() Survey {
	queues := b.catalog.all()
	readings := make([]Reading, 0, len(queues))
	for _, q := range queues {
		if q.topic != nil {
			q.retireFinished()
		}
		if r, exists := q.reading(); exists && q.outbox == nil {
			readings = append(readings, r)
		}
	}
	return Survey{Queues: readings, Tenants: b.ledger.copy()}
}

// Stamp lets a caller skip a Survey. While the stamp stays the same, only commits in progress can have changed the counts.
type Stamp struct {
	Commits uint64
	queues  int // a queue can enter the catalog after its first commit
	layouts mover.Stamp
}

// Stamp takes constant time, whatever the number of queues.
func (b *Broker) Stamp() Stamp {
	s := Stamp{Commits: b.journal.LastCommit(), layouts: b.mover.Stamp()}
	b.catalog.mu.RLock()
	defer b.catalog.mu.RUnlock()
	s.queues = len(b.catalog.byID)
	return s
}

// Now is the broker's time, which gives messages their send times.
func (b *Broker) Now() message.Time { return b.clock.now() }

func (q *Queue) reading() (r Reading, exists bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.deleted {
		return r, false
	}
	r = NewReading(q.ref, new(q.state.Settings()))
	r.Counts, r.ReadySince, r.Tiers = q.state.Counts(), q.state.ReadySince(q.peekSentAt), q.tierStats()
	r.Flow, r.Lifetime = q.recordFlow(), q.lifetimeFlow()
	r.AckedAt = q.surveyed.ackedAt
	if q.state.HasPriorities() {
		depths := q.state.DepthByPriority()
		r.Prioritized = append([]int64{0}, depths[1:]...)
	}
	return r, true
}

// lifetimeFlow is the flow of a locked queue since it was made.
func (q *Queue) lifetimeFlow() Flow {
	t := q.state.Totals()
	f := Flow{Sent: t.Sent, Acknowledged: t.Acknowledged, Expired: t.Expired, DeadLettered: t.DeadLettered, Dropped: q.state.Dropped()}
	if q.ref.Kind() == message.KindForwarder {
		f.Expired, f.Undelivered = 0, t.Expired
	}
	return f
}

// recordFlow brings the ledger up to date with a locked queue, and returns its flow.
func (q *Queue) recordFlow() Flow {
	flow := q.lifetimeFlow().Since(q.surveyed.atOpen)
	added := flow.Since(q.surveyed.recorded)
	if added != (Flow{}) {
		r := NewReading(q.ref, new(q.state.Settings()))
		q.b.ledger.add(q.ref.Tenant, r.TenantShare(added))
		q.surveyed.recorded = flow
	}
	if added.Acknowledged > 0 {
		q.surveyed.ackedAt = q.b.clock.now()
	}
	return flow
}

// peekSentAt returns the send time of the oldest ready message. It reads RocksDB only when another message has become the oldest. If that fails, it gives the last answer.
func (q *Queue) peekSentAt(oldest message.Seq) message.Time {
	if oldest == q.surveyed.oldest {
		return q.surveyed.oldestAt
	}
	q.withLog(func() {
		// A failed read through the log's tables stops the server, which a survey must not do, so try RocksDB apart from them first.
		written := q.b.index.Tables(q.LogID())
		at, found := q.log.state.PeekSentAt(oldest, written)
		if !found && written.Err() == nil {
			at, found = q.log.state.PeekSentAt(oldest, q.log.tables)
		}
		if found {
			q.surveyed.oldest, q.surveyed.oldestAt = oldest, at
		}
	})
	return q.surveyed.oldestAt
}
