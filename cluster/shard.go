package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/internal/await"
)

const (
	reconcileInterval = 500 * time.Millisecond
	// failingTimeout is how long a node fails to serve a shard before it offers the shard to another node.
	failingTimeout = 5 * time.Second
	// openTimeout bounds restoring a shard's RocksDB from the bucket, or bringing it up to date.
	openTimeout = 5 * time.Minute
)

// A shard is the worker that makes this node do what the directory expects for one shard: serve it, keep a copy, or neither.
type shard struct {
	c            *Cluster
	name         string
	copy         localCopy
	failingSince time.Time // used only by the worker's goroutine
	respite      respite   // likewise
	opened       atomic.Pointer[openResult]

	mu      sync.Mutex // guards the rest
	served  *servedShard
	failure error // of the last reconcile
}

// An openResult is how the last attempt to open a shard ended.
type openResult struct {
	grant int64
	err   error
}

// shard returns a shard's worker, and starts it if there is none yet. The directory must have the shard.
func (c *Cluster) shard(name string) *shard {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.shards[name]
	if s == nil {
		s = &shard{c: c, name: name, copy: localCopy{c: c, shard: name, neededAt: time.Now()}}
		c.shards[name] = s
		if c.running.Err() == nil {
			c.workers.Go(s.run)
		}
	}
	return s
}

func (s *shard) run() {
	for {
		changed := s.c.dir.PlacementChanged()
		s.recordFailure(s.reconcile(s.c.running))
		if !await.Pause(s.c.running, reconcileInterval, changed) {
			break
		}
	}
	s.stopServing(s.c.session.Held())
	s.copy.close()
}

// recordFailure keeps the result of a reconcile, and logs the first of a run of failures. A reconcile that was cancelled by a
// change of owner is not a failure.
func (s *shard) recordFailure(failure error) {
	if errors.Is(failure, context.Canceled) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure != nil && s.failure == nil {
		s.c.log.Warn("trouble with a shard: trying again", "shard", s.name, "error", failure)
	}
	s.failure = failure
}

func (s *shard) state() (*servedShard, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.served, s.failure
}

// reconcile compares what this node is doing with what the directory says, and takes the next step.
func (s *shard) reconcile(ctx context.Context) error {
	p, self := s.c.placeOf(s.name), s.c.session.Self()
	if v, _ := s.state(); v != nil && (!p.mine || v.grant != p.owner.Grant || v.failure() != nil || s.c.dir.Shard(s.name).Recovery != "") {
		s.c.log.Warn("no longer serving a shard", "shard", s.name, "owner", p.owner.Node, "error", v.failure())
		s.stopServing(false)
		s.copy.close()
	}
	if !p.mine {
		s.failingSince = time.Time{}
	}
	switch {
	case !s.c.session.Held():
		return nil
	case p.mine:
		ctx, cancel := s.untilOwnerChanges(ctx, p.owner)
		defer cancel()
		return s.reconcileOwned(ctx, p)
	case p.owner.Lease == 0 && p.wanted.Lease == self.Lease:
		return s.grant(ctx, p.owner, self)
	case p.standby.Lease == self.Lease && s.c.dir.Shard(s.name).Started:
		ctx, cancel := s.untilOwnerChanges(ctx, p.owner)
		defer cancel()
		return s.copy.follow(ctx)
	}
	return s.copy.discardIfIdle()
}

// untilOwnerChanges returns a context that ends when the shard changes owner, so that a stuck reconcile does not delay the next.
func (s *shard) untilOwnerChanges(ctx context.Context, owner directory.Owner) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	go func() {
		defer cancel()
		for changed := s.c.dir.PlacementChanged(); s.c.dir.Owner(s.name) == owner && await.Pause(ctx, openTimeout, changed); {
			changed = s.c.dir.PlacementChanged()
		}
	}()
	return ctx, cancel
}

// reconcileOwned serves a shard that this node owns, or hands it over if this node is stopping or keeps failing to serve it.
func (s *shard) reconcileOwned(ctx context.Context, p place) error {
	if s.c.session.Self().Leaving && p.standby.Name != "" {
		return s.handToAny(ctx, p)
	}
	err := s.serve(ctx, p.owner)
	switch {
	case err == nil:
		s.failingSince = time.Time{}
		return s.rebalance(ctx, p)
	case s.failingSince.IsZero():
		s.failingSince = time.Now()
	case time.Since(s.failingSince) > failingTimeout && p.standby.Name != "":
		s.failingSince = time.Now()
		return errors.Join(err, s.handToAny(ctx, p))
	}
	return err
}

// serve opens the shard if it is not open, and returns an error if it cannot take calls.
func (s *shard) serve(ctx context.Context, owner directory.Owner) (err error) {
	v, _ := s.state()
	if v == nil {
		start := time.Now()
		v, err = s.copy.lead(ctx, owner.Grant)
		if s.opened.Store(&openResult{owner.Grant, err}); err != nil {
			return fmt.Errorf("open: %w", err)
		}
		s.mu.Lock()
		s.served = v
		s.mu.Unlock()
		s.c.log.Info("serving a shard", "shard", s.name, "took", time.Since(start))
	}
	v.mover.SetHotBytes(s.c.hotShare(s.name))
	if err := v.broker.Ready(); err != nil {
		return err
	}
	return v.followCatalog(ctx)
}

// grant changes the owner, unless another node has already changed it or the new owner has begun to leave.
func (s *shard) grant(ctx context.Context, from directory.Owner, to directory.Member) error {
	_, err := s.c.update(ctx, func(change *directory.Change) error {
		if s.c.dir.Owner(s.name) == from && s.c.dir.Member(to.Name) == to {
			change.Grant(s.name, to)
		}
		return nil
	})
	return err
}

// stopServing closes the shard's broker, if it is open. The caller then closes the local copy.
func (s *shard) stopServing(orderly bool) (wasServing bool) {
	s.mu.Lock()
	v := s.served
	s.served = nil
	s.mu.Unlock()
	if v != nil {
		v.stop(orderly)
	}
	return v != nil
}

// enter admits a call to a shard that this node serves. The caller must call calls.Done when it has finished.
func (c *Cluster) enter(name string) (*servedShard, error) {
	if err := c.CheckMembership(); err != nil {
		return nil, err
	}
	c.mu.RLock()
	s := c.shards[name]
	c.mu.RUnlock()
	if s == nil {
		return nil, errNoOwner
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.served == nil || s.served.grant != c.dir.Owner(name).Grant {
		return nil, errNoOwner
	}
	s.served.calls.Add(1)
	return s.served, nil
}

// eachServed visits the shards that this node serves.
func (c *Cluster) eachServed(visit func(*servedShard)) {
	for _, record := range c.dir.Shards() {
		if v, err := c.enter(record.Name); err == nil {
			visit(v)
			v.calls.Done()
		}
	}
}
