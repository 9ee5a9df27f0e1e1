package queue

import (
	"slices"
	"time"

	"github.com/tierq/tierq/message"
)

// The methods in this file repair a queue after a loss. No record describes what they do,
// so the caller stores a snapshot afterwards and starts a new journal.

// After a rewind, sequence numbers restart from a value derived from the time, which grows faster than any queue's do. So two
// restores of one backup never issue the same one, and for over a century they stay below 2^53, which JSON readers keep exactly.
const (
	seqsPerMillisecond = 1 << 11
	minJump            = 1 << 32 // in case the clock is behind
)

var seqEpoch = message.TimeOf(time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC))

// Rewind makes a checkpoint the present, when the journal after it is lost along with the bodies from lostFrom on.
// It returns the live messages among those.
func (q *Queue) Rewind(now message.Time, lostFrom message.Seq) *message.Set {
	lost := q.live.Clone()
	lost.Clip(lostFrom, q.nextSeq)
	gone := q.Kept()
	gone.Clip(lostFrom, q.nextSeq)
	q.forget(gone)
	if !lost.Empty() {
		q.dropDedup() // or a producer that sends a lost message again would be told it is a duplicate
	}
	for seq := range q.leases.seqs().From(0) {
		q.requeue(q.leases.bySeq[seq], now, new(time.Duration), "")
	}
	q.reservation = Reservation{}
	q.serialOffset += 1 + Serial(now)%(MaxSerial/4) // or a receipt issued after the checkpoint could name a new lease
	if q.closePage(); q.topicID == 0 {
		q.nextSeq = max(q.nextSeq+minJump, message.Seq(max(0, now-seqEpoch))*seqsPerMillisecond)
	}
	return lost
}

// forget removes messages whose bodies are gone. A topic takes them out of its inboxes too.
func (q *Queue) forget(lost *message.Set) {
	for seq := range lost.From(0) {
		q.applyRemove(seq)
	}
	if q.topic != nil {
		q.live.RemoveSet(lost)
		for _, in := range q.topic.Inboxes {
			in.Seqs.RemoveSet(lost)
		}
	}
}

// ForcePause pauses a queue that has been rewound. Unlike Configure, it leaves ModifiedAt as it is.
func (q *Queue) ForcePause() { q.settings.Paused = true }

// Adopt makes stored messages live again with the sequence numbers and send times that they have, which must rise.
// It skips sequence numbers that are already issued, and returns how many messages it adopted.
func (q *Queue) Adopt(messages []message.Message) (adopted int) {
	for len(messages) > 0 {
		first, n := messages[0], 1
		if first.Seq >= q.nextSeq {
			for n < len(messages) && messages[n].Seq == first.Seq+message.Seq(n) && messages[n].SentAt == first.SentAt {
				n++
			}
			if first.Seq-q.nextSeq >= pageMessages {
				q.closePage() // no page spans the jump of a rewind
			}
			q.nextSeq = first.Seq
			q.Append(first.SentAt, slices.Clone(messages[:n]))
			adopted += n
		}
		messages = messages[n:]
	}
	return adopted
}

// Route gives the messages first through last, which a topic has adopted, to its subscriptions as Publish would.
func (q *Queue) Route(first, last message.Seq, matches []Match) { q.applyRoute(first, last, matches) }

// RemoveLost removes messages whose bodies are lost, and forgets deduplication ids so that producers can send them again.
func (q *Queue) RemoveLost(lost *message.Set) {
	q.forget(lost)
	q.dropDedup()
}
