package broker

import (
	"context"

	"github.com/tierq/tierq/broker/envelope"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// A forwardedBatch is one batch of a forwarder on its way.
type forwardedBatch struct {
	forwarder   *Queue
	settings    queue.Settings // the forwarder's
	deadLetters map[message.Seq]bool
	dropped     []message.Seq
	cause       string // why the last message that was dropped could not be delivered
}

func (d *forwardedBatch) run(ctx context.Context, seqs []message.Seq) error {
	q := d.forwarder
	t := transfer{Route: jobs.Route{Rewrite: d.rewrite, Commit: d.commit}, source: q, admit: (*Queue).admitDelivery, noWait: true}
	t.budget = budget{bytes: transferBytes}
	if target, _ := d.destination(d.settings.Subscription.Forward.Queue, 0); target != nil {
		t.budget = target.copyBudget()
	}
	t.eligible = func(seq message.Seq) bool { // a rewind may have begun meanwhile
		return q.state.IsReady(seq) && q.state.Settings().Subscription.Forward.RewoundAt == d.settings.Subscription.Forward.RewoundAt
	}
	_, damage, err := t.run(ctx, seqs)
	if damage != nil || len(d.dropped) > 0 {
		q.undo(func() {
			q.recordDamage(damage)
			q.state.Drop(d.dropped)
		})
	}
	if len(d.dropped) > 0 {
		q.warnOfDelivery("messages of a topic are dropped: they cannot be delivered, and there is no dead-letter queue", d.cause)
	}
	return err
}

// rewrite turns a published message into the copy that a queue gets, and returns that queue. It returns nil to drop the message.
func (d *forwardedBatch) rewrite(m *message.Message) (jobs.Queue, error) {
	forward, topic := &d.settings.Subscription.Forward, d.forwarder.LogID()
	published, raw := *m, envelope.Raw(m.Attributes)
	if m.Attributes = raw; forward.Envelope != (queue.Envelope{}) {
		m.Body, m.Attributes = envelope.Wrap(&published, m.ID(topic), forward, d.settings.FIFO), nil
	}
	target, cause := d.destination(forward.Queue, m.Size())
	if target == nil {
		if m.Size() > MaxMessageBytes { // no queue takes the envelope, so the dead letter goes without it
			m.Body, m.Attributes = published.Body, raw
		}
		if target, _ = d.destination(forward.DeadLetters, 0); target == nil {
			d.dropped, d.cause = append(d.dropped, m.Seq), cause
			return nil, nil
		}
		d.deadLetters[m.Seq] = true
	}
	m.PrepareMove(topic)
	m.MarkAsForwarded()
	settings := target.settings.Load()
	if m.Delay = settings.Delay; !settings.FIFO {
		if m.DedupID = ""; d.settings.FIFO {
			m.DedupID = message.FromFIFOTopic + published.ID(topic).String()
		}
	}
	return access{target}, nil
}

// destination returns where to append a message of some size for the named queue, or else why that queue cannot take it.
func (d *forwardedBatch) destination(name string, size int) (_ *Queue, cause string) {
	q := d.forwarder
	switch settings := q.b.router.Settings(q.ref.Tenant, name); {
	case settings == nil:
	case settings.Subscription.Topic != "":
		return nil, "the queue is a subscription"
	case size > settings.MaxMessageBytes:
		return nil, "the message is larger than the queue takes"
	default:
		if target := q.b.router.Destination(q.ref.Tenant, name); target != nil {
			return target, ""
		}
	}
	return nil, "the queue does not exist"
}

// commit gets the messages that are bound for one queue, so they are all dead letters or none is.
func (d *forwardedBatch) commit(state *queue.Queue, seqs []message.Seq) error {
	if d.deadLetters[seqs[0]] {
		state.DeadLettered(seqs)
	} else {
		state.Forwarded(seqs)
	}
	return nil
}
