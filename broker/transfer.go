package broker

import (
	"context"
	"slices"

	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

const (
	// transferBytes bounds the bodies in one commit of a transfer.
	transferBytes = 4 << 20
	// maxTransfers is how many transfers run at once, however many receives meet dead letters.
	maxTransfers = 4
)

// A transfer appends messages of one queue to others. Each append is in one commit with the source's own change.
type transfer struct {
	jobs.Route
	source   *Queue
	budget   budget                 // for each commit
	eligible func(message.Seq) bool // whether a message may still go; called with the source locked
	admit    admission              // nil for a move, which frees as much as it takes
	noWait   bool                   // the caller waits for the last commit, and empties the outboxes
}

// An admission refuses to store so many more bytes in a queue.
type admission func(target *Queue, ctx context.Context, bytes int) error

// Transfer moves held messages in order, so that each is always in exactly one queue. Those that are not moved stay held.
func (a access) Transfer(ctx context.Context, seqs []message.Seq, r jobs.Route) error {
	q := a.q
	t := transfer{Route: r, source: q, budget: budget{bytes: transferBytes}, eligible: q.state.IsHeld}
	rest, damage, err := t.run(ctx, seqs)
	if damage != nil {
		q.undo(func() {
			q.state.ReleaseHolds(rest)
			q.recordDamage(damage)
		})
	}
	return err
}

// Copy copies messages to another queue. Unlike a move, that needs room on the disk and within the quotas.
func (a access) Copy(ctx context.Context, seqs []message.Seq, to jobs.Queue, r jobs.Route) ([]message.Seq, damage, error) {
	t := transfer{Route: r, source: a.q, budget: to.(access).q.copyBudget(), eligible: a.q.keepsLocked, admit: (*Queue).admitCopy}
	return t.run(ctx, seqs)
}

// run transfers the messages in order. If it meets damage it stops, and returns the sequence numbers from there on.
func (t *transfer) run(ctx context.Context, seqs []message.Seq) ([]message.Seq, damage, error) {
	if err := t.source.b.transfers.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer t.source.b.transfers.Release(1)
	for len(seqs) > 0 {
		messages, damage, err := t.source.readMany(ctx, seqs, message.Horizon{}, t.budget)
		if err != nil {
			return nil, nil, err
		}
		batches, routeErr := t.groupByTarget(messages)
		for _, batch := range batches {
			// The next step's admission counts these bytes only once they are stored.
			if err := t.append(ctx, batch, !t.noWait || len(messages) < len(seqs)); err != nil {
				return nil, nil, err
			}
		}
		if routeErr != nil {
			return nil, nil, routeErr
		}
		if seqs = seqs[len(messages):]; damage != nil {
			return seqs, damage, nil
		}
	}
	return nil, nil, nil
}

// A transferBatch is the messages that are bound for one queue, with their sequence numbers in the source.
type transferBatch struct {
	target   *Queue
	seqs     []message.Seq
	messages []message.Message
}

// groupByTarget rewrites the messages. If that fails for one, it returns the error with the batches of those before it.
func (t *transfer) groupByTarget(messages []*message.Message) (batches []*transferBatch, err error) {
	t.source.mu.Lock()
	defer t.source.mu.Unlock()
	for _, original := range messages {
		if original == nil {
			continue
		}
		m := *original
		destination, err := t.Rewrite(&m)
		if err != nil {
			return batches, err
		}
		if destination == nil {
			continue
		}
		target := destination.(access).q
		i := slices.IndexFunc(batches, func(b *transferBatch) bool { return b.target == target })
		if i < 0 {
			i, batches = len(batches), append(batches, &transferBatch{target: target})
		}
		batches[i].seqs, batches[i].messages = append(batches[i].seqs, original.Seq), append(batches[i].messages, m)
	}
	return batches, nil
}

func (t *transfer) append(ctx context.Context, batch *transferBatch, wait bool) error {
	b := t.source.b
	encoded, err := t.source.encode(ctx, batch.messages, batch.target)
	if err != nil {
		return err
	}
	defer encoded.releaseRoom()
	if t.admit != nil {
		if err := t.admit(batch.target, ctx, encoded.size); err != nil {
			return err
		}
	}
	done, err := t.commit(batch, encoded)
	if err != nil || !wait {
		return err
	}
	err = b.journal.Wait(ctx, done)
	if outbox := batch.target.outbox; err == nil && outbox != nil {
		_ = b.router.Forward(ctx, outbox) // so that the caller finds the messages in the target; the router retries by itself
	}
	return err
}

// commit changes both queues in one commit.
func (t *transfer) commit(batch *transferBatch, encoded *encodedBatch) (journal.Commit, error) {
	source, target := t.source, batch.target
	return source.b.changeTogether([]*Queue{source, target}, func(now message.Time, ch *journal.Change) error {
		for _, q := range []*Queue{source, target} {
			if q.deleted {
				return q.gone()
			}
		}
		var seqs []message.Seq
		var messages []message.Message
		for i, seq := range batch.seqs {
			if t.eligible(seq) {
				seqs, messages = append(seqs, seq), append(messages, batch.messages[i])
			}
		}
		if len(seqs) == 0 {
			return nil
		}
		if err := t.Commit(source.state, seqs); err != nil {
			return err
		}
		target.arrive(now, messages, func(log *queue.Queue) []message.Message {
			log.Append(now, messages)
			return messages
		})
		encoded.addTo(target.log, messages, ch)
		return nil
	})
}
