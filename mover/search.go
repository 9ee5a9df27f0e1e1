package mover

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tierq/tierq/message"
)

// maxSearchWorkers keeps the members that a step of a search holds to about the size of one block.
const maxSearchWorkers = 4

// BeginSearch waits for a turn to take one step of a search in a tier. A node has one turn for each tier, so more searches take
// no more memory, cores or reads from consumers, and a slow tier holds up no other. Call end after a nil error.
func (m *Mover) BeginSearch(ctx context.Context, tier message.Tier) (end func(), err error) {
	turn := m.load.searchTurn(tier)
	return func() { turn.Release(1) }, turn.Acquire(ctx, 1)
}

func (l *Load) searchTurn(tier message.Tier) *semaphore.Weighted {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.searches[tier] == nil {
		l.searches[tier] = semaphore.NewWeighted(1)
	}
	return l.searches[tier]
}

// searchWorkers leaves half of the cores alone while messages are being sent or read.
func (l *Load) searchWorkers(now message.Time) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	cores := runtime.GOMAXPROCS(0)
	if within(now, l.activeAt, time.Second) {
		cores /= 2
	}
	return min(max(1, cores), maxSearchWorkers)
}

// Sift is a shortcut for one step of a search through segments. It covers nothing if the first wanted message is in none,
// or cannot be read. Read then finds it, or tells why not.
func (m *Mover) Sift(ctx context.Context, id message.QueueID, sieve message.Sieve) message.Sifted {
	r, found, err := m.index.Find(id, message.Cold, sieve.Start())
	if err != nil || !found || r.File == "" || r.Damage != "" {
		return message.Sifted{}
	}
	return m.archive.Sift(ctx, SegmentOf(r), sieve, m.load.searchWorkers(m.now()))
}
