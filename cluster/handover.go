package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/internal/await"
)

const (
	// proofTimeout is how long a shard's next owner gets to show that it can write to the bucket and to Redis.
	proofTimeout = 5 * time.Second
	// takeBackAfter is how long it then gets to open the shard, unless it fails sooner.
	takeBackAfter = 10 * time.Second
	// A move that had to be undone has paused the shard's queues, so the next try waits, and twice as long each time.
	firstRespite, longestRespite = 5 * time.Second, 5 * time.Minute
)

// A respite is the pause after a move that had to be undone.
type respite struct {
	length time.Duration
	until  time.Time
	cause  error
}

// rebalance gives the shard to the node that should have it, if the rate limit allows. A drained node ignores the window.
func (s *shard) rebalance(ctx context.Context, p place) error {
	c, self := s.c, s.c.session.Self()
	allowed := c.inWindow() || slices.Contains(c.dir.Drained(), c.config.Node)
	switch {
	case p.wanted != p.standby || p.standby.Name == "" || !allowed || s.waitsForCut():
		s.respite = respite{}
		return nil
	case time.Now().Before(s.respite.until) || !c.rebalancing.TryLock():
		return s.respite.cause
	}
	defer c.rebalancing.Unlock()
	if !c.rebalanceLimit.Allow() {
		return s.respite.cause
	}
	if s.respite.cause = s.handOver(ctx, p.owner, p.standby); s.respite.cause != nil {
		return s.respite.cause
	}
	return s.takeBackUnlessOpened(p.standby, self)
}

// takeBackUnlessOpened waits for the node that has just been given the shard to serve it.
func (s *shard) takeBackUnlessOpened(next, self directory.Member) error {
	owner := s.c.dir.Owner(s.name)
	if owner.Lease != next.Lease {
		return nil
	}
	ctx, cancel := s.untilOwnerChanges(s.c.running, owner)
	defer cancel()
	waiting, stop := context.WithTimeout(ctx, takeBackAfter)
	defer stop()
	_, err := awaitOpenOp.callNode(waiting, s.c, next.Name, opening{s.name, owner.Grant})
	if err == nil || ctx.Err() != nil {
		s.respite = respite{}
		return nil
	}
	length := min(max(2*s.respite.length, firstRespite), longestRespite)
	s.respite = respite{length, time.Now().Add(length), fmt.Errorf("taken back from %s: %w", next.Name, err)}
	return errors.Join(s.respite.cause, s.grant(s.c.running, owner, self))
}

// An opening is one owner's attempt to serve a shard.
type opening struct {
	Shard string
	Grant int64
}

var (
	// prepareOp makes a node bring its copy of a shard up to date, and prove that it could serve the shard.
	prepareOp *nodeOp[directory.Shard, prepared]
	// awaitOpenOp returns once a node serves a shard, or has failed to.
	awaitOpenOp *nodeOp[opening, none]
)

func init() { // initializers in the declarations would be an initialization cycle
	prepareOp, awaitOpenOp = newNodeOp("prepare", prepare), newNodeOp("await-open", awaitOpen)
}

// prepared says how long the catching up took, apart from the proof, which takes as long in every round.
type prepared struct{ CatchUp time.Duration }

func prepare(ctx context.Context, c *Cluster, record directory.Shard, _ broker.Memory) (prepared, error) {
	if c.session.Self().Leaving || !c.session.Held() || c.dir.Shard(record.Name).Store != record.Store {
		return prepared{}, unavailable("the node cannot take the shard now", nil)
	}
	start := time.Now()
	if err := c.shard(record.Name).copy.follow(ctx); err != nil {
		return prepared{}, unavailable("the node cannot read the shard", err)
	}
	result := prepared{time.Since(start)}
	// A copy that is current follows without the bucket, and without a write to Redis. Opening it needs both.
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	if err := c.checkBucket(ctx); err != nil {
		return prepared{}, unavailable("the node cannot write to the bucket", err)
	}
	if err := c.group(record.Group).SyncBarrier(ctx); err != nil {
		return prepared{}, unavailable("the node cannot write to the shard's Redis group", err)
	}
	return result, nil
}

func awaitOpen(ctx context.Context, c *Cluster, o opening, _ broker.Memory) (none, error) {
	const poll = 5 * time.Millisecond
	for alive := true; alive; alive = await.Pause(ctx, poll, nil) {
		if c.dir.Shard(o.Shard).Name == "" {
			continue
		}
		switch last := c.shard(o.Shard).opened.Load(); {
		case last == nil || last.grant < o.Grant:
		case last.err != nil:
			return none{}, unavailable("the node could not open the shard: "+last.err.Error(), nil)
		default:
			return none{}, nil
		}
	}
	return none{}, unavailable("the node has not opened the shard in time", ctx.Err())
}

// handToAny tries each of the other nodes, since the standby may have the same trouble as this node.
func (s *shard) handToAny(ctx context.Context, p place) (errs error) {
	for _, standby := range s.c.successors(p) {
		err := s.handOver(ctx, p.owner, standby)
		if err == nil {
			return nil
		}
		errs = errors.Join(errs, err)
	}
	return errs
}

// handOver keeps serving until the next owner has nearly caught up, so that the pause is short whatever the backlog.
func (s *shard) handOver(ctx context.Context, owner directory.Owner, standby directory.Member) error {
	const caughtUp, rounds = 300 * time.Millisecond, 3
	for range rounds {
		got, err := prepareOp.callNode(ctx, s.c, standby.Name, s.c.dir.Shard(s.name))
		if err != nil {
			return fmt.Errorf("hand over to %s: %w", standby.Name, errors.Join(err, errors.Unwrap(err)))
		}
		if got.CatchUp < caughtUp {
			break
		}
	}
	if s.failingSince.IsZero() && s.waitsForCut() { // one has begun during the rounds
		return nil
	}
	s.c.log.Info("handing a shard over", "shard", s.name, "to", standby.Name)
	if s.stopServing(true) {
		defer s.copy.close() // last, since the new owner need not wait for it
	}
	return s.grant(s.c.running, owner, standby)
}
