package mover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
)

// refsPerCall bounds how long one call occupies Redis.
const refsPerCall = 4096

// runHot is the worker that keeps Redis within its budget and its queues' policies.
func (m *Mover) runHot(ctx context.Context) {
	retry := retry{log: m.log, work: "emptying the hot tier", maxDelay: time.Second}
	m.hotWork.run(ctx, func() {
		retry.attempt(ctx, func(ctx context.Context) error {
			return errors.Join(m.enforceHotBudget(ctx), m.demoteDue(ctx, m.hotWork.takeDue(m.now()), false))
		})
	})
}

// demoteDue demotes the blocks that the queues' policies make due. If eager, it does not wait for small blocks to gather.
func (m *Mover) demoteDue(ctx context.Context, queues []*queueState, eager bool) error {
	err := m.demoteChosen(ctx, queues, func(s snapshot) demotion { return m.dueDemotion(s, eager) })
	if err != nil {
		for _, q := range queues {
			m.hotWork.add(q, nextRound)
		}
	}
	return err
}

// demoteChosen takes hotLock, drops the queues' finished blocks, and demotes the blocks that choose picks from each.
func (m *Mover) demoteChosen(ctx context.Context, queues []*queueState, choose func(snapshot) demotion) error {
	return m.hotLock.hold(ctx, func() error {
		if err := m.dropFinished(ctx, queues); err != nil {
			return err
		}
		plan := make([]demotion, len(queues))
		for i, q := range queues {
			plan[i] = choose(m.snapshot(q))
		}
		return m.demote(ctx, plan)
	})
}

// dueDemotion picks the blocks that are too old or over the queue's size limit, and schedules the next visit to the queue.
func (m *Mover) dueDemotion(s snapshot, eager bool) demotion {
	q, now, age := s.queue, m.now(), s.policy.HotAge
	refs := s.movable()
	q.nextAgeDemotion = min(q.nextAgeDemotion, now.Add(age/10)) // the clock or the policy may have changed
	n := 0
	if eager || now >= q.nextAgeDemotion {
		n = sort.Search(len(refs), func(i int) bool { return refs[i].SentAt.Add(age) > now })
	}
	limit := s.policy.HotBytes
	oversize := limit > 0 && s.layout.Bytes[message.Hot] > limit
	if oversize {
		excess := s.layout.Bytes[message.Hot] - limit/2 // down to half, so that the next send does not bring it over again
		n = max(n, refsCovering(refs, &excess, 0))
	}
	if n > 0 && !eager {
		// Without a pause, a steady trickle would make a tiny warm block at every tick.
		q.nextAgeDemotion = now.Add(age / 10)
	}
	if n < len(refs) {
		m.hotWork.add(q, max(refs[n].SentAt.Add(age), q.nextAgeDemotion))
	}
	return demotion{from: s, blocks: refs[:n], urgent: oversize}
}

// movable returns the hot blocks that the view covers. Later ones must wait for a checkpoint.
func (s snapshot) movable() []hot.Ref { return s.refs[:refsBelow(s.refs, s.view.Next)] }

// refsCovering returns how many of refs it takes to add up to *bytes, and subtracts their sizes from *bytes.
func refsCovering(refs []hot.Ref, bytes *int64, overhead int64) int {
	n := 0
	for ; n < len(refs) && *bytes > 0; n++ {
		*bytes -= int64(refs[n].Size) + overhead
	}
	return n
}

// enforceHotBudget makes room when the hot tier is over half full. It first drops the blocks that consumers have finished, which is
// nearly free. If that is not enough, it demotes from the largest queues.
func (m *Mover) enforceHotBudget(ctx context.Context) error {
	goal, underPressure := m.budget.pressure()
	if !underPressure {
		return nil
	}
	before := m.budget.remainingTo(goal)
	checkpointErr := m.checkpoint(ctx) // if this fails, the older views may still let some blocks go
	err := m.hotLock.hold(ctx, func() error {
		if err := m.dropFinished(ctx, m.largestFirst(message.Hot)); err != nil {
			return err
		}
		excess := m.budget.remainingTo(goal)
		if excess <= m.budget.size()/8 {
			return nil // close enough to the goal: consumers may yet finish the rest
		}
		var plan []demotion
		for _, q := range m.largestFirst(message.Hot) {
			s := m.snapshot(q)
			refs := s.movable()
			plan = append(plan, demotion{from: s, blocks: refs[:refsCovering(refs, &excess, refOverhead)], urgent: true})
		}
		return m.demote(ctx, plan)
	})
	if m.budget.remainingTo(goal) == before {
		await.Pause(ctx, tick/10, nil) // nothing could move yet: do not spin on checkpoints
	}
	if _, underPressure := m.budget.pressure(); underPressure {
		m.hotWork.wake()
	}
	return errors.Join(checkpointErr, err)
}

// dropFinished removes from Redis the blocks that have been demoted or hold no wanted message. The caller holds hotLock.
func (m *Mover) dropFinished(ctx context.Context, queues []*queueState) error {
	var all []hot.Ref
	starts := make([]int, len(queues)+1) // where each queue's blocks begin in all
	for i, q := range queues {
		s := m.snapshot(q)
		demoted := refsBelow(s.refs, s.layout.WarmBelow)
		all = appendFinished(append(all, s.refs[:demoted]...), s.refs[demoted:], s.view)
		starts[i+1] = len(all)
	}
	for refs := range slices.Chunk(all, refsPerCall) {
		if err := m.hot.Drop(ctx, refs...); err != nil {
			return fmt.Errorf("drop hot blocks: %w", err)
		}
	}
	for i, q := range queues {
		if dropped := all[starts[i]:starts[i+1]]; len(dropped) > 0 {
			m.forgetRefs(q, dropped)
		}
	}
	return nil
}

// appendFinished appends the refs that hold no wanted message. It bisects, so a run of wanted or finished blocks costs one check.
func appendFinished(finished, refs []hot.Ref, v View) []hot.Ref {
	if len(refs) == 0 {
		return finished
	}
	first, last := refs[0].First, refs[len(refs)-1].Last()
	kept := v.kept(first, last)
	switch {
	case kept == 0:
		return append(finished, refs...)
	case len(refs) == 1 || first >= v.Next || last < v.Next && kept > int64(last-first):
		return finished
	}
	half := len(refs) / 2
	return appendFinished(appendFinished(finished, refs[:half], v), refs[half:], v)
}

// forgetRefs takes dropped blocks out of a queue's state, and gives their room to waiting sends.
func (m *Mover) forgetRefs(q *queueState, dropped []hot.Ref) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var cost int64
	// A fresh slice, because a demotion in progress still reads the old one.
	rest := make([]hot.Ref, 0, len(q.refs)-len(dropped))
	for _, ref := range q.refs {
		if len(dropped) == 0 || ref.First != dropped[0].First {
			rest = append(rest, ref)
			continue
		}
		dropped = dropped[1:]
		q.hotBytes -= int64(ref.Size)
		cost += hotCost(ref.Size)
	}
	q.refs, m.nextDue = rest, nil
	m.budget.free(cost)
	if q.view.Deleted {
		m.maintenanceWork.addNow(q)
	}
}
