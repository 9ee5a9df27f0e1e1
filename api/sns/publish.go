package sns

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/envelope"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// maxAttributes leaves room for the subject.
const maxAttributes = broker.MaxAttributes - 1

const shortLineRule = "it must be at most 100 characters, without control characters"

// isShortLine reports whether a text may be a subject or a display name.
func isShortLine(text string) bool {
	return utf8.RuneCountInString(text) <= 100 && amazon.IsText(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// outgoing is a message as a client publishes it.
type outgoing struct {
	amazon.EntryID
	text, structure         string
	subject, group, dedupID *string
	attributes              map[string]amazon.AttributeValue
}

func readOutgoing(f amazon.Form) outgoing {
	return outgoing{
		EntryID: amazon.EntryID{ID: f.Text("Id")}, text: f.Text("Message"), structure: f.Text("MessageStructure"),
		subject: f.OptionalText("Subject"), group: f.OptionalText("MessageGroupId"), dedupID: f.OptionalText("MessageDeduplicationId"),
		attributes: f.Under("MessageAttributes").Attributes("entry"),
	}
}

func (o *outgoing) size() int { return len(o.text) + amazon.SizeOf(o.attributes) }

func (o *outgoing) check(s *queue.Settings) error {
	switch {
	case o.text == "" || !utf8.ValidString(o.text):
		return invalid.Errorf("Message must be text in UTF-8, and not empty.")
	case o.size() > s.MaxMessageBytes:
		return invalid.Errorf("Message too long: it has %d bytes, counting its attributes, and the topic takes %d.", o.size(), s.MaxMessageBytes)
	case s.FIFO && o.group == nil:
		return invalid.Errorf("The MessageGroupId parameter is required for FIFO topics.")
	case s.FIFO && o.dedupID == nil && !s.ContentDedup:
		return invalid.Errorf("The topic should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided explicitly.")
	case !s.FIFO && o.dedupID != nil:
		return invalid.Errorf("MessageDeduplicationId is only for FIFO topics.")
	}
	for name, v := range o.attributes {
		if v.DataType == "" {
			return validationError.Errorf("The message attribute %.100q has no DataType.", name)
		}
	}
	return cmp.Or(amazon.CheckID("MessageGroupId", o.group), amazon.CheckID("MessageDeduplicationId", o.dedupID))
}

// checkSubject is apart from check, because a bad subject fails only its own entry of a batch.
func (o *outgoing) checkSubject() error {
	if o.subject != nil && (*o.subject == "" || !isShortLine(*o.subject)) {
		return amazon.BadValue("Subject", shortLineRule+", and not empty")
	}
	return nil
}

// textForQueues picks from a message that has a text for each protocol.
func textForQueues(structure, text string) (string, error) {
	if structure != "json" {
		return "", invalid.Errorf("MessageStructure must be json, or be left out.")
	}
	var given struct {
		Default jsontext.Value `json:"default"`
		SQS     jsontext.Value `json:"sqs"`
	}
	if json.Unmarshal([]byte(text), &given, jsontext.AllowDuplicateNames(true)) != nil || given.Default.Kind() != '"' {
		return "", invalid.Errorf(`With a MessageStructure of json, Message must be a JSON object whose member "default" is a string.`)
	}
	chosen := given.Default
	if given.SQS.Kind() == '"' {
		chosen = given.SQS
	}
	if json.Unmarshal(chosen, &text) != nil || text == "" {
		return "", invalid.Errorf("The text that Message has for queues is empty.")
	}
	return text, nil
}

// prepare checks all but the subject, and returns the message to store.
func (c *call) prepare(o *outgoing, s *queue.Settings) (message.Message, error) {
	attributes, attributesErr := amazon.ReadAttributes(o.attributes, maxAttributes)
	trace, traceErr := c.Trace()
	m := message.Message{
		Body: amazon.BytesOf(o.text), Attributes: attributes, Group: amazon.OrEmpty(o.group), DedupID: amazon.OrEmpty(o.dedupID),
		Delay: broker.QueueDelay, Trace: trace, Sender: c.Sender(),
	}
	if err := cmp.Or(o.check(s), attributesErr, traceErr, c.ReadDelivery(&m, s)); err != nil {
		return m, err
	}
	if o.structure != "" {
		text, err := textForQueues(o.structure, o.text)
		if err != nil {
			return m, err
		}
		m.DedupID = broker.DedupID(&m, s) // of the whole Message
		m.Body, m.Attributes = amazon.BytesOf(text), nil
	}
	if o.subject != nil {
		m.Attributes = append(m.Attributes, message.Attribute{Name: message.SubjectAttribute, Type: amazon.StringType, Value: *o.subject})
		amazon.SortAttributes(m.Attributes)
	}
	return m, nil
}

type published struct {
	MessageID      string `xml:"MessageId"`
	SequenceNumber string `xml:",omitempty"`
}

func identify(id message.ID, s *queue.Settings) published {
	if s.FIFO {
		return published{id.String(), envelope.SequenceNumber(id.Seq)}
	}
	return published{MessageID: id.String()}
}

// target finds the topic of a Publish, which either of two parameters may name.
func (c *call) target() (broker.Sender, error) {
	switch {
	case c.Form.Text("PhoneNumber") != "":
		return nil, invalid.Errorf("PhoneNumber cannot be used: tierq sends no SMS, and delivers only to queues.")
	case c.Form.Text("TargetArn") == "":
		return c.topicIn("TopicArn")
	case c.Form.Text("TopicArn") != "":
		return nil, invalid.Errorf("Give a TopicArn or a TargetArn, not both.")
	}
	return c.topicIn("TargetArn")
}

func publish(c *call) (*published, error) {
	topic, err := c.target()
	if err != nil {
		return nil, err
	}
	o, settings := readOutgoing(c.Form), topic.Settings()
	m, err := c.prepare(&o, &settings)
	if err = cmp.Or(c.Form.Err(), err, o.checkSubject()); err != nil {
		return nil, err
	}
	ids, err := topic.Send(c.Context(), []message.Message{m}, "")
	if err != nil {
		return nil, err
	}
	return new(identify(ids[0], &settings)), nil
}

type publishedEntry struct {
	amazon.EntryID
	published
}

type batchResult struct {
	Successful []publishedEntry     `xml:"Successful>member"`
	Failed     []amazon.FailedEntry `xml:"Failed>member"`
}

func (c *call) readBatch(s *queue.Settings) (entries []outgoing, err error) {
	total := 0
	for i, item := range c.Form.Under("PublishBatchRequestEntries").List("member") {
		entries = append(entries, readOutgoing(item))
		total += entries[i].size()
	}
	if err = cmp.Or(c.Form.Err(), amazon.CheckEntries(entries)); err == nil && total > s.MaxMessageBytes {
		err = amazon.BatchTooLong.Errorf("A batch for this topic has at most %d bytes of messages, not %d.", s.MaxMessageBytes, total)
	}
	return entries, err
}

func publishBatch(c *call, topic broker.Handle) (*batchResult, error) {
	settings := topic.Settings()
	entries, err := c.readBatch(&settings)
	if err != nil {
		return nil, err
	}
	result, messages := new(batchResult), make([]message.Message, 0, len(entries))
	for i := range entries {
		entry := &entries[i]
		m, err := c.prepare(entry, &settings)
		if err != nil {
			return nil, err
		}
		if err := entry.checkSubject(); err != nil {
			result.Failed = append(result.Failed, c.FailEntry(entry.EntryID, err))
		} else {
			messages, result.Successful = append(messages, m), append(result.Successful, publishedEntry{EntryID: entry.EntryID})
		}
	}
	if len(messages) == 0 {
		return result, nil
	}
	ids, err := topic.Send(c.Context(), messages, "")
	for i, id := range ids {
		result.Successful[i].published = identify(id, &settings)
	}
	return result, err
}
