package queue

import (
	"slices"
	"time"

	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

const (
	// holdTime is how long a message on its way to another queue stays in flight if the move never ends.
	holdTime = time.Minute
	// deadLetterBatch is how many messages are looked at once one of them is bound for the dead-letter queue.
	deadLetterBatch = 256
)

// Tries is a message's record of deliveries.
type Tries struct {
	_               struct{} `cbor:",toarray"`
	Receives        int
	FirstReceivedAt message.Time
	LastError       string
}

// Grant is a leased message.
type Grant struct {
	Receipt
	FirstReceivedAt message.Time
}

// Lease puts at most limit messages in flight and counts a delivery of each.
//
// If deadLetter is set and it meets messages that have used their receives, it
// holds those and grants nothing: the caller moves them, and asks again.
func (q *Queue) Lease(now message.Time, limit int, visibility time.Duration, deadLetter bool) (grants []Grant, exhausted []message.Seq) {
	if q.Settings.Paused {
		return nil, nil
	}
	seqs := q.choose(limit)
	if deadLetter && slices.ContainsFunc(seqs, q.exhausted) {
		q.putBack(seqs)
		var others []message.Seq
		for _, seq := range q.choose(max(limit, deadLetterBatch)) {
			if q.exhausted(seq) {
				exhausted = append(exhausted, seq)
			} else {
				others = append(others, seq)
			}
		}
		q.hold(now, exhausted)
		q.putBack(others)
		if len(exhausted) > 0 {
			return nil, exhausted
		}
		return q.Lease(now, limit, visibility, deadLetter)
	}
	q.recordFor(seqs, Record{Kind: leased, At: now, Until: now.Add(visibility)})
	grants = make([]Grant, len(seqs))
	for i, seq := range seqs {
		l := q.leases.bySeq[seq]
		grants[i] = Grant{Receipt{seq, l.Receives}, l.FirstAt}
	}
	return grants, nil
}

// Hold puts the next messages in flight without counting a delivery, so that
// the caller can move them to another queue. It takes none from below on.
func (q *Queue) Hold(now message.Time, limit int, below message.Seq) []message.Seq {
	seqs := q.Ready.Slice(0, below-1, limit)
	q.hold(now, seqs)
	return seqs
}

func (q *Queue) hold(now message.Time, seqs []message.Seq) {
	q.recordFor(seqs, Record{Kind: held, At: now, Until: now.Add(holdTime)})
}

// Deliverable reports whether Lease could grant anything. It may say yes wrongly, never no.
func (q *Queue) Deliverable() bool {
	return !q.Settings.Paused && !q.Ready.Empty() && (q.lanes == nil || q.lanes.hopeful())
}

// choose picks ready messages in the order of delivery. Each must then be leased or put back.
func (q *Queue) choose(limit int) []message.Seq {
	if q.Ready.Empty() {
		return nil
	}
	if !q.Settings.FIFO && q.LastGrouped < q.Live.Min() {
		q.lanes = nil
		return q.Ready.Slice(0, q.NextSeq, limit)
	}
	if q.lanes == nil {
		q.lanes = newLanes(q)
	}
	if q.Settings.FIFO {
		return q.lanes.chooseInOrder(limit)
	}
	return q.lanes.chooseFairly(limit)
}

func (q *Queue) putBack(seqs []message.Seq) {
	for _, seq := range seqs {
		q.lanes.becameReady(seq)
	}
}

func (q *Queue) exhausted(seq message.Seq) bool {
	return q.Settings.DeadLetter.exhausted(q.triesOf(seq).Receives)
}

func (q *Queue) applyLease(r *Record) {
	for _, seq := range r.Seqs {
		l, ok := q.leases.bySeq[seq]
		if !ok {
			q.Ready.Remove(seq)
			tries := q.triesOf(seq)
			l = lease{Seq: seq, Since: r.At, FirstAt: tries.FirstReceivedAt, Receives: tries.Receives}
		}
		if r.Kind == leased {
			q.Totals.Received++
			if l.Receives++; l.Receives == 1 {
				l.FirstAt = r.At
			}
		}
		l.Until = r.Until
		q.leases.put(l)
	}
}

// Release undoes leases, as if they had never been granted. It passes over any that has changed hands.
func (q *Queue) Release(receipts []Receipt) {
	var seqs []message.Seq
	for _, r := range receipts {
		if l, ok := q.leases.bySeq[r.Seq]; ok && l.Receives == r.Receives {
			seqs = append(seqs, r.Seq)
		}
	}
	q.recordFor(seqs, Record{Kind: released})
}

func (q *Queue) applyRelease(seqs []message.Seq) {
	for _, seq := range seqs {
		if l, ok := q.leases.bySeq[seq]; ok {
			q.leases.remove(seq)
			q.Totals.Received -= int64(l.Receives - q.triesOf(seq).Receives)
			q.makeReady(seq)
		}
	}
}

func (q *Queue) makeReady(seq message.Seq) {
	q.Ready.Add(seq)
	q.lanes.becameReady(seq)
}

// triesOf covers the deliveries that have ended; a lease has the count of its own.
func (q *Queue) triesOf(seq message.Seq) (tries Tries) {
	if q.Retried.Has(seq) {
		tries, _ = stored.Decode[Tries](q.tables.Get(q.Tries, Key{uint64(seq)})) // the tables report a failed read
	}
	return tries
}
