package queue

import "github.com/tierq/tierq/message"

const (
	// nearby is how far apart two messages may be and still be cheap to read together.
	nearby = 4096
	// maxUnsortedDelayed is how many delayed messages a receive may have to sort before it reaches a ready one.
	maxUnsortedDelayed = 2 * sortStep
)

// groupHeads says which messages of a FIFO queue are the oldest of their groups. Messages are sorted
// into lanes only when a receive must look past them, so a backlog that drains in order writes no rows.
type groupHeads struct {
	SortedBelow message.Seq  `cbor:"1,keyasint"` // every live message below it is in its group's lane
	Live        *message.Set `cbor:"2,keyasint"` // the first live message of each lane
	Finished    *message.Set `cbor:"3,keyasint"` // heads that have finished, and whose successors are yet to be found
}

func (s *subscription) groupHeads() *groupHeads {
	if s.heads == nil {
		s.heads = &groupHeads{Live: new(message.Set), Finished: new(message.Set)}
	}
	return s.heads
}

// readyUnsorted reports whether any ready message is yet to be sorted into its lane.
func (s *subscription) readyUnsorted() bool {
	return !s.ready.Empty() && s.ready.Max() >= s.heads.SortedBelow
}

// sortIntoLanes moves the oldest unsorted messages into their lanes.
func (s *subscription) sortIntoLanes() {
	var (
		run pageGroup
		l   *lane
	)
	seqs := s.live.Slice(s.heads.SortedBelow, s.log.NextSeq(), sortStep)
	for _, seq := range seqs {
		if seq > run.Last {
			run = s.log.groupRunOf(seq)
			l = s.lanes.open(run.Group)
		}
		if s.lanes.push(l, seq); l.head == 0 {
			s.setHead(l, seq)
		}
	}
	if s.heads.SortedBelow = s.log.NextSeq(); len(seqs) == sortStep {
		s.heads.SortedBelow = seqs[sortStep-1] + 1
	}
}

// sortDelayed sorts delayed messages into lanes while they are being sent. Otherwise the receive of the next ready message
// would have to sort them all first.
func (s *subscription) sortDelayed() {
	from := s.groupHeads().SortedBelow
	if s.live.Count(from, s.log.NextSeq())-s.ready.Count(from, s.log.NextSeq()) > maxUnsortedDelayed {
		s.sortIntoLanes()
		s.sortIntoLanes() // more than a send can add, so that the sorting gains on the sends
	}
}

func (s *subscription) setHead(l *lane, seq message.Seq) {
	delete(s.lanes.byHead, l.head)
	l.head, l.dirty, s.lanes.byHead[seq] = seq, true, l
	s.heads.Live.Add(seq)
	if s.ready.Has(seq) {
		s.scheduler.enqueue(seq)
	}
}

// laneHeadedBy returns nil only if the tables have failed.
func (s *subscription) laneHeadedBy(head message.Seq) *lane {
	if l := s.lanes.byHead[head]; l != nil {
		return l
	}
	return s.lanes.find(s.log.groupRunOf(head).Group)
}

// replaceFinishedHeads finds the successors of some finished heads.
func (s *subscription) replaceFinishedHeads() {
	s.lanes.loads = loadsAtOnce
	for _, seq := range s.heads.Finished.Slice(0, s.log.NextSeq(), sortStep) {
		if l := s.laneHeadedBy(seq); l != nil {
			switch next, known := s.lanes.at(l, 0, &s.live); {
			case !known:
				return
			case next == 0:
				s.lanes.close(l)
			default:
				s.setHead(l, next)
			}
		}
		s.heads.Finished.Remove(seq)
	}
}

// mayFindHeads reports whether findHeads has a step to take.
func (s *subscription) mayFindHeads() bool { return !s.heads.Finished.Empty() || s.readyUnsorted() }

// findHeads does one step of finding more heads, and reports whether there was one to take.
func (s *subscription) findHeads() bool {
	finished, unsorted := !s.heads.Finished.Empty(), s.readyUnsorted()
	if finished {
		s.replaceFinishedHeads()
	}
	if unsorted && s.scheduler.fresh.Empty() { // a new message must not wait for a million finished heads
		s.sortIntoLanes()
	}
	return finished || unsorted
}

// laneCursor says that the batch being chosen has the first count messages of a lane.
type laneCursor struct {
	lane  *lane
	count int
	from  source
}

// chooseInOrder serves the groups of a FIFO queue. A group gives its messages from its head up to the first that is not ready.
func (sc *scheduler) chooseInOrder(limit int) (seqs []message.Seq) {
	var taken []laneCursor
	for len(seqs) < limit {
		if sc.owed > 0 {
			sc.turn = fromFresh
		}
		head, from := sc.next(&sc.line)
		if head == 0 {
			if sc.steps--; sc.steps < 0 || !sc.sub.findHeads() {
				break
			}
		} else if l := sc.sub.laneHeadedBy(head); l != nil && !sc.paused[l.group] {
			if from == fromRetries {
				sc.owed = 0 // no fresh message is waiting, so none is owed a turn
			}
			t := laneCursor{lane: l, from: from}
			seqs = sc.take(&t, seqs, limit, head+nearby)
			taken = append(taken, t)
		}
	}
	// Distant messages cost a block read each, so they only fill what is left.
	for i := 0; i < len(taken) && len(seqs) < limit; i++ {
		seqs = sc.take(&taken[i], seqs, limit, sc.sub.log.NextSeq())
	}
	return seqs
}

// take appends the lane's next ready messages, stopping before the sequence number below.
func (sc *scheduler) take(t *laneCursor, seqs []message.Seq, limit int, below message.Seq) []message.Seq {
	s := sc.sub
	for len(seqs) < limit {
		seq, known := s.lanes.at(t.lane, t.count, &s.live)
		if seq == 0 && known && sc.steps > 0 && s.heads.SortedBelow < below && s.readyUnsorted() {
			sc.steps--
			s.sortIntoLanes()
			continue
		}
		if seq == 0 || seq >= below || !s.ready.Remove(seq) {
			break
		}
		seqs = append(seqs, seq)
		if t.count++; t.from == fromRetries {
			sc.owed++
		} else {
			sc.owed = max(sc.owed-1, 0)
		}
	}
	return seqs
}
