package queue

import (
	"cmp"

	"github.com/tierq/tierq/message"
)

// log is what was sent to a queue, whoever reads it. It holds no bodies and no delivery state.
// A method that must know which messages are still kept is given the live ones, and adds its own history.
type log struct {
	settings *Settings
	tables   *tableSet

	nextSeq         message.Seq
	lastSentAt      message.Time
	lastGrouped     message.Seq // the newest message with a group
	lastPrioritized message.Seq // no later message has a priority
	deadlines       timers      // when TTLs end

	history      message.Set  // acknowledged, and still kept
	historySince message.Time // no message in the history was sent before this
	remembered   *message.Set // in the history, with a row of tries; nil if there is none
	prunable     message.Set  // no longer kept, so that their pages may be ready to delete

	openPage page
	pages    []*page // a cache, with the most recently read first

	indexedBelow  message.Seq // the group index covers the messages below this one
	indexedChunks message.Set // the chunks that have rows in the group index, counted from 1

	dedup       []generation
	outboxMarks map[message.QueueID]message.Seq // the last message appended from each outbox, by its sequence number there
	aliases     aliasIndex
	aliasedFrom message.Seq // zero while the state is in format 1, which kept no aliases

	lastTimed, lastDelayed message.Seq // in a topic, the newest message with a delay or a TTL, and the newest with a delay

	topicID   message.QueueID // in a subscription
	withTopic func(read func(topic *Queue))
}

// logReader is all that a subscription may ask of its log.
type logReader interface {
	NextSeq() message.Seq
	sendOf(message.Seq) pageSend
	groupRunOf(message.Seq) pageGroup
	prioritiesFrom(message.Seq) ([]prioritySpan, message.Seq)
	hasGroupsFrom(message.Seq) bool
	upgraded() bool
}

func newLog(settings *Settings, tables *tableSet) log {
	return log{settings: settings, tables: tables, nextSeq: 1, deadlines: timers{Table: tables.create()}}
}

// NextSeq is the sequence number that the next message will get.
func (l *log) NextSeq() message.Seq { return l.nextSeq }

// Issued reports whether a message has been given the sequence number, whether or not it is still kept.
func (l *log) Issued(seq message.Seq) bool { return seq > 0 && seq < l.nextSeq }

// LastSentAt is the send time of the newest message. No later message gets an earlier one.
func (l *log) LastSentAt() message.Time { return l.lastSentAt }

func (l *log) hasGroupsFrom(seq message.Seq) bool { return l.lastGrouped >= seq }

// upgraded reports whether records follow the rules of format 2.
func (l *log) upgraded() bool { return l.aliasedFrom != 0 }

// appendBatch gives a batch the next sequence numbers, and returns the first of them.
func (l *log) appendBatch(now message.Time, b *batch, priorities []prioritySpan) message.Seq {
	first := l.nextSeq
	l.lastSentAt = max(now, l.lastSentAt)
	last := first - 1
	for _, run := range b.Groups {
		last += run.Count
		l.openPage.addGroup(last, run.Group)
		if run.Group != 0 {
			l.lastGrouped = last
		}
	}
	for _, run := range b.Timings {
		messages, deadline := span{First: l.nextSeq, Count: run.Count}, message.Time(0)
		if run.TTL > 0 {
			deadline = l.lastSentAt.Add(run.TTL)
		}
		if l.settings.Topic {
			l.noteTiming(now, messages, run)
		} else if deadline != 0 {
			l.deadlines.set(l.tables, deadline, messages)
		}
		l.openPage.addSend(messages, l.lastSentAt, deadline)
		l.nextSeq += run.Count
	}
	if len(priorities) > 0 {
		l.openPage.priorities, l.lastPrioritized = append(l.openPage.priorities, priorities...), l.nextSeq-1
	}
	l.storeDedup(now, b.Dedup)
	if l.openPage.full() {
		l.closePage()
	}
	return first
}

func (l *log) markOutbox(from message.QueueID, last message.Seq) {
	if l.outboxMarks == nil {
		l.outboxMarks = map[message.QueueID]message.Seq{}
	}
	l.outboxMarks[from] = last
}

// expectAcks must precede keepInHistory, with a time before which none of those messages was sent.
func (l *log) expectAcks(since message.Time) {
	if l.settings.History > 0 && (l.history.Empty() || since < l.historySince) {
		l.historySince = since
	}
}

// keepInHistory moves an acknowledged message into the history, or stops keeping it if the queue has none.
func (l *log) keepInHistory(seq message.Seq) {
	if l.settings.History > 0 {
		l.history.Add(seq)
	} else {
		l.prunable.Add(seq)
	}
}

// stopKeeping is told of a message that is no longer live, and takes it out of the history too.
func (l *log) stopKeeping(seq message.Seq) {
	l.history.Remove(seq)
	l.forgetTries(seq)
	l.prunable.Add(seq)
}

// purge stops keeping all the messages that were live, and forgets deduplication ids.
func (l *log) purge(wasLive *message.Set) {
	l.prunable.AddSet(wasLive)
	l.tables.Drop(l.deadlines.Table)
	l.deadlines = timers{Table: l.tables.create()}
	l.dropDedup()
}

// nextKept is the lowest kept sequence number at or above from, or NextSeq if there is none.
func (l *log) nextKept(live *message.Set, from message.Seq) message.Seq {
	return min(cmp.Or(live.Next(from), l.nextSeq), cmp.Or(l.history.Next(from), l.nextSeq))
}

// expiryDue is the earliest time at which the history or the deduplication ids could lose anything, or zero for never.
func (l *log) expiryDue() (due message.Time) {
	if !l.history.Empty() {
		due = l.historySince.Add(l.settings.History)
	}
	for _, g := range l.dedup {
		due = message.Earliest(due, g.Until)
	}
	return due
}

// applyExpiry drops a bounded share of the history that is over, and the deduplication ids that have lapsed.
func (l *log) applyExpiry(now message.Time) {
	sweep(l, &l.history, new(message.Seq), &l.historySince, now, l.settings.History, l.stopKeeping)
	l.dropLapsedDedup(now)
}
