package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// The limits of a message's parts, in bytes but for the first.
const (
	MaxAttributes = 100
	maxTrace      = 4096
	MaxReason     = 1024 // of a nack
)

// CheckSend says why Send would refuse the messages at any time, if it would.
func CheckSend(settings *queue.Settings, messages []message.Message, idempotencyKey string) error {
	if err := CheckBatch("messages", len(messages), 1); err != nil {
		return err
	}
	if err := queue.CheckLabel("the idempotency key", idempotencyKey); err != nil {
		return fault.Check(err)
	}
	total := 0
	for i := range messages {
		m := &messages[i]
		if err := checkMessage(m, settings); err != nil {
			return fault.Check(fmt.Errorf("messages[%d]: %w", i, err))
		}
		if size := m.Size(); size > settings.MaxMessageBytes && size > limitWithSubject(m, settings) {
			return fault.New(fault.TooLarge, "messages[%d] has %d bytes of body and attributes; this queue takes at most %d",
				i, m.Size(), settings.MaxMessageBytes)
		}
		total += m.Size()
	}
	if total > MaxBatchBytes {
		return fault.New(fault.TooLarge, "the messages of one call have at most %d bytes in all", MaxBatchBytes)
	}
	return nil
}

// limitWithSubject is the size that a message may have. SNS does not count a subject, which a topic stores as an attribute.
func limitWithSubject(m *message.Message, settings *queue.Settings) int {
	const maxSubjectBytes = 400
	i := slices.IndexFunc(m.Attributes, func(a message.Attribute) bool { return a.Name == message.SubjectAttribute })
	if i < 0 || !settings.Topic {
		return settings.MaxMessageBytes
	}
	subject := len(message.SubjectAttribute) + len("String") + min(len(m.Attributes[i].Value), maxSubjectBytes)
	return min(settings.MaxMessageBytes+subject, MaxMessageBytes)
}

// CheckBatch refuses a call with n items, if that is fewer than least or too many.
func CheckBatch(name string, n, least int) error {
	err := queue.CheckCount("the number of "+name, n, least, MaxBatch)
	if n > MaxBatch {
		return &fault.Error{Code: fault.TooLarge, Detail: err.Error()}
	}
	return fault.Check(err)
}

// checkMessage also puts the attributes in order.
func checkMessage(m *message.Message, settings *queue.Settings) error {
	if m.Delay != QueueDelay {
		if err := queue.CheckDuration("delay_seconds", m.Delay, 0, queue.MaxDelay); err != nil {
			return err
		}
	}
	if m.TTL > 0 && m.TTL <= m.Delay {
		return errors.New("ttl_seconds counts from the send, so it must be more than delay_seconds")
	}
	if m.TTL > 0 && m.Delay == QueueDelay && m.DeliverAt == 0 && m.TTL <= settings.Delay {
		return fmt.Errorf("ttl_seconds counts from the send, so it must be more than the queue's delay_seconds, which is %g", settings.Delay.Seconds())
	}
	if err := checkPriority(m.Priority, settings); err != nil {
		return err
	}
	if len(m.Trace) > maxTrace {
		return fmt.Errorf("the trace header has more than %d bytes", maxTrace)
	}
	return errors.Join(
		queue.CheckDuration("ttl_seconds", m.TTL, 0, queue.MaxRetention),
		queue.CheckLabel("group", m.Group),
		queue.CheckLabel("dedup_id", m.DedupID),
		checkAttributes(m.Attributes),
	)
}

// CheckTimes says why Send would refuse the messages' times of delivery now, if it would.
func CheckTimes(now message.Time, messages []message.Message) error {
	for i := range messages {
		if err := checkDeliverAt(&messages[i], now); err != nil {
			return fault.Check(fmt.Errorf("messages[%d]: %w", i, err))
		}
	}
	return nil
}

// CheckDelivery says what is wrong with the priority or the time of delivery of one message that is sent now.
func CheckDelivery(m *message.Message, settings *queue.Settings, now message.Time) error {
	return errors.Join(checkPriority(m.Priority, settings), checkDeliverAt(m, now))
}

func checkPriority(p message.Priority, settings *queue.Settings) error {
	if p > 0 && settings.FIFO {
		return errors.New("priority is for standard queues and topics: a FIFO one keeps the order of sending")
	}
	return queue.CheckCount("priority", int(p), 0, message.MaxPriority)
}

func checkDeliverAt(m *message.Message, now message.Time) error {
	switch {
	case m.DeliverAt == 0:
	case m.Delay > 0:
		return errors.New("give a time of delivery or a delay, not both")
	case m.DeliverAt > now.Add(queue.MaxDelay):
		return fmt.Errorf("the time of delivery must be at most %d days ahead", queue.MaxDelay/(24*time.Hour))
	case m.TTL > 0 && now.Add(m.TTL) <= m.DeliverAt:
		return errors.New("ttl_seconds counts from the send, so it must reach past deliver_at")
	}
	return nil
}

func checkAttributes(attributes []message.Attribute) error {
	if len(attributes) > MaxAttributes {
		return fmt.Errorf("a message has at most %d attributes, not %d", MaxAttributes, len(attributes))
	}
	slices.SortFunc(attributes, func(a, b message.Attribute) int { return strings.Compare(a.Name, b.Name) })
	for i, a := range attributes {
		kind, _, _ := strings.Cut(a.Type, ".")
		switch {
		case a.Name == "":
			return errors.New("an attribute's name is empty")
		case i > 0 && a.Name == attributes[i-1].Name:
			return fmt.Errorf("attribute %.100q is given twice", a.Name)
		case a.Type != "" && kind != "String" && kind != "Number" && kind != "Binary":
			return fmt.Errorf("attribute %.100q: the type must be String, Number or Binary, with an optional .label", a.Name)
		case kind != "Binary" && !utf8.ValidString(a.Value):
			return fmt.Errorf("attribute %.100q is not UTF-8: give it the type Binary", a.Name)
		}
		if err := errors.Join(queue.CheckLabel("an attribute's name", a.Name), queue.CheckLabel("an attribute's type", a.Type)); err != nil {
			return err
		}
	}
	return nil
}
