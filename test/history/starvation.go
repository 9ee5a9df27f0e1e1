package history

import (
	"cmp"
	"slices"
)

// windowLength is how many replies in a row may bring only messages that became ready after
// one that is still waiting. Fair shares let newer messages pass an older one, but once no
// older one is served any more, its turn is a few rounds of the groups away.
//
// Starvation is thus counted in replies and not in time, so a slow machine or a long backlog cannot look like it.
const windowLength = 100

// A window is windowLength replies of one queue in a row. It begins when the
// first of their messages can have become ready, and ends with the last reply.
type window = span

// checkStarvation looks for a message that was surely ready before a window began, and was asked for only after it ended.
func (h *History) checkStarvation() {
	if h.order == FIFO && h.everPurged {
		return // A message may have waited behind one that a purge took, and that nobody saw.
	}
	windows := h.windows()
	for _, group := range h.deliveriesByGroup() {
		var unlocked moment // when the group's deliveries so far had all surely ended
		for _, d := range group {
			if since, sure := h.readySince(d); sure {
				h.checkWait(d, max(since, unlocked), windows[d.queue])
			}
			if h.order == FIFO {
				unlocked = max(unlocked, d.unlocksBy())
			}
		}
	}
}

func (h *History) checkWait(d *delivery, since moment, windows []window) {
	first, _ := slices.BinarySearchFunc(windows, since, func(s window, at moment) int { return cmp.Compare(s.ended, at) })
	for _, s := range windows[first:] {
		if s.ended > d.began {
			return
		}
		if s.began > since {
			h.explain(ErrStarved, d.message, "%d replies in a row of queue %s brought only messages that were ready after it", windowLength, d.queue)
			return
		}
	}
}

// windows cuts each queue's replies into windows. It leaves out those in which a ready message may
// have been out of reach, and all after a step of the clock, which can lengthen any later delay.
func (h *History) windows() map[string][]window {
	replies, windows := map[string][]*reply{}, map[string][]window{}
	for _, call := range h.replies {
		replies[call.queue] = append(replies[call.queue], call)
	}
	for queue, all := range replies {
		for calls := range slices.Chunk(all, windowLength) {
			s := window{never, calls[len(calls)-1].ended}
			for _, call := range calls {
				for _, d := range call.deliveries {
					s.began = min(s.began, d.inLineFrom())
				}
			}
			served := span{calls[0].began, s.ended}
			if len(calls) == windowLength && overlapping(h.outages, served)+overlapping(h.clockSteps, span{0, s.ended}) == 0 {
				windows[queue] = append(windows[queue], s)
			}
		}
	}
	return windows
}

// inLineFrom is the earliest that a delivery's message can have taken its place in line.
// A failed delivery sends a message to the back, and a release does not.
func (d *delivery) inLineFrom() moment {
	r := d.message
	for _, other := range slices.Backward(r.deliveries[:r.endedBefore(d.began)]) {
		if other.lease().released == refused {
			return other.began
		}
	}
	return r.sent.began
}

// readySince says from when on a message was ready until delivery d, if that is known.
func (h *History) readySince(d *delivery) (since moment, sure bool) {
	r := d.message
	previous, between := h.predecessor(d)
	since, count := r.sent.ended+r.delay, 1
	if previous != nil {
		l := previous.lease()
		if since, count = l.readyBy, previous.count+1; l.released != refused {
			count--
		}
	}
	// A lease that nobody heard of would show in the count, unless the count has started again since.
	unbroken := d.count == count && (!h.transfers || between == 0 && (previous == nil || previous.queue == d.queue))
	crashed := overlapping(h.crashes, span{d.inLineFrom(), d.began}) > 0
	return since, unbroken && !crashed && r.send == confirmed && (previous != nil || !h.forwarded)
}

// unlocksBy is the latest that a delivery can have kept the rest of its FIFO group waiting.
func (d *delivery) unlocksBy() moment {
	switch acked, outcome := d.ack(); outcome {
	case confirmed:
		return acked.ended
	case refused:
		return d.lease().readyBy
	default:
		return max(acked.ended, d.lease().readyBy)
	}
}
