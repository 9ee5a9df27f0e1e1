package broker

import (
	"errors"
	"fmt"

	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// Filter picks among a queue's kept messages: those that are live, and those in its history. Its zero value picks them all.
type Filter struct {
	From, To message.Time // of sending; From is inclusive and To is not
	Group    string
	State    queue.State
}

func (f Filter) check() error {
	var badState, badRange error
	if !f.State.Known() {
		badState = fmt.Errorf("state must be ready, in_flight, delayed, acknowledged or damaged, not %.100q", f.State)
	}
	if f.To != 0 && f.From > f.To {
		badRange = errors.New("from is later than to")
	}
	return invalid(checkLabel("group", f.Group), badState, badRange)
}

// A stretch is a Filter whose times have become numbers. Messages sent after it was made are outside it.
type stretch struct {
	next, below message.Seq
	group       string
	state       queue.State
}

// stretchOf needs the queue locked, as do pick and count.
func (q *Queue) stretchOf(f Filter) stretch {
	s := stretch{next: 1, below: q.state.NextSeq, group: f.Group, state: f.State}
	if f.From != 0 {
		s.next = q.state.SentFrom(f.From)
	}
	if f.To != 0 {
		s.below = q.state.SentFrom(f.To)
	}
	return s
}

func (s stretch) selection() queue.Selection {
	return queue.Selection{First: s.next, Last: s.below - 1, Group: s.group, State: s.state}
}

// pick lists numbers from one end of s. Whoever reads them confirms each with s.has.
func (q *Queue) pick(s stretch, order Order, limit int) []message.Seq {
	if s.next >= s.below {
		return nil
	}
	selection := s.selection()
	selection.Newest, selection.Limit = order == NewestFirst, limit
	return q.state.Select(selection)
}

func (q *Queue) count(s stretch) int64 {
	if s.next >= s.below {
		return 0
	}
	return q.state.Count(s.selection())
}

// has confirms a message that was picked, since the index knows a group only by its hash.
func (s stretch) has(m *message.Message) bool {
	return m != nil && (s.group == "" || m.Group == s.group)
}
