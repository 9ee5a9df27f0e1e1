package broker

import (
	"time"

	"github.com/tierq/tierq/broker/alias"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// remainingTTL turns the deadline that a message brings from another queue into a TTL. That is zero for a dead letter,
// which stays for the operator to see, and at least a millisecond for any other message with a deadline.
func remainingTTL(m *message.Message, sentAt message.Time) time.Duration {
	if expiresAt := m.GetLineage().ExpiresAt; expiresAt != 0 && m.Origin == nil {
		return max(expiresAt.Sub(sentAt), time.Millisecond)
	}
	return 0
}

// arrive is the only way into a queue for messages from another. The queue and its log must be locked.
// add appends the messages to the log, and returns those that were new.
// arrive records their aliases, and at once ends those that have expired on the way or are being erased.
func (q *Queue) arrive(now message.Time, messages []message.Message, add func(log *queue.Queue) []message.Message) []message.Message {
	log := q.log.state
	if q.outbox == nil {
		for i := range messages {
			messages[i].TTL = remainingTTL(&messages[i], max(now, log.LastSentAt()))
		}
	}
	added := add(log)
	log.AddAliases(alias.Of(added))
	var unwanted []message.Seq
	for i := range added {
		m := &added[i]
		expired := m.TTL != 0 && m.GetLineage().ExpiresAt <= m.SentAt && !q.b.clock.instant().KeepExpired
		if m.TTL = 0; expired || q.outbox == nil && q.b.jobs.Store.Fenced(q.ref, q.LogID(), m) {
			unwanted = append(unwanted, m.Seq)
		}
	}
	if log.Remove(unwanted); q.sub != nil && len(added) > 0 {
		log.Address(q.ref.ID, added[0].Seq)
		q.log.announce(now, q)
	}
	return added
}

// adopt adds stored messages that the queue's state does not know, as a repair does. Some may have come from other queues.
func (q *Queue) adopt(messages []message.Message) int {
	var fresh []message.Message
	for _, m := range messages {
		if m.Seq >= q.state.NextSeq() {
			if m.TTL == 0 && q.outbox == nil {
				m.TTL = remainingTTL(&m, m.SentAt)
			}
			fresh = append(fresh, m)
		}
	}
	n := q.state.Adopt(fresh)
	if q.state.AddAliases(alias.Of(fresh)); q.topic != nil {
		q.routeAdopted(fresh)
	}
	return n
}

// routeAdopted gives a topic's adopted messages to its subscriptions, as their publish did. Nothing stored says which
// subscription a redriven or replayed message was for, so it too goes to all whose filters it passes.
func (q *Queue) routeAdopted(messages []message.Message) {
	for len(messages) > 0 {
		n := 1
		for n < len(messages) && messages[n].Seq == messages[n-1].Seq+1 {
			n++
		}
		q.state.Route(messages[0].Seq, messages[n-1].Seq, q.route(messages[:n]).matches)
		messages = messages[n:]
	}
}
