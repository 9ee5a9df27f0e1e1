package wire

import (
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
)

func (r *SendRequest) pack(buf []byte) []byte {
	buf = BeginSend(buf, len(r.Messages))
	for i := range r.Messages {
		buf = r.Messages[i].Pack(buf)
	}
	return buf
}

// BeginSend starts a SendRequest in MessagePack. The caller then appends that many messages with Outgoing.Pack.
func BeginSend(buf []byte, messages int) []byte {
	out := beginMap(buf)
	out.list("messages", messages)
	return out.buf
}

func (r *SendRequest) unpack(in *unpacker) {
	in.fields([]string{"messages"}, func(string) {
		r.Messages = unpackList(in, func(m *Outgoing) { m.unpack(in) })
	})
}

// Pack appends the message in MessagePack.
func (m *Outgoing) Pack(buf []byte) []byte {
	out := beginMap(buf)
	out.content(m.Body, m.Attributes)
	out.text("group", m.Group)
	out.text("dedup_id", m.DedupID)
	out.seconds("delay_seconds", m.Delay)
	if m.TTL != 0 {
		out.seconds("ttl_seconds", &m.TTL)
	}
	out.text("deliver_at", m.DeliverAt)
	out.priorityAndTrace(m.Priority, m.Traceparent, m.Tracestate)
	out.text("aws_trace_header", m.AWSTrace)
	return out.buf
}

var outgoingFields = []string{
	"body", "attributes", "group", "dedup_id", "delay_seconds", "ttl_seconds", "deliver_at", "priority", "traceparent", "tracestate",
	"aws_trace_header",
}

func (m *Outgoing) unpack(in *unpacker) {
	in.fields(outgoingFields, func(name string) {
		switch name {
		case "body":
			m.Bytes = in.bytes()
		case "attributes":
			m.Attributes = in.attributes()
		case "group":
			m.Group = in.text()
		case "dedup_id":
			m.DedupID = in.text()
		case "delay_seconds":
			m.Delay = new(in.seconds())
		case "ttl_seconds":
			m.TTL = in.seconds()
		case "deliver_at":
			m.DeliverAt = in.timeText()
		case "priority":
			m.Priority = in.number()
		case "traceparent":
			m.Traceparent = in.text()
		case "tracestate":
			m.Tracestate = in.text()
		case "aws_trace_header":
			m.AWSTrace = in.text()
		}
	})
}

// timeText reads a timestamp, or a time as JSON has it.
func (in *unpacker) timeText() string {
	if msgp.NextType(in.rest) == msgp.StrType {
		return in.text()
	}
	return in.time().UTC().Format(time.RFC3339Nano)
}

func (m *packedMap) priorityAndTrace(priority int, traceparent, tracestate string) {
	if priority != 0 {
		m.number("priority", priority)
	}
	m.text("traceparent", traceparent)
	m.text("tracestate", tracestate)
}

func (m *packedMap) content(body Body, attributes Attributes) {
	if body.Text != nil {
		m.buf = msgp.AppendString(m.field("body"), *body.Text)
	} else if body.Bytes != nil {
		m.buf = msgp.AppendBytes(m.field("body"), body.Bytes)
	}
	if len(attributes) == 0 {
		return
	}
	m.buf = msgp.AppendMapHeader(m.field("attributes"), uint32(len(attributes))) //nolint:gosec // a slice's length
	for _, a := range attributes {
		m.buf = a.packValue(msgp.AppendString(m.buf, a.Name))
	}
}

func (a Attribute) packValue(buf []byte) []byte {
	if a.Type == "" {
		return msgp.AppendString(buf, a.Value)
	}
	out := beginMap(buf)
	out.text("type", a.Type)
	if strings.HasPrefix(a.Type, "Binary") || !utf8.ValidString(a.Value) {
		return msgp.AppendBytes(out.field("value"), []byte(a.Value))
	}
	return msgp.AppendString(out.field("value"), a.Value)
}

func (in *unpacker) attributes() Attributes {
	count, rest, err := msgp.ReadMapHeaderBytes(in.rest)
	in.advance(rest, err, "a map")
	list := make(Attributes, in.checkLength(count))
	ascending := true // while the names ascend, none can be a duplicate and no search is needed
	for i := range list {
		a := &list[i]
		if a.Name = in.sharedText(); in.err != nil {
			return nil
		}
		ascending = ascending && (i == 0 || list[i-1].Name < a.Name)
		if !ascending && slices.ContainsFunc(list[:i], func(b Attribute) bool { return b.Name == a.Name }) {
			in.fail("is a duplicate field")
		}
		if a.unpackValue(in); in.err != nil {
			in.prefixField(a.Name)
			return nil
		}
	}
	return list
}

func (a *Attribute) unpackValue(in *unpacker) {
	if msgp.NextType(in.rest) != msgp.MapType {
		a.Value = in.sharedText()
		return
	}
	var value []byte
	in.fields([]string{"type", "value"}, func(name string) {
		if name == "type" {
			a.Type = in.sharedText()
		} else {
			value = in.bytes()
		}
	})
	if a.Value = string(value); a.Type == "" || value == nil {
		in.fail("needs a type and a value")
	}
}

func (r *ReceiveRequest) pack(buf []byte) []byte {
	out := beginMap(buf)
	if r.Max != nil {
		out.number("max", *r.Max)
	}
	out.seconds("wait_seconds", r.Wait)
	out.seconds("visibility_seconds", r.Visibility)
	out.texts("ack", r.Ack)
	return out.buf
}

func (r *ReceiveRequest) unpack(in *unpacker) {
	in.fields([]string{"max", "wait_seconds", "visibility_seconds", "ack"}, func(name string) {
		switch name {
		case "max":
			r.Max = new(in.number())
		case "wait_seconds":
			r.Wait = new(in.seconds())
		case "visibility_seconds":
			r.Visibility = new(in.seconds())
		case "ack":
			r.Ack = in.receipts()
		}
	})
}

func (r *AckRequest) pack(buf []byte) []byte {
	out := beginMap(buf)
	out.texts("receipts", r.Receipts)
	return out.buf
}

func (r *AckRequest) unpack(in *unpacker) {
	in.fields([]string{"receipts"}, func(string) { r.Receipts = in.receipts() })
}

func (r *NackRequest) pack(buf []byte) []byte {
	out := beginMap(buf)
	out.texts("receipts", r.Receipts)
	out.seconds("delay_seconds", r.Delay)
	out.text("error", strings.ToValidUTF8(r.Error, "\ufffd"))
	return out.buf
}

func (r *NackRequest) unpack(in *unpacker) {
	in.fields([]string{"receipts", "delay_seconds", "error"}, func(name string) {
		switch name {
		case "receipts":
			r.Receipts = in.receipts()
		case "delay_seconds":
			r.Delay = new(in.seconds())
		case "error":
			r.Error = in.text()
		}
	})
}

func (r *ExtendRequest) pack(buf []byte) []byte {
	out := beginMap(buf)
	out.texts("receipts", r.Receipts)
	out.seconds("visibility_seconds", r.Visibility)
	return out.buf
}

func (r *ExtendRequest) unpack(in *unpacker) {
	in.fields([]string{"receipts", "visibility_seconds"}, func(name string) {
		if name == "receipts" {
			r.Receipts = in.receipts()
		} else {
			r.Visibility = new(in.seconds())
		}
	})
}
