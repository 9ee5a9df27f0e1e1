// Package queue holds the delivery rules of one queue as a state machine. It names messages by sequence number,
// does no I/O of its own and is told the time. A Queue is not safe for concurrent use.
//
// Invariant: state changes only by applying a Record, and the same records on the same snapshot give the same state.
// So an operation first decides, then records its decision, and recovery applies decisions without making any.
//
// A Queue is a log with one subscription. The log (log*.go) is what was sent, and the subscription is how far one reader
// has got with it. The subscription only reads the log, the log knows of no subscription, and the Queue changes both.
// A topic (topic.go) is a Queue whose log has many readers, each a Queue that pulls from it (pull.go).
//
// A message is live until its subscription finishes with it, and kept while it is live or in the history.
// A live message is in exactly one state:
//
//	send ──► delayed ──► ready ◄──► in flight ──► acknowledged (kept while in history)
//	            ▲          │            │
//	            │       damaged         │
//	            └─── nack, back-off ────┘
//
// Expiry, deletion and dead-lettering finish it from any of them. No method's work grows with the backlog, except on whole
// bitmaps: longer work is done in bounded steps, between which the caller lets other calls in.
package queue

import (
	"slices"

	"github.com/tierq/tierq/message"
)

// Queue is the delivery state of one queue.
type Queue struct {
	log
	subscription
	topic                 *fanOut // nil unless it is a topic
	settings              Settings
	schedules             map[string]ScheduleState // by name, for each of those in the settings
	tables                tableSet
	createdAt, modifiedAt message.Time
	applied               uint64
	changes               []Record
}

// New returns a queue that has yet to be configured.
func New(tables Tables) *Queue {
	q := &Queue{tables: tableSet{Tables: tables, last: lastFixedTable}}
	q.subscription = newSubscription(&q.log, &q.settings, &q.tables, q.record)
	q.log = newLog(&q.settings, &q.tables)
	return q
}

// Settings returns the queue's settings. The caller must not change their maps.
func (q *Queue) Settings() Settings { return q.settings }

// CreatedAt is when the queue was first configured.
func (q *Queue) CreatedAt() message.Time { return q.createdAt }

// ModifiedAt is when the queue was last configured.
func (q *Queue) ModifiedAt() message.Time { return q.modifiedAt }

// Configure replaces the settings, which must be valid.
func (q *Queue) Configure(now message.Time, s Settings) {
	if q.topic != nil && s.History != q.settings.History {
		q.recordRetired()
	}
	q.record(Record{Kind: configured, At: now, Settings: &s})
}

func (q *Queue) applyConfigure(r *Record) {
	if q.createdAt == 0 {
		q.createdAt = r.At
	}
	if r.Settings.Topic && q.topic == nil {
		q.topic = &fanOut{Inboxes: map[message.QueueID]*inbox{}}
	}
	if r.Settings.Subscription.Forward.RewoundAt != q.settings.Subscription.Forward.RewoundAt {
		q.rewindCursor()
	}
	if r.Settings.GroupCap != q.settings.GroupCap || !slices.Equal(r.Settings.PausedGroups, q.settings.PausedGroups) {
		q.dropScheduler()
	}
	q.applySchedules(r.At, r.Settings.Schedules)
	before := q.settings.DeadLetter
	q.settings, q.modifiedAt = *r.Settings, r.At
	if q.settings.DeadLetter != before {
		q.recheckExhausted()
	}
}

// Purge finishes every live message, returns how many there were, and forgets deduplication ids. The history stays.
func (q *Queue) Purge() int64 {
	n := q.live.Len()
	q.record(Record{Kind: purged})
	return n
}

// Remove deletes messages, whether live or in history. A topic only stops listing them.
func (q *Queue) Remove(seqs []message.Seq) { q.recordFor(seqs, Record{Kind: removed}) }

// DeadLettered removes live messages that the caller has appended to the dead-letter queue.
func (q *Queue) DeadLettered(seqs []message.Seq) { q.recordFor(seqs, Record{Kind: deadLettered}) }

// Forwarded finishes live messages that the caller has appended to the queue that a forwarder feeds.
func (q *Queue) Forwarded(seqs []message.Seq) { q.recordFor(seqs, Record{Kind: acknowledged}) }

// Drop finishes live messages that a forwarder can deliver nowhere. They count as expired.
func (q *Queue) Drop(seqs []message.Seq) { q.recordFor(seqs, Record{Kind: dropped}) }

func (q *Queue) applyRemove(seqs ...message.Seq) {
	for _, seq := range seqs {
		if q.topic != nil {
			q.ready.Remove(seq) // the body stays until the subscriptions have finished with it
		} else {
			q.finish(seq)
		}
		q.stopKeeping(seq)
	}
}

func (q *Queue) applyAck(seqs []message.Seq) {
	q.expectAcks(q.oldestSendBound())
	for _, seq := range seqs {
		if q.rememberTries(seq); q.finish(seq) {
			q.totals.Acknowledged++
			q.keepInHistory(seq)
		}
	}
}

func (q *Queue) expire(seq message.Seq) {
	if q.finish(seq) {
		q.totals.Expired++
		q.stopKeeping(seq)
	}
}
