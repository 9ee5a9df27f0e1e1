package broker

import (
	"maps"
	"sync"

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

// Reading is one queue in a Survey.
type Reading struct {
	Ref             message.QueueRef
	FIFO, Paused    bool
	Stale           bool // in a cluster, a partition did not report: its share is old, or missing
	DeadLetterQueue string
	Topic           string // of a subscription or a forwarder
	Dropped         int64  // see Stats
	Counts          queue.Counts
	ReadySince      message.Time // when the message that has been ready longest became so; zero if none is ready
	Tiers           [message.Tiers]TierStats
	Flow            Flow
	Lifetime        Flow // since the queue was made
}

// Add counts another queue, or partition, in with this one.
func (r *Reading) Add(s Reading) {
	r.Counts.Ready += s.Counts.Ready
	r.Counts.InFlight += s.Counts.InFlight
	r.Counts.Delayed += s.Counts.Delayed
	r.Counts.Damaged += s.Counts.Damaged
	r.Counts.History += s.Counts.History
	r.Dropped += s.Dropped
	if s.ReadySince != 0 && (r.ReadySince == 0 || s.ReadySince < r.ReadySince) {
		r.ReadySince = s.ReadySince
	}
	r.Tiers, r.Flow = SumTiers(r.Tiers, s.Tiers), r.Flow.Plus(s.Flow)
}

// Flow counts messages since the broker opened. It never falls.
type Flow struct{ Sent, Acknowledged, Expired, DeadLettered int64 }

func flowOf(t queue.Totals) Flow { return Flow{t.Sent, t.Acknowledged, t.Expired, t.DeadLettered} }

// Plus is the sum of two flows.
func (f Flow) Plus(g Flow) Flow {
	return Flow{f.Sent + g.Sent, f.Acknowledged + g.Acknowledged, f.Expired + g.Expired, f.DeadLettered + g.DeadLettered}
}

// Since is what has been added to an earlier flow.
func (f Flow) Since(g Flow) Flow {
	return Flow{f.Sent - g.Sent, f.Acknowledged - g.Acknowledged, f.Expired - g.Expired, f.DeadLettered - g.DeadLettered}
}

// AtLeast is the greater of each count.
func (f Flow) AtLeast(g Flow) Flow {
	return Flow{max(f.Sent, g.Sent), max(f.Acknowledged, g.Acknowledged), max(f.Expired, g.Expired), max(f.DeadLettered, g.DeadLettered)}
}

// surveyed is what a queue remembers between surveys.
type surveyed struct {
	atOpen   Flow // its totals when the broker opened
	recorded Flow // how much of its flow is in the ledger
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

// Survey locks one queue at a time, and changes none.
func (b *Broker) Survey() Survey {
	queues := b.catalog.all()
	readings := make([]Reading, 0, len(queues))
	for _, q := range queues {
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
	s := q.state.Settings()
	return Reading{
		Ref: q.ref, FIFO: s.FIFO, Paused: s.Paused, DeadLetterQueue: s.DeadLetter.Queue, Topic: s.Subscription.Topic, Dropped: q.state.Dropped(),
		Counts: q.state.Counts(), ReadySince: q.state.ReadySince(q.peekSentAt), Tiers: q.tierStats(), Flow: q.recordFlow(), Lifetime: flowOf(q.state.Totals()),
	}, true
}

// recordFlow brings the ledger up to date with a locked queue, and returns its flow.
func (q *Queue) recordFlow() Flow {
	flow := flowOf(q.state.Totals()).Since(q.surveyed.atOpen)
	if flow != q.surveyed.recorded {
		q.b.ledger.add(q.ref.Tenant, flow.Since(q.surveyed.recorded))
		q.surveyed.recorded = flow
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
