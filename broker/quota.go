package broker

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/queue"
)

const (
	// remeasureAfter is how long a tenant's stored bytes are estimated before its queues are summed again.
	remeasureAfter = 250 * time.Millisecond
	// A tenant that sends under lightBytes a second goes ahead of the others when the hot tier is full.
	lightBytes = 1 << 20

	bytesAdvice = "bytes stored; acknowledge or purge messages"
)

// Quota limits a tenant. A zero field is no limit.
type Quota struct {
	Queues int
	Bytes  int64 // stored, in all tiers
}

// Usage is what counts against a Quota.
type Usage struct {
	Queues int
	Bytes  int64
}

// tenant is what a tenant's queues share.
type tenant struct {
	queues    int // guarded by the catalog's lock
	lightRate *rate.Limiter

	mu         sync.Mutex // guards the rest
	bytes      int64
	measuredAt time.Time
}

func newTenant() *tenant {
	return &tenant{lightRate: rate.NewLimiter(lightBytes, lightBytes)}
}

// Tenants lists the tenants that have queues.
func (b *Broker) Tenants() []string {
	b.catalog.mu.RLock()
	defer b.catalog.mu.RUnlock()
	return slices.Sorted(maps.Keys(b.catalog.tenants))
}

// Usage sums a tenant's queues.
func (b *Broker) Usage(tenant string) (u Usage) {
	for _, q := range b.Queues(tenant, "", "", math.MaxInt) {
		u.Queues++
		u.Bytes += q.storedBytes()
	}
	return u
}

// Usages is the Usage of each tenant, in order.
func (b *Broker) Usages(tenants ...string) []Usage {
	usages := make([]Usage, len(tenants))
	for i, tenant := range tenants {
		usages[i] = b.Usage(tenant)
	}
	return usages
}

func (q *Queue) storedBytes() (total int64) {
	for _, bytes := range q.b.mover.Layout(q.ref.ID).Bytes {
		total += bytes
	}
	return total
}

func overQuota(retryAfter time.Duration, detail string) error {
	return &fault.Error{Code: fault.OverQuota, Detail: detail, RetryAfter: retryAfter}
}

// CheckQueues refuses a new queue to a tenant that already has its quota of them.
func (quota Quota) CheckQueues(has int) error {
	if quota.Queues > 0 && has >= quota.Queues {
		return overQuota(time.Minute, fmt.Sprintf("the tenant has its quota of %d queues", quota.Queues))
	}
	return nil
}

// CheckBytes refuses a send that would take a tenant's stored bytes to a total above its quota.
func (quota Quota) CheckBytes(total int64) error {
	if quota.Bytes > 0 && total > quota.Bytes {
		return overQuota(time.Second, fmt.Sprintf("the send would pass the tenant's quota of %d %s", quota.Bytes, bytesAdvice))
	}
	return nil
}

func (b *Broker) checkQueueQuota(name string) error {
	return b.config.Quotas(name).CheckQueues(b.catalog.count(name))
}

// checkByteQuotas refuses a send that would store too much. Moves between queues are exempt: they free as much as they take.
func (q *Queue) checkByteQuotas(size int64) error {
	if limit := q.settings.Load().Quota.Bytes; limit > 0 {
		if err := checkQueueBytes(limit, q.storedBytes()+size); err != nil {
			return err
		}
	}
	return q.checkTenantBytes(size)
}

func checkQueueBytes(limit, total int64) error {
	if total > limit {
		return overQuota(time.Second, fmt.Sprintf("the send would pass the queue's quota of %d %s", limit, bytesAdvice))
	}
	return nil
}

func (q *Queue) checkTenantBytes(size int64) error {
	quota := q.b.config.Quotas(q.ref.Tenant)
	if quota.Bytes == 0 {
		return nil
	}
	t := q.tenant
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.measuredAt) > remeasureAfter {
		t.bytes, t.measuredAt = q.b.Usage(q.ref.Tenant).Bytes, time.Now()
	}
	if err := quota.CheckBytes(t.bytes + size); err != nil {
		return err
	}
	t.bytes += size
	return nil
}

// checkRate counts a send or a receive. Acknowledgements are free, since refusing one causes more work.
func (q *Queue) checkRate() error {
	if limiter := q.limiter.Load(); limiter != nil && !limiter.Allow() {
		return overQuota(time.Duration(float64(time.Second)/float64(limiter.Limit())),
			fmt.Sprintf("the queue's quota is %g sends and receives a second", limiter.Limit()))
	}
	return nil
}

func (q *Queue) setRate(quota queue.Quota) {
	switch limiter := q.limiter.Load(); {
	case quota.Rate == 0:
		q.limiter.Store(nil)
	case limiter == nil || limiter.Limit() != rate.Limit(quota.Rate):
		q.limiter.Store(rate.NewLimiter(rate.Limit(quota.Rate), int(math.Ceil(quota.Rate))))
	}
}
