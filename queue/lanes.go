package queue

import (
	"slices"

	"github.com/tierq/tierq/internal/ordered"
	"github.com/tierq/tierq/message"
)

const (
	// windowSlots is shared out among the lanes, each of which gets minWindow to maxWindow.
	windowSlots          = 1 << 18
	minWindow, maxWindow = 4, 1024
	// sortStep is how many messages are sorted into lanes between looks at the result.
	sortStep = 1024
)

// lane is the front of one group's messages.
type lane struct {
	group  group
	window []message.Seq // rising; may name messages that have since left
	// The group's messages that did not fit are in lanes.skipped, from resume through lastSkipped.
	resume, lastSkipped message.Seq
	waits               int // its entries in lanes.waiting
	scheduled           bool
	round               uint64
	refill              uint64 // the last refill that met it
	refillOpen          bool   // whether that refill may add to it
}

// turn is a lane's place in the schedule.
type turn struct {
	round uint64
	head  message.Seq
	lane  *lane
}

// lanes sorts messages by group: the live ones of a FIFO queue, the ready ones
// of a standard queue. It is a cache built from the pages, and never stored.
//
// Each such message is in unsorted, in skipped, or in its lane's window. Only
// windows cost more than a bit a message, and they are bounded, so a group with
// a million waiting messages takes no more memory than one with a thousand.
type lanes struct {
	q                 *Queue
	byGroup           map[group]*lane
	unsorted, skipped *message.Set
	schedule          ordered.Tree[turn]
	// waiting has the messages that a lane is waiting on: its head on a FIFO
	// queue, and those it has in flight on a standard queue with a cap.
	waiting map[message.Seq]*lane
	round   uint64
	refills uint64
}

func newLanes(q *Queue) *lanes {
	ls := &lanes{
		q: q, byGroup: map[group]*lane{}, skipped: new(message.Set), waiting: map[message.Seq]*lane{},
		schedule: ordered.New(func(a, b turn) bool {
			if a.round != b.round {
				return a.round < b.round
			}
			return a.head < b.head || a.head == b.head && a.lane.group < b.lane.group
		}),
	}
	ls.unsorted = ls.members().Clone()
	if q.Settings.GroupCap > 0 {
		for _, l := range q.leases.all() {
			if g := q.groupRunOf(l.Seq).Group; g != 0 {
				ls.waitOn(l.Seq, ls.laneOf(g))
			}
		}
	}
	return ls
}

// members is the set whose messages belong in lanes.
func (ls *lanes) members() *message.Set {
	if ls.q.Settings.FIFO {
		return ls.q.Live
	}
	return ls.q.Ready
}

func (ls *lanes) laneOf(g group) *lane {
	l := ls.byGroup[g]
	if l == nil {
		l = &lane{group: g}
		ls.byGroup[g] = l
	}
	return l
}

func (ls *lanes) hasRoom(l *lane) bool {
	return len(l.window) < min(max(windowSlots/len(ls.byGroup), minWindow), maxWindow)
}

// hopeful reports whether a lane has a turn or a ready message is yet to be sorted.
func (ls *lanes) hopeful() bool { return ls.schedule.Len() > 0 || ls.readyUnsorted() }

func (ls *lanes) readyUnsorted() bool {
	return !ls.unsorted.Empty() && ls.q.Ready.Next(ls.unsorted.Min()) != 0
}

// sortSome moves the oldest unsorted messages into their lanes.
func (ls *lanes) sortSome() {
	seqs := ls.unsorted.Slice(0, ls.q.NextSeq, sortStep)
	ls.unsorted.RemoveRange(seqs[0], seqs[len(seqs)-1])
	var (
		run pageGroup
		l   *lane
	)
	for _, seq := range seqs {
		if !ls.members().Has(seq) {
			continue
		}
		if seq > run.Last {
			run = ls.q.groupRunOf(seq)
			l = ls.laneOf(run.Group)
		}
		if l.resume == 0 && ls.hasRoom(l) {
			l.insert(seq)
		} else {
			ls.skip(l, seq)
		}
		ls.wake(l)
	}
}

func (l *lane) insert(seq message.Seq) {
	if i, found := slices.BinarySearch(l.window, seq); !found {
		l.window = slices.Insert(l.window, i, seq)
	}
}

