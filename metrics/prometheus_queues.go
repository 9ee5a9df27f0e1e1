package metrics

import (
	"slices"

	"strconv"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/message"
)

// level is the metrics that queues and tenants both have.
type level struct {
	messages, tierMessages, tierBytes, oldest metric
	sent, acknowledged, expired, deadLettered metric
}

func newLevel(prefix string, labels ...string) level {
	with := func(label string) []string { return append([]string{label}, labels...) }
	return level{
		messages:     gauge(prefix+"messages", "Messages in each state.", with("state")...),
		tierMessages: gauge(prefix+"tier_messages", "Live messages in each tier.", with("tier")...),
		tierBytes:    gauge(prefix+"tier_bytes", "Compressed bytes in each tier, with history and what is yet to be reclaimed.", with("tier")...),
		oldest:       gauge(prefix+"oldest_ready_seconds", "Age of the oldest ready message, or 0.", labels...),
		sent:         counter(prefix+"sent_total", "Messages added, by sends, publishes, dead-lettering, redrives and replays.", labels...),
		acknowledged: counter(prefix+"acknowledged_total", "Messages acknowledged.", labels...),
		expired:      counter(prefix+"expired_total", "Messages dropped for their age or TTL.", labels...),
		deadLettered: counter(prefix+"dead_lettered_total", "Messages moved to a dead-letter queue.", labels...),
	}
}

var (
	tenantLevel = newLevel("tierq_tenant_", "tenant")
	queueLevel  = newLevel("tierq_queue_", "tenant", "queue")

	tenantQueues      = gauge("tierq_tenant_queues", "Queues.", "tenant")
	queuePriorities   = gauge("tierq_queue_priority_messages", "Live messages of each priority, while any is above 0.", "priority", "tenant", "queue")
	queuePaused       = gauge("tierq_queue_paused", "1 if the queue delivers nothing.", "tenant", "queue")
	queueIsDeadLetter = gauge("tierq_queue_is_dead_letter", "1 if another queue sends its dead letters here.", "tenant", "queue")
)

func (l level) putDepths(out sink, t tally, now message.Time, labels ...string) {
	with := func(label string) []string { return append([]string{label}, labels...) }
	out.put(l.messages, float64(t.Counts.Ready), with("ready")...)
	out.put(l.messages, float64(t.Counts.InFlight), with("in_flight")...)
	out.put(l.messages, float64(t.Counts.Delayed), with("delayed")...)
	out.put(l.messages, float64(t.Counts.Damaged), with("damaged")...)
	out.put(l.messages, float64(t.Counts.History), with("history")...)
	for tier, share := range t.Tiers {
		labels := with(message.Tier(tier).String())
		out.put(l.tierMessages, float64(share.Messages), labels...)
		out.put(l.tierBytes, float64(share.Bytes), labels...)
	}
	out.put(l.oldest, age(t.ReadySince, now).Seconds(), labels...)
}

func (l level) putFlow(out sink, f broker.Flow, labels ...string) {
	out.put(l.sent, float64(f.Sent), labels...)
	out.put(l.acknowledged, float64(f.Acknowledged), labels...)
	out.put(l.expired, float64(f.Expired), labels...)
	out.put(l.deadLettered, float64(f.DeadLettered), labels...)
}

func putPriorities(out sink, r listedRow) {
	if r.Prioritized == nil {
		return
	}
	for priority, depth := range r.DepthByPriority() {
		out.put(queuePriorities, float64(depth), strconv.Itoa(priority), r.Ref.Tenant, r.Ref.Name)
	}
}

