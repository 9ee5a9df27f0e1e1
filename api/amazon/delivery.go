package amazon

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// SQS and SNS have no parameter for a priority, a time of delivery or a W3C trace, so attributes stand in for them.
// Those attributes stay on the message like any other, and so every digest covers just what the client has sent.

// ReadDelivery sets the fields of m that its attributes stand for. Without a trace of its own, m gets that of the request.
func (c *Call) ReadDelivery(m *message.Message, settings *queue.Settings) error {
	var parent, state string
	for _, a := range m.Attributes {
		switch a.Name {
		case message.PriorityAttribute:
			priority, err := strconv.ParseUint(strings.TrimSpace(a.Value), 10, 8)
			if err != nil || priority > message.MaxPriority {
				return InvalidMessageAttribute.Errorf("The message attribute %s must be a whole number from 0 to 9, not %.40q.", a.Name, a.Value)
			}
			m.Priority = message.Priority(priority)
		case message.DeliverAtAttribute:
			at, err := wire.ParseTime(a.Value)
			if err != nil {
				return InvalidMessageAttribute.Errorf("The message attribute %s %v.", a.Name, err)
			}
			m.DeliverAt = message.Time(at)
		case message.Traceparent:
			parent = a.Value
		case message.Tracestate:
			state = a.Value
		}
	}
	if m.TraceContext = message.TraceContextOf(c.Request.Header); parent != "" {
		m.TraceContext, _ = message.NewTraceContext(parent, state) // these names are not reserved, so any value is allowed
	}
	if m.Priority == 0 && m.DeliverAt == 0 {
		return nil
	}
	// The broker checks this too, but would refuse a whole batch for one entry.
	if err := broker.CheckDelivery(m, settings, message.TimeOf(time.Now())); err != nil {
		return InvalidMessageAttribute.Errorf("The message attribute %s or %s is invalid: %v.", message.PriorityAttribute, message.DeliverAtAttribute, err)
	}
	return nil
}

// DeliveryAttributes returns the attributes that stand for the trace and the priority of m, unless it has them already.
func DeliveryAttributes(m *message.Message) []message.Attribute {
	if m.TraceContext == "" && m.Priority == 0 {
		return nil
	}
	parent, state := m.TraceContext.Split()
	return slices.DeleteFunc([]message.Attribute{
		{Name: message.Traceparent, Type: StringType, Value: parent},
		{Name: message.PriorityAttribute, Type: NumberType, Value: strings.TrimPrefix(strconv.Itoa(int(m.Priority)), "0")},
		{Name: message.Tracestate, Type: StringType, Value: state},
	}, func(a message.Attribute) bool {
		return a.Value == "" || slices.ContainsFunc(m.Attributes, func(own message.Attribute) bool { return own.Name == a.Name })
	})
}
