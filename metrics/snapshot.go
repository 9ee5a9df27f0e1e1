package metrics

import (
	"cmp"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/message"
)

// Subject is a set of queues. The zero value is the whole server.
type Subject struct {
	Tenant string
	Prefix string          // of the queues' names
	queue  message.QueueID // if set, this one alone, whose stored name is Prefix
}

// QueueSubject selects one queue or topic. It does not match a later one of the same name.
func QueueSubject(q message.QueueRef) Subject { return Subject{q.Tenant, q.Name, q.ID} }

// row is a queue, a topic or a forwarder in a snapshot.
type row struct {
	*broker.Reading
	sendRate, ackRate float64
	deadLetterMissing bool
	fanOut            *fanOut // of a topic, and shared by its subscriptions; otherwise nil
}

func (r row) isQueue() bool { return r.Ref.Kind() == message.KindQueue }
func (r row) isTopic() bool { return r.Ref.Kind() == message.KindTopic }

// isSubscription is true of forwarders too.
func (r row) isSubscription() bool { return r.Topic != "" }

func (r row) bytes() int64 {
	return r.Tiers[message.Hot].Bytes + r.Tiers[message.Warm].Bytes + r.Tiers[message.Cold].Bytes
}

// only returns a new slice of the rows that pass a test.
func only(rows []row, passes func(row) bool) (passed []row) {
	for _, r := range rows {
		if passes(r) {
			passed = append(passed, r)
		}
	}
	return passed
}

// snapshot has the figures of every queue at about one instant. It never changes once it is shared.
type snapshot struct {
	stamp       broker.Stamp
	taken       time.Time
	rows        []row // by tenant, then name
	hasRates    bool  // some row has a rate above zero
	server      tally
	tenants     map[string]tally // those that have queues
	tenantFlows map[string]broker.Flow

	// These are computed on first use, and so only once while the server is idle.
	flows    func() map[message.QueueID]counters
	busiest  func() (queues, tenants []Subject)
	tallies  memo[Subject, tally]
	pages    memo[pageKey, listing]
	exported memo[Subject, exported]
	holders  memo[Subject, []row]
}

// maxListings is how many pages, and how many viewers' choices of series, a snapshot remembers.
const maxListings = 16

// listing is a selection from a subject's queues.
type listing struct {
	rows    []listedRow
	matched int // how many they were chosen from
}

type listedRow struct {
	row
	isDeadLetter bool
}

func newListing(chosen []row, dead deadLetterQueues, matched int) listing {
	l := listing{rows: make([]listedRow, len(chosen)), matched: matched}
	for i, r := range chosen {
		l.rows[i] = listedRow{r, dead.has(r)}
	}
	return l
}

// counters are those of a queue's totals from which rates are computed.
type counters struct{ sent, acknowledged, dropped int64 }

// baseline has the queues' counters at a sample. Rates are measured from it.
type baseline struct {
	at    message.Time
	flows map[message.QueueID]counters
}

func newSnapshot(survey broker.Survey, since baseline, now message.Time) *snapshot {
	s := &snapshot{rows: make([]row, len(survey.Queues)), tenants: map[string]tally{}, tenantFlows: survey.Tenants}
	s.tallies.limit, s.pages.limit, s.exported.limit, s.holders.limit = maxSeries, maxListings, maxListings, maxListings
	seconds := max(1, now.Sub(since.at).Seconds())
	for i := range survey.Queues {
		r := &survey.Queues[i]
		was := since.flows[r.Ref.ID]
		s.rows[i] = row{Reading: r, sendRate: float64(r.Flow.Sent-was.sent) / seconds, ackRate: float64(r.Flow.Acknowledged-was.acknowledged) / seconds}
		s.hasRates = s.hasRates || s.rows[i].sendRate+s.rows[i].ackRate != 0
		if s.rows[i].isTopic() {
			s.rows[i].fanOut = &fanOut{topic: &s.rows[i], dropRate: float64(r.Flow.Dropped-was.dropped) / seconds}
		}
	}
	s.linkSubscriptions()
	s.checkDeadLetterQueues()
	for rest := s.rows; len(rest) > 0; {
		tenant := rest[0].Ref.Tenant
		own := s.rowsOf(Subject{Tenant: tenant})
		s.tenants[tenant], rest = sum(own), rest[len(own):]
		s.server.add(s.tenants[tenant])
	}
	s.flows, s.busiest = sync.OnceValue(s.listFlows), sync.OnceValues(s.rankSubjects)
	return s
}

