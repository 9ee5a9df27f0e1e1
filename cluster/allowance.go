package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster/placement"
)

// The quotas of a tenant or a partitioned queue hold because one node, its bursar, gives out all that they allow. Each node keeps a
// small stock in a purse and refills it in the background, so a call waits for the bursar only if the purse is empty.

const (
	// stockShare makes the stocks of all nodes together a quarter of what is left of a quota.
	stockShare = 4
	// After a refusal a node does not ask again for a while, so that a flood of calls does not become a flood of questions.
	shortestHush, longestHush = 10 * time.Millisecond, 100 * time.Millisecond
)

// bursar is the node that keeps an account.
func (c *Cluster) bursar(account broker.Account) string {
	var names []string
	for _, m := range c.dir.Members() {
		if !m.Leaving {
			names = append(names, m.Name)
		}
	}
	if len(names) == 0 {
		return c.config.Node
	}
	return placement.Rank(account.Tenant+"/"+account.Queue, names)[0]
}

// stockOf is how much of what is left one node is given in advance.
func (c *Cluster) stockOf(left int64) int64 {
	return left / int64(stockShare*max(len(c.dir.Members()), 1))
}

// A petition asks the bursar for Need at once, and for some stock.
type petition struct {
	broker.Account
	Quota float64
	Need  int64
}

// An allowance is the bursar's answer.
type allowance struct {
	Amount int64         // zero, or at least the Need
	Wait   time.Duration // until it is worth asking again, if the Amount is zero
	Round  uint64        // of the recall that it follows
}

// A purse is what this node may spend of one quota.
type purse struct {
	ask    func(context.Context, petition) (allowance, error)
	asking chan struct{} // has an item while a petition is on its way
	keeps  time.Duration // how old the stock may be before its use brings a refill

	mu          sync.Mutex // guards the rest
	quota       float64    // under which the stock was given
	stock, low  int64      // it is refilled when it falls below low
	unsettled   int64      // spent, and perhaps not yet in any measure
	round       uint64     // of the last recall
	refused     int64      // the need that was last refused
	wait        time.Duration
	filledAt    time.Time
	hushedUntil time.Time
}

func newPurse(ask func(context.Context, petition) (allowance, error), keeps time.Duration) *purse {
	return &purse{ask: ask, keeps: keeps, asking: make(chan struct{}, 1)}
}

// spend takes a petition's Need, or else returns how long to wait. A refill in the background lasts no longer than running.
func (p *purse) spend(ctx, running context.Context, want petition) (wait time.Duration, err error) {
	for {
		wait, isDecided, isLow := p.take(want)
		if isDecided {
			if isLow {
				p.refillSoon(running, want)
			}
			return wait, nil
		}
		select {
		case p.asking <- struct{}{}:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
		if wait, isDecided, _ = p.take(want); !isDecided { // the last petition may have brought enough
			if err = p.refill(ctx, want); err == nil {
				wait, isDecided, _ = p.take(want)
			}
		}
		if <-p.asking; isDecided || err != nil {
			return wait, err
		}
	}
}

func (p *purse) take(want petition) (wait time.Duration, isDecided, isLow bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.quota != want.Quota {
		p.quota, p.stock, p.hushedUntil = want.Quota, 0, time.Time{}
	}
	if p.stock < want.Need {
		return p.wait, want.Need >= p.refused && time.Now().Before(p.hushedUntil), false
	}
	p.stock, p.unsettled = p.stock-want.Need, p.unsettled+want.Need
	return 0, true, p.stock < p.low || time.Since(p.filledAt) > p.keeps
}

func (p *purse) refillSoon(ctx context.Context, want petition) {
	select {
	case p.asking <- struct{}{}:
		go func() {
			want.Need = 0
			_ = p.refill(ctx, want) // a call that finds the purse empty asks again
			<-p.asking
		}()
	default:
	}
}

// refill makes one petition. The caller has its turn in asking.
func (p *purse) refill(ctx context.Context, want petition) error {
	p.mu.Lock()
	round := p.round
	p.low, p.filledAt = 0, time.Now()
	p.mu.Unlock()
	got, err := p.ask(ctx, want)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err != nil || p.quota != want.Quota:
	case got.Amount == 0 && want.Need > 0:
		p.refused, p.wait, p.hushedUntil = want.Need, got.Wait, time.Now().Add(min(max(got.Wait, shortestHush), longestHush))
	case p.round == round || p.round == got.Round: // otherwise a recall has overtaken it
		p.stock, p.low = p.stock+got.Amount, (got.Amount-want.Need+1)/2
	}
	return err
}

// settle says that what was spent is now stored, or never will be.
func (p *purse) settle(amount int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unsettled -= amount
}

// recall gives up the stock, and returns what is not yet settled.
func (p *purse) recall(round uint64) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stock, p.low, p.round = 0, 0, round
	return p.unsettled
}
