package queue

import "github.com/tierq/tierq/message"

// capSlotBytes is the memory of one slot.
const capSlotBytes = 64

// caps limits each group of a standard queue to GroupCap messages in flight. A message whose turn comes while
// its group is at the cap is parked in a lane. When a lease ends, its slot passes straight to a parked message.
type caps struct {
	slots  map[message.Seq]group // messages that are in flight, or unparked
	groups map[group]slotCount
	// Once the queue has priorities, unparked lists the messages that have left each lane and may still be waiting for their turn.
	byPriority bool
	unparked   map[group][]message.Seq
	peak       int // of slots, since a map never shrinks
}

type slotCount struct {
	taken       int32
	backlogNext bool // whether the group's backlog has the next turn, and not its retries
}

// priorityLane is where a group's messages of one priority are parked.
func priorityLane(g group, p message.Priority) group { return g ^ group(p)<<60 }

// retryLane is where a group's retries are parked, apart from its backlog. A group's hash is odd, so no group has this even one.
func retryLane(g group) group { return g - 1 }

func newCaps(s *subscription) *caps {
	c := &caps{byPriority: s.priorities != nil}
	for seq := range s.leases.seqs().From(0) {
		if g := s.log.groupRunOf(seq).Group; g != 0 {
			c.occupy(seq, g)
		}
	}
	return c
}

func (c *caps) occupy(seq message.Seq, g group) {
	if c.slots == nil {
		c.slots, c.groups = map[message.Seq]group{}, map[group]slotCount{}
	}
	count := c.groups[g]
	count.taken++
	c.slots[seq], c.groups[g], c.peak = g, count, max(c.peak, len(c.slots)+1)
}

// admit reports whether a message may be delivered now. It passes over one whose group is paused.
// Under a cap, it gives the message a slot or else parks it.
func (sc *scheduler) admit(seq message.Seq, p message.Priority) bool {
	if sc.isPaused(seq) {
		sc.freeSlot(seq)
		return false
	}
	if sc.caps == nil || sc.caps.slots[seq] != 0 {
		return true
	}
	switch g := sc.sub.log.groupRunOf(seq).Group; {
	case g == 0:
	case int(sc.caps.groups[g].taken) < sc.sub.settings.GroupCap || sc.preempt(g, p):
		sc.caps.occupy(seq, g)
	default:
		sc.park(seq, g, p)
		return false
	}
	return true
}

func (sc *scheduler) park(seq message.Seq, g group, p message.Priority) {
	lane := priorityLane(g, p)
	if sc.sub.retried.Has(seq) {
		lane = retryLane(lane)
	}
	sc.sub.lanes.push(sc.sub.lanes.open(lane), seq)
}

// noteUnparked is told of a ready message that has a slot, and waits for its turn.
func (sc *scheduler) noteUnparked(seq message.Seq, p message.Priority) {
	c := sc.caps
	if !c.byPriority {
		return
	}
	if c.unparked == nil {
		c.unparked = map[group][]message.Seq{}
	}
	lane := priorityLane(c.slots[seq], p)
	waiting := c.unparked[lane]
	for len(waiting) > 0 && !sc.isUnparked(waiting[0]) {
		waiting = waiting[1:]
	}
	c.unparked[lane] = append(waiting, seq)
}

func (sc *scheduler) isUnparked(seq message.Seq) bool {
	return sc.caps.slots[seq] != 0 && sc.sub.ready.Has(seq)
}

// preempt takes a slot back from a waiting message of the group whose priority is below p, and reports whether there was one.
// That message is still in its line, and is parked again when its turn comes.
func (sc *scheduler) preempt(g group, p message.Priority) bool {
	c := sc.caps
	for lower := range p {
		for lane := priorityLane(g, lower); len(c.unparked[lane]) > 0; {
			n := len(c.unparked[lane]) - 1
			seq := c.unparked[lane][n]
			if c.unparked[lane] = c.unparked[lane][:n]; sc.isUnparked(seq) {
				count := c.groups[g]
				count.taken--
				c.groups[g] = count
				delete(c.slots, seq)
				return true
			}
		}
	}
	return false
}

// overCap reports whether a group has more slots than it may, as it can just after the cap has been lowered.
func (sc *scheduler) overCap(g group) bool {
	return int(sc.caps.groups[g].taken) > sc.sub.settings.GroupCap
}

// freeSlot tells the scheduler, if there is one, that a message has left flight or finished.
func (sc *scheduler) freeSlot(seq message.Seq) {
	if sc == nil || sc.caps == nil || sc.caps.slots[seq] == 0 {
		return
	}
	c := sc.caps
	g := c.slots[seq]
	count := c.groups[g]
	delete(c.slots, seq)
	if !sc.overCap(g) && sc.passSlot(g, count) {
		return
	}
	if count.taken--; count.taken > 0 {
		c.groups[g] = count
		return
	}
	delete(c.groups, g)
	for p := message.Priority(0); c.byPriority && p < message.Priorities; p++ {
		delete(c.unparked, priorityLane(g, p))
	}
}

// passSlot gives a group's free slot to its most urgent parked message, and reports whether there was one.
func (sc *scheduler) passSlot(g group, count slotCount) bool {
	for ln := sc.lineFrom(message.MaxPriority); ; ln = sc.lineFrom(ln.priority - 1) {
		backlog := priorityLane(g, ln.priority)
		lanes := [...]group{retryLane(backlog), backlog}
		if count.backlogNext {
			lanes[0], lanes[1] = lanes[1], lanes[0]
		}
		for _, from := range lanes {
			if next := sc.unpark(from); next != 0 {
				count.backlogNext = from != backlog
				sc.caps.slots[next], sc.caps.groups[g] = g, count
				ln.unparked.next.Add(next)
				sc.noteUnparked(next, ln.priority)
				return true
			}
		}
		if ln.priority == 0 {
			return false
		}
	}
}

// unpark removes a lane's first ready message, or returns zero.
func (sc *scheduler) unpark(from group) message.Seq {
	l := sc.sub.lanes.find(from)
	for l != nil {
		sc.sub.lanes.loads = loadsAtOnce
		switch seq, known := sc.sub.lanes.at(l, 0, &sc.sub.ready); {
		case seq != 0:
			l.front, l.dirty = l.front[1:], true
			if sc.caps.slots[seq] == 0 { // it can be parked twice, if it was held in between
				return seq
			}
		case known:
			sc.sub.lanes.close(l)
			return 0
		}
	}
	return 0
}

func (c *caps) compact() {
	if c != nil && len(c.slots) <= c.peak/4 {
		c.slots, c.groups, c.unparked, c.peak = compacted(c.slots), compacted(c.groups), compacted(c.unparked), len(c.slots)
	}
}