func (s *snapshot) listFlows() map[message.QueueID]counters {
	flows := map[message.QueueID]counters{}
	for _, r := range s.rows {
		if r.Flow != (broker.Flow{}) {
			flows[r.Ref.ID] = counters{r.Flow.Sent, r.Flow.Acknowledged, r.Flow.Dropped}
		}
	}
	return flows
}

// rowsOf returns a subject's queues. Every figure that a viewer sees is selected here. The caller must not change the result.
func (s *snapshot) rowsOf(subject Subject) []row {
	if subject == (Subject{}) {
		return s.rows
	}
	rows := s.rowsFrom(subject.Tenant, subject.Prefix)
	if subject.queue != 0 {
		if len(rows) > 0 && rows[0].Ref.ID == subject.queue {
			return rows[:1]
		}
		return nil
	}
	return rows[:sort.Search(len(rows), func(i int) bool {
		return rows[i].Ref.Tenant != subject.Tenant || !strings.HasPrefix(rows[i].Ref.Name, subject.Prefix)
	})]
}

// canName reports whether the subject's prefix covers a row of its tenant. It must cover a forwarder's queue too.
func (subject Subject) canName(r row) bool {
	return strings.HasPrefix(r.Ref.Name, subject.Prefix) && (r.ForwardsTo == "" || strings.HasPrefix(r.ForwardsTo, subject.Prefix))
}

// listable is those of a subject's rows that a viewer may see by name. The caller must not change the result.
func (s *snapshot) listable(subject Subject) []row {
	if subject.Prefix == "" {
		return s.rowsOf(subject)
	}
	return only(s.rowsOf(subject), subject.canName)
}

// rowsFrom returns the rows from a stored name on, through those of the last tenant.
func (s *snapshot) rowsFrom(tenant, name string) []row {
	return s.rows[sort.Search(len(s.rows), func(i int) bool {
		ref := s.rows[i].Ref
		return cmp.Or(strings.Compare(ref.Tenant, tenant), strings.Compare(ref.Name, name)) >= 0
	}):]
}

func (s *snapshot) tallyOf(subject Subject) tally {
	switch subject {
	case Subject{}:
		return s.server
	case Subject{Tenant: subject.Tenant}:
		return s.tenants[subject.Tenant]
	}
	if subject.queue == 0 {
		return s.tallies.get(subject, func() tally { return sum(s.rowsOf(subject)) })
	}
	if rows := s.rowsOf(subject); len(rows) > 0 {
		return rows[0].tally()
	}
	return tally{}
}

// checkDeadLetterQueues marks the rows whose dead-letter queue has been deleted, or replaced by one that cannot serve.
func (s *snapshot) checkDeadLetterQueues() {
	for i, r := range s.rows {
		if r.DeadLetterQueue != "" {
			found := s.rowsFrom(r.Ref.Tenant, r.DeadLetterQueue)
			s.rows[i].deadLetterMissing = len(found) == 0 ||
				found[0].Ref.Tenant != r.Ref.Tenant || found[0].Ref.Name != r.DeadLetterQueue || r.isQueue() && found[0].FIFO != r.FIFO
		}
	}
}

// deadLetterQueues are those that any of the rows sends its dead letters to.
type deadLetterQueues map[Subject]bool

func deadLetterQueuesOf(rows []row) deadLetterQueues {
	named := deadLetterQueues{}
	for _, r := range rows {
		if r.DeadLetterQueue != "" {
			named[Subject{Tenant: r.Ref.Tenant, Prefix: r.DeadLetterQueue}] = true
		}
	}
	return named
}

func (d deadLetterQueues) has(r row) bool {
	return d[Subject{Tenant: r.Ref.Tenant, Prefix: r.Ref.Name}]
}
