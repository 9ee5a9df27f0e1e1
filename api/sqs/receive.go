package sqs

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/envelope"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/message"
)

const (
	// maxReceiveBytes bounds the messages of one reply, which escaping can make five times as large.
	maxReceiveBytes = 4 << 20
	// maxPollBytes bounds a request, which stays in memory outside the budget while it waits.
	maxPollBytes = 64 << 10
	// messageOverhead is about what a message's ids, digests and system attributes take.
	messageOverhead = 512
)

// base64Marker is added to a message whose body SQS can carry only in base64, even if the receive asked for no attributes.
var base64Marker = message.Attribute{Name: message.BodyEncodingAttribute, Type: amazon.StringType, Value: "base64"}

type receiveRequest struct {
	queueAddress
	MaxNumberOfMessages, VisibilityTimeout, WaitTimeSeconds            *number
	AttributeNames, MessageSystemAttributeNames, MessageAttributeNames []string
	AttemptID                                                          *string `json:"ReceiveRequestAttemptId"`
}

func (r *receiveRequest) read(f amazon.Form) {
	r.MaxNumberOfMessages = readNumber(f, "MaxNumberOfMessages")
	r.VisibilityTimeout, r.WaitTimeSeconds = readNumber(f, "VisibilityTimeout"), readNumber(f, "WaitTimeSeconds")
	r.AttributeNames, r.MessageAttributeNames = f.Texts("AttributeName"), f.Texts("MessageAttributeName")
	r.MessageSystemAttributeNames = append(f.Texts("MessageSystemAttributeName"), f.Texts("MessageSystemAttributeNames")...)
	r.AttemptID = f.OptionalText("ReceiveRequestAttemptId")
}

type received struct {
	MessageID              string `json:"MessageId" xml:"MessageId"`
	ReceiptHandle          string
	MD5OfBody              string
	Body                   string
	Attributes             textMap      `json:",omitzero" xml:"Attribute"`
	MD5OfMessageAttributes string       `json:",omitzero" xml:",omitempty"`
	MessageAttributes      attributeMap `json:",omitzero" xml:"MessageAttribute"`
}

type receiveResult struct {
	Messages []received `json:",omitzero" xml:"Message"`
}

func receiveMessage[Q receiver](c *call, q Q, r *receiveRequest) (*receiveResult, error) {
	if c.requestBytes > maxPollBytes {
		return nil, amazon.InvalidParameter.Errorf("A ReceiveMessage request has at most %d bytes.", maxPollBytes)
	}
	settings := q.Settings()
	limit, limitErr := r.MaxNumberOfMessages.within("MaxNumberOfMessages", 1, amazon.MaxEntries, 1)
	// A queue's own wait may be longer than SDKs expect to wait for a reply.
	wait, waitErr := r.WaitTimeSeconds.seconds("WaitTimeSeconds", maxWait, min(settings.Wait, maxWait*time.Second))
	visibility, visibilityErr := r.VisibilityTimeout.seconds("VisibilityTimeout", maxVisibility, settings.Visibility)
	if err := cmp.Or(limitErr, waitErr, visibilityErr); err != nil {
		return nil, err
	}
	want := broker.ReceiveRequest{Max: limit, Wait: &wait, Visibility: &visibility, MaxBytes: maxReceiveBytes, Memory: c.Exchange}
	var attempt attemptKey
	if settings.FIFO && r.AttemptID != nil {
		if err := amazon.CheckID("ReceiveRequestAttemptId", r.AttemptID); err != nil {
			return nil, err
		}
		attempt = attemptKey{q.Ref().ID, *r.AttemptID}
	}
	if err := c.AllowWait(); err != nil && wait > 0 {
		return nil, err
	}
	c.ReleaseBudget()
	deliveries, err := c.lease(q, want, attempt)
	if settings.FIFO && fault.CodeOf(err) == fault.InFlightLimit {
		err = nil
	}
	if len(deliveries) == 0 {
		return &receiveResult{}, err
	}
	result := &receiveResult{make([]received, len(deliveries))}
	systemNames := append(r.AttributeNames, r.MessageSystemAttributeNames...) //nolint:gocritic // the request is not used again
	for i, d := range deliveries {
		result.Messages[i] = show(d, r.MessageAttributeNames)
		result.Messages[i].Attributes = c.systemAttributes(d, settings.FIFO, systemNames)
		c.replyBytes += messageOverhead + d.Message.Size()*9/8
		deliveries[i].Message = nil // otherwise a slow client would keep the message's whole block in memory
	}
	return result, nil
}

