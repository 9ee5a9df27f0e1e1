package cluster

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/internal/await"
)

const (
	// bursarTimeout is how long a request waits for the bursar, and then how long its node does without one.
	bursarTimeout = time.Second
	// remeasureAfter is how old the measure of an account's stored bytes may be when the bursar gives out room.
	remeasureAfter = 250 * time.Millisecond
	// roomKeeps is how long a node trusts its stock of bytes, since dead letters and redrives fill a queue without asking for room.
	roomKeeps = time.Second
	// gapGrace is how long the bursar allows for a shard that does not report. It outlasts a failover, but not a call's wait.
	gapGrace = failoverWait - 2*time.Second
)

// accounts is what a node keeps for a tenant or a queue that has a quota. See allowance.go.
type accounts struct {
	requests, bytes *purse
	aloneUntil      time.Time // the bursar is not asked for requests before this; guarded by the turn in requests.asking
	alone, issued   bucketOfRequests
	room            ledger
}

func (c *Cluster) accountsOf(account broker.Account) *accounts {
	found, ok := c.accounts.Load(account)
	if !ok {
		fresh := new(accounts)
		fresh.requests, fresh.bytes = newPurse(c.askForRequests, math.MaxInt64), newPurse(c.askForBytes, roomKeeps)
		found, _ = c.accounts.LoadOrStore(account, fresh)
	}
	a, _ := found.(*accounts)
	return a
}

// closeAccounts forgets the accounts of deleted queues.
func (c *Cluster) closeAccounts() {
	for key := range c.accounts.Range {
		if a, _ := key.(broker.Account); a.Queue != "" && c.dir.Queue(a.Tenant, a.Queue) == nil {
			c.accounts.Delete(key)
		}
	}
}

var (
	requestsOp, roomOp *nodeOp[petition, allowance]
	recallOp           *nodeOp[recall, holdings]
)

func init() { // initializers in the declarations would be an initialization cycle
	requestsOp, roomOp, recallOp = newNodeOp("allow-requests", allowRequests), newNodeOp("allow-bytes", allowBytes), newNodeOp("recall", recallBytes)
}

// AdmitRequest counts a request against its tenant's rate on all nodes together. If it is over, it returns how long to wait.
func (c *Cluster) AdmitRequest(tenant string, perSecond float64) time.Duration {
	return c.admit(broker.Account{Tenant: tenant}, perSecond)
}

// checkRate counts a send or a receive of a partitioned queue. The broker counts those of any other.
func (h handle) checkRate() error {
	perSecond := h.record.Settings.Quota.Rate
	if h.parts() > 1 && perSecond > 0 && h.c.admit(broker.Account{Tenant: h.record.Tenant, Queue: h.record.Name}, perSecond) > 0 {
		return broker.OverRate(perSecond)
	}
	return nil
}

func (c *Cluster) admit(account broker.Account, perSecond float64) time.Duration {
	wait, _ := c.accountsOf(account).requests.spend(context.Background(), c.running, petition{account, perSecond, 1}) // askForRequests never fails
	return wait
}

// askForRequests falls back on an equal part of the rate while the bursar does not answer.
func (c *Cluster) askForRequests(ctx context.Context, p petition) (allowance, error) {
	a := c.accountsOf(p.Account)
	if time.Now().After(a.aloneUntil) {
		ctx, cancel := context.WithTimeout(ctx, bursarTimeout)
		defer cancel()
		if got, err := requestsOp.callNode(ctx, c, c.bursar(p.Account), p); err == nil {
			return got, nil
		}
		a.aloneUntil = time.Now().Add(bursarTimeout)
	}
	return a.alone.take(c.config.Now(), p.Quota/float64(max(len(c.dir.Members()), 1)), p.Need), nil
}

func allowRequests(_ context.Context, c *Cluster, p petition, _ broker.Memory) (allowance, error) {
	return c.accountsOf(p.Account).issued.take(c.config.Now(), p.Quota, p.Need+c.stockOf(int64(p.Quota))), nil
}

// A bucketOfRequests fills at a rate, and holds a second's worth.
type bucketOfRequests struct {
	mu      sync.Mutex
	limiter *rate.Limiter
}

func (b *bucketOfRequests) take(now time.Time, perSecond float64, most int64) allowance {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.limiter == nil || b.limiter.Limit() != rate.Limit(perSecond) {
		b.limiter = rate.NewLimiter(rate.Limit(perSecond), int(math.Ceil(perSecond)))
	}
	tokens := b.limiter.TokensAt(now)
	if n := min(most, int64(tokens)); n > 0 && b.limiter.AllowN(now, int(n)) {
		return allowance{Amount: n}
	}
	return allowance{Wait: max(time.Millisecond, time.Duration((1-tokens)/perSecond*float64(time.Second)))}
}

