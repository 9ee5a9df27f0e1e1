package wire

import (
	"strings"

	"github.com/tinylib/msgp/msgp"
)

func (r *SendReply) pack(buf []byte) []byte {
	out := beginMap(buf)
	out.texts("ids", r.IDs)
	if len(r.Duplicates) > 0 {
		out.list("duplicates", len(r.Duplicates))
		for _, i := range r.Duplicates {
			out.buf = msgp.AppendInt(out.buf, i)
		}
	}
	return out.buf
}

func (r *SendReply) unpack(in *unpacker) {
	in.fields([]string{"ids", "duplicates"}, func(name string) {
		if name == "ids" {
			r.IDs = unpackList(in, func(id *string) { *id = in.sharedText() })
		} else {
			r.Duplicates = unpackList(in, func(i *int) { *i = in.number() })
		}
	})
}

func (r *ReceiveReply) pack(buf []byte) []byte {
	out := beginMap(buf)
	out.list("messages", len(r.Messages))
	for i := range r.Messages {
		out.buf = r.Messages[i].packDelivery(out.buf)
	}
	if len(r.Failed) > 0 {
		out.failures(r.Failed)
	}
	if r.FIFO {
		out.buf = msgp.AppendBool(out.field("fifo"), true)
	}
	return out.buf
}

func (r *ReceiveReply) unpack(in *unpacker) {
	in.fields([]string{"messages", "failed", "fifo"}, func(name string) {
		switch name {
		case "messages":
			r.Messages = unpackList(in, func(m *Message) { m.unpackDelivery(in) })
		case "failed":
			r.Failed = in.failures()
		case "fifo":
			r.FIFO = in.flag()
		}
	})
}

func (m *Message) packDelivery(buf []byte) []byte {
	out := beginMap(buf)
	out.text("id", m.ID)
	out.text("receipt", m.Receipt)
	out.content(m.Body, m.Attributes)
	out.text("group", m.Group)
	out.text("dedup_id", m.DedupID)
	out.priorityAndTrace(m.Priority, m.Traceparent, m.Tracestate)
	out.time("sent_at", m.SentAt)
	out.time("expires_at", m.ExpiresAt)
	out.number("receive_count", m.ReceiveCount)
	out.time("first_received_at", m.FirstReceivedAt)
	if m.Origin != nil {
		return m.Origin.pack(out.field("origin"))
	}
	return out.buf
}

var deliveryFields = []string{
	"id", "receipt", "body", "sent_at", "receive_count", "first_received_at",
	"attributes", "group", "dedup_id", "expires_at", "origin", "priority", "traceparent", "tracestate",
}

func (m *Message) unpackDelivery(in *unpacker) {
	in.fields(deliveryFields, func(name string) {
		switch name {
		case "id":
			m.ID = in.sharedText()
		case "receipt":
			m.Receipt = in.sharedText()
		case "body":
			m.Bytes = in.bytes()
		case "sent_at":
			m.SentAt = in.time()
		case "receive_count":
			m.ReceiveCount = in.number()
		case "first_received_at":
			m.FirstReceivedAt = in.time()
		case "attributes":
			m.Attributes = in.attributes()
		case "group":
			m.Group = in.sharedText()
		case "dedup_id":
			m.DedupID = in.sharedText()
		case "priority":
			m.Priority = in.number()
		case "traceparent":
			m.Traceparent = in.sharedText()
		case "tracestate":
			m.Tracestate = in.sharedText()
		case "expires_at":
			m.ExpiresAt = in.time()
		case "origin":
			m.Origin = new(Origin)
			m.Origin.unpack(in)
		}
	})
}

func (o *Origin) pack(buf []byte) []byte {
	out := beginMap(buf)
	out.text("id", o.ID)
	out.text("queue", o.Queue)
	out.time("sent_at", o.SentAt)
	out.time("first_received_at", o.FirstReceivedAt)
	out.number("receive_count", o.ReceiveCount)
	out.text("error", strings.ToValidUTF8(o.Error, "\ufffd"))
	return out.buf
}

func (o *Origin) unpack(in *unpacker) {
	in.fields([]string{"id", "queue", "sent_at", "first_received_at", "receive_count", "error"}, func(name string) {
		switch name {
		case "id":
			o.ID = in.sharedText()
		case "queue":
			o.Queue = in.sharedText()
		case "sent_at":
			o.SentAt = in.time()
		case "first_received_at":
			o.FirstReceivedAt = in.time()
		case "receive_count":
			o.ReceiveCount = in.number()
		case "error":
			o.Error = in.text()
		}
	})
}

func (r *ReceiptsReply) pack(buf []byte) []byte {
	out := beginMap(buf)
	out.failures(r.Failed)
	return out.buf
}

func (r *ReceiptsReply) unpack(in *unpacker) {
	in.fields([]string{"failed"}, func(string) { r.Failed = in.failures() })
}

func (m *packedMap) failures(list []Failure) {
	m.list("failed", len(list))
	for _, f := range list {
		out := beginMap(m.buf)
		out.text("receipt", f.Receipt)
		out.text("code", f.Code)
		m.buf = out.buf
	}
}

func (in *unpacker) failures() []Failure {
	return unpackList(in, func(f *Failure) {
		in.fields([]string{"receipt", "code"}, func(name string) {
			if name == "receipt" {
				f.Receipt = in.sharedText()
			} else {
				f.Code = in.sharedText()
			}
		})
	})
}
