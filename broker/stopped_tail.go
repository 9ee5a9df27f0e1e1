package broker

import (
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

// A Tail is the messages of a queue or topic from some sequence number on.
type Tail struct {
	Queue      message.QueueRef // of an outbox, its target
	IsOutbox   bool
	Unfinished int64
	Oldest     message.Time // when the first that is kept was sent; zero if none is
}

func (q *Queue) tailFrom(seq message.Seq) Tail {
	tail := Tail{Queue: q.ref, Unfinished: q.state.CountLive(seq, q.state.NextSeq())}
	if q.outbox != nil {
		tail.Queue, tail.IsOutbox = q.outbox.Target, true
	}
	if kept := q.state.Kept().Between(seq, q.state.NextSeq()); !kept.Empty() {
		tail.Oldest = q.state.SentAt(kept.Min())
	}
	return tail
}

// HotTails says what each queue and topic has only in the hot tier, which is what a Rewind loses.
func (s *Stopped) HotTails() (tails []Tail, _ error) {
	layouts, err := index.NewRanges(s.b.config.DB).Layouts()
	if err != nil {
		return nil, err
	}
	for id, q := range s.queues {
		if q.deleted || q.sub != nil {
			continue
		}
		if tails = append(tails, q.tailFrom(hotFrom(layouts[id]))); q.tables.Err() != nil {
			return nil, q.tables.Err()
		}
	}
	return tails, nil
}

func hotFrom(layout index.Layout) message.Seq { return max(layout.WarmBelow, layout.ColdBelow) }

// DropPartitions deletes the queues that match, apart from outboxes. It returns all the messages of each queue and topic among them.
func (s *Stopped) DropPartitions(matches func(message.QueueID) bool) (dropped []Tail) {
	for id, q := range s.queues {
		if q.deleted || q.outbox != nil || !matches(id) {
			continue
		}
		if q.deleted = true; q.sub == nil {
			dropped = append(dropped, q.tailFrom(0))
		}
	}
	return dropped
}
