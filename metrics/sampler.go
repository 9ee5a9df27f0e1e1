// Package metrics samples a running server's figures and sums them up, for the
// console, the command line and Prometheus.
//
// Invariant: sampling commits nothing and waits for no commit. All callers share one snapshot of the queues,
// which is taken again only after something has changed, and a viewer sees only sums of the queues that it
// may see. The history takes a fixed amount of memory, whatever the number of queues and tenants.
package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/mover/diskguard"
	"github.com/tierq/tierq/recovery/check"
)

const (
	sampleEvery = 10 * time.Second
	// A snapshot is reused for reusePerHundred for each hundred queues, up to maxReuse. So a large server spends little of its
	// time taking snapshots, and the figures of a small one are always exact.
	reusePerHundred = 10 * time.Millisecond
	maxReuse        = time.Second
)

// Queues is a broker, or a cluster of them.
type Queues interface {
	Now() message.Time
	Stamp() broker.Stamp
	Survey() broker.Survey
}

// Tiers is a mover, or a cluster of them.
type Tiers interface {
	Activity() mover.Activity
	Segments(ctx context.Context, queue message.QueueRef, visit func(index.Range) error) error
}

// Config is what a Sampler reads its figures from.
type Config struct {
	Queues       Queues
	Tiers        Tiers
	Disk         *diskguard.Guard
	Scrub        func() check.ScrubStatus // nil if it is turned off
	State        *memory.Accountant
	Meters       *Meters
	Health       *health.Monitor
	Tenants      func() []string // the names of all tenants, even those without queues
	LastBackup   func() time.Time
	Node         string                             // this node's name, in a cluster
	Cluster      func(context.Context) wire.Cluster // nil on a single node
	Version      string
	Memory       int64 // the server's budget, of which history takes under 3%
	MetricQueues int   // how many queues, and how many topics and subscriptions, get Prometheus series of their own
}

// Viewer is the caller. Unless it is the operator, it sees only the queues of its tenant that have its prefix.
type Viewer struct {
	Tenant, Prefix string
	Operator       bool
}

func (v Viewer) subject() Subject { return Subject{Tenant: v.Tenant, Prefix: v.Prefix} }

// Sampler keeps the latest snapshot of the queues and their recent history. It is safe for concurrent use.
type Sampler struct {
	config    Config
	startedAt message.Time

	mu        sync.Mutex // guards the rest; held during a survey, so that callers share it
	latest    *snapshot
	baselines [2]baseline // of the last two samples, oldest first
	history   *history
	// forgotten has, by tenant name, the part of the broker's counters that belongs to deleted tenants of that name.
	forgotten map[string]broker.Flow
}

// New returns a Sampler with an empty history, which Run fills.
func New(c Config) *Sampler {
	now := c.Queues.Now()
	return &Sampler{
		config: c, startedAt: now, baselines: [2]baseline{{at: now}, {at: now}}, history: newHistory(c.Memory), forgotten: map[string]broker.Flow{},
	}
}

// Forget drops a deleted tenant's series and counters, so that a later tenant of the same name sees none of them.
func (sm *Sampler) Forget(tenant string) {
	sm.mu.Lock()
	defer sm.mu.Unlock()
	sm.history.forget(tenant)
	if flow, counted := sm.config.Queues.Survey().Tenants[tenant]; counted {
		sm.forgotten[tenant] = flow
	}
	sm.latest = nil
}

// Run takes samples until ctx ends.
func (sm *Sampler) Run(ctx context.Context) {
	for ticks := time.Tick(sampleEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			sm.Sample()
		}
	}
}

// Sample adds a point to every series, unless the clock has not advanced since the last sample.
func (sm *Sampler) Sample() {
	sm.mu.Lock()
	defer sm.mu.Unlock()
	now := sm.config.Queues.Now()
	if now <= sm.baselines[1].at {
		return
	}
	sm.baselines[0] = sm.baselines[1]
	sm.refresh(now)
	sm.baselines[1] = baseline{now, sm.latest.flows()}
	sm.history.record(sm.latest, now)
}

// current returns a snapshot that is at most maxReuse old, and the time.
func (sm *Sampler) current() (*snapshot, message.Time) {
	sm.mu.Lock()
	defer sm.mu.Unlock()
	now := sm.config.Queues.Now()
	if s := sm.latest; s == nil || time.Since(s.taken) >= min(maxReuse, time.Duration(len(s.rows)/100)*reusePerHundred) {
		sm.refresh(now)
	}
	return sm.latest, now
}

// refresh takes a new snapshot, unless nothing has changed. One with non-zero rates is always replaced, since rates decay.
func (sm *Sampler) refresh(now message.Time) {
	stamp, taken := sm.config.Queues.Stamp(), time.Now() // read first, so that a change during the survey makes the snapshot stale
	if s := sm.latest; s != nil && s.stamp == stamp && !s.hasRates {
		return
	}
	sm.latest = nil // so that two snapshots are not in memory at once
	survey := sm.config.Queues.Survey()
	for tenant, flow := range sm.forgotten {
		survey.Tenants[tenant] = survey.Tenants[tenant].Since(flow)
	}
	sm.latest = newSnapshot(survey, sm.baselines[0], now)
	sm.latest.stamp, sm.latest.taken = stamp, taken
}
