package queue

import (
	"slices"

	"github.com/tierq/tierq/message"
)

// An erasure must end a topic's messages in every subscription, even in one that cannot pull them yet because its filter is
// still reading older messages.

// Lists reports whether a later subscription of a topic could get a message. For any other queue it is Keeps.
func (q *Queue) Lists(seq message.Seq) bool {
	if q.topic == nil {
		return q.Keeps(seq)
	}
	return q.ready.Has(seq) || q.history.Has(seq)
}

// Unpulled returns those of seqs that the topic has for this subscription, whose id is given, and that it has yet to pull.
func (q *Queue) Unpulled(id message.QueueID, topic *Queue, seqs []message.Seq) []message.Seq {
	in := topic.topic.Inboxes[id]
	return slices.DeleteFunc(slices.Clone(seqs), func(seq message.Seq) bool { return seq < q.nextSeq || !in.Seqs.Has(seq) })
}

// Withdraw takes messages out of a subscription's inbox. They must be Unpulled: the inbox is what keeps a pulled message
// stored until a checkpoint has the pull.
func (q *Queue) Withdraw(subscription message.QueueID, seqs []message.Seq) {
	q.recordFor(seqs, Record{Kind: withdrawn, From: subscription})
}

func (q *Queue) applyWithdraw(subscription message.QueueID, seqs []message.Seq) {
	for _, seq := range seqs {
		q.topic.Inboxes[subscription].Seqs.Remove(seq)
	}
}
