package queue

import (
	"cmp"
	"slices"

	"github.com/tierq/tierq/message"
)

// The pages have each message's priority. In memory a subscription has only counts, and a note of the chunks of sequence
// numbers in which each priority occurs. The scheduler has a line for each priority, which it fills one chunk at a time.
// So an urgent message is found at once behind any backlog, and a backlog of mixed priorities takes no memory for each message.
const priorityChunk = 4096

// prioritySpan is consecutive messages with one priority, which is above zero.
type prioritySpan struct {
	_        struct{} `cbor:",toarray"`
	Span     span
	Priority message.Priority
}

// priorities describes the live messages whose priority is above zero. Index zero stands for all of them together.
type priorities struct {
	Live   [message.Priorities]int64        `cbor:"1,keyasint"`
	Last   [message.Priorities]message.Seq  `cbor:"2,keyasint"` // the newest
	Chunks [message.Priorities]*message.Set `cbor:"3,keyasint"` // counted from 1; it may have chunks whose messages have finished
}

func chunkOf(seq message.Seq) message.Seq { return seq/priorityChunk + 1 }

func startOfChunk(chunk message.Seq) message.Seq { return (chunk - 1) * priorityChunk }

// prioritySpansOf describes messages that have been given their sequence numbers.
func prioritySpansOf(messages []message.Message) (spans []prioritySpan) {
	for i := range messages {
		switch m := &messages[i]; {
		case m.Priority == 0:
		case i > 0 && m.Priority == messages[i-1].Priority:
			spans[len(spans)-1].Span.Count++
		default:
			spans = append(spans, prioritySpan{Span: span{First: m.Seq, Count: 1}, Priority: m.Priority})
		}
	}
	return spans
}

// prioritiesFrom returns the spans that end at or after seq, as far as the end of its page, and where that page ends.
// The spans are valid until the next call on the log.
func (l *log) prioritiesFrom(seq message.Seq) (spans []prioritySpan, last message.Seq) {
	p := l.pageOf(seq)
	if p == nil {
		return nil, seq
	}
	i, _ := slices.BinarySearchFunc(p.priorities, seq, func(s prioritySpan, seq message.Seq) int { return cmp.Compare(s.Span.last(), seq) })
	return p.priorities[i:], p.last()
}

// countPriorities is told of new live messages. Of each span it counts only those in members.
func (s *subscription) countPriorities(spans []prioritySpan, members *message.Set) {
	if len(spans) == 0 || s.settings.Topic {
		return
	}
	for _, run := range spans {
		for seq := run.Span.First; seq <= run.Span.last(); seq++ {
			if members.Has(seq) {
				if s.priorities == nil {
					s.priorities = new(priorities)
				}
				s.priorities.add(0, seq)
				s.priorities.add(run.Priority, seq)
			}
		}
	}
	if sc := s.scheduler; s.priorities != nil && sc != nil && sc.caps != nil && !sc.caps.byPriority {
		s.dropScheduler()
	}
}

func (ps *priorities) add(p message.Priority, seq message.Seq) {
	if ps.Chunks[p] == nil {
		ps.Chunks[p] = new(message.Set)
	}
	if ps.Last[p] == 0 || chunkOf(ps.Last[p]) != chunkOf(seq) {
		ps.Chunks[p].Add(chunkOf(seq))
	}
	ps.Live[p], ps.Last[p] = ps.Live[p]+1, seq
}

// uncountPriority is told of a message that has just finished.
func (s *subscription) uncountPriority(seq message.Seq) {
	ps := s.priorities
	if p := s.priorityOf(seq); p > 0 {
		if ps.Live[0], ps.Live[p] = ps.Live[0]-1, ps.Live[p]-1; ps.Live[p] == 0 {
			ps.Last[p], ps.Chunks[p] = 0, nil
		}
	}
	if ps.Live[0] == 0 || s.live.Empty() {
		s.priorities = nil
	}
}

// trimPriorities forgets the chunks below the oldest live message.
func (s *subscription) trimPriorities() {
	if s.priorities == nil {
		return
	}
	for _, chunks := range s.priorities.Chunks {
		if chunks != nil {
			chunks.RemoveRange(0, chunkOf(s.live.Min())-1)
		}
	}
}

// priorityOf returns the priority of a message that is live, or was until just now.
func (s *subscription) priorityOf(seq message.Seq) message.Priority {
	if s.priorities == nil || !s.priorities.Chunks[0].Has(chunkOf(seq)) {
		return 0
	}
	if spans, _ := s.log.prioritiesFrom(seq); len(spans) > 0 && spans[0].Span.First <= seq {
		return spans[0].Priority
	}
	return 0
}

