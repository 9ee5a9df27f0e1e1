package queue

import "github.com/tierq/tierq/message"

// pagedAtOnce bounds the lanes, or rows of leases, that one step writes.
const pagedAtOnce = 2048

// Maintain does a bounded share of the work on the tables that should precede a snapshot, and reports whether there is more.
// It changes no answer, so it makes no record.
func (q *Queue) Maintain() (more bool) {
	var finishedHeads *message.Set // only its page knows the group of a head that has finished
	if q.heads != nil {
		q.replaceFinishedHeads()
		finishedHeads = q.heads.Finished
	} else if q.topic != nil {
		finishedHeads = q.topic.pinned
	}
	morePages := q.prunePages(&q.live, finishedHeads)
	q.indexGroups(&q.live)
	moreLanes, moreLeases := q.lanes.writeChanged(pagedAtOnce), q.writeLeases(pagedAtOnce/8)
	if q.topic != nil { // its pinned pages wait for the next checkpoint
		return morePages || q.GroupIndexBehind()
	}
	return moreLanes || moreLeases || q.NeedsMaintenance()
}

// NeedsMaintenance reports whether Maintain has work that a snapshot can leave undone.
func (q *Queue) NeedsMaintenance() bool {
	return !q.prunable.Empty() || q.GroupIndexBehind() || q.heads != nil && !q.heads.Finished.Empty()
}

// CacheBytes is the memory that Shrink can give back.
func (q *Queue) CacheBytes() int64 {
	bytes := q.lanes.bytes + int64(q.lanes.peak)*laneSlotBytes
	for _, p := range q.pages {
		bytes += p.bytes()
	}
	q.scheduler.eachLine(func(ln *line) {
		if ln.levels != nil {
			bytes += int64(len(ln.levels.places)) * placeBytes
		}
	})
	return bytes
}

// Shrink gives back a bounded share of CacheBytes. It writes lanes out, and forgets the places of the lighter groups.
func (q *Queue) Shrink() {
	q.pages = nil
	q.lanes.pageOut(pagedAtOnce)
	q.scheduler.eachLine(func(ln *line) {
		if ln.levels != nil {
			ln.levels.forget()
		}
	})
}

// InFlightBytes is the memory of the messages in flight.
func (s *subscription) InFlightBytes() int64 {
	const fixed, rowBytes = 1024, 40
	if s.leases.bySeq == nil {
		return 0
	}
	// A map keeps its size until the next snapshot compacts it.
	bytes := fixed + int64(max(s.InFlight(), s.leases.peak/2))*LeaseBytes + int64(len(s.leases.rows))*rowBytes
	if sc := s.scheduler; sc != nil && sc.caps != nil {
		bytes += int64(sc.caps.peak) * capSlotBytes
	}
	return bytes
}

// SchedulerBytes is the memory of the sets that order delivery, which are not in a snapshot. It is slow if they are large.
func (s *subscription) SchedulerBytes() (bytes int64) {
	s.scheduler.eachLine(func(ln *line) { bytes += ln.bytes() })
	return bytes
}

// releaseIdleMemory lets a queue that has drained hold no more than a new one.
func (q *Queue) releaseIdleMemory() {
	q.pruneCohorts()
	q.trimPriorities()
	if !q.needsScheduler() {
		q.dropScheduler()
	} else if q.scheduler != nil {
		q.scheduler.caps.compact()
	}
	if q.live.Empty() {
		q.pages, q.cohorts = nil, nil
	}
}
