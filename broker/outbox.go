package broker

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// OutboxMark separates the target's name from its id in the name of an outbox. No user's name can contain it.
const OutboxMark = "~"

// An Outbox is a hidden queue that stores messages until the Router has forwarded them to their target.
// Nothing in it expires or is erased: the target decides that when the messages arrive.
type Outbox struct {
	ID     message.QueueID
	Target message.QueueRef
	q      *Queue
}

// outboxOf returns nil for an ordinary queue.
func outboxOf(q *Queue) *Outbox {
	name, idText, marked := strings.Cut(q.ref.Name, OutboxMark)
	id, err := strconv.ParseUint(idText, 16, 64)
	if !marked || err != nil {
		return nil
	}
	return &Outbox{q.ref.ID, message.QueueRef{ID: message.QueueID(id), Tenant: q.ref.Tenant, Name: name}, q}
}

// OutboxFor returns the queue of the outbox bound for target, and creates it if need be. The caller may have a queue locked.
func (b *Broker) OutboxFor(target message.QueueRef, settings *queue.Settings) *Queue {
	name := target.Name + OutboxMark + target.ID.String()
	b.catalog.outboxing.Lock()
	defer b.catalog.outboxing.Unlock()
	q := b.catalog.find(target.Tenant, name)
	if q == nil {
		q = b.add(message.QueueRef{ID: message.NewQueueID(), Tenant: target.Tenant, Name: name}, queue.DefaultSettings(), nil)
	}
	q.settings.Store(settings) // appends are held to the target's limits, while the outbox's own state keeps the defaults
	return q
}

// Outboxes lists the broker's outboxes.
func (b *Broker) Outboxes() (outboxes []*Outbox) {
	for _, q := range b.catalog.all() {
		if q.outbox != nil {
			outboxes = append(outboxes, q.outbox)
		}
	}
	return outboxes
}

// Len counts the messages in the outbox.
func (o *Outbox) Len() (n int64) {
	access{o.q}.Peek(func(state *queue.Queue) { n = state.CountLive(0, state.NextSeq()) })
	return n
}

// Delete removes the outbox with its messages.
func (o *Outbox) Delete(ctx context.Context) error { return o.q.Delete(ctx) }

// Pop passes a batch of the oldest messages to deliver, and removes them if that succeeds.
func (o *Outbox) Pop(ctx context.Context, deliver func([]message.Message) error) (more bool, err error) {
	page, err := o.q.Browse(ctx, BrowseRequest{Order: scan.OldestFirst, Limit: MaxBatch, MaxBytes: transferBytes})
	if err != nil || len(page.Messages) == 0 {
		return false, err
	}
	messages := make([]message.Message, len(page.Messages))
	for i, found := range page.Messages {
		if found.Unread { // if it were skipped, the target would take it for a repeat once it is repaired
			return false, fmt.Errorf("message %s of the outbox is damaged", found.ID)
		}
		messages[i] = *found.Message
	}
	seqs := seqsOf(messages)
	if err := deliver(messages); err != nil {
		return false, err
	}
	return page.Cursor != "", o.q.do(ctx, func(message.Time, *journal.Change) error {
		o.q.state.Remove(seqs)
		return nil
	})
}

// Take appends messages from an outbox, which still have their sequence numbers there. It skips those that it has taken before.
func (q *Queue) Take(ctx context.Context, from message.QueueID, messages []message.Message) error {
	seqs, messages := seqsOf(messages), slices.Clone(messages) // the caller may have to send them again
	batch, err := q.encode(ctx, messages, q)
	if err != nil {
		return err
	}
	defer batch.releaseRoom()
	return q.do(ctx, func(now message.Time, ch *journal.Change) error {
		q.changeLog(ch, func() {
			taken := q.arrive(now, messages, func(log *queue.Queue) []message.Message { return log.AppendFromOutbox(now, from, seqs, messages) })
			batch.addTo(q.log, taken, ch)
		})
		return nil
	})
}

func seqsOf(messages []message.Message) []message.Seq {
	seqs := make([]message.Seq, len(messages))
	for i := range messages {
		seqs[i] = messages[i].Seq
	}
	return seqs
}
