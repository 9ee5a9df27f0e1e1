package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tierq/tierq/internal/frame"
	"github.com/tierq/tierq/internal/wire"
)

// longestWait is the longest that a queue's wait setting can be.
const longestWait = time.Minute

// Send stores all of up to MaxBatch messages or none, and returns their ids once they are on disk.
// Its retries store nothing twice. It keeps no reference to the messages.
func (q *Queue) Send(ctx context.Context, messages ...Outgoing) ([]string, error) {
	return q.SendOnce(ctx, "", messages...)
}

// SendOnce is Send with the caller's idempotency key, so that even another process can repeat it
// within the queue's deduplication window and store nothing twice.
func (q *Queue) SendOnce(ctx context.Context, key string, messages ...Outgoing) ([]string, error) {
	return q.send(ctx, key, messages)
}

// Sent has the IDs of a send's messages. Its Duplicates are the indexes of those that were not stored, since they had been before.
type Sent = wire.SendReply

// Submit is [Queue.SendOnce] or [Topic.PublishOnce] that also says which messages were duplicates. The key may be empty.
// It lists none if it had to repeat a try whose outcome was unknown, since that try may have stored them.
func (q *store) Submit(ctx context.Context, key string, messages ...Outgoing) (Sent, error) {
	const overhead = 16
	size := overhead
	for i := range messages {
		size += overhead + len(messages[i].Body)
	}
	body := wire.BeginSend(slices.Grow(takeBuffer(), size), len(messages))
	for i := range messages {
		body = messages[i].pack(body)
	}
	return q.sendPacked(ctx, key, body, len(messages))
}

func (q *store) send(ctx context.Context, key string, messages []Outgoing) ([]string, error) {
	sent, err := q.Submit(ctx, key, messages...)
	return sent.IDs, err
}

func (q *store) sendPacked(ctx context.Context, key string, body []byte, count int) (Sent, error) {
	if len(body) > wire.MaxBytes {
		return Sent{}, errTooLarge()
	}
	if !fitsHeader(key) {
		return Sent{}, errors.New("the idempotency key must have no control characters")
	}
	if strings.TrimSpace(key) == "" { // HTTP would drop a blank key, and retries need one
		key = rand.Text()
	}
	var reply wire.SendReply
	k := &call{path: q.path + "/messages", body: body, idempotencyKey: key, repeatable: true, streamable: true}
	if err := q.client.post(ctx, k, &reply); err != nil {
		return Sent{}, err
	}
	if len(reply.IDs) != count {
		return Sent{}, fmt.Errorf("the reply from %s has %d ids for %d messages", q.client.base, len(reply.IDs), count)
	}
	if k.mayHaveRepeated {
		reply.Duplicates = nil
	}
	return reply, nil
}

// ReceiveOptions control one receive. All may be left out.
type ReceiveOptions struct {
	Max        int            // up to MaxBatch; one if zero
	Wait       *time.Duration // for the first message; nil: the queue's
	Visibility *time.Duration // how long the leases last; nil: the queue's
	Ack        []string       // receipts to acknowledge first, which saves a call
}

// Receive leases messages. The failures are those of options.Ack. If a reply is lost,
// its messages return when their leases end.
func (q *Queue) Receive(ctx context.Context, options ReceiveOptions) ([]Message, []Failure, error) {
	messages, failed, _, err := q.receive(ctx, options)
	return messages, failed, err
}

func (q *Queue) receive(ctx context.Context, options ReceiveOptions) (messages []Message, failed []Failure, fifo bool, err error) {
	request := wire.ReceiveRequest{
		Max: new(cmp.Or(options.Max, 1)), Wait: optionalSeconds(options.Wait), Visibility: optionalSeconds(options.Visibility), Ack: options.Ack,
	}
	var reply wire.ReceiveReply
	k := &call{
		path: q.path + "/receive", timeout: max(*cmp.Or(options.Wait, new(longestWait)), 0),
		streamable: !q.largeReplies.Load(), undo: q.releaseUnseen,
	}
	if err := q.post(ctx, k, &request, &reply); err != nil {
		return nil, nil, false, err
	}
	messages, size := make([]Message, len(reply.Messages)), 0
	for i := range messages {
		messages[i] = messageOf(&reply.Messages[i])
		size += len(messages[i].Body)
	}
	if len(messages) > 0 {
		q.largeReplies.Store(size > frame.MaxCall)
	}
	return messages, reply.Failed, reply.FIFO, nil
}

// releaseUnseen releases the messages of a reply that arrived after its receive was cancelled.
// If that fails, the messages return when their leases end.
func (q *Queue) releaseUnseen(body []byte) {
	var reply wire.ReceiveReply
	if (wire.MessagePack{}).DecodeReply(body, &reply) != nil {
		return
	}
	receipts := make([]string, len(reply.Messages))
	for i := range receipts {
		receipts[i] = reply.Messages[i].Receipt
	}
	_, _ = q.Release(context.Background(), receipts...)
}

// Ack acknowledges messages, so that they are not delivered again. It returns the receipts that were refused; the others took effect.
func (q *Queue) Ack(ctx context.Context, receipts ...string) ([]Failure, error) {
	return q.settle(ctx, "/ack", receipts, func(some []string) wire.Packable { return &wire.AckRequest{Receipts: some} })
}

// NackOptions say when a message returns, and why.
type NackOptions struct {
	Delay *time.Duration // nil: the queue's back-off
	Error string         // shown by a look-up, and in a dead letter's origin
}

// Nack returns messages to the queue after a failure, and returns the receipts that were refused.
func (q *Queue) Nack(ctx context.Context, options NackOptions, receipts ...string) ([]Failure, error) {
	const longestError = 4 << 10 // more than the server keeps
	reason := options.Error[:min(len(options.Error), longestError)]
	return q.settle(ctx, "/nack", receipts, func(some []string) wire.Packable {
		return &wire.NackRequest{Receipts: some, Delay: optionalSeconds(options.Delay), Error: reason}
	})
}

// Release gives back messages that were not handled, without using up one of their receives, and
// returns the receipts that were refused. Repeating it is harmless.
func (q *Queue) Release(ctx context.Context, receipts ...string) ([]Failure, error) {
	return q.settle(ctx, "/release", receipts, func(some []string) wire.Packable { return &wire.AckRequest{Receipts: some} })
}

// Extend makes leases end visibility from now, and returns the receipts that were refused.
func (q *Queue) Extend(ctx context.Context, visibility time.Duration, receipts ...string) ([]Failure, error) {
	return q.settle(ctx, "/extend", receipts, func(some []string) wire.Packable {
		return &wire.ExtendRequest{Receipts: some, Visibility: optionalSeconds(&visibility)}
	})
}

// settle makes a call for each MaxBatch receipts.
func (q *Queue) settle(ctx context.Context, path string, receipts []string, request func([]string) wire.Packable) (failed []Failure, err error) {
	for some := range slices.Chunk(receipts, MaxBatch) {
		var reply wire.ReceiptsReply
		if err := q.post(ctx, &call{path: q.path + path, streamable: true}, request(some), &reply); err != nil {
			return failed, err
		}
		failed = append(failed, reply.Failed...)
	}
	return failed, nil
}

func (q *Queue) post(ctx context.Context, k *call, request, reply wire.Packable) (err error) {
	if k.body, err = (wire.MessagePack{}).Append(takeBuffer(), request); err != nil {
		return err
	}
	k.repeatable = true
	return q.client.post(ctx, k, reply)
}
