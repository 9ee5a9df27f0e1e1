package queue

import (
	"fmt"
	"time"

	"github.com/tierq/tierq/message"
)

// Kind says what a Record does. The values are stored.
type Kind uint8

const (
	configured     Kind = iota + 1 // At, Settings
	sent                           // At, Batch, Priorities
	leased                         // At, Seqs, Until: a delivery, which counts as a receive
	held                           // At, Seqs, Until: in flight on the way to another queue
	extended                       // At, Seqs, Until
	released                       // Seqs: a delivery that never reached its consumer
	returned                       // At, Seqs, Delay, Text
	acknowledged                   // Seqs
	removed                        // Seqs
	deadLettered                   // Seqs
	purged                         //
	ticked                         // At, KeepExpired
	setAside                       // Seqs: first and last
	damagedRetried                 //
	outboxMarked                   // From, Seqs: the last message appended from that outbox
	aliased                        // Aliases
	upgraded                       // what follows is in format 2
	reserved                       // At, Seqs: from and below, Until
	unreserved                     //
	presumed                       // At: the reserved messages may have been leased
	confirmed                      // Seqs: a consumer has shown the receipts of these presumed leases
	routed                         // Seqs: first and last, Matches: a topic's publish
	addressed                      // Seqs: first and last, From: the one subscription that gets them
	subscribed                     // From, Inbox
	unsubscribed                   // From
	attached                       // From: the subscription's topic
	pulled                         // Pulled
	dropped                        // Seqs
	withdrawn                      // Seqs, From: the subscription whose inbox loses them
	retired                        // Listed
	tickSent                       // Text: a schedule, At: its tick
)

// Record is one change to a queue, as the journal stores it.
type Record struct {
	Kind        Kind            `cbor:"1,keyasint"`
	At          message.Time    `cbor:"2,keyasint,omitempty"`
	Seqs        []message.Seq   `cbor:"3,keyasint,omitempty"`
	Until       message.Time    `cbor:"4,keyasint,omitempty"`
	Delay       *time.Duration  `cbor:"5,keyasint,omitempty"`
	Text        string          `cbor:"6,keyasint,omitempty"`
	KeepExpired bool            `cbor:"7,keyasint,omitempty"`
	Batch       *batch          `cbor:"8,keyasint,omitempty"`
	Settings    *Settings       `cbor:"9,keyasint,omitempty"`
	From        message.QueueID `cbor:"10,keyasint,omitempty"`
	Aliases     []Alias         `cbor:"11,keyasint,omitempty"`
	Matches     []Match         `cbor:"12,keyasint,omitempty"`
	Inbox       *inbox          `cbor:"13,keyasint,omitempty"`
	Pulled      *pulledBatch    `cbor:"14,keyasint,omitempty"`
	Listed      *listed         `cbor:"15,keyasint,omitempty"`
	Priorities  []prioritySpan  `cbor:"16,keyasint,omitempty"`
}

// TakeChanges returns the records made since the last call. The caller must
// make them durable before it shows anyone their effect.
func (q *Queue) TakeChanges() []Record {
	changes := q.changes
	q.changes = nil
	return changes
}

// Changes returns the records that TakeChanges would, without taking them.
func (q *Queue) Changes() []Record { return q.changes }

// Applied is how many records have made the present state.
func (q *Queue) Applied() uint64 { return q.applied }

// Upgrade marks the point from which a queue follows format 2. Recovery applies the records before
// that mark by the rules of format 1, under which they were written.
func (q *Queue) Upgrade() {
	if !q.upgraded() {
		q.record(Record{Kind: upgraded})
	}
}

// Apply applies a record from the journal of an earlier run.
func (q *Queue) Apply(r *Record) error {
	if r.Kind < configured || r.Kind > tickSent {
		return fmt.Errorf("journal record of kind %d: %w", r.Kind, message.ErrNewerFormat)
	}
	q.apply(r)
	return nil
}

func (q *Queue) record(r Record) {
	q.apply(&r)
	q.changes = append(q.changes, r)
}

func (q *Queue) apply(r *Record) {
	q.applied++
	switch r.Kind {
	case configured:
		q.applyConfigure(r)
	case sent:
		first := q.appendBatch(r.At, r.Batch, r.Priorities)
		q.makeLive(q.lastSentAt, first, r)
	case leased, held, extended:
		q.applyLease(r)
	case released:
		q.applyRelease(r.Seqs)
	case returned:
		q.applyReturn(r)
	case acknowledged:
		q.applyAck(r.Seqs)
	case removed:
		q.applyRemove(r.Seqs...)
	case deadLettered:
		q.totals.DeadLettered += int64(len(r.Seqs))
		q.applyRemove(r.Seqs...)
	case purged:
		q.log.purge(q.subscription.purge())
	case ticked:
		q.applyTick(r.At, r.KeepExpired)
	case setAside:
		q.applySetAside(r.Seqs[0], r.Seqs[1])
	case damagedRetried:
		q.applyRetryDamaged()
	case outboxMarked:
		q.markOutbox(r.From, r.Seqs[0])
	case aliased:
		q.applyAliases(r.Aliases)
	case upgraded:
		q.aliasedFrom = q.nextSeq
		q.recheckExhausted()
	case reserved:
		q.applyReserve(r)
	case unreserved:
		q.reservation = Reservation{}
	case presumed:
		q.applyPresume(r.At)
	case confirmed:
		for _, seq := range r.Seqs {
			q.leases.put(q.confirmPresumed(q.leases.bySeq[seq]))
		}
	case routed:
		q.applyRoute(r.Seqs[0], r.Seqs[1], r.Matches)
	case addressed:
		q.applyAddress(r.From, r.Seqs[0], r.Seqs[1])
	case subscribed:
		q.applySubscribe(r.From, *r.Inbox)
	case unsubscribed:
		delete(q.topic.Inboxes, r.From)
	case attached:
		q.topicID = r.From
	case pulled:
		q.applyPull(r.Pulled)
	case dropped:
		for _, seq := range r.Seqs {
			q.expire(seq)
		}
	case retired:
		q.applyRetire(r.Listed)
	case tickSent:
		q.applyTickSent(r.Text, r.At)
	case withdrawn:
		q.applyWithdraw(r.From, r.Seqs)
	}
}
