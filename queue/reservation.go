package queue

import (
	"slices"
	"time"

	"github.com/tierq/tierq/message"
)

// A reservation lets a receive reply before its own lease is durable. It says, durably, that any ready message in a short range
// of sequence numbers may have been leased until some time. If the lease's record is then lost in a crash, recovery presumes
// that every ready message of the range is leased, under the receipt that it would have got. So the lease stays exclusive
// and its receipt stays valid. Only the receive goes uncounted.
//
// Two things must be durable before the reply: a reservation that Covers the lease, and every record that LeasesDependOn.
const (
	// MaxReserved is the most messages in a reservation, and so the most that a crash can delay without cause.
	MaxReserved = 4096
	// ReservationTime is how long a reservation lasts unless it is renewed.
	ReservationTime = 500 * time.Millisecond
)

// Reservation is the messages with From <= sequence number < Below. All four fields only rise while it lasts.
type Reservation struct {
	_           struct{} `cbor:",toarray"`
	From, Below message.Seq
	Until       message.Time // every lease that it covers has ended by then, and so has the back-off after that lease
	Ends        message.Time
}

// Covers reports whether the reservation has the messages first through last, and would hide them until the given time.
func (r Reservation) Covers(first, last message.Seq, until message.Time) bool {
	return r.From <= first && last < r.Below && until <= r.Until
}

// Reservation returns the present reservation, or the zero value.
func (s *subscription) Reservation() Reservation { return s.reservation }

// Reserve reserves the next n messages for leases that, with their back-off, last up to hidden. It reports false, and does
// nothing, if the present reservation has more than half of that left, in messages and in time.
func (s *subscription) Reserve(now message.Time, n int, hidden time.Duration) bool {
	was, window := s.reservation, message.Seq(min(n, MaxReserved))
	from := s.ready.Min()
	if from < was.From {
		from = s.ready.Next(was.From)
	}
	if from == 0 || s.settings.Paused {
		return false
	}
	if was.Below >= min(from+(window+1)/2, s.log.NextSeq()) && was.Until >= now.Add(hidden+ReservationTime/2) {
		return false
	}
	s.record(Record{Kind: reserved, At: now, Seqs: []message.Seq{from, min(from+window, s.log.NextSeq())}, Until: now.Add(hidden + ReservationTime)})
	return true
}

func (s *subscription) applyReserve(r *Record) {
	was := s.reservation
	s.reservation = Reservation{From: r.Seqs[0], Below: max(was.Below, r.Seqs[1]), Until: max(was.Until, r.Until), Ends: r.At.Add(ReservationTime)}
}

// Unreserve ends the reservation, before a clean stop.
func (s *subscription) Unreserve() {
	if s.reservation.Ends != 0 {
		s.record(Record{Kind: unreserved})
	}
}

// LeasesDependOn reports whether a later lease may depend on any of the records, other than for its messages' existence.
func (s *subscription) LeasesDependOn(records []Record) bool {
	return slices.ContainsFunc(records, func(r Record) bool {
		switch r.Kind {
		case sent, pulled, aliased, outboxMarked, leased, reserved:
			return false
		case acknowledged:
			return s.settings.FIFO || s.settings.GroupCap > 0
		}
		return true
	})
}

// PresumeLeased puts the reserved messages in flight. It must be the first change after a recovery, since it works out their receipts.
func (s *subscription) PresumeLeased(now message.Time) {
	if s.reservation.Ends != 0 {
		s.record(Record{Kind: presumed, At: now})
	}
}

func (s *subscription) applyPresume(now message.Time) {
	r := s.reservation
	if r.Until > now {
		for _, seq := range s.ready.Slice(r.From, r.Below-1, -1) {
			l := s.takeReady(seq, now)
			l.Until, l.Serial, l.Presumed = r.Until, (Serial(l.Receives)+1+s.serialOffset)&MaxSerial, true
			s.leases.put(l)
		}
	}
	s.serialOffset++ // the next lease of a message must not get the receipt of the one that was lost
	s.reservation = Reservation{}
}

// confirmPresumed counts the receive of a presumed lease, now that a consumer has shown its receipt.
func (s *subscription) confirmPresumed(l lease) lease {
	if serial := l.Serial; l.Presumed {
		s.countDelivery(&l, l.Since)
		l.Serial, l.Presumed = serial, false
	}
	return l
}