// reserveBytes is the broker.Ledger of every shard of this node.
func (c *Cluster) reserveBytes(ctx context.Context, account broker.Account, limit, size int64) (settle func(), err error) {
	purse := c.accountsOf(account).bytes
	switch wait, err := purse.spend(ctx, c.running, petition{account, float64(limit), size}); {
	case err != nil:
		return nil, unavailable("the stored bytes cannot be checked against their quota at the moment; nothing was changed", err)
	case wait > 0:
		return nil, nil
	}
	return func() { purse.settle(size) }, nil
}

// askForBytes tries until a bursar answers, for as long as a failover may take.
func (c *Cluster) askForBytes(ctx context.Context, p petition) (allowance, error) {
	ctx, cancel := context.WithTimeout(ctx, failoverWait)
	defer cancel()
	for {
		changed := c.dir.PlacementChanged()
		got, err := roomOp.callNode(ctx, c, c.bursar(p.Account), p)
		if err == nil || !await.Pause(ctx, longestHush, changed) {
			return got, err
		}
	}
}

// A ledger is the bursar's count of an account's bytes.
type ledger struct {
	mu         sync.Mutex
	used       int64 // as measured, and all that has been given out since
	hasGiven   bool  // since the measure, so that another might find more room
	round      uint64
	measuredAt time.Time
	shards     map[string]int64 // the last figure of each
	gapSince   time.Time        // since when some shard has not reported
	isBlind    bool             // and there is no figure for it
}

func allowBytes(ctx context.Context, c *Cluster, p petition, _ broker.Memory) (allowance, error) {
	if c.bursar(p.Account) != c.config.Node {
		return allowance{}, unavailable("another node keeps the account", nil)
	}
	l, quota := &c.accountsOf(p.Account).room, int64(min(p.Quota, math.MaxInt64/2))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isBlind || time.Since(l.measuredAt) > remeasureAfter || l.hasGiven && l.used+p.Need > quota {
		l.measure(context.WithoutCancel(ctx), c, p.Account)
	}
	if l.isBlind {
		return allowance{}, unavailable("a shard has not said how much it stores", nil)
	}
	left := quota - l.used - p.Need
	if left < 0 {
		return allowance{Wait: remeasureAfter}, nil
	}
	amount := p.Need + c.stockOf(left)
	l.used, l.hasGiven = l.used+amount, true
	return allowance{Amount: amount, Round: l.round}, nil
}

// measure recalls every node's stock, and sums what the account stores. A shard that is changing hands may have grown by all
// that was given out, so no room is freed until it reports, or has been away for longer than a failover takes.
func (l *ledger) measure(ctx context.Context, c *Cluster, account broker.Account) {
	if l.round = rand.Uint64(); l.shards == nil {
		l.shards = map[string]int64{}
	}
	total, reported := int64(0), map[string]bool{}
	for _, h := range askAll(ctx, c, recallOp, recall{account, l.round}) {
		total += h.Unsettled
		for shard, bytes := range h.Shards {
			l.shards[shard], reported[shard] = bytes, true
		}
	}
	for _, bytes := range l.shards {
		total += bytes
	}
	hasGap, hasUnknown := false, false
	for _, part := range c.partsOf(account) {
		if !reported[part.Shard] && c.dir.Shard(part.Shard).Started {
			_, isKnown := l.shards[part.Shard]
			hasGap, hasUnknown = true, hasUnknown || !isKnown
		}
	}
	switch {
	case !hasGap:
		l.gapSince = time.Time{}
	case l.gapSince.IsZero():
		l.gapSince = time.Now()
	}
	isWaiting := time.Since(l.gapSince) < gapGrace
	if l.isBlind = isWaiting && hasUnknown; isWaiting {
		total = max(total, l.used)
	}
	l.used, l.hasGiven, l.measuredAt = total, false, time.Now()
}

// partsOf lists the partitions that count in an account.
func (c *Cluster) partsOf(a broker.Account) (parts []directory.Part) {
	if a.Queue == "" {
		for _, record := range c.dir.Queues(a.Tenant, "", "", math.MaxInt) {
			parts = append(parts, record.Parts...)
		}
	} else if record := c.dir.Queue(a.Tenant, a.Queue); record != nil {
		parts = record.Parts
	}
	return parts
}

type recall struct {
	broker.Account
	Round uint64
}

// holdings is a node's part of an account's bytes.
type holdings struct {
	Unsettled int64
	Shards    map[string]int64
}

// recallBytes reads the purse first, so that a send which is stored meanwhile counts twice rather than not at all.
func recallBytes(_ context.Context, c *Cluster, r recall, _ broker.Memory) (holdings, error) {
	h := holdings{Unsettled: c.accountsOf(r.Account).bytes.recall(r.Round), Shards: map[string]int64{}}
	c.eachServed(func(v *servedShard) { h.Shards[v.shard] = v.broker.AccountBytes(r.Account) })
	return h, nil
}
