package native

import (
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// eventOverhead is an upper bound on the encoded size of an event without its error.
const eventOverhead = 256

// showStory tells what has happened to a message that the queue holder has.
func showStory(holder string, found broker.Found) []wire.Event {
	if found.Unread {
		return nil
	}
	events := message.AppendTries(found.Message.Story(holder), holder, found.FirstReceivedAt, found.Receives, found.LastError)
	if found.State == queue.Acknowledged {
		events = append(events, message.Event{Kind: message.Acknowledged})
	}
	return convert(events, func(e message.Event) wire.Event {
		return wire.Event{Event: string(e.Kind), At: wire.Time(e.At), Queue: shortName(e.Queue), Count: e.Count, Error: e.Error}
	})
}

// withStory adds to a message's cost that of the events which it brought from other queues.
func withStory(cost func(*message.Message) int) func(*message.Message) int {
	return func(m *message.Message) int {
		size := cost(m)
		if m.Origin != nil || m.Lineage != nil {
			for _, e := range m.Story("") {
				size += eventOverhead + wire.MaxExpansion*len(e.Error)
			}
		}
		return size
	}
}
