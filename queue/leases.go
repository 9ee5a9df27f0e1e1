package queue

import (
	"github.com/tierq/tierq/internal/ordered"
	"github.com/tierq/tierq/message"
)

// lease is one message in flight.
type lease struct {
	_            struct{} `cbor:",toarray"`
	Seq          message.Seq
	Since, Until message.Time
	FirstAt      message.Time
	Receives     int
	Held         bool // by the server, to move it to another queue
}

type leaseEnd struct {
	until message.Time
	seq   message.Seq
}

// leases finds a lease by its message and by its end. The zero value is empty.
type leases struct {
	bySeq map[message.Seq]lease
	byEnd ordered.Tree[leaseEnd]
}

// put adds a lease or replaces that of the same message.
func (ls *leases) put(l lease) {
	if ls.bySeq == nil {
		ls.bySeq = make(map[message.Seq]lease)
		ls.byEnd = ordered.New(func(a, b leaseEnd) bool {
			return a.until < b.until || a.until == b.until && a.seq < b.seq
		})
	}
	if old, ok := ls.bySeq[l.Seq]; ok {
		ls.byEnd.Delete(leaseEnd{old.Until, old.Seq})
	}
	ls.bySeq[l.Seq] = l
	ls.byEnd.Load(leaseEnd{l.Until, l.Seq})
}

func (ls *leases) remove(seq message.Seq) bool {
	l, ok := ls.bySeq[seq]
	if ok {
		delete(ls.bySeq, seq)
		ls.byEnd.Delete(leaseEnd{l.Until, seq})
	}
	return ok
}

// first is the lease that ends soonest.
func (ls *leases) first() (lease, bool) {
	if len(ls.bySeq) == 0 {
		return lease{}, false
	}
	end, _ := ls.byEnd.Min()
	return ls.bySeq[end.seq], true
}

func (ls *leases) due() message.Time {
	l, _ := ls.first()
	return l.Until
}

// lapsed lists the first leases to have ended by now, up to limit. There must be a lease.
func (ls *leases) lapsed(now message.Time, limit int) (list []lease) {
	ls.byEnd.Scan(func(end leaseEnd) bool {
		if end.until > now {
			return false
		}
		list = append(list, ls.bySeq[end.seq])
		return len(list) < limit
	})
	return list
}

// all lists the leases by their end. With none, it also frees the map, which never shrinks by itself.
func (ls *leases) all() []lease {
	if len(ls.bySeq) == 0 {
		*ls = leases{}
		return nil
	}
	list := make([]lease, 0, len(ls.bySeq))
	ls.byEnd.Scan(func(end leaseEnd) bool {
		list = append(list, ls.bySeq[end.seq])
		return true
	})
	return list
}
