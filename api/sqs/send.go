package sqs

import (
	"cmp"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/envelope"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

const traceHeader = "AWSTraceHeader"

// outgoing is a message as a client sends it.
type outgoing struct {
	MessageBody             string
	DelaySeconds            *number
	MessageAttributes       map[string]amazon.AttributeValue
	MessageSystemAttributes map[string]amazon.AttributeValue
	Group                   *string `json:"MessageGroupId"`
	DedupID                 *string `json:"MessageDeduplicationId"`
}

func (o *outgoing) read(f amazon.Form) {
	*o = outgoing{
		f.Text("MessageBody"), readNumber(f, "DelaySeconds"), f.Attributes("MessageAttribute"), f.Attributes("MessageSystemAttribute"),
		f.OptionalText("MessageGroupId"), f.OptionalText("MessageDeduplicationId"),
	}
}

func (o *outgoing) size() int { return len(o.MessageBody) + amazon.SizeOf(o.MessageAttributes) }

// checkRequiredIDs checks that a FIFO message has a group and a way to be deduplicated. The caller gives the kind of error
// for a missing group, because SQS uses one kind for a batch and another for a single send.
func (o *outgoing) checkRequiredIDs(s *queue.Settings, noGroup amazon.Kind) error {
	switch {
	case s.FIFO && o.Group == nil:
		return noGroup.Errorf("The request must contain the parameter MessageGroupId.")
	case s.FIFO && o.DedupID == nil && !s.ContentDedup:
		return amazon.InvalidParameter.Errorf("The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided explicitly.")
	}
	return nil
}

func (o *outgoing) check(s *queue.Settings) error {
	switch {
	case o.MessageBody == "":
		return amazon.Missing("MessageBody")
	case o.size() > s.MaxMessageBytes:
		return amazon.InvalidParameter.Errorf("Message must be shorter than %d bytes, counting its attributes; it has %d.", s.MaxMessageBytes, o.size())
	case !amazon.IsText(o.MessageBody):
		return invalidContents.Errorf("The body may hold only #x9, #xA, #xD, #x20 to #xD7FF, #xE000 to #xFFFD and #x10000 to #x10FFFF.")
	case !s.FIFO && o.DedupID != nil:
		return amazon.InvalidParameter.Errorf("MessageDeduplicationId is only for FIFO queues.")
	case s.FIFO && o.DelaySeconds != nil && *o.DelaySeconds != 0:
		return amazon.InvalidParameter.Errorf("A message of a FIFO queue cannot have its own DelaySeconds.")
	}
	return cmp.Or(amazon.CheckID("MessageGroupId", o.Group), amazon.CheckID("MessageDeduplicationId", o.DedupID))
}

// trace returns the message's own trace header or, failing that, the request's.
func (o *outgoing) trace(c *call) (string, error) {
	for name, v := range o.MessageSystemAttributes {
		if name != traceHeader || v.DataType != amazon.StringType || v.Problem() != "" || len(*v.StringValue) > amazon.MaxTraceBytes {
			return "", amazon.InvalidParameter.Errorf("The only system attribute is %s, a String of 1 to %d bytes.", traceHeader, amazon.MaxTraceBytes)
		}
	}
	if own, given := o.MessageSystemAttributes[traceHeader]; given {
		return *own.StringValue, nil
	}
	return c.Trace()
}

// prepare checks a message, and returns it with its digests.
func (c *call) prepare(o *outgoing, s *queue.Settings) (message.Message, sent, error) {
	attributes, attributesErr := amazon.ReadAttributes(o.MessageAttributes, maxAttributes)
	trace, traceErr := o.trace(c)
	delay, delayErr := o.DelaySeconds.seconds("DelaySeconds", maxDelay, broker.QueueDelay)
	if err := cmp.Or(o.check(s), attributesErr, traceErr, delayErr); err != nil {
		return message.Message{}, sent{}, err
	}
	if s.FIFO {
		delay = broker.QueueDelay
	}
	m := message.Message{
		Body: amazon.BytesOf(o.MessageBody), Attributes: attributes, Group: amazon.OrEmpty(o.Group), DedupID: amazon.OrEmpty(o.DedupID),
		Delay: delay, Trace: trace, Sender: c.Sender(),
	}
	if err := c.ReadDelivery(&m, s); err != nil {
		return message.Message{}, sent{}, err
	}
	result := sent{MD5OfMessageBody: digest(m.Body), MD5OfMessageAttributes: digestOf(attributes)}
	if len(o.MessageSystemAttributes) > 0 { // SDKs check the digest against what they put in the message
		result.MD5OfMessageSystemAttributes = digestOf([]message.Attribute{{Name: traceHeader, Type: amazon.StringType, Value: trace}})
	}
	return m, result, nil
}

type sent struct {
	MessageID                    string `json:"MessageId" xml:"MessageId"`
	MD5OfMessageBody             string
	MD5OfMessageAttributes       string `json:",omitzero" xml:",omitempty"`
	MD5OfMessageSystemAttributes string `json:",omitzero" xml:",omitempty"`
	SequenceNumber               string `json:",omitzero" xml:",omitempty"`
}

func (s *sent) identify(id message.ID, settings *queue.Settings) {
	if s.MessageID = id.String(); settings.FIFO {
		s.SequenceNumber = envelope.SequenceNumber(id.Seq)
	}
}

type sendRequest struct {
	queueAddress
	outgoing
}

func (r *sendRequest) read(f amazon.Form) { r.outgoing.read(f) }

func sendMessage[Q broker.Sender](c *call, q Q, r *sendRequest) (*sent, error) {
	settings := q.Settings()
	m, result, err := c.prepare(&r.outgoing, &settings)
	if err = cmp.Or(err, r.checkRequiredIDs(&settings, amazon.MissingParameter)); err != nil {
		return nil, err
	}
	ids, err := q.Send(c.Context(), []message.Message{m}, "")
	if err != nil {
		return nil, err
	}
	result.identify(ids[0], &settings)
	return &result, nil
}

type sendEntry struct {
	amazon.EntryID
	outgoing
}

func (e *sendEntry) read(f amazon.Form) {
	e.ID = f.Text("Id")
	e.outgoing.read(f)
}

type sendBatchRequest struct {
	queueAddress
	Entries []sendEntry
}

func (r *sendBatchRequest) read(f amazon.Form) {
	r.Entries = readEntries[sendEntry](f, "SendMessageBatchRequestEntry")
}

func (r *sendBatchRequest) check(s *queue.Settings) error {
	if err := amazon.CheckEntries(r.Entries); err != nil {
		return err
	}
	total := 0
	for i := range r.Entries {
		if err := r.Entries[i].checkRequiredIDs(s, amazon.InvalidParameter); err != nil {
			return err
		}
		total += r.Entries[i].size()
	}
	if total > maxBatchBytes {
		return amazon.BatchTooLong.Errorf("A batch has at most %d bytes of messages, not %d.", maxBatchBytes, total)
	}
	return nil
}

type sentEntry struct {
	amazon.EntryID
	sent
}

type sendBatchResult struct {
	Successful []sentEntry          `json:",omitempty" xml:"SendMessageBatchResultEntry"`
	Failed     []amazon.FailedEntry `json:",omitempty" xml:"BatchResultErrorEntry"`
}

func sendMessageBatch[Q broker.Sender](c *call, q Q, r *sendBatchRequest) (*sendBatchResult, error) {
	const entryBytes = 256
	settings := q.Settings()
	if err := r.check(&settings); err != nil {
		return nil, err
	}
	messages := make([]message.Message, 0, len(r.Entries))
	result := &sendBatchResult{Successful: make([]sentEntry, 0, len(r.Entries))}
	for i := range r.Entries {
		entry := &r.Entries[i]
		if m, digests, err := c.prepare(&entry.outgoing, &settings); err != nil {
			result.Failed = append(result.Failed, c.FailEntry(entry.EntryID, err))
		} else {
			messages, result.Successful = append(messages, m), append(result.Successful, sentEntry{entry.EntryID, digests})
		}
	}
	if len(messages) == 0 {
		return result, nil
	}
	ids, err := q.Send(c.Context(), messages, "")
	for i, id := range ids {
		result.Successful[i].identify(id, &settings)
	}
	c.replyBytes = entryBytes * len(r.Entries)
	return result, err
}
