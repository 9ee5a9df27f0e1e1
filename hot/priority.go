package hot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	barEvery        = 500 * time.Millisecond
	prioritySetting = "replica-priority"
	neverPromote    = "0"
)

// setPriorities keeps Sentinel from promoting a replica outside the roster, and lets it
// again once that replica is back. It works without a primary, which is when it matters.
// It only makes a refusal rarer: no confirmation depends on it.
func (g *Group) setPriorities(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	said, err := g.sentinels.ask(ctx, stragglerWait)
	if err != nil {
		return err
	}
	r, err := g.loadRoster(ctx)
	if err != nil || r.Floor == 0 { // no roster has formed yet
		return err
	}
	for _, address := range said.replicas {
		if fault := g.setPriority(ctx, r, address); fault != nil {
			err = errors.Join(err, fmt.Errorf("at %s: %w", address, fault))
		}
	}
	return err
}

// setPriority never forgets a server's own priority: Sentinel may have saved the 0 in
// its settings file, from which a restart brings it back.
func (g *Group) setPriority(ctx context.Context, r roster, address string) error {
	own, known := r.Priorities[address]
	inside := slices.Contains(r.awaited(), address)
	if inside && !known {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client := g.server(address)
	settings := client.ConfigGet(ctx, prioritySetting)
	switch current, reachable := settings.Val()[prioritySetting]; {
	case !reachable || inside == (current != neverPromote):
		return nil
	case inside:
		return client.ConfigSet(ctx, prioritySetting, own).Err()
	case current != own:
		r.Priorities[address] = current
		if err := g.saveRoster(ctx, r); err != nil {
			return err
		}
	}
	return client.ConfigSet(ctx, prioritySetting, neverPromote).Err()
}
