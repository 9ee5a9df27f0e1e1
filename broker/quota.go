package broker

import (
	"context"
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

// AccountBytes is what this broker stores of an account.
func (b *Broker) AccountBytes(a Account) int64 {
	if a.Queue == "" {
		return b.Usage(a.Tenant).Bytes
	}
	if q := b.catalog.find(a.Tenant, a.Queue); q != nil {
		return q.storedBytes()
	}
	return 0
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

func tenantIsFull(limit int64) error {
	return overQuota(time.Second, fmt.Sprintf("the send would pass the tenant's quota of %d %s", limit, bytesAdvice))
}

func (b *Broker) checkQueueQuota(name string) error {
	return b.config.Quotas(name).CheckQueues(b.catalog.count(name))
}

// An Account is what a quota applies to: the queue or topic with a stored name or, if Queue is empty, the whole tenant.
type Account struct{ Tenant, Queue string }

// A Ledger reserves room in an account whose bytes lie in many brokers. If there is no room, settle is nil.
type Ledger func(ctx context.Context, account Account, limit, size int64) (settle func(), err error)

// checkByteQuotas refuses a send that would store too much. Moves between queues are exempt: they free as much as they take.
// The caller calls settle once the bytes are stored, or never will be.
func (q *Queue) checkByteQuotas(ctx context.Context, size int64) (settle func(), err error) {
	settleQueue, err := q.reserveQueueBytes(ctx, size)
	if err != nil {
		return nil, err
	}
	settleTenant, err := q.reserveTenantBytes(ctx, size)
	if err != nil {
		settleQueue()
		return nil, err
	}
	return func() { settleQueue(); settleTenant() }, nil
}

func checkQueueBytes(limit, total int64) error {
	if total > limit {
		return queueIsFull(limit)
	}
	return nil
}

func queueIsFull(limit int64) error {
	return overQuota(time.Second, fmt.Sprintf("the send would pass the queue's quota of %d %s", limit, bytesAdvice))
}

func (q *Queue) reserveQueueBytes(ctx context.Context, size int64) (settle func(), err error) {
	settings := q.settings.Load()
	limit := settings.Quota.Bytes
	switch {
	case limit == 0:
		return func() {}, nil
	case q.b.config.Ledger == nil || settings.PartitionCount() == 1:
		return func() {}, checkQueueBytes(limit, q.storedBytes()+size)
	}
	if settle, err = q.b.config.Ledger(ctx, Account{q.ref.Tenant, q.ref.Name}, limit, size); settle == nil && err == nil {
		err = queueIsFull(limit)
	}
	return settle, err
}

func (q *Queue) reserveTenantBytes(ctx context.Context, size int64) (settle func(), err error) {
	quota := q.b.config.Quotas(q.ref.Tenant)
	switch {
	case quota.Bytes == 0:
		return func() {}, nil
	case q.b.config.Ledger == nil:
		return func() {}, q.countTenantBytes(quota, size)
	}
	if settle, err = q.b.config.Ledger(ctx, Account{Tenant: q.ref.Tenant}, quota.Bytes, size); settle == nil && err == nil {
		err = tenantIsFull(quota.Bytes)
	}
	return settle, err
}

func (q *Queue) countTenantBytes(quota Quota, size int64) error {
	t := q.tenant
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.measuredAt) > remeasureAfter {
		t.bytes, t.measuredAt = q.b.Usage(q.ref.Tenant).Bytes, time.Now()
	}
	if t.bytes+size > quota.Bytes {
		return tenantIsFull(quota.Bytes)
	}
	t.bytes += size
	return nil
}

// checkRate counts a send or a receive. Acknowledgements are free, since refusing one causes more work.
func (q *Queue) checkRate() error {
	if limiter := q.limiter.Load(); limiter != nil && !limiter.Allow() {
		return OverRate(float64(limiter.Limit()))
	}
	return nil
}

// OverRate is the refusal of a call that is over its queue's rate.
func OverRate(perSecond float64) error {
	return overQuota(time.Duration(float64(time.Second)/perSecond), fmt.Sprintf("the queue's quota is %g sends and receives a second", perSecond))
}

func (q *Queue) setRate(quota queue.Quota) {
	switch limiter := q.limiter.Load(); {
	case quota.Rate == 0:
		q.limiter.Store(nil)
	case limiter == nil || limiter.Limit() != rate.Limit(quota.Rate):
		q.limiter.Store(rate.NewLimiter(rate.Limit(quota.Rate), int(math.Ceil(quota.Rate))))
	}
}
