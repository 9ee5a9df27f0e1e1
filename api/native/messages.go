package native

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

func send[Q broker.Sender](c *call, q Q, request *wire.SendRequest) error {
	messages := make([]message.Message, len(request.Messages))
	trace := message.TraceContextOf(c.Request.Header)
	for i := range messages {
		if err := readMessage(&messages[i], &request.Messages[i]); err != nil {
			return invalid("messages[%d]%v", i, err)
		}
		messages[i].TraceContext = cmp.Or(messages[i].TraceContext, trace)
	}
	sent, err := q.Submit(c.Context(), messages, c.Request.Header.Get(wire.IdempotencyHeader))
	if err != nil {
		return err
	}
	c.ReleaseBudget()
	reply := wire.SendReply{IDs: message.IDStrings(len(sent), func(i int) message.ID { return sent[i].ID })}
	for i := range sent {
		if sent[i].Duplicate {
			reply.Duplicates = append(reply.Duplicates, i)
		}
	}
	return c.reply(http.StatusOK, &reply)
}

// readMessage converts a request's message into m. The caller puts "messages[i]" in front of an error's text.
func readMessage(m *message.Message, in *wire.Outgoing) (err error) {
	m.Group, m.DedupID, m.Delay, m.Trace = in.Group, in.DedupID, broker.QueueDelay, in.AWSTrace
	if m.Body, err = in.Data(); err != nil {
		return fmt.Errorf(" %w", err)
	}
	if m.TTL, err = in.TTL.Duration(); err != nil {
		return fmt.Errorf(".ttl_seconds %w", err)
	}
	if in.Delay != nil {
		if m.Delay, err = in.Delay.Duration(); err != nil {
			return fmt.Errorf(".delay_seconds %w", err)
		}
	}
	m.Attributes = convert(in.Attributes, func(a wire.Attribute) message.Attribute { return message.Attribute(a) })
	return readDelivery(m, in)
}

// readDelivery converts a message's priority, time of delivery and trace.
func readDelivery(m *message.Message, in *wire.Outgoing) error {
	at, err := wire.ParseTime(in.DeliverAt)
	switch {
	case err != nil:
		return fmt.Errorf(".deliver_at %w", err)
	case at != 0 && in.Delay != nil:
		return errors.New(" has both deliver_at and delay_seconds: give one")
	case in.Priority < 0 || in.Priority > message.MaxPriority:
		return fmt.Errorf(".priority must be from 0 to %d, not %d", message.MaxPriority, in.Priority)
	}
	m.DeliverAt, m.Priority = message.Time(at), message.Priority(in.Priority)
	if m.TraceContext, err = message.NewTraceContext(in.Traceparent, in.Tracestate); err != nil {
		return fmt.Errorf(".%w", err)
	}
	return nil
}

func getMessage(c *call, q broker.Handle, _ *wire.Empty) error {
	id, err := c.messageID()
	if err != nil {
		return err
	}
	var found broker.Found
	err = broker.At(c.Context(), q, id, c.caller.Prefix, func(holder broker.Handle, stored message.ID) (err error) {
		q = holder
		found, err = c.getWithinBudget(holder, stored)
		return err
	})
	if err != nil {
		return err
	}
	c.Audit(c.caller, "read message", q.Ref().ShortName()+"/"+id.String())
	return c.replyLarge(new(c.showFound(q, found)), typicalSize(found.Message))
}

func (c *call) showFound(q broker.Describer, found broker.Found) wire.Message {
	var body wire.Body
	if !found.Unread {
		body = c.codec.Body(found.Message.Body, new(string))
	}
	shown := showMessage(found.Message, found.Message.ID(found.ID.Queue).String(), body)
	shown.ReceiveCount, shown.FirstReceivedAt = found.Receives, wire.Time(found.FirstReceivedAt)
	shown.Queue, shown.Story = q.Ref().ShortName(), showStory(q.Ref().Name, found)
	shown.Tier, shown.State, shown.LastError = found.Tier.String(), string(found.State), found.LastError
	shown.DueAt = wire.Time(found.DueAt)
	return shown
}

// getWithinBudget reads a message. If it must wait for budget, it drops the message and reads it again afterwards.
func (c *call) getWithinBudget(q broker.Getter, id message.ID) (broker.Found, error) {
	found, err := q.Get(c.Context(), id)
	if err != nil || c.TryReserve(typicalSize(found.Message)) {
		return found, err
	}
	if err := c.Reserve(typicalSize(found.Message)); err != nil {
		return broker.Found{}, err
	}
	return q.Get(c.Context(), id)
}

func deleteMessage(c *call, q broker.Handle, _ *wire.Empty) error {
	id, err := c.messageID()
	if err != nil {
		return err
	}
	c.Audit(c.caller, "delete message", q.Ref().Name+"/"+id.String())
	err = broker.At(c.Context(), q, id, c.caller.Prefix, func(holder broker.Handle, stored message.ID) error {
		if holder.Ref() != q.Ref() {
			c.Audit(c.caller, "delete message", holder.Ref().Name+"/"+id.String())
		}
		return holder.Remove(c.Context(), stored)
	})
	return c.noContent(err)
}

func (c *call) messageID() (message.ID, error) {
	id, err := message.ParseID(c.param("id"))
	if err != nil {
		return id, invalid("%.100q is not a message id, which is a UUID", c.param("id"))
	}
	return id, nil
}

// showMessage converts a message for a reply. The caller adds the delivery state.
func showMessage(m *message.Message, id string, body wire.Body) wire.Message {
	shown := wire.Message{
		ID:         id,
		Body:       body,
		Attributes: convert(m.Attributes, func(a message.Attribute) wire.Attribute { return wire.Attribute(a) }),
		Group:      m.Group,
		DedupID:    m.DedupID,
		SentAt:     wire.Time(m.SentAt),
		ExpiresAt:  wire.Time(m.Deadline()),
		Priority:   int(m.Priority),
	}
	shown.Traceparent, shown.Tracestate = m.TraceContext.Split()
	if o := m.Origin; o != nil {
		shown.Origin = &wire.Origin{
			ID:              o.ID.String(),
			Queue:           shortName(o.Queue),
			SentAt:          wire.Time(o.SentAt),
			FirstReceivedAt: wire.Time(o.FirstReceivedAt),
			ReceiveCount:    o.Receives,
			Error:           o.Error,
		}
	}
	return shown
}

// shortName returns the name by which users know a stored one.
func shortName(stored string) string {
	_, name := message.SplitName(stored)
	return name
}

// convert applies a function to each item of a list. An empty list gives nil.
func convert[From, To any](list []From, each func(From) To) []To {
	if len(list) == 0 {
		return nil
	}
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = each(item)
	}
	return converted
}
