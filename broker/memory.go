package broker

import (
	"fmt"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/queue"
)

const (
	// queueBytes is the memory of an empty queue, in the broker, the mover and the metrics together.
	// A queue with any message takes occupiedBytes more.
	queueBytes, occupiedBytes = 1920, 640
	// stateCopies is how often a queue's state is in memory: the sets themselves, the mover's copy, and the next snapshot.
	stateCopies = 3
	// largeState is the size from which a queue's bitmaps can be the reason to refuse its sends.
	largeState = 1 << 20
	// leaseFloor is how many leases a queue gets even when other queues have taken all the memory for leases.
	leaseFloor = 100
	// A queue with less than one part in smallQueue of the rows is not the cause of a shortage, and waits only in a severe one.
	smallQueue = 512
)

// charges is the memory that the account has been told a queue uses.
type charges struct {
	state                        int64 // its settings and bitmaps, as last measured
	queues, leases, rows, groups int64
}

func settingsBytes(s *queue.Settings) (bytes int64) {
	const entryBytes = 48
	for _, entries := range []map[string]string{s.Tags, s.Extra} {
		for key, value := range entries {
			bytes += int64(entryBytes + len(key) + len(value))
		}
	}
	for _, name := range s.PausedGroups {
		bytes += int64(entryBytes + len(name))
	}
	const scheduleBytes = 512 // its fields, its state and its last error
	for i := range s.Schedules {
		bytes += int64(scheduleBytes + s.Schedules[i].Message.Footprint())
	}
	const filterCopies = 8 // a parsed filter is several times its text
	return stateCopies*bytes + filterCopies*int64(len(s.Subscription.Filter))
}

// charge brings the memory account up to date with a locked queue.
func (q *Queue) charge() {
	now, account := charges{state: q.charged.state}, q.b.memory
	if !q.deleted {
		now.queues, now.leases, now.rows, now.groups = queueBytes+now.state, q.state.InFlightBytes(), q.tables.UnwrittenBytes(), q.state.CacheBytes()
		if q.state.HasLive() {
			now.queues += occupiedBytes
		}
	}
	was := q.charged
	if q.charged = now; now == was {
		return
	}
	account.Add(memory.Queues, now.queues-was.queues)
	account.Add(memory.Leases, now.leases-was.leases)
	account.Add(memory.Rows, now.rows-was.rows)
	account.Add(memory.Groups, now.groups-was.groups)
	if (now.groups == 0) != (was.groups == 0) {
		q.b.expiry.noteCache(q, now.groups > 0)
	}
	if now.rows > was.rows {
		q.markDirty() // paging out writes rows without a record
		if account.Used(memory.Rows) > account.Limit(memory.Rows)/3 {
			q.b.journal.RequestCheckpoint()
		}
	}
}

// keepWithinMemory has a locked queue page out what an operation has added to its caches, if that did not fit.
func (q *Queue) keepWithinMemory() {
	const steps = 6 // enough for the most that one operation can add
	account := q.b.memory
	q.charge()
	for range steps {
		if own := q.charged.groups; own == 0 || account.Room(memory.Groups) >= 0 && own <= account.Limit(memory.Groups)/2 {
			return
		}
		q.state.Shrink()
		q.charge()
	}
}

// congested reports whether an operation on a locked queue must wait for a checkpoint. The queues that have
// written much wait before the others, and sends wait before the calls that empty a queue.
func (q *Queue) congested(need queue.CatchUp) bool {
	account := q.b.memory
	if used, limit := account.Used(memory.Rows), account.Limit(memory.Rows); used > limit*2/3 {
		if q.charged.rows > limit/smallQueue || used > limit*4/3 && account.HoldsMuch(memory.Rows) {
			return true
		}
	}
	if need == queue.CatchUpNone {
		return q.b.journal.FullerThan(3, 4)
	}
	return q.b.journal.FullerThan(1, 1)
}

// leaseRoom is how many more messages a locked queue may have in flight.
func (q *Queue) leaseRoom() int {
	account, inFlight := q.b.memory, q.state.InFlight()
	room := account.Room(memory.Leases) + q.charged.leases - q.state.InFlightBytes()
	floor := leaseFloor
	if room < -account.Limit(memory.Leases)/4 { // a great many queues have each taken their floor
		floor = 1
	}
	return max(0, min(queue.MaxInFlight-inFlight, max(int(room/queue.LeaseBytes), floor-inFlight)))
}

// CheckMemory refuses a queue's settings if they do not fit. For a new queue, before is nil.
// uncharged is memory that queues take beyond what the accountant has been told of.
func CheckMemory(accountant *memory.Accountant, uncharged int64, before, after *queue.Settings) error {
	growth, what := growthOf(before, after), "larger tags, policies or schedules"
	if before == nil {
		what = "another queue"
	}
	if growth <= 0 || growth+uncharged <= accountant.Room(memory.Queues) {
		return nil
	}
	return overQuota(time.Minute, fmt.Sprintf("the server's memory has no room for %s: delete queues, or raise its memory setting", what))
}

// growthOf is the memory that a change of settings takes. before is nil for a new queue.
func growthOf(before, after *queue.Settings) int64 {
	if before == nil {
		return queueBytes + settingsBytes(after)
	}
	return settingsBytes(after) - settingsBytes(before)
}

// checkBacklogMemory refuses a send to a locked queue whose bitmaps have outgrown the budget.
// That takes tens of millions of messages with gaps among them, since a run of any length takes a few bytes.
// The limit is a third above the ceiling, which leaves room for every existing queue to hold a message.
func (q *Queue) checkBacklogMemory() error {
	if q.charged.state < largeState || q.b.memory.Used(memory.Queues) <= q.b.memory.Ceiling(memory.Queues)*4/3 {
		return nil
	}
	return &fault.Error{
		Code: fault.Overloaded, RetryAfter: 2 * time.Second,
		Detail: "the server's memory has no room to track a longer backlog; nothing was stored. Consume or purge messages, or raise its memory setting",
	}
}
