package queue

import (
	"time"

	"github.com/tierq/tierq/message"
)

// subscription is how far one reader has got with a log: the state of each live message, and which to deliver next.
type subscription struct {
	log      logReader
	settings *Settings
	tables   *tableSet
	record   func(Record) // applies a decision and adds it to the journal
	totals   Totals

	live, ready, damaged message.Set // a live message that is not ready, damaged or leased is delayed
	delays               timers

	leases       leases
	leaseTable   Table // zero until it has a row
	leaseRows    int
	serialOffset Serial // added to a receive count to make a Serial
	reservation  Reservation

	triesTable     Table
	retried        message.Set // has a row in the tries table
	maybeExhausted message.Set // ready, and likely to have used their receives

	cohorts  []cohort
	inCohort message.Set

	liveSince      message.Time // no live message was sent before this, unless its retention is deferred
	sweptBelow     message.Seq  // retention has expired or deferred every message below this one
	deferred       *deferredRetention
	topicRetention time.Duration // as of the last pull

	priorities *priorities // nil unless a live message has one
	scheduler  *scheduler
	lanes      lanes
	heads      *groupHeads // nil until a FIFO queue sorts messages by group

	// These two let a new scheduler go on where the last one left off.
	lastRetry    message.Seq // the retry that was delivered last
	retryWasLast bool        // whether nothing fresh has been delivered since
}

func newSubscription(log logReader, settings *Settings, tables *tableSet, record func(Record)) subscription {
	return subscription{
		log: log, settings: settings, tables: tables, record: record,
		triesTable: tables.create(), delays: timers{Table: tables.create()}, lanes: lanes{tables: tables},
	}
}

// recordFor records r about the given messages, unless there are none.
func (s *subscription) recordFor(seqs []message.Seq, r Record) {
	if r.Seqs = seqs; len(seqs) > 0 {
		s.record(r)
	}
}

// makeLive adds a batch that the log has appended at first, with the send time sentAt.
func (s *subscription) makeLive(sentAt message.Time, first message.Seq, r *Record) {
	if s.live.Empty() {
		s.liveSince = sentAt
	}
	atOnce := len(r.Priorities) == 0 && s.scheduler.takesAtOnce(first, s.log.NextSeq())
	for _, run := range r.Batch.Timings {
		messages := span{First: first, Count: run.Count}
		s.totals.Sent += int64(run.Count)
		s.live.AddRange(first, messages.last())
		if run.Delay > 0 && !s.settings.Topic {
			s.delays.set(s.tables, r.At.Add(run.Delay), messages)
		} else {
			s.ready.AddRange(first, messages.last())
		}
		if atOnce && run.Delay == 0 {
			s.scheduler.fresh.AddRange(first, messages.last())
		}
		first += run.Count
	}
	s.countPriorities(r.Priorities, &s.live)
}

// finish removes a message from whichever state it is in, and reports whether it was live.
func (s *subscription) finish(seq message.Seq) bool {
	if !s.live.Remove(seq) {
		return false
	}
	if !s.leases.remove(seq) && !s.ready.Remove(seq) {
		s.damaged.Remove(seq)
	}
	if s.retried.Remove(seq) {
		s.tables.Delete(s.triesTable, Key{uint64(seq)})
		s.maybeExhausted.Remove(seq)
	}
	s.inCohort.Remove(seq)
	if s.deferred != nil && s.deferred.Seqs.Remove(seq) && s.deferred.Seqs.Empty() {
		s.dropDeferred()
	}
	if s.heads != nil && s.heads.Live.Remove(seq) {
		s.heads.Finished.Add(seq)
	}
	if s.priorities != nil {
		s.uncountPriority(seq)
	}
	s.scheduler.freeSlot(seq)
	return true
}

// purge finishes all the live messages at once, and returns them.
func (s *subscription) purge() *message.Set {
	wasLive := s.live
	for _, set := range []*message.Set{&s.live, &s.ready, &s.damaged, &s.retried, &s.maybeExhausted, &s.inCohort} {
		*set = message.Set{}
	}
	s.lanes.drop()
	s.dropDeferred()
	if s.leaseTable != 0 {
		s.tables.Drop(s.leaseTable)
	}
	s.tables.Drop(s.triesTable)
	s.tables.Drop(s.delays.Table)
	s.scheduler, s.heads, s.cohorts, s.priorities = nil, nil, nil, nil
	s.leases, s.leaseTable, s.leaseRows = leases{}, 0, 0
	s.triesTable, s.delays = s.tables.create(), timers{Table: s.tables.create()}
	return &wasLive
}

// SetAside stops delivering the ready messages from first through last, whose bodies cannot be read,
// and reports whether there were any. On a FIFO queue their groups wait.
func (s *subscription) SetAside(first, last message.Seq) (found bool) {
	if found = s.ready.Count(first, last) > 0; found {
		s.record(Record{Kind: setAside, Seqs: []message.Seq{first, last}})
	}
	return found
}

func (s *subscription) applySetAside(first, last message.Seq) {
	for _, seq := range s.ready.Slice(first, last, -1) {
		s.ready.Remove(seq)
		s.damaged.Add(seq)
		s.scheduler.freeSlot(seq)
	}
}

// RetryDamaged makes the messages that were set aside ready again, in case they have been repaired.
func (s *subscription) RetryDamaged() {
	if !s.damaged.Empty() {
		s.record(Record{Kind: damagedRetried})
	}
}

func (s *subscription) applyRetryDamaged() {
	s.ready.AddSet(&s.damaged)
	s.damaged = message.Set{}
	s.dropScheduler()
	s.recheckExhausted()
}
