package queue

import (
	"time"

	"github.com/tierq/tierq/message"
)

// A subscription's log has no pages, group index or aliases of its own, and reads those of its topic (topic.go).
// Its nextSeq is a cursor: it has pulled all that the topic had for it below that sequence number.

// One pull sets timersPerPull delays and deadlines at most, and reads the priorities of pagesPerPull pages.
const timersPerPull, pagesPerPull = 1024, 16

// pulledBatch is all that a subscription takes from its topic in one step, so that recovery need not ask the topic again.
type pulledBatch struct {
	Seqs        *message.Set   `cbor:"1,keyasint"`
	Below       message.Seq    `cbor:"2,keyasint"`
	LastSentAt  message.Time   `cbor:"8,keyasint,omitempty"`
	Since       message.Time   `cbor:"3,keyasint,omitempty"` // when the first of them was sent
	LastGrouped message.Seq    `cbor:"4,keyasint,omitempty"`
	Retention   time.Duration  `cbor:"5,keyasint,omitempty"` // the topic's
	Delays      []timedSpan    `cbor:"6,keyasint,omitempty"`
	Priorities  []prioritySpan `cbor:"9,keyasint,omitempty"` // they too may cover other messages
	Deadlines   []timedSpan    `cbor:"7,keyasint,omitempty"`
}

// A timedSpan may cover messages that the subscription does not have.
type timedSpan struct {
	_    struct{} `cbor:",toarray"`
	Due  message.Time
	Span span
}

// Attach makes a new queue a subscription of a topic.
func (q *Queue) Attach(topic message.QueueID) { q.record(Record{Kind: attached, From: topic}) }

// TopicID is the id of a subscription's topic, and zero for any other queue.
func (l *log) TopicID() message.QueueID { return l.topicID }

// ReadFrom tells a subscription how to reach its topic's log. withTopic calls read while nothing else uses the topic.
func (l *log) ReadFrom(withTopic func(read func(topic *Queue))) { l.withTopic = withTopic }

// PullResult says whether a subscription has caught up with its topic.
type PullResult uint8

// The results.
const (
	CaughtUp    PullResult = iota
	MoreToPull             // call Pull again
	NeedsFilter            // the next messages are older than the subscription: see Unfiltered
)

// Pull makes live a bounded share of the messages that the topic has for this subscription, whose id is given.
func (q *Queue) Pull(id message.QueueID, topic *Queue) PullResult {
	if q.CountUnfiltered(id, topic) > 0 {
		return NeedsFilter
	}
	seqs := topic.topic.Inboxes[id].from(q.nextSeq)
	if seqs.Empty() && topic.settings.Retention == q.topicRetention {
		return CaughtUp
	}
	if q.pull(topic, seqs, topic.nextSeq); q.nextSeq < topic.nextSeq {
		return MoreToPull
	}
	return CaughtUp
}

// CountUnfiltered is how many messages wait for the subscription's filter, because they were published before it existed.
func (q *Queue) CountUnfiltered(id message.QueueID, topic *Queue) int64 {
	if in := topic.topic.Inboxes[id]; in.Filtered && q.nextSeq < in.FilterBelow {
		return in.Seqs.Count(q.nextSeq, in.FilterBelow-1)
	}
	return 0
}

// Unfiltered lists the first of the messages that CountUnfiltered counts. The caller reads them, and calls PullFiltered.
func (q *Queue) Unfiltered(id message.QueueID, topic *Queue) []message.Seq {
	if q.CountUnfiltered(id, topic) == 0 {
		return nil
	}
	in := topic.topic.Inboxes[id]
	return in.Seqs.Slice(q.nextSeq, in.FilterBelow-1, MaxBatch)
}

// PullFiltered makes live the matching messages below a sequence number, and passes over the others.
// It may stop early, and Unfiltered then lists the rest again.
func (q *Queue) PullFiltered(id message.QueueID, topic *Queue, matching *message.Set, below message.Seq) {
	if below > q.nextSeq {
		matching.Clip(q.nextSeq, below-1)
		matching.Intersect(topic.topic.Inboxes[id].Seqs) // some may have been withdrawn since they were read
		q.pull(topic, matching, below)
	}
}

// PullAll makes live all that the topic has for the subscription, with no regard to filters or times. A purge must follow.
func (q *Queue) PullAll(id message.QueueID, topic *Queue) {
	seqs := topic.topic.Inboxes[id].from(q.nextSeq)
	q.record(Record{Kind: pulled, Pulled: &pulledBatch{Seqs: seqs, Below: topic.nextSeq, Retention: q.topicRetention}})
}

