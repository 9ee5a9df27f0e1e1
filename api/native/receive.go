package native

import (
	"cmp"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

// These are upper bounds on the encoded size of field names, punctuation, ids, receipts and times.
const (
	messageOverhead   = 432
	originOverhead    = 320
	attributeOverhead = 48
	failureOverhead   = 64
)

func receive[Q broker.Consumer](c *call, q Q, request *wire.ReceiveRequest) error {
	want, err := readReceive(request)
	if err != nil {
		return err
	}
	if err := c.AllowWait(); err != nil && *cmp.Or(want.Wait, new(q.Settings().Wait)) > 0 {
		return err
	}
	want.MaxBytes = wire.MaxBytes - failureOverhead
	for _, receipt := range want.Ack {
		want.MaxBytes -= failureOverhead + wire.MaxExpansion*len(receipt)
	}
	want.Cost = costWithin(c.codec, want.MaxBytes/max(want.Max, 1))

	c.ReleaseBudget()
	want.Memory = c.Exchange
	deliveries, failures, err := q.Receive(c.Context(), want)
	if err != nil {
		return err
	}
	reply := wire.ReceiveReply{Messages: make([]wire.Message, len(deliveries)), Failed: showFailures(failures, want.Ack)}
	reply.FIFO = len(deliveries) > 0 && q.Settings().FIFO
	texts, size := make([]string, len(deliveries)), 0
	ids := message.IDStrings(len(deliveries), func(i int) message.ID { return deliveries[i].ID })
	for i, d := range deliveries {
		m := &reply.Messages[i]
		*m = showMessage(d.Message, ids[i], c.codec.Body(d.Message.Body, &texts[i]))
		m.Receipt, m.ReceiveCount, m.FirstReceivedAt = d.Receipt, d.Receives, wire.Time(d.FirstReceivedAt)
		size += typicalSize(d.Message)
		deliveries[i].Message = nil // otherwise a slow client would keep the message's whole block in memory
	}
	if err = c.replyLarge(&reply, min(size, wire.MaxBytes)); err != nil && len(deliveries) > 0 {
		q.Release(deliveries)
	}
	return err
}

func readReceive(request *wire.ReceiveRequest) (want broker.ReceiveRequest, err error) {
	want.Max, want.Ack = *cmp.Or(request.Max, new(1)), request.Ack
	if want.Wait, err = optionalDuration("wait_seconds", request.Wait); err != nil {
		return want, err
	}
	if want.Visibility, err = optionalDuration("visibility_seconds", request.Visibility); err != nil {
		return want, err
	}
	return want, checkReceipts("ack", request.Ack)
}

// costWithin returns a function that gives an upper bound on a message's encoded size. That function scans the body
// only if the message would exceed its share of the reply with every byte escaped.
func costWithin(codec wire.Codec, share int) func(*message.Message) int {
	return func(m *message.Message) int {
		rest := messageOverhead + attributeOverhead*len(m.Attributes) +
			wire.MaxExpansion*(m.Size()-len(m.Body)+len(m.Group)+len(m.DedupID)+len(m.TraceContext))
		if m.Origin != nil {
			rest += originOverhead + wire.MaxExpansion*len(m.Origin.Error)
		}
		if worst := rest + wire.MaxExpansion*len(m.Body); worst <= share {
			return worst
		}
		return rest + codec.BodySize(m.Body)
	}
}

// typicalSize estimates a message's encoded size. It is enough for base64, or for text with an escape in every third byte.
func typicalSize(m *message.Message) int { return messageOverhead + m.Size()*4/3 + len(m.TraceContext) }
