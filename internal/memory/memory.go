// Package memory counts, in bytes and across all queues, the server's state that can grow.
//
// Invariant: every structure that grows with the workload is charged to a Use. Code that adds to a Use with no Room left must page
// something out, wait, or refuse. The Accountant itself only counts.
package memory

import "sync/atomic"

// Use is something that memory is spent on.
type Use int

// The uses, each with what happens when it is full. All share one pool of the Go heap, except Journal, which is in Redis.
const (
	Queues  Use = iota // each queue's settings and bitmaps; a new queue is refused
	Leases             // messages in flight; a receive gets fewer
	Filters            // Bloom filters of deduplication ids; more look-ups go to RocksDB
	Rows               // table rows that no checkpoint has written yet; calls wait for one
	Groups             // the state that orders delivery by group; it is paged out or forgotten
	Blocks             // decoded bodies; the least recently used are evicted
	Journal            // records that no checkpoint covers; calls wait for one
	Uses               // the number of uses
)

// share is a use's part of the pool, in percent. A use can always have its floor, and up to its ceiling if the others leave room.
type share struct {
	name           string
	floor, ceiling int64
	evictable      bool // it can shrink quickly, so the uses that cannot may take all of it but its floor
}

var shares = [Uses]share{
	Queues:  {"queues", 10, 60, false},
	Leases:  {"leases", 10, 40, false},
	Filters: {"filters", 0, 16, false},
	Rows:    {"rows", 12, 24, true},
	Groups:  {"groups", 4, 16, true},
	Blocks:  {"blocks", 14, 40, true},
	Journal: {name: "journal"},
}

func (u Use) String() string { return shares[u].name }

// Accountant holds the totals for one server. It is safe for concurrent use.
type Accountant struct {
	percent, journal int64 // a hundredth of the pool, and the journal's limit, in bytes
	used             [Uses]atomic.Int64
	otherWriters     atomic.Int64
}

// New returns an Accountant for pool bytes of heap and journal bytes of journal.
func New(pool, journal int64) *Accountant { return &Accountant{percent: pool / 100, journal: journal} }

// ShareJournal divides the journal's limit among so many servers, which write to one Redis.
func (a *Accountant) ShareJournal(writers int) { a.otherWriters.Store(int64(writers - 1)) }

// Used is how much a use has.
func (a *Accountant) Used(u Use) int64 { return a.used[u].Load() }

// Ceiling is the most that a use may ever have.
func (a *Accountant) Ceiling(u Use) int64 {
	if u == Journal {
		return a.journal / (1 + a.otherWriters.Load())
	}
	return shares[u].ceiling * a.percent
}

// Limit is the most that a use may have now, given the others.
func (a *Accountant) Limit(u Use) int64 {
	if u == Journal {
		return a.Ceiling(u)
	}
	left := 100 * a.percent
	for other := range Journal {
		switch floor := shares[other].floor * a.percent; {
		case other == u:
		case shares[other].evictable && !shares[u].evictable:
			left -= floor
		default:
			left -= max(floor, a.Used(other))
		}
	}
	return min(max(left, shares[u].floor*a.percent), a.Ceiling(u))
}

// Room is how much more a use may have now. It is negative if the use has too much.
func (a *Accountant) Room(u Use) int64 { return a.Limit(u) - a.Used(u) }

// An Account is what one holder has charged to an Accountant, such as one of the many shards on a node.
type Account struct {
	*Accountant
	held   [Uses]atomic.Int64
	closed atomic.Bool
}

// Open starts an account.
func (a *Accountant) Open() *Account { return &Account{Accountant: a} }

// Add charges bytes to a use, or gives them back if they are negative.
func (c *Account) Add(u Use, bytes int64) {
	c.held[u].Add(bytes)
	c.used[u].Add(bytes)
	if c.closed.Load() {
		c.used[u].Add(-c.held[u].Swap(0))
	}
}

// Held is how much this account has charged to a use.
func (c *Account) Held(u Use) int64 { return c.held[u].Load() }

// HoldsMuch reports whether the account has enough of a use to be a cause of its shortage.
func (c *Account) HoldsMuch(u Use) bool { return c.Held(u) > c.Limit(u)/64 }

// Close gives back all that the account holds. Later charges count for nothing.
func (c *Account) Close() {
	c.closed.Store(true)
	for u := range Uses {
		c.Add(u, 0)
	}
}
