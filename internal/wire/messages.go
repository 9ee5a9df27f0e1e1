package wire

import (
	"errors"
	"unsafe"
)

// Body is a message's content, in exactly one of two forms. JSON carries UTF-8 as Text
// and anything else as Bytes; a binary encoding needs only Bytes.
type Body struct {
	Text  *string `json:"body,omitzero"`
	Bytes []byte  `json:"body_base64,omitzero"`
}

// Data returns the content without copying it, so the result must never be written to.
func (b Body) Data() ([]byte, error) {
	switch {
	case b.Text != nil && b.Bytes != nil:
		return nil, errors.New("has both body and body_base64: give one")
	case b.Text != nil:
		return unsafe.Slice(unsafe.StringData(*b.Text), len(*b.Text)), nil //nolint:gosec // a read-only view
	case b.Bytes != nil:
		return b.Bytes, nil
	}
	return nil, errors.New("needs a body or a body_base64")
}

// Outgoing is a message to send.
type Outgoing struct {
	Body
	Attributes  Attributes `json:"attributes,omitzero"`
	Group       string     `json:"group,omitzero"`
	DedupID     string     `json:"dedup_id,omitzero"`
	Delay       *Seconds   `json:"delay_seconds,omitzero"` // nil: the queue's
	TTL         Seconds    `json:"ttl_seconds,omitzero"`   // zero: none
	DeliverAt   string     `json:"deliver_at,omitzero"`    // in place of Delay; ParseTime reads it
	Priority    int        `json:"priority,omitzero"`
	Traceparent string     `json:"traceparent,omitzero"` // empty: the request's header
	Tracestate  string     `json:"tracestate,omitzero"`
	AWSTrace    string     `json:"aws_trace_header,omitzero"` // only SQS shows it, as AWSTraceHeader
}

// SendRequest stores all of its messages or none.
type SendRequest struct {
	Messages []Outgoing `json:"messages"`
}

// SendReply has an id for each message sent, in order.
type SendReply struct {
	IDs        []string `json:"ids"`
	Duplicates []int    `json:"duplicates,omitempty"` // the indexes of those that were not stored, because they had been before
}

// ReceiveRequest leases messages, after acknowledging those of Ack. A nil time takes the queue's.
type ReceiveRequest struct {
	Max        *int     `json:"max,omitzero"` // nil: one
	Wait       *Seconds `json:"wait_seconds,omitzero"`
	Visibility *Seconds `json:"visibility_seconds,omitzero"`
	Ack        []string `json:"ack,omitzero"`
}

// ReceiveReply has the leased messages, and those of the request's acknowledgements that failed.
type ReceiveReply struct {
	Messages []Message `json:"messages"`
	Failed   []Failure `json:"failed,omitempty"`
	FIFO     bool      `json:"fifo,omitzero"` // each group's messages must be handled in order
}

// Message is a stored message. A delivery has a Receipt; a look-up has Tier, State, DueAt and LastError.
type Message struct {
	ID      string `json:"id"`
	Receipt string `json:"receipt,omitzero"`
	Body
	Attributes      Attributes `json:"attributes,omitzero"`
	Group           string     `json:"group,omitzero"`
	DedupID         string     `json:"dedup_id,omitzero"`
	Priority        int        `json:"priority,omitzero"`
	Traceparent     string     `json:"traceparent,omitzero"`
	Tracestate      string     `json:"tracestate,omitzero"`
	SentAt          Time       `json:"sent_at"`
	ExpiresAt       Time       `json:"expires_at,omitzero"`
	ReceiveCount    int        `json:"receive_count"`
	FirstReceivedAt Time       `json:"first_received_at,omitzero"`
	Origin          *Origin    `json:"origin,omitzero"`
	Queue           string     `json:"queue,omitzero"` // in a look-up, the queue that holds the message now
	Tier            string     `json:"tier,omitzero"`
	State           string     `json:"state,omitzero"`
	DueAt           Time       `json:"due_at,omitzero"` // when a delayed message becomes ready
	LastError       string     `json:"last_error,omitzero"`
	Story           []Event    `json:"story,omitzero"` // in a look-up, oldest first
}

// Origin says where a dead letter came from, and why.
type Origin struct {
	ID              string `json:"id"`
	Queue           string `json:"queue"`
	SentAt          Time   `json:"sent_at"`
	FirstReceivedAt Time   `json:"first_received_at,omitzero"`
	ReceiveCount    int    `json:"receive_count"`
	Error           string `json:"error,omitzero"`
}

// AckRequest acknowledges or releases messages.
type AckRequest struct {
	Receipts []string `json:"receipts"`
}

// NackRequest returns messages to the queue after a failure.
type NackRequest struct {
	Receipts []string `json:"receipts"`
	Delay    *Seconds `json:"delay_seconds,omitzero"` // nil: the queue's back-off
	Error    string   `json:"error,omitzero"`
}

// ExtendRequest makes leases end Visibility from now.
type ExtendRequest struct {
	Receipts   []string `json:"receipts"`
	Visibility *Seconds `json:"visibility_seconds,omitzero"` // nil: the queue's
}

// ReceiptsReply answers an ack, a nack, a release or an extension.
type ReceiptsReply struct {
	Failed []Failure `json:"failed"`
}

// Failure is a receipt that was refused. The other receipts in the request took effect.
type Failure struct {
	Receipt string `json:"receipt"`
	Code    string `json:"code"`
}
