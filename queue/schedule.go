package queue

import (
	"math"
	"slices"

	"github.com/tierq/tierq/message"
)

// sortStep is how many messages are sorted by group in one step, and stepsPerLease how many steps a Lease may take.
const sortStep, stepsPerLease = 1024, 8

// scheduler decides which ready message is next. In a FIFO queue it holds only the heads of groups.
// It is never stored, and a queue without groups, retries or priorities has none.
type scheduler struct {
	sub    *subscription
	line                             // of priority zero, which is the only one in a FIFO queue
	lines  [message.Priorities]*line // each is nil until it is needed
	caps   *caps                     // nil without a cap
	paused map[group]bool            // their messages stay ready, but are in no line
	owed   int                       // in a FIFO queue, fresh messages to deliver before the next retry, which may take a whole batch
	steps  int                       // left to the present Lease
}

func (sc *scheduler) lineAt(p message.Priority) *line {
	if sc.lines[p] == nil {
		sc.lines[p] = &line{priority: p}
	}
	return sc.lines[p]
}

// lineFrom returns the line of the highest priority, at or below p, that any live message has.
func (sc *scheduler) lineFrom(p message.Priority) *line {
	if sc.sub.priorities == nil {
		return &sc.line
	}
	for !sc.sub.hasPriority(p) {
		p--
	}
	return sc.lineAt(p)
}

// firstLine returns the line of the highest priority that may have a message to deliver, or nil.
func (sc *scheduler) firstLine() *line {
	for ln := sc.lineFrom(message.MaxPriority); ; ln = sc.lineFrom(ln.priority - 1) {
		if !ln.empty() || sc.nextToLoad(ln) != 0 {
			return ln
		}
		if ln.priority == 0 {
			return nil
		}
	}
}

// isPaused reports whether a message's group is paused.
func (sc *scheduler) isPaused(seq message.Seq) bool {
	return sc.paused != nil && sc.paused[sc.sub.log.groupRunOf(seq).Group]
}

func (s *subscription) hasGroups() bool {
	return !s.live.Empty() && s.log.hasGroupsFrom(s.live.Min())
}

func (s *subscription) needsScheduler() bool {
	return !s.live.Empty() && (s.settings.FIFO || !s.retried.Empty() || s.priorities != nil || s.hasGroups())
}

// ensureScheduler builds the scheduler if need be. It returns nil if messages can simply go oldest first.
func (s *subscription) ensureScheduler() *scheduler {
	if s.scheduler != nil || !s.needsScheduler() {
		return s.scheduler
	}
	sc := &scheduler{sub: s}
	sc.lines[0], s.scheduler = &sc.line, sc
	for _, name := range s.settings.PausedGroups {
		if sc.paused == nil {
			sc.paused = map[group]bool{}
		}
		sc.paused[s.settings.groupOf(name)] = true
	}
	if s.settings.FIFO {
		heads := s.ready.Clone()
		heads.Intersect(s.groupHeads().Live)
		sc.add(heads, &s.retried)
		sc.loadedBelow = math.MaxUint64
	} else if sc.load(&sc.line); s.settings.GroupCap > 0 {
		sc.caps = newCaps(s)
	}
	if s.settings.FIFO || s.retryWasLast {
		sc.turn = fromFresh
	}
	sc.retries.current.AddSet(&sc.retries.next)
	sc.retries.current.Clip(s.lastRetry+1, s.log.NextSeq())
	sc.retries.next.RemoveSet(&sc.retries.current)
	return sc
}

// takesAtOnce reports whether new messages of priority zero, from first up to below, should go straight into their line.
// If it reports true, the caller must add the ready ones to fresh. Otherwise the line loads them when it gets there.
func (sc *scheduler) takesAtOnce(first, below message.Seq) bool {
	if sc == nil || sc.loadedBelow != first {
		return false
	}
	sc.loadedBelow = below
	return true
}

// dropScheduler discards the scheduler, and with it whatever a cap has parked.
func (s *subscription) dropScheduler() {
	if s.scheduler = nil; !s.settings.FIFO {
		s.lanes.drop()
	}
}

// enqueue tells the scheduler, if there is one, that a message has become ready.
func (sc *scheduler) enqueue(seq message.Seq) {
	if sc == nil || sc.sub.settings.FIFO && !sc.sub.heads.Live.Has(seq) {
		return
	}
	switch ln := sc.lineAt(sc.sub.priorityOf(seq)); {
	case sc.caps != nil && sc.caps.slots[seq] != 0: // it has just failed, and takes turns with its group's backlog
		sc.park(seq, sc.caps.slots[seq], ln.priority)
	case seq >= ln.loadedBelow:
	case sc.sub.retried.Has(seq):
		ln.retries.next.Add(seq)
	default:
		ln.fresh.Add(seq)
	}
}

