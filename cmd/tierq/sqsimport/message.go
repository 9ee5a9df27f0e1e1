package sqsimport

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

func groupOf(m *types.Message) string { return m.Attributes["MessageGroupId"] }

// Outgoing converts a message that was received over SQS into one to send.
func Outgoing(m *types.Message) (out client.Outgoing, err error) {
	if m.Body == nil {
		return out, errors.New("it has no Body")
	}
	out = client.Outgoing{Body: []byte(*m.Body), Group: groupOf(m), AWSTraceHeader: m.Attributes["AWSTraceHeader"]}
	text := func(name string) string { return aws.ToString(m.MessageAttributes[name].StringValue) }
	for _, name := range slices.Sorted(maps.Keys(m.MessageAttributes)) {
		if name == message.BodyEncodingAttribute {
			if out.Body, err = base64.StdEncoding.DecodeString(*m.Body); err != nil {
				return out, fmt.Errorf("it has the attribute %s: %w", name, err)
			}
			continue
		}
		a := m.MessageAttributes[name]
		attribute := client.Attribute{Name: name, Type: aws.ToString(a.DataType), Value: text(name) + string(a.BinaryValue)}
		if attribute.Type == "String" {
			attribute.Type = ""
		}
		out.Attributes = append(out.Attributes, attribute)
	}
	// These attributes set fields, as in a send through SQS. They stay on the message, so a value with no such meaning is not lost.
	if priority, err := strconv.ParseUint(text(message.PriorityAttribute), 10, 8); err == nil && priority <= client.MaxPriority {
		out.Priority = int(priority)
	}
	if at, err := wire.ParseTime(text(message.DeliverAtAttribute)); err == nil && at != 0 {
		out.DeliverAt = at.UTC()
	}
	trace, _ := message.NewTraceContext(text(message.Traceparent), text(message.Tracestate))
	out.Traceparent, out.Tracestate = trace.Split()
	return out, nil
}