// collectQueues omits the tenant's totals for a key with a prefix, since they would reveal figures of other queues.
func (sm *Sampler) collectQueues(out sink, v Viewer, asked []message.QueueRef) {
	s, now := sm.current()
	var tenants []string
	subject := v.subject()
	if v.Operator {
		tenants, subject = sm.tenantNames(s), Subject{}
	} else if v.Prefix == "" {
		tenants = []string{v.Tenant}
	}
	for _, name := range tenants {
		out.put(tenantQueues, float64(s.tenants[name].queues), name)
		tenantLevel.putDepths(out, s.tenants[name], now, name)
		tenantLevel.putFlow(out, s.tenantFlows[name], name)
		putTopicTotals(out, s.tenants[name], s.tenantFlows[name], name)
	}
	chosen := s.exported.get(subject, func() exported { return chooseExported(s.listable(subject), sm.config.MetricQueues) })
	chosen = chosen.plus(s.named(subject, asked))
	for _, r := range chosen.queues.rows {
		queueLevel.putDepths(out, r.tally(), now, r.Ref.Tenant, r.Ref.Name)
		queueLevel.putFlow(out, r.Flow, r.Ref.Tenant, r.Ref.Name)
		putPriorities(out, r)
		out.put(queuePaused, oneIf(r.Paused), r.Ref.Tenant, r.Ref.Name)
		out.put(queueIsDeadLetter, oneIf(r.isDeadLetter), r.Ref.Tenant, r.Ref.Name)
	}
	for _, r := range chosen.topics {
		putTopic(out, r)
	}
	for _, r := range chosen.subscriptions {
		putSubscription(out, r, now)
	}
}

// exported is the rows that have Prometheus series of their own.
type exported struct {
	queues                listing
	topics, subscriptions []row
	dead                  deadLetterQueues
}

// plus adds the queues that it lacks. It leaves e as it is, since scrapes share it.
func (e exported) plus(queues []row) exported {
	e.queues.rows, e.subscriptions = slices.Clip(e.queues.rows), slices.Clip(e.subscriptions)
	for _, r := range queues {
		if !slices.ContainsFunc(e.queues.rows, func(had listedRow) bool { return had.Reading == r.Reading }) {
			e.queues.rows = append(e.queues.rows, listedRow{row: r, isDeadLetter: e.dead.has(r)})
		}
		if r.isSubscription() && !slices.Contains(e.subscriptions, r) {
			e.subscriptions = append(e.subscriptions, r)
		}
	}
	return e
}

// named returns those of the queues that exist and belong to a subject.
func (s *snapshot) named(subject Subject, queues []message.QueueRef) (found []row) {
	for _, q := range queues {
		rows := s.rowsFrom(q.Tenant, q.Name)
		if len(rows) == 0 || rows[0].Ref.Tenant != q.Tenant || rows[0].Ref.Name != q.Name || !rows[0].isQueue() {
			continue
		}
		if subject == (Subject{}) || subject.Tenant == q.Tenant && subject.canName(rows[0]) {
			found = append(found, rows[0])
		}
	}
	return found
}

// chooseExported picks at most limit rows of each kind. The queues and subscriptions with the oldest messages come first, so that
// deep ones cannot hide a short one that is stuck.
func chooseExported(rows []row, limit int) exported {
	dead := deadLetterQueuesOf(rows)
	stuck := func(r row) float64 { return oldness(r) * oneIf(!r.Paused && !dead.has(r)) }
	dropped := func(r row) float64 { return float64(r.Flow.Dropped) }
	return exported{
		queues:        newListing(choose(only(rows, row.isQueue), limit, stuck, sortKeys["ready"]), dead, len(rows)),
		topics:        choose(only(rows, row.isTopic), limit, dropped, sortKeys["bytes"]),
		subscriptions: choose(only(rows, row.isSubscription), limit, oldness, heldBytes),
		dead:          dead,
	}
}

// choose picks at most limit rows: up to half with the highest urgency above zero, and the rest with the greatest size.
func choose(rows []row, limit int, urgency, size func(row) float64) []row {
	if len(rows) <= limit {
		return rows
	}
	urgent := only(rows, func(r row) bool { return urgency(r) > 0 })
	chosen := map[message.QueueID]bool{}
	for _, r := range sortDescending(urgent, urgency)[:min(len(urgent), limit/2)] {
		chosen[r.Ref.ID] = true
	}
	for _, r := range sortDescending(rows, size)[:limit] {
		if len(chosen) < limit {
			chosen[r.Ref.ID] = true
		}
	}
	return only(rows, func(r row) bool { return chosen[r.Ref.ID] })
}
