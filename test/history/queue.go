package history

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/tierq/tierq/test/corpus"
	"github.com/tierq/tierq/test/native"
)

// Queue is a queue whose calls on messages go into a History.
type Queue struct {
	native.Queue
	History *History
	Rules   Rules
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
	return produce(ctx, q.Queue, q.History.Send, batch)
}

// ProduceOnce sends a batch under an idempotency key. If the outcome is unknown, it repeats
// the send until it succeeds or the function again returns false.
func (q Queue) ProduceOnce(ctx context.Context, batch []native.Outgoing, again func() bool) error {
	return produceOnce(ctx, q.Queue, q.History.Send, batch, again)
}

// A recorder is History.Send or Topic.Publish.
type recorder func([]native.Outgoing) func(ids []string, err error)

func produce(ctx context.Context, q native.Queue, record recorder, batch []native.Outgoing) error {
	ended := record(batch)
	ids, err := q.Send(ctx, batch...)
	ended(ids, err)
	return err
}

func produceOnce(ctx context.Context, q native.Queue, record recorder, batch []native.Outgoing, again func() bool) error {
	ctx = native.WithIdempotencyKey(ctx, strconv.FormatUint(batches.Add(1), 10))
	ended := record(batch)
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

// Lease receives up to limit messages.
func (q Queue) Lease(ctx context.Context, limit int) ([]native.Message, error) {
	request := native.Fields{"max": limit}
	if q.Rules.Visibility > 0 {
		request["visibility_seconds"] = q.Rules.Visibility.Seconds()
	}
	ended := q.History.Receive(q.Name, q.Rules)
	reply, err := q.Receive(ctx, request)
	ended(reply.Messages, err)
	if err != nil {
		return nil, err
	}
	return reply.Messages, nil
}

// Settle answers for messages, if there are any.
func (q Queue) Settle(ctx context.Context, a Answer, messages []native.Message) error {
	if len(messages) == 0 {
		return nil
	}
	fields := native.Fields{}
	switch {
	case a.action == extend:
		fields["visibility_seconds"] = a.wait.Seconds()
	case a.action == nack && !a.backOff:
		fields["delay_seconds"] = a.wait.Seconds()
	}
	ended := q.History.Settle(a, messages)
	failed, err := q.Answer(ctx, string(a.action), native.Receipts(messages), fields)
	ended(failed, err)
	return err
}

// Consume receives and acknowledges up to limit messages, and returns them.
func (q Queue) Consume(ctx context.Context, limit int) ([]native.Message, error) {
	messages, err := q.Lease(ctx, limit)
	if err != nil {
		return nil, err
	}
	return messages, q.Settle(ctx, Ack, messages)
}

// Purge empties the queue.
func (q Queue) Purge(ctx context.Context) error {
	ended := q.History.Purge()
	err := q.Act(ctx, "purge")
	ended(err)
	return err
}