// hasPriority reports whether any live message may have the priority.
func (s *subscription) hasPriority(p message.Priority) bool {
	return p == 0 || s.priorities != nil && s.priorities.Live[p] > 0
}

// DepthByPriority is how many live messages have each priority.
func (s *subscription) DepthByPriority() (depths [message.Priorities]int64) {
	if s.priorities != nil {
		depths = s.priorities.Live
	}
	depths[0] = s.CountLive(0, s.log.NextSeq()) - depths[0]
	return depths
}

// HasPriorities reports whether any live message has a priority above zero.
func (s *subscription) HasPriorities() bool { return s.priorities != nil }

// NextPriority is the priority of the message that Lease would grant first, or zero if there is none.
// It may be too high until the next Lease, if messages have finished or their groups have reached a cap.
func (s *subscription) NextPriority() message.Priority {
	if s.priorities == nil || !s.Deliverable() {
		return 0
	}
	sc := s.ensureScheduler()
	ln := sc.firstLine()
	for steps := stepsPerLease * message.Priorities; ln != nil && ln.empty() && steps > 0; steps-- {
		sc.load(ln)
		ln = sc.firstLine()
	}
	if ln == nil {
		return 0
	}
	return ln.priority
}

// NextReadyWith is the first ready message of a priority at or above from. It gives up, and returns zero, after a few pages.
func (s *subscription) NextReadyWith(p message.Priority, from message.Seq) message.Seq {
	const maxPassed = 1024
	passed := 0
	for seq := s.ready.Next(from); seq != 0 && passed < maxPassed; seq = s.ready.Next(seq + 1) {
		if s.priorities == nil || s.priorityOf(seq) == p {
			return seq
		}
		passed++
	}
	return 0
}

// nextToLoad is the first ready message that a line has yet to look at and that may have its priority, or zero if there is none.
func (sc *scheduler) nextToLoad(ln *line) message.Seq {
	s := sc.sub
	switch {
	case ln.loadedBelow >= s.log.NextSeq():
		return 0
	case ln.priority == 0:
		return s.ready.Next(ln.loadedBelow)
	case !s.hasPriority(ln.priority) || s.priorities.Last[ln.priority] < ln.loadedBelow:
		return 0
	}
	chunk := s.priorities.Chunks[ln.priority].Next(chunkOf(ln.loadedBelow))
	if chunk == 0 {
		return 0
	}
	return s.ready.Next(max(ln.loadedBelow, startOfChunk(chunk)))
}

// load adds the next ready messages of its priority to a line, and reports whether there were any to look at.
// It reads the pages of one chunk at most, and none for a range in which no message has a priority.
func (sc *scheduler) load(ln *line) bool {
	s, first := sc.sub, sc.nextToLoad(ln)
	if first == 0 {
		ln.loadedBelow = max(ln.loadedBelow, s.log.NextSeq()) // a message that becomes ready later is enqueued
		return false
	}
	var mixed message.Seq // the next chunk in which any message has a priority
	if s.priorities != nil {
		mixed = s.priorities.Chunks[0].Next(chunkOf(first))
	}
	below := s.log.NextSeq()
	if mixed != 0 {
		below = min(below, startOfChunk(max(mixed, chunkOf(first)+1)))
	}
	seqs := new(message.Set)
	switch {
	case mixed == chunkOf(first):
		if ln.priority == 0 {
			seqs.AddRange(first, below-1)
		}
		s.markPriority(seqs, ln.priority, first, below)
		seqs.Intersect(&s.ready)
	case ln.priority == 0:
		seqs = s.ready.Between(first, below-1)
	}
	ln.add(seqs, &s.retried)
	ln.loadedBelow = below
	return true
}

// markPriority adds to seqs the messages of a priority in a range. For priority zero it removes all that have another.
func (s *subscription) markPriority(seqs *message.Set, p message.Priority, first, below message.Seq) {
	for seq := first; seq != 0 && seq < below; {
		spans, last := s.log.prioritiesFrom(seq)
		for _, run := range spans {
			switch from, to := max(run.Span.First, first), min(run.Span.last(), below-1); {
			case from > to:
			case p == 0:
				seqs.RemoveRange(from, to)
			case p == run.Priority:
				seqs.AddRange(from, to)
			}
		}
		seq = s.ready.Next(last + 1)
	}
}
