package mover

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// refOverhead is what a hot block costs beyond its bytes, in Redis and here.
	refOverhead = 200
	// marginShare sets how far AdmitPriority may exceed the budget: by a sixteenth.
	marginShare = 16
	// admitWait is how long a send waits for room.
	admitWait = 2 * time.Second
)

func hotCost(bytes int) int64 { return int64(bytes) + refOverhead }

// Admit reserves hot room for a send, waiting about two seconds for it before
// failing with ErrFull. Call release after TrackHotBlocks, or when the send has failed.
// A send larger than the whole budget is admitted when the tier is empty.
func (m *Mover) Admit(ctx context.Context, bytes int) (release func(), err error) {
	cost := hotCost(bytes)
	if err := m.budget.reserve(ctx, cost); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { m.budget.release(cost) }), nil
}

// AdmitPriority is Admit for a sender that sends little. It overtakes the waiting sends and may use a margin above the budget, so
// that a flood from another sender does not make it wait.
func (m *Mover) AdmitPriority(ctx context.Context, bytes int) (release func(), err error) {
	cost := hotCost(bytes)
	if !m.budget.reserveMargin(cost) {
		return m.Admit(ctx, bytes)
	}
	return sync.OnceFunc(func() { m.budget.release(cost) }), nil
}

// SetHotBytes changes the budget of the hot tier. If that is now too full, sends wait until blocks have moved.
func (m *Mover) SetHotBytes(limit int64) {
	b := m.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if limit <= 0 || limit == b.limit {
		return
	}
	b.limit = limit
	b.grant()
	b.onPressure()
}

// A budget shares the hot tier's room among sends, first come first served.
type budget struct {
	onPressure func() // wakes the hot worker

	mu       sync.Mutex // guards the fields below
	limit    int64
	used     int64 // by blocks in Redis
	reserved int64 // by admitted sends that are not yet committed
	freed    int64 // since the start
	waiters  []*waiter
}

type waiter struct {
	cost    int64
	granted chan struct{}
}

func (b *budget) reserve(ctx context.Context, cost int64) error {
	b.mu.Lock()
	if len(b.waiters) == 0 && b.fits(cost) {
		b.reserved += cost
		b.mu.Unlock()
		return nil
	}
	w := &waiter{cost, make(chan struct{})}
	b.waiters = append(b.waiters, w)
	b.mu.Unlock()
	b.onPressure()

	err := ErrFull
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(admitWait):
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.waiters, w)
	if i < 0 {
		return nil // granted meanwhile
	}
	b.waiters = slices.Delete(b.waiters, i, i+1)
	b.grant()
	return err
}

func (b *budget) reserveMargin(cost int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	fits := b.used+b.reserved+cost <= b.limit+b.limit/marginShare
	if fits {
		b.reserved += cost
	}
	return fits
}

func (b *budget) fits(cost int64) bool {
	taken := b.used + b.reserved
	return taken == 0 || taken+cost <= b.limit
}

func (b *budget) grant() {
	for len(b.waiters) > 0 && b.fits(b.waiters[0].cost) {
		b.reserved += b.waiters[0].cost
		close(b.waiters[0].granted)
		b.waiters = b.waiters[1:]
	}
}

func (b *budget) release(cost int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserved -= cost
	b.grant()
}

func (b *budget) add(cost int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used += cost
	if b.used > b.limit/2 || len(b.waiters) > 0 {
		b.onPressure()
	}
}

func (b *budget) free(cost int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= cost
	b.freed += cost
	b.grant()
}

// pressure reports whether the tier is over half full, counting a send that waits. goal is the value of freed at which the tier
// will be a quarter full. Sends that arrive meanwhile do not move the goal, as they have had no chance to be consumed.
func (b *budget) pressure() (goal int64, underPressure bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	load := b.used
	if len(b.waiters) > 0 {
		load += b.reserved + b.waiters[0].cost
	}
	return b.freed + load - b.limit/4, b.used > 0 && load > b.limit/2
}

// remainingTo is how much must still be freed to reach a goal from pressure.
func (b *budget) remainingTo(goal int64) int64 {
	_, freed := b.usage()
	return goal - freed
}

func (b *budget) usage() (used, freed int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used, b.freed
}

func (b *budget) size() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limit
}
