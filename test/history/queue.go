package history

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/tierq/tierq/internal/corpus"
	"github.com/tierq/tierq/test/native"
)

// Queue is a queue whose sends, receives, acks and purges go into a History.
type Queue struct {
	native.Queue
	History *History
}

// batches numbers every batch that this process makes, so that no two bodies are alike.
var batches atomic.Uint64

// NewBatch makes messages of one group, each with a body of about size bytes.
func NewBatch(group string, count, size int) []native.Outgoing {
	number := batches.Add(1)
	bodies, batch := corpus.New(number), make([]native.Outgoing, count)
	for i := range batch {
		batch[i].Content = native.Content{
			Body:       fmt.Sprintf("%d.%d %s", number, i, bodies.JSON(size)),
			Attributes: map[string]string{"place": strconv.Itoa(i)},
			Group:      group,
		}
	}
	return batch
}

// Produce sends a batch once.
func (q Queue) Produce(ctx context.Context, batch []native.Outgoing) error {
	ended := q.History.Send(batch)
	ids, err := q.Send(ctx, batch...)
	ended(ids, err)
	return err
}

// ProduceOnce sends a batch under an idempotency key. If the outcome is unknown, it repeats
// the send until it succeeds or again says no.
func (q Queue) ProduceOnce(ctx context.Context, batch []native.Outgoing, again func() bool) error {
	ctx = native.WithIdempotencyKey(ctx, strconv.FormatUint(batches.Add(1), 10))
	ended := q.History.Send(batch)
	ids, err := q.Send(ctx, batch...)
	for Unknown(err) && again() {
		var repeated error
		if ids, repeated = q.Send(ctx, batch...); repeated == nil {
			err = nil // a refusal would say nothing of the first try
		}
	}
	ended(ids, err)
	return err
}

// Lease receives messages.
func (q Queue) Lease(ctx context.Context, request native.Fields) ([]native.Message, error) {
	ended := q.History.Receive()
	reply, err := q.Receive(ctx, request)
	if err != nil {
		return nil, err
	}
	ended(reply.Messages)
	return reply.Messages, nil
}

// Ack acknowledges messages, if there are any.
func (q Queue) Ack(ctx context.Context, messages []native.Message) error {
	if len(messages) == 0 {
		return nil
	}
	ended := q.History.Ack(messages)
	failed, err := q.Answer(ctx, "ack", native.Receipts(messages), nil)
	ended(failed, err)
	return err
}

// Consume receives and acknowledges up to limit messages, and returns them.
func (q Queue) Consume(ctx context.Context, limit int) ([]native.Message, error) {
	messages, err := q.Lease(ctx, native.Fields{"max": limit})
	if err != nil {
		return nil, err
	}
	return messages, q.Ack(ctx, messages)
}

// Purge empties the queue.
func (q Queue) Purge(ctx context.Context) error {
	ended := q.History.Purge()
	err := q.Act(ctx, "purge")
	ended(err)
	return err
}
