package mover

import (
	"math"
	"sort"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

// View says which of a queue's messages are still wanted, as of a durable checkpoint. Below Next, those are the ones in Keep, which
// only shrinks. Messages at or above Next are newer than the checkpoint: the mover keeps them and does not move them.
type View struct {
	Queue   message.QueueRef
	Keep    *message.Set // never changed once published
	Next    message.Seq
	Policy  message.TierPolicy
	Deleted bool
	// Encrypted has every move encrypt all that it writes. Otherwise a move encrypts only what is encrypted already.
	Encrypted bool
}

func (v View) keeps(seq message.Seq) bool { return seq >= v.Next || v.Keep.Has(seq) }

// kept counts the wanted messages from first through last. If last is at or above Next, it counts them all.
func (v View) kept(first, last message.Seq) int64 {
	if last >= v.Next {
		return int64(last-first) + 1
	}
	return v.Keep.Count(first, last)
}

// survivors readies a block for a move, in place: it removes the finished messages, and marks the others if they must be encrypted.
func (v View) survivors(b message.Block) message.Block {
	kept := b.Messages[:0]
	for i := range b.Messages {
		if v.keeps(b.Messages[i].Seq) {
			kept = append(kept, b.Messages[i])
		}
	}
	if b.Messages = kept; v.Encrypted {
		message.MarkEncrypted(kept)
	}
	return b
}

// Layout says which tier holds each of a queue's messages, and how many bytes each tier stores for the queue.
type Layout struct {
	ColdBelow, WarmBelow message.Seq // the watermarks: cold is below ColdBelow, hot is from WarmBelow on, warm is between
	Bytes                [message.Tiers]int64
}

// Tier is where seq is, if it is stored at all.
func (l Layout) Tier(seq message.Seq) message.Tier {
	switch {
	case seq < l.ColdBelow:
		return message.Cold
	case seq < l.WarmBelow:
		return message.Warm
	}
	return message.Hot
}

// queueState is all that the mover remembers of a queue.
type queueState struct {
	id message.QueueID

	// Guarded by Mover.mu.
	view      View
	policy    policy
	refs      []hot.Ref // the hot blocks, in order; snapshots share it, so no element is ever overwritten
	hotBytes  int64
	stored    index.Layout          // as in the index; changed only under commitMu too
	archiveAt message.Time          // when the oldest warm range is due for the archive, as last seen
	removals  [message.Tiers]uint64 // commits that took something out of each tier
	finished  *message.Set          // warm and cold messages that have left Keep since the last reclaim
	scanAll   bool                  // finished is incomplete, so reclaim must visit every range

	// Guarded by hotLock.
	nextAgeDemotion message.Time // no demotion by age before this

	// Guarded by maintenanceLock.
	sparse          *sparseRanges // nil while there are none, as in most queues
	mergeDue        bool          // the newest segments may be worth merging
	compressedBelow message.Seq   // no range below this awaits recompression
}

func (q *queueState) layout() Layout {
	return Layout{
		ColdBelow: q.stored.ColdBelow, WarmBelow: q.stored.WarmBelow,
		Bytes: [message.Tiers]int64{q.hotBytes, q.stored.WarmBytes, q.stored.ColdBytes},
	}
}

// noteFinished records the warm and cold messages that have finished since an earlier view, and reports whether there are any.
func (q *queueState) noteFinished(earlier View) bool {
	if earlier.Keep == q.view.Keep || !anyBelow(earlier.Keep, q.stored.WarmBelow) {
		return false
	}
	lost := earlier.Keep.Clone()
	lost.RemoveSet(q.view.Keep)
	if !anyBelow(lost, q.stored.WarmBelow) {
		return false
	}
	if q.finished != nil {
		lost.AddSet(q.finished)
	}
	q.finished = lost
	return true
}

func anyBelow(s *message.Set, limit message.Seq) bool { return !s.Empty() && s.Min() < limit }

// A snapshot is a queue's state at one instant.
type snapshot struct {
	queue  *queueState
	view   View
	policy policy
	layout Layout
	refs   []hot.Ref
}

func (q *queueState) snapshot() snapshot { return snapshot{q, q.view, q.policy, q.layout(), q.refs} }

func (m *Mover) snapshot(q *queueState) snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return q.snapshot()
}

// Observe takes in new Views, and puts the queues that have work on the worklists. It does no I/O.
func (m *Mover) Observe(views ...View) {
	for _, v := range views {
		m.mu.Lock()
		m.observe(m.ensureQueue(v.Queue.ID), v)
		m.mu.Unlock()
	}
}

func (m *Mover) observe(q *queueState, v View) {
	if v.Deleted {
		v.Keep, v.Next = nil, math.MaxInt64
		q.scanAll = true
		m.deletions++
	}
	if v.Keep == nil {
		v.Keep = new(message.Set)
	}
	earlier := q.view
	if v.Next < earlier.Next {
		return // overtaken by a later view
	}
	q.view = v
	newPolicy := v.Policy != earlier.Policy
	if newPolicy {
		q.policy, m.nextDue = m.policy.forQueue(v.Policy), nil
	}
	if q.noteFinished(earlier) || v.Deleted || newPolicy && q.stored.WarmBytes > 0 {
		m.maintenanceWork.addNow(q)
	}
	if len(q.refs) > 0 {
		m.hotWork.addNow(q)
	}
}

// TrackHotBlocks tells the mover of blocks that have been committed to Redis. A queue's blocks must come in order.
func (m *Mover) TrackHotBlocks(refs ...hot.Ref) {
	var cost int64
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, ref := range refs {
		q := m.ensureQueue(ref.Queue)
		if n := len(q.refs); n > 0 && ref.First <= q.refs[n-1].Last() {
			continue // a commit that was sent again
		}
		q.refs, m.nextDue = append(q.refs, ref), nil
		q.hotBytes += int64(ref.Size)
		cost += hotCost(ref.Size)
		if ref.Last() < q.view.Next {
			m.hotWork.addNow(q)
		}
	}
	m.budget.add(cost)
	m.load.note(m.now(), cost)
}

// Layout returns a queue's current layout. It does no I/O.
func (m *Mover) Layout(id message.QueueID) Layout {
	m.mu.Lock()
	defer m.mu.Unlock()
	if q := m.queues[id]; q != nil {
		return q.layout()
	}
	return Layout{}
}

func (m *Mover) queue(id message.QueueID) *queueState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.queues[id]
}

func (m *Mover) ensureQueue(id message.QueueID) *queueState {
	q := m.queues[id]
	if q == nil {
		q = &queueState{id: id, view: View{Keep: new(message.Set)}, policy: m.policy.forQueue(message.TierPolicy{})}
		m.queues[id] = q
	}
	return q
}

// refsBelow is how many of refs lie wholly below seq.
func refsBelow(refs []hot.Ref, seq message.Seq) int {
	return sort.Search(len(refs), func(i int) bool { return refs[i].Last() >= seq })
}