func (ls *lanes) skip(l *lane, seq message.Seq) {
	ls.skipped.Add(seq)
	if l.resume == 0 || seq < l.resume {
		l.resume = seq
	}
	l.lastSkipped = max(l.lastSkipped, seq)
}

// refill gives needy at least one more of its skipped messages, if it has any.
// Other lanes are topped up on the way, so that they share the walk.
func (ls *lanes) refill(needy *lane) {
	ls.refills++
	start, had := needy.resume, len(needy.window)
	var run pageGroup
	for from := start; needy.resume != 0 && len(needy.window) == had; {
		seqs := ls.skipped.Slice(from, needy.lastSkipped, sortStep)
		if len(seqs) == 0 {
			needy.resume, needy.lastSkipped = 0, 0
			return
		}
		from = seqs[len(seqs)-1] + 1
		for _, seq := range seqs {
			if !ls.members().Has(seq) {
				ls.skipped.Remove(seq)
				continue
			}
			if seq > run.Last {
				run = ls.q.groupRunOf(seq)
			}
			if l := ls.byGroup[run.Group]; l != nil {
				ls.offer(l, seq, start, l == needy && len(l.window) == had)
			}
		}
	}
}

// offer moves a skipped message into its window, unless that would pass over an older one.
func (ls *lanes) offer(l *lane, seq, start message.Seq, mustTake bool) {
	if l.refill != ls.refills {
		l.refill, l.refillOpen = ls.refills, l.resume >= start
	}
	if !l.refillOpen {
		return
	}
	if !mustTake && !ls.hasRoom(l) {
		l.resume, l.refillOpen = seq, false
		return
	}
	ls.skipped.Remove(seq)
	l.insert(seq)
	if l.resume = seq + 1; seq >= l.lastSkipped {
		l.resume, l.lastSkipped = 0, 0
	}
}

// at returns the lane's ith message, or zero, dropping entries that have left.
func (ls *lanes) at(l *lane, i int) message.Seq {
	for {
		switch {
		case i < len(l.window) && ls.members().Has(l.window[i]):
			return l.window[i]
		case i == 0 && len(l.window) > 0:
			l.window = l.window[1:]
		case i < len(l.window):
			l.window = slices.Delete(l.window, i, i+1)
		case l.resume != 0:
			ls.refill(l)
		default:
			return 0
		}
	}
}

// wake gives the lane a turn unless it has one or must wait, and forgets it if it is finished.
func (ls *lanes) wake(l *lane) {
	limit := ls.q.Settings.GroupCap
	if ls.q.Settings.FIFO {
		limit = 1
	}
	if l.scheduled || limit > 0 && l.waits >= limit {
		return
	}
	for len(l.window) > 0 && !ls.members().Has(l.window[0]) {
		l.window = l.window[1:]
	}
	head := l.resume
	if len(l.window) > 0 {
		head = l.window[0]
	}
	if head == 0 {
		if l.waits == 0 {
			delete(ls.byGroup, l.group)
		}
		return
	}
	if !ls.q.Settings.FIFO {
		// Joining the next round, not this one, stops a stream of new groups from starving the old.
		l.round = ls.round + 1
	}
	l.scheduled = true
	ls.schedule.Set(turn{l.round, head, l})
}

// nextTurn takes the first lane off the schedule. The caller wakes it when done.
func (ls *lanes) nextTurn() *lane {
	t, ok := ls.schedule.PopMin()
	if !ok {
		return nil
	}
	t.lane.scheduled, ls.round = false, t.round
	return t.lane
}

func (ls *lanes) waitOn(seq message.Seq, l *lane) {
	ls.waiting[seq] = l
	l.waits++
}

// letGo tells the lanes, if there are any, that a message has left flight or ended.
func (ls *lanes) letGo(seq message.Seq) {
	if ls == nil {
		return
	}
	if l := ls.waiting[seq]; l != nil {
		delete(ls.waiting, seq)
		l.waits--
		ls.wake(l)
	}
}

// becameReady tells the lanes, if there are any, that a message can be delivered.
func (ls *lanes) becameReady(seq message.Seq) {
	if ls != nil && !ls.q.Settings.FIFO {
		ls.unsorted.Add(seq)
	}
	ls.letGo(seq)
}
