package queue

import (
	"slices"
	"time"

	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// MaxReceives is where a receive count stops, so that it fits in a receipt.
const MaxReceives = 1<<24 - 1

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
		exhausted = q.holdExhausted(now, seqs)
		return nil, append(exhausted, q.holdExhaustedAfter(now, slices.Min(exhausted))...)
	}
	q.recordFor(seqs, Record{Kind: leased, At: now, Until: now.Add(visibility)})
	grants = make([]Grant, len(seqs))
	for i, seq := range seqs {
		l := q.leases.bySeq[seq]
		grants[i] = Grant{Receipt{seq, l.Receives}, l.FirstAt}
	}
	return grants, nil
}

// Deliverable reports whether Lease could grant anything. It may say yes wrongly, never no.
func (q *Queue) Deliverable() bool {
	return !q.Settings.Paused && !q.Ready.Empty() && (q.lanes == nil || q.lanes.hopeful())
}

// choose picks ready messages in the order of delivery. The lanes take each as leased.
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

func (q *Queue) applyLease(r *Record) {
	for _, seq := range r.Seqs {
		l, ok := q.leases.bySeq[seq]
		if !ok {
			q.Ready.Remove(seq)
			tries := q.triesOf(seq)
			l = lease{Seq: seq, Held: r.Kind == held, Since: r.At, FirstAt: tries.FirstReceivedAt, Receives: tries.Receives}
		}
		if r.Kind == leased {
			q.Totals.Received++
			if l.Receives = min(l.Receives+1, MaxReceives); l.Receives == 1 {
				l.FirstAt = r.At
			}
		}
		l.Until = r.Until
		q.leases.put(l)
	}
}

// Release undoes leases, as if they had never been granted. It refuses any that has ended or changed hands.
func (q *Queue) Release(receipts []Receipt) []Failure {
	seqs, failures := sift(receipts, func(r Receipt) (Refusal, bool) { return q.judge(r, AckLatest), true })
	q.recordFor(seqs, Record{Kind: released})
	return failures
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