// lease repeats an earlier attempt if it can, and otherwise receives.
func (c *call) lease(q receiver, want broker.ReceiveRequest, attempt attemptKey) ([]broker.Delivery, error) {
	deliveries, err := c.attempts.repeat(c.Context(), q, attempt, *want.Visibility)
	if len(deliveries) > 0 || err != nil {
		return deliveries, err
	}
	if deliveries, _, err = q.Receive(c.Context(), want); len(deliveries) > 0 {
		c.attempts.remember(attempt, deliveries)
		c.undelivered = func() {
			c.attempts.forget(attempt)
			q.Release(deliveries)
		}
	}
	return deliveries, err
}

func show(d broker.Delivery, attributeNames []string) received {
	body, attributes := amazon.StringOf(d.Message.Body), selectAttributes(d.Message.Attributes, attributeNames)
	if !amazon.IsText(body) {
		body, attributes = base64.StdEncoding.EncodeToString(d.Message.Body), slices.Insert(attributes, 0, base64Marker)
	}
	// A consumer that passes a message on must be able to send its attributes, so these are added only within the limit.
	added := selectAttributes(amazon.DeliveryAttributes(d.Message), attributeNames)
	attributes = append(attributes, added[:min(len(added), max(0, maxAttributes-len(attributes)))]...)
	// The added attributes and the names that had to be escaped may be out of order, or may duplicate another name.
	amazon.SortAttributes(attributes)
	attributes = slices.CompactFunc(attributes, func(a, b message.Attribute) bool { return a.Name == b.Name })
	return received{
		MessageID: messageID(d), ReceiptHandle: d.Receipt, MD5OfBody: digest(amazon.BytesOf(body)), Body: body,
		MD5OfMessageAttributes: digestOf(attributes), MessageAttributes: showAttributes(attributes),
	}
}

// messageID returns an id that stays the same in a dead-letter queue and changes with a redrive, as in Amazon's SQS.
// The native API accepts every id that a message has had.
func messageID(d broker.Delivery) string {
	return d.Message.SentID(d.ID.Queue).AfterRedrives(d.Message.GetLineage().Redrives).String()
}

// systemAttributes returns the system attributes that names asks for. A dead letter
// shows its original's times, and its receive count includes the original's.
func (c *call) systemAttributes(d broker.Delivery, fifo bool, names []string) (shown textMap) {
	if len(names) == 0 {
		return nil
	}
	everything := slices.Contains(names, all)
	add := func(name, value string) {
		if value != "" && (everything || slices.Contains(names, name)) {
			shown = append(slices.Grow(shown, 4), named[string]{name, amazon.AsText(value)})
		}
	}
	m := d.Message
	sentAt, firstReceivedAt, receives, dedupID := m.SentAt, d.FirstReceivedAt, d.Receives, m.DedupID
	if o := m.Origin; o != nil {
		sentAt, firstReceivedAt, receives, dedupID = o.SentAt, cmp.Or(o.FirstReceivedAt, firstReceivedAt), o.Receives+receives, messageID(d)
		add("DeadLetterQueueSourceArn", c.arnOf(o.Queue))
	}
	add("SenderId", cmp.Or(m.Sender, c.Caller.Account))
	add("SentTimestamp", decimal(sentAt))
	add("ApproximateFirstReceiveTimestamp", decimal(firstReceivedAt))
	add("ApproximateReceiveCount", decimal(receives))
	add(traceHeader, m.Trace)
	if fifo || !strings.HasPrefix(m.DedupID, message.FromFIFOTopic) {
		add("MessageGroupId", m.Group)
	}
	if fifo {
		add("MessageDeduplicationId", dedupID)
		add("SequenceNumber", envelope.SequenceNumber(m.Seq))
	}
	return shown
}
