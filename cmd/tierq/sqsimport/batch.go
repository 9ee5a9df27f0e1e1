package sqsimport

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/tierq/tierq/client"
)

const (
	// maxHeld bounds the messages that a queue leaves in the source before it gives up.
	maxHeld = 1000
	// deletePatience is how long deletions may fail. It is well within the default deduplication window.
	deletePatience = 2 * time.Minute
)

func (m *mover) receive(ctx, calls context.Context) (batch []types.Message, err error) {
	request := &sqs.ReceiveMessageInput{
		QueueUrl: &m.queue.url, MaxNumberOfMessages: batchSize, VisibilityTimeout: int32(m.Visibility.Seconds()),
		WaitTimeSeconds:       1, // a short poll asks only some of SQS's servers, and a longer one would delay a stop
		MessageAttributeNames: []string{"All"},
		AttributeNames:        []types.QueueAttributeName{types.QueueAttributeNameAll}, // deprecated, but older servers know only this one
	}
	if m.queue.attributes.isOn(fifoQueue) { // a retry then gets the messages of a lost reply
		request.ReceiveRequestAttemptId = new(rand.Text())
	}
	err = m.patiently(ctx, func() error {
		reply, err := m.source.ReceiveMessage(calls, request)
		if err == nil {
			batch = reply.Messages
		}
		return sourceError(err)
	})
	m.leases.hold(batch)
	return batch, err
}

// store sends a batch, and returns the messages that tierq has confirmed. If tierq refuses the batch, it sends them one by one.
func (m *mover) store(ctx, calls context.Context, batch []types.Message) (stored []types.Message, err error) {
	if err := m.send(ctx, calls, batch); err == nil {
		return batch, nil
	} else if !isRefusal(err) {
		return nil, err
	}
	blocked := map[string]bool{}
	for i := range batch {
		group := groupOf(&batch[i])
		if blocked[group] {
			continue
		}
		switch err := m.send(ctx, calls, batch[i:i+1]); {
		case err == nil:
			stored = append(stored, batch[i])
		case isRefusal(err):
			blocked[group] = m.queue.attributes.isOn(fifoQueue) // the rest of its group must not overtake it
			m.refuse(Refusal{ID: aws.ToString(batch[i].MessageId), Group: group, Reason: err.Error()})
		default:
			return stored, err
		}
	}
	if m.leases.count() > maxHeld+2*m.Concurrency*batchSize {
		return stored, errors.New("tierq has refused too many of its messages")
	}
	return stored, nil
}

func (m *mover) refuse(r Refusal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, isKnown := m.refused[r.ID]; !isKnown && m.Follow {
		m.Warn(m.queue.Name, fmt.Sprintf("tierq refused the message %s: %s", r.ID, r.Reason))
	}
	m.refused[r.ID] = r
}

func (m *mover) send(ctx, calls context.Context, batch []types.Message) error {
	imported, err := m.imported()
	if err != nil {
		return err
	}
	messages := make([]client.Outgoing, 0, len(batch))
	for i := range batch {
		out, err := Outgoing(&batch[i])
		if err != nil {
			return unusable(err)
		}
		out.Delay, out.DeliverAt = new(time.Duration(0)), time.Time{} // it has waited at the source
		// Its own deduplication id, or its body, may equal those of a message that was sent long before it.
		if out.DedupID = aws.ToString(batch[i].MessageId); out.DedupID == "" {
			return errors.New("the source gave a message without a MessageId")
		}
		if m.queue.attributes.isOn(fifoQueue) {
			out.Priority = 0
		}
		if !imported[out.DedupID] {
			messages = append(messages, out)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	return m.patiently(ctx, func() error {
		_, err := m.into.Send(calls, messages...)
		return err
	})
}

// recentImports returns the deduplication ids of the newest messages that the target had before this run. A killed run's last
// batches are among them, so they are not stored again even if the deduplication window has passed.
func (m *mover) recentImports(ctx, calls context.Context) (ids map[string]bool, err error) {
	// Some batches are slower than others, so this looks further back than the one batch that each worker holds.
	const pageSize, perWorker = 500, 10 * batchSize
	ids = map[string]bool{}
	for seen, page := 0, (client.BrowseOptions{Limit: pageSize}); m.queue.Existed && seen < max(pageSize, perWorker*m.Concurrency); {
		var found []client.Found
		var next string
		if err := m.patiently(ctx, func() (err error) { found, next, err = m.into.Browse(calls, page); return err }); err != nil {
			return nil, fmt.Errorf("look for the messages of an earlier run: %w", err)
		}
		for i := range found {
			ids[found[i].DedupID] = found[i].State != "damaged"
		}
		if seen, page.Cursor = seen+len(found), next; next == "" {
			break
		}
	}
	return ids, nil
}

// delete removes confirmed messages from the source. One that it fails to remove comes back, and is deduplicated.
func (m *mover) delete(ctx, calls context.Context, stored []types.Message) error {
	if len(stored) == 0 {
		return nil
	}
	defer m.leases.forget(stored)
	request := &sqs.DeleteMessageBatchInput{QueueUrl: &m.queue.url}
	for i := range stored {
		request.Entries = append(request.Entries, types.DeleteMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), ReceiptHandle: stored[i].ReceiptHandle})
	}
	var reply *sqs.DeleteMessageBatchOutput
	if err := m.patiently(ctx, func() (err error) {
		reply, err = m.source.DeleteMessageBatch(calls, request)
		return sourceError(err)
	}); err != nil {
		return err
	}
	deleted := len(stored) - len(reply.Failed)
	m.moved.Add(int64(deleted))
	m.Moved(deleted)
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range stored { // a setting may have been changed since it was refused
		delete(m.refused, aws.ToString(stored[i].MessageId))
	}
	switch {
	case deleted > 0:
		m.undeletedSince = time.Time{}
	case m.undeletedSince.IsZero():
		m.undeletedSince = time.Now()
	case time.Since(m.undeletedSince) > deletePatience:
		return fmt.Errorf("the source does not delete messages that tierq has stored: %.500s", aws.ToString(reply.Failed[0].Message))
	}
	return nil
}