// pull records that the subscription takes seqs, which it may change. It may stop short of below.
func (q *Queue) pull(topic *Queue, seqs *message.Set, below message.Seq) {
	b := &pulledBatch{Seqs: seqs, Below: below, LastSentAt: topic.lastSentAt, Retention: topic.settings.Retention}
	if first := seqs.Min(); first != 0 {
		if topic.lastPrioritized >= first {
			topic.findPriorities(b)
		}
		if b.Since = topic.SentAt(first); topic.lastTimed >= first || q.settings.Delay > 0 {
			topic.findTimers(b, q.settings.Delay)
		}
	}
	b.LastGrouped = min(topic.lastGrouped, b.Below-1)
	q.record(Record{Kind: pulled, Pulled: b})
	if q.settings.FIFO && len(b.Delays) > 0 {
		q.sortDelayed()
	}
}

// findTimers adds the delays and deadlines of a batch's messages, and cuts the batch short if there are too many.
// No message is ready sooner than minDelay after its send.
func (l *log) findTimers(b *pulledBatch, minDelay time.Duration) {
	seq := b.Seqs.Min()
	for steps := 0; seq != 0 && steps < timersPerPull; steps++ {
		first, run := l.sendRunOf(seq)
		last, due := l.delayOf(seq)
		last = min(last, run.Last, b.Below-1)
		if due = max(due, run.At.Add(minDelay)); due > run.At { // even a delay that is over decides when retention starts
			b.Delays = append(b.Delays, timedSpan{Due: due, Span: span{First: seq, Count: last - seq + 1}})
		}
		if run.Deadline != 0 { // the timer is that of the whole run, so that pruning the page finds it
			b.Deadlines = append(b.Deadlines, timedSpan{Due: run.Deadline, Span: span{First: first, Count: run.Last - first + 1}})
		}
		seq = b.Seqs.Next(last + 1)
	}
	b.cutAt(seq)
}

// findPriorities adds the priorities of a batch's messages, and cuts the batch short if that takes too many pages.
func (l *log) findPriorities(b *pulledBatch) {
	seq := b.Seqs.Min()
	for pages := 0; seq != 0 && seq <= l.lastPrioritized; pages++ {
		if pages == pagesPerPull {
			b.cutAt(seq)
			return
		}
		spans, last := l.prioritiesFrom(seq)
		b.Priorities, seq = append(b.Priorities, spans...), b.Seqs.Next(last+1)
	}
}

// cutAt leaves the messages from seq on for the next pull. Zero leaves none.
func (b *pulledBatch) cutAt(seq message.Seq) {
	if seq != 0 {
		b.Below = seq
		b.Seqs.Clip(0, seq-1)
	}
}

func (q *Queue) applyPull(b *pulledBatch) {
	if q.live.Empty() {
		q.liveSince = b.Since
	}
	atOnce := len(b.Priorities) == 0 && q.scheduler.takesAtOnce(q.nextSeq, b.Below)
	q.nextSeq, q.lastGrouped, q.topicRetention = b.Below, b.LastGrouped, b.Retention
	q.lastSentAt = max(q.lastSentAt, b.LastSentAt)
	prompt := b.Seqs
	if len(b.Delays) > 0 {
		prompt = b.Seqs.Clone()
	}
	for _, d := range b.Delays {
		q.delays.set(&q.tables, d.Due, d.Span)
		prompt.RemoveRange(d.Span.First, d.Span.last())
	}
	for _, d := range b.Deadlines {
		q.deadlines.set(&q.tables, d.Due, d.Span)
	}
	q.totals.Sent += b.Seqs.Len()
	q.live.AddSet(b.Seqs)
	q.ready.AddSet(prompt)
	if atOnce {
		q.scheduler.fresh.AddSet(prompt)
	}
	q.countPriorities(b.Priorities, b.Seqs)
}

// rewindCursor lets a subscription pull from the start again. Its topic has put its live messages back in the inbox.
func (q *Queue) rewindCursor() {
	q.log.purge(q.subscription.purge())
	if q.remembered != nil {
		q.log.tables.DeleteRange(historyTriesTable, Key{}, endOfTable)
		q.remembered = nil
	}
	q.history, q.nextSeq, q.sweptBelow = message.Set{}, 1, 0
}
