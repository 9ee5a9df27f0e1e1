package client

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/internal/await"
)

// delivery is the messages of one receive.
type delivery struct {
	messages []Message // the handlers' to change
	slots    []slot
	received time.Time
	fifo     bool // each group's messages are handled one after another
	open     int  // how many are not finished; guarded by leases.mu
}

// slot is what the consumer knows of one message.
type slot struct {
	receipt  string
	next     int  // the next message of its group in this delivery, or endOfRun
	finished bool // guarded by leases.mu
	// renewed is when its lease last began; nil once the server has refused to extend it.
	renewed atomic.Pointer[time.Time]
}

// leased reports whether the lease still lasts. If not, someone else may have the message.
func (s *slot) leased(visibility time.Duration) bool {
	renewed := s.renewed.Load()
	return renewed != nil && time.Since(*renewed) < visibility
}

const endOfRun = -1

// run is a message and those that must be handled after it.
type run struct {
	delivery *delivery
	index    int
}

func (r run) slot() *slot { return &r.delivery.slots[r.index] }
func (r run) next() run   { return run{r.delivery, r.slot().next} }

// outcomes are finished messages that the server has yet to hear of.
type outcomes struct {
	acks    []string
	nacks   map[string][]string // by the handler's error
	returns []string            // never handled
	unacked int                 // how many nacks and returns
}

// leases tracks a consumer's messages from their receive until their outcome is taken to be sent.
type leases struct {
	capacity, refill int // receive once refill of capacity is free

	// Each of these holds at most one signal.
	roomy  chan struct{} // a receive is due
	acked  chan struct{} // there are acknowledgements
	urgent chan struct{} // there are outcomes that should not wait for a receive

	mu         sync.Mutex // guards the fields below
	deliveries map[*delivery]struct{}
	held       int
	returning  int // nacks and returns not yet sent. They take up room, or failures could pile up faster than they leave.
	pending    outcomes
}

func newLeases(capacity, refill int) *leases {
	return &leases{
		capacity: capacity, refill: refill, deliveries: map[*delivery]struct{}{},
		roomy: make(chan struct{}, 1), acked: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
	}
}

// room needs the lock.
func (l *leases) room() int { return l.capacity - l.held - l.returning }

// awaitRoom returns how many more messages may be held, or zero once ctx has ended.
func (l *leases) awaitRoom(ctx context.Context) int {
	for ctx.Err() == nil {
		l.mu.Lock()
		room := l.room()
		l.mu.Unlock()
		if room >= l.refill {
			return room
		}
		select {
		case <-l.roomy:
		case <-ctx.Done():
		}
	}
	return 0
}

// hold takes on messages, and hands out the first of each ordered group, and all others.
func (l *leases) hold(messages []Message, fifo bool, runs chan<- run) {
	if len(messages) == 0 {
		return
	}
	d := &delivery{messages: messages, slots: make([]slot, len(messages)), received: time.Now(), fifo: fifo, open: len(messages)}
	firsts, lasts := make([]int, 0, len(messages)), map[string]int{}
	for i := range messages {
		d.slots[i].receipt, d.slots[i].next = messages[i].Receipt, endOfRun
		d.slots[i].renewed.Store(&d.received)
		group := messages[i].Group
		if last, follows := lasts[group]; follows {
			d.slots[last].next = i
		} else {
			firsts = append(firsts, i)
		}
		if fifo {
			lasts[group] = i
		}
	}
	l.mu.Lock()
	l.deliveries[d] = struct{}{}
	l.held += len(messages)
	l.mu.Unlock()
	for _, i := range firsts {
		runs <- run{d, i}
	}
}

// finish ends the holding of r's first message, and returns its receipt. The caller has the lock.
func (l *leases) finish(r run) string {
	r.slot().finished = true
	if r.delivery.open--; r.delivery.open == 0 {
		delete(l.deliveries, r.delivery)
	}
	l.held--
	return r.slot().receipt
}

// finishUnacked is finish for a message that goes back to the queue.
func (l *leases) finishUnacked(r run) string {
	l.returning++
	l.pending.unacked++
	return l.finish(r)
}

// returned frees the room of nacks and returns that have been sent, or given up on.
func (l *leases) returned(count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.returning -= count
	await.Signal(l.roomy)
}

func (l *leases) succeed(r run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending.acks = append(l.pending.acks, l.finish(r)); len(l.pending.acks) == 1 {
		await.Signal(l.acked)
	}
	if l.room() == l.refill {
		await.Signal(l.roomy)
	}
	if l.held == 0 && r.delivery.fifo {
		await.Signal(l.urgent) // the group stays locked until then, so a waiting receive may find nothing
	}
}

// fail nacks r's first message and gives back the rest.
func (l *leases) fail(r run, cause error) {
	reason := cause.Error()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending.nacks == nil {
		l.pending.nacks = map[string][]string{}
	}
	l.pending.nacks[reason] = append(l.pending.nacks[reason], l.finishUnacked(r))
	l.giveBack(r.next())
}

// abandon gives back all of r.
func (l *leases) abandon(r run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.giveBack(r)
}

func (l *leases) giveBack(r run) {
	for ; r.index != endOfRun; r = r.next() {
		l.pending.returns = append(l.pending.returns, l.finishUnacked(r))
	}
	await.Signal(l.urgent)
}

func (l *leases) takeAcks(most int) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := l.pending.acks
	n := min(most, len(all))
	l.pending.acks = append(make([]string, 0, len(all)), all[n:]...)
	return all[:n]
}

// restoreAcks takes back those whose call failed.
func (l *leases) restoreAcks(acks []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending.acks = append(l.pending.acks, acks...)
	await.Signal(l.acked)
}

func (l *leases) takeOutcomes() outcomes {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.pending
	l.pending = outcomes{}
	return taken
}

// olderThan returns by receipt the messages that are still held, and were received so long ago.
func (l *leases) olderThan(age time.Duration) map[string]*slot {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := map[string]*slot{}
	for d := range l.deliveries {
		if time.Since(d.received) < age {
			continue
		}
		for i := range d.slots {
			if s := &d.slots[i]; !s.finished && s.renewed.Load() != nil {
				old[s.receipt] = s
			}
		}
	}
	return old
}

// lose marks a message whose extension was refused, and reports whether it was still held.
func (l *leases) lose(s *slot) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s == nil || s.finished {
		return false
	}
	s.renewed.Store(nil)
	return true
}
