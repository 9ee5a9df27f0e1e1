package sqs

import (
	"cmp"
	"time"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/queue"
)

// receiptEntry is a delivery to delete, or whose visibility is to change.
type receiptEntry struct {
	amazon.EntryID
	ReceiptHandle     string
	VisibilityTimeout *number
}

func (e *receiptEntry) read(f amazon.Form) {
	*e = receiptEntry{amazon.EntryID{ID: f.Text("Id")}, f.Text("ReceiptHandle"), readNumber(f, "VisibilityTimeout")}
}

type receiptRequest struct {
	queueAddress
	receiptEntry
}

func (r *receiptRequest) read(f amazon.Form) { r.receiptEntry.read(f) }

type receiptBatchRequest struct {
	queueAddress
	Entries []receiptEntry
}

func (r *receiptBatchRequest) read(f amazon.Form) {
	r.Entries = readEntries[receiptEntry](f, f.Text("Action")+"RequestEntry")
}

func ackMode(q broker.Describer) queue.AckMode {
	if q.Settings().FIFO {
		return queue.AckInFlight
	}
	return queue.AckAny
}

func receiptError(code queue.Refusal) error {
	const prefix = "The value of ReceiptHandle is invalid. Reason: "
	switch code {
	case queue.InvalidReceipt:
		return invalidReceipt.Errorf("The receipt handle is not one of this queue's.")
	case queue.MessageGone:
		return amazon.InvalidParameter.Errorf(prefix + "Message does not exist or is not available for visibility timeout change.")
	case queue.HeldTooLong:
		return amazon.InvalidParameter.Errorf("Total VisibilityTimeout for the message is beyond the limit of %d seconds.", maxVisibility)
	default:
		return amazon.InvalidParameter.Errorf(prefix + "The receipt handle has expired.")
	}
}

// acknowledge deletes messages. It returns each entry's outcome, or an error if the whole call failed.
func (c *call) acknowledge(q broker.Consumer, entries []receiptEntry) ([]error, error) {
	receipts, outcomes := make([]string, len(entries)), make([]error, len(entries))
	for i := range entries {
		receipts[i] = entries[i].ReceiptHandle
	}
	failures, err := q.Ack(c.Context(), receipts, ackMode(q))
	for _, f := range failures {
		outcomes[f.Index] = receiptError(f.Code)
	}
	return outcomes, err
}

// extend changes visibility timeouts, and returns what acknowledge does. It calls the broker once for each run of equal timeouts.
// A missing timeout counts as zero, because some SDKs leave a zero out of a batch entry.
func (c *call) extend(q broker.Consumer, entries []receiptEntry) ([]error, error) {
	receipts, timeouts, outcomes := make([]string, len(entries)), make([]time.Duration, len(entries)), make([]error, len(entries))
	for i, e := range entries {
		if timeouts[i], outcomes[i] = e.VisibilityTimeout.seconds("VisibilityTimeout", maxVisibility, 0); outcomes[i] == nil {
			receipts[i] = e.ReceiptHandle
		}
	}
	mode := ackMode(q)
	for start, end := 0, 0; start < len(entries); start = end {
		for end < len(entries) && timeouts[end] == timeouts[start] {
			end++
		}
		failures, err := q.Extend(c.Context(), receipts[start:end], timeouts[start], mode)
		if err != nil {
			return nil, err
		}
		for _, f := range failures {
			outcomes[start+f.Index] = cmp.Or(outcomes[start+f.Index], receiptError(f.Code))
		}
	}
	for i, outcome := range outcomes {
		if outcome == nil && mode == queue.AckInFlight {
			c.attempts.noteChange(receipts[i])
		}
	}
	return outcomes, nil
}

// settler is acknowledge or extend.
type settler func(broker.Consumer, []receiptEntry) ([]error, error)

func (settle settler) one(q broker.Consumer, entry receiptEntry) error {
	if entry.ReceiptHandle == "" {
		return amazon.Missing("ReceiptHandle")
	}
	outcomes, err := settle(q, []receiptEntry{entry})
	if err != nil {
		return err
	}
	return outcomes[0]
}

func (settle settler) batch(c *call, q broker.Consumer, entries []receiptEntry) (successful []amazon.EntryID, failed []amazon.FailedEntry, err error) {
	if err := amazon.CheckEntries(entries); err != nil {
		return nil, nil, err
	}
	outcomes, err := settle(q, entries)
	successful = make([]amazon.EntryID, 0, len(entries))
	for i, outcome := range outcomes {
		if outcome == nil {
			successful = append(successful, entries[i].EntryID)
		} else {
			failed = append(failed, c.FailEntry(entries[i].EntryID, outcome))
		}
	}
	return successful, failed, err
}

func deleteMessage[Q broker.Consumer](c *call, q Q, r *receiptRequest) (*none, error) {
	return nil, settler(c.acknowledge).one(q, r.receiptEntry)
}

func changeVisibility[Q broker.Consumer](c *call, q Q, r *receiptRequest) (*none, error) {
	if r.VisibilityTimeout == nil {
		return nil, amazon.Missing("VisibilityTimeout")
	}
	return nil, settler(c.extend).one(q, r.receiptEntry)
}

type deleteBatchResult struct {
	Successful []amazon.EntryID     `json:",omitempty" xml:"DeleteMessageBatchResultEntry"`
	Failed     []amazon.FailedEntry `json:",omitempty" xml:"BatchResultErrorEntry"`
}

func deleteMessageBatch[Q broker.Consumer](c *call, q Q, r *receiptBatchRequest) (*deleteBatchResult, error) {
	successful, failed, err := settler(c.acknowledge).batch(c, q, r.Entries)
	return &deleteBatchResult{successful, failed}, err
}

type changeBatchResult struct {
	Successful []amazon.EntryID     `json:",omitempty" xml:"ChangeMessageVisibilityBatchResultEntry"`
	Failed     []amazon.FailedEntry `json:",omitempty" xml:"BatchResultErrorEntry"`
}

func changeVisibilityBatch[Q broker.Consumer](c *call, q Q, r *receiptBatchRequest) (*changeBatchResult, error) {
	successful, failed, err := settler(c.extend).batch(c, q, r.Entries)
	return &changeBatchResult{successful, failed}, err
}
