package queue

import (
	"cmp"
	"slices"

	"github.com/tierq/tierq/message"
)

// maxGroupWindow is the most sequence numbers that one search for a group, or of bodies, covers.
const maxGroupWindow = 16 * chunkSize

// Kept returns a new set of the messages whose bodies are still needed.
func (q *Queue) Kept() *message.Set {
	return message.Union(&q.live, &q.history)
}

// Keeps reports whether a message is live or in the history.
func (q *Queue) Keeps(seq message.Seq) bool { return q.live.Has(seq) || q.history.Has(seq) }

// NextKept is the lowest kept sequence number at or above from, or NextSeq if there is none.
func (q *Queue) NextKept(from message.Seq) message.Seq { return q.nextKept(&q.live, from) }

// FindAlias lists the kept messages that have the alias id. One that was given it twice is listed twice.
func (q *Queue) FindAlias(id message.ID) []message.Seq {
	return slices.DeleteFunc(q.aliased(id), func(seq message.Seq) bool { return !q.Keeps(seq) })
}

// Selection picks kept messages. Its zero value picks them all.
type Selection struct {
	First, Last message.Seq // inclusive; a zero Last is no bound
	Group       string      // matched by hash, so the caller confirms it on the body
	State       State
	Among       []message.Seq // if there are any, only these
	Except      message.Runs  // never these
	Unlisted    bool          // in place of State: also the messages that a topic stores without listing them
	Reads       bool          // the caller reads the body of each message that is picked
	Newest      bool          // start from the end
	Limit       int           // zero: no limit
}

// Window narrows s, which must have a Last, to the part that one Select or Count should search first.
// Only a search for a group or of bodies is narrowed, since only its time grows with the range.
func (q *Queue) Window(s Selection) Selection {
	switch {
	case s.Group == "" && !s.Reads:
	case s.Newest:
		if last := max(q.live.Previous(s.Last), q.history.Previous(s.Last)); last >= s.First+maxGroupWindow {
			s.First = last - maxGroupWindow + 1
		}
	default:
		if first := q.NextKept(s.First); first < q.nextSeq {
			s.Last = min(s.Last, first+maxGroupWindow-1)
		}
	}
	return s
}

// Select lists the messages that s picks, in its order. It changes nothing.
func (q *Queue) Select(s Selection) []message.Seq {
	limit := cmp.Or(s.Limit, -1)
	if s.Newest {
		return q.Matching(s).Top(limit)
	}
	return q.Matching(s).Slice(0, q.nextSeq, limit)
}

// Count is how many messages s picks, whatever its Limit.
func (q *Queue) Count(s Selection) int64 {
	s.Limit = 0
	return q.Matching(s).Len()
}

// Matching returns a new set of the messages that s picks. It may stop early, once it has Limit of them from the wanted end.
func (q *Queue) Matching(s Selection) *message.Set {
	candidates := q.InState(s.State)
	if s.Unlisted {
		candidates = q.Kept()
	}
	candidates.Clip(s.First, cmp.Or(s.Last, q.nextSeq))
	if len(s.Except) > 0 {
		candidates.RemoveRuns(s.Except)
	}
	if len(s.Among) > 0 {
		among := new(message.Set)
		for _, seq := range s.Among {
			among.Add(seq)
		}
		candidates.Intersect(among)
	}
	if s.Group == "" {
		return candidates
	}
	found := new(message.Set)
	for window := message.Seq(chunkSize); !candidates.Empty() && (s.Limit == 0 || found.Len() < int64(s.Limit)); window *= 2 {
		first, last := candidates.Min(), candidates.Max()
		if last-first >= window && s.Newest {
			first = last - window + 1
		} else if last-first >= window {
			last = first + window - 1
		}
		members := q.membersOf(&q.live, q.settings.groupOf(s.Group), first, last)
		members.Clip(first, last)
		members.Intersect(candidates)
		found.AddSet(members)
		candidates.RemoveRange(first, last)
	}
	return found
}

// MayEnter returns a new set of the messages that s leaves out now, but may pick once they have changed state. It disregards the group.
func (q *Queue) MayEnter(s Selection) *message.Set {
	unfinished := q.Matching(Selection{First: s.First, Last: s.Last, Among: s.Among})
	unfinished.RemoveSet(&q.history)
	s.Group = ""
	unfinished.RemoveSet(q.Matching(s))
	return unfinished
}

// InState returns a new set of the messages in a state, or of all the kept messages if state is empty.
func (q *Queue) InState(state State) *message.Set {
	if q.topic != nil && state == "" {
		return message.Union(&q.ready, &q.history)
	} else if q.topic != nil && state == Delayed {
		return new(message.Set)
	}
	switch state {
	case Live:
		return q.live.Clone()
	case Ready:
		return q.ready.Clone()
	case Damaged:
		return q.damaged.Clone()
	case Acknowledged:
		return q.history.Clone()
	case InFlight:
		return q.leases.seqs()
	case Delayed:
		set := q.live.Clone()
		for _, other := range []*message.Set{&q.ready, &q.damaged, q.leases.seqs()} {
			set.RemoveSet(other)
		}
		return set
	}
	return q.Kept()
}

// SeqAtTime returns a sequence number such that the kept messages below it are exactly those sent before t.
func (q *Queue) SeqAtTime(t message.Time) message.Seq {
	low, high := message.Seq(1), q.nextSeq
	for low < high {
		middle := low + (high-low)/2
		if seq := q.NextKept(middle); seq < high && q.sendOf(seq).At < t {
			low = seq + 1
		} else {
			high = middle
		}
	}
	return low
}