// putBack makes chosen messages ready again, each in the place that it had.
func (s *subscription) putBack(seqs []message.Seq) {
	sc := s.scheduler
	for _, seq := range slices.Backward(seqs) { // the first decides whose turn it is
		if sc != nil && sc.caps != nil && sc.overCap(sc.caps.slots[seq]) {
			sc.freeSlot(seq)
		}
		if s.ready.Add(seq); sc == nil || s.settings.FIFO && !s.heads.Live.Has(seq) {
			continue
		}
		switch ln := sc.lineAt(s.priorityOf(seq)); {
		case sc.caps != nil && sc.caps.slots[seq] != 0:
			ln.unparked.putBack, ln.turn = append(ln.unparked.putBack, seq), fromUnparked
			sc.noteUnparked(seq, ln.priority)
		case s.retried.Has(seq):
			ln.retries.putBack, ln.turn = append(ln.retries.putBack, seq), fromRetries
		case ln.levels != nil:
			ln.levels.add(0, seq, seq)
			ln.turn = fromFresh
		default:
			ln.fresh.Add(seq)
			ln.turn = fromFresh
		}
	}
}

// Prepare does a bounded share of the sorting that lets Lease choose well, and reports whether more is needed.
// Lease is right without it, but may then grant less than it could, or overlook a light group.
func (s *subscription) Prepare() (more bool) {
	if s.settings.Paused || s.ready.Empty() {
		return false
	}
	sc := s.ensureScheduler()
	switch {
	case sc == nil:
		return false
	case s.settings.FIFO:
		if !s.heads.Finished.Empty() || sc.fresh.Empty() {
			s.findHeads()
		}
		return sc.fresh.Empty() && s.mayFindHeads()
	}
	ln := sc.firstLine()
	if ln == nil || !s.hasGroups() {
		return false
	}
	if sc.resortIfDrained(ln); ln.fresh.Empty() {
		sc.load(ln)
	}
	if !ln.fresh.Empty() {
		sc.sortIntoLevels(ln)
	}
	return !ln.fresh.Empty() || sc.nextToLoad(ln) != 0
}

// Deliverable reports whether Lease could grant anything. It may report true wrongly, but only for a bounded number of Leases.
func (s *subscription) Deliverable() bool {
	switch sc := s.scheduler; {
	case s.settings.Paused || s.ready.Empty():
		return false
	case sc == nil || sc.firstLine() != nil:
		return true
	default:
		return s.settings.FIFO && s.mayFindHeads()
	}
}

// choose picks ready messages in the order of delivery. The caller must lease, hold or put back each.
func (s *subscription) choose(limit int) []message.Seq {
	if s.ready.Empty() {
		return nil
	}
	sc := s.ensureScheduler()
	if sc == nil {
		return s.ready.Slice(0, s.log.NextSeq(), limit)
	}
	s.Prepare()
	sc.steps, s.lanes.loads = stepsPerLease, loadsAtOnce
	if s.settings.FIFO {
		return sc.chooseInOrder(limit)
	}
	if s.priorities != nil {
		sc.steps *= message.Priorities // every line may have to load
	}
	return sc.chooseByPriority(limit)
}

// chooseByPriority serves a standard queue. It goes on to a lower priority only once the higher has nothing to deliver.
func (sc *scheduler) chooseByPriority(limit int) (seqs []message.Seq) {
	ln := sc.firstLine()
	for passed := 0; ln != nil && len(seqs) < limit && passed < stepsPerLease*sortStep; {
		switch seq, from := sc.next(ln); {
		case seq == 0 && sc.steps <= 0:
			return seqs
		case seq == 0:
			if !sc.sortNextLine() && len(seqs) > 0 {
				return seqs // the next Lease can be fair to the groups of that line, once they are sorted
			}
			ln = sc.firstLine()
		case sc.admit(seq, ln.priority):
			sc.sub.ready.Remove(seq)
			seqs = append(seqs, seq)
		default:
			if passed++; from == fromRetries {
				ln.turn = from // or a retry of a group at its cap would use up the turn of the others
			}
		}
	}
	return seqs
}

// sortNextLine sorts the first line by group if it is short, and reports whether it was.
func (sc *scheduler) sortNextLine() bool {
	for ; sc.sub.Prepare(); sc.steps -= message.Priorities {
		if sc.steps <= message.Priorities {
			return false
		}
	}
	return true
}

// next removes a message from the source whose turn it is or, if that one is empty, from the following one that has any.
func (sc *scheduler) next(ln *line) (message.Seq, source) {
	for i := range sources {
		from := (ln.turn + i) % sources
		if seq := sc.pop(ln, from); seq != 0 {
			// A FIFO group that fails goes behind the others, so the turn passes to the retries only if some already wait.
			if !sc.sub.settings.FIFO || from != fromFresh || !ln.retries.empty() {
				ln.turn = (from + 1) % sources
			}
			return seq, from
		}
	}
	return 0, 0
}

func (sc *scheduler) pop(ln *line, from source) message.Seq {
	ready := &sc.sub.ready
	switch from {
	case fromRetries:
		return ln.retries.pop(ready)
	case fromUnparked:
		return ln.unparked.pop(ready)
	default:
	}
	if seq := ln.levels.pop(ready); seq != 0 {
		return seq
	}
	seq := popReady(&ln.fresh, ready)
	for ; seq == 0 && sc.steps > 0 && sc.load(ln); sc.steps-- {
		seq = popReady(&ln.fresh, ready)
	}
	return seq
}

// eachLine visits the lines of a scheduler, which may be nil.
func (sc *scheduler) eachLine(visit func(*line)) {
	for p := 0; sc != nil && p < len(sc.lines); p++ {
		if sc.lines[p] != nil {
			visit(sc.lines[p])
		}
	}
}
