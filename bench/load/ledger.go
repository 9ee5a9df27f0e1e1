package load

import (
	"fmt"
	"sync"

	"github.com/bits-and-blooms/bitset"
)

// ledger hands out message numbers and checks each off as it comes back.
type ledger struct {
	bodies *Bodies

	mu        sync.Mutex // guards the fields below
	limit     int        // no number is issued at or past it
	spare     int        // how many may stay in the queue
	seen      bitset.BitSet
	current   tally
	from      int       // the first number that may come back
	followers []*ledger // those of subscriptions, which expect whatever this one issues
}

type tally struct {
	issued, received, duplicates, altered int
}

// issue reserves up to n numbers from first on. The caller must send them all.
func (l *ledger) issue(n int) (first, count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first = l.current.issued
	count = min(n, l.limit-first)
	l.current.issued += count
	return first, count
}

// follow returns a subscription's ledger, which expects every number that l issues from now on.
func (l *ledger) follow() *ledger {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.current.issued
	follower := &ledger{bodies: l.bodies, limit: n, from: n, current: tally{issued: n, received: n}}
	l.followers = append(l.followers, follower)
	return follower
}

// issueBodies issues up to one number for each buffer, and returns the buffers that it filled with their bodies.
func (l *ledger) issueBodies(buffers [][]byte) (first uint32, bodies [][]byte) {
	n, count := l.issue(len(buffers))
	for i := range count {
		buffers[i] = l.bodies.write(buffers[i], uint32(n+i))
	}
	return uint32(n), buffers[:count]
}

// stopIssuing lowers the limit to what has been issued.
func (l *ledger) stopIssuing() { l.allow(0) }

// allow lets n more numbers be issued, and no others.
func (l *ledger) allow(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limit = l.current.issued + n
	for _, follower := range l.followers {
		follower.mu.Lock()
		follower.limit, follower.current.issued = l.limit, l.limit
		follower.mu.Unlock()
	}
}

func (l *ledger) issuing() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current.issued < l.limit
}

func (l *ledger) cameBack(n uint32) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.seen.Test(uint(n))
}

// writeOff counts every outstanding message as received. It fails unless the server purged exactly that many.
func (l *ledger) writeOff(purged int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if outstanding := l.current.issued - l.current.received; purged != int64(outstanding) {
		return fmt.Errorf("a purge removed %d of %d messages", purged, outstanding)
	}
	l.current.received = l.current.issued
	return nil
}

func (l *ledger) checkOff(body []byte) {
	n, intact := l.bodies.number(body)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !intact || int(n) < l.from || int(n) >= l.current.issued:
		l.current.altered++
	case l.seen.Test(uint(n)):
		l.current.duplicates++
	default:
		l.seen.Set(uint(n))
		l.current.received++
	}
}

// status returns the counts, and whether every message that may be issued has come back, except for the spare ones.
func (l *ledger) status() (t tally, complete bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current, l.current.received >= l.limit-l.spare
}

// checkComplete fails unless every message has come back.
func (l *ledger) checkComplete() error {
	if _, complete := l.status(); !complete {
		return l.missing()
	}
	return nil
}

// missing describes the messages that have not come back.
func (l *ledger) missing() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := uint(l.from)
	for l.seen.Test(first) {
		first++
	}
	return fmt.Errorf("%d of %d messages are missing, the first being number %d",
		l.current.issued-l.current.received, l.current.issued, first)
}
