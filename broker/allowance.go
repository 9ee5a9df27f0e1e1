package broker

import "github.com/tierq/tierq/message"

// Memory is a caller's share of a budget that bounds the replies in progress.
// Both methods make the share enough for a reply of so many bytes in all.
type Memory interface {
	Reserve(bytes int) error   // may wait briefly
	TryReserve(bytes int) bool // never waits
}

// An allowance reserves a reply's memory as its messages are read. With no Memory it is unlimited.
type allowance struct {
	memory     Memory
	used, held int
}

// replySize is the memory that a message takes in a reply, with base64, ids, a receipt and times.
func replySize(m *message.Message) int { return 512 + m.Size()*4/3 + len(m.TraceContext) }

// ReplySize is the memory that a reply needs for the delivery.
func (d Delivery) ReplySize() int { return replySize(d.Message) }

// take reserves memory for m without waiting. It reserves an eighth more, so that most messages need no call to Memory.
func (a *allowance) take(m *message.Message) bool {
	need := a.used + replySize(m)
	if a.memory != nil && need > a.held {
		if !a.memory.TryReserve(need + need/8) {
			return false
		}
		a.held = need + need/8
	}
	a.used = need
	return true
}

// await waits for the memory for a reply's first message. The caller must drop its block first, or every waiting call would pin one.
func (a *allowance) await(size int) error {
	a.held = size
	return a.memory.Reserve(size)
}

func (a *allowance) release() {
	if a.memory != nil {
		a.memory.TryReserve(0)
	}
}
