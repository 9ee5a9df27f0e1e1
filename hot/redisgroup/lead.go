package redisgroup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tierq/tierq/hot/redisconn"
)

// lead is the step of the server that the roster names as the primary. It lets replicas leave and join.
func (k *Keeper) lead(ctx context.Context, r Roster, own state) error {
	switch {
	case own.generation < r.Floor:
		return errEmptied
	case own.generation > r.Generation:
		return &redisconn.UnsafeError{Reason: `its roster is older than its data, as after a restore of etcd: run "tierq cluster recover"`}
	case !own.isPrimary:
		if err := k.onPrimary(r, func(p primary) error { return p.client.Do(ctx, "REPLICAOF", "NO", "ONE").Err() }); err != nil {
			return fmt.Errorf("promote Redis: %w", err)
		}
	}
	leaving, joining := k.classifyReplicas(ctx, r, own)
	if surplus := len(r.Awaited()) + len(joining) - r.Least; len(leaving) > surplus {
		// No write can be confirmed without some of them, so those miss nothing by staying. One whose node is down still leaves
		// if it can, since a spare may replace only a server that has left.
		down := without(leaving, k.live(r.Servers)...)
		leaving = down[len(down)-min(len(down), max(surplus, 0)):]
	}
	switch {
	case len(leaving)+len(joining) > 0:
		r.Members, r.Joining = without(r.Members, leaving...), append(without(r.Joining, leaving...), joining...)
		r.Generation++
	case r.Floor < r.Generation:
		// The barrier carries all earlier writes to the joining servers. Later writes meet the new stamp, so no node confirms them
		// under an older roster.
		err := k.onPrimary(r, func(p primary) error {
			_, err := p.write(ctx, ping)
			return err
		})
		if err != nil {
			return err
		}
		r.Floor, r.Members, r.Joining, r.Expected = r.Generation, r.Awaited(), nil, nil
	case r.Least < k.Least:
		r.Least = k.Least
	default:
		return nil
	}
	return k.swap(ctx, r)
}

// onPrimary gives work a client that cannot reach a later run of this server, which may have started empty.
func (k *Keeper) onPrimary(r Roster, work func(primary) error) error {
	client := newClient(k.servers.nodes, k.Node, r.Run)
	defer client.Close()
	return work(primary{r, client, &k.servers})
}

// classifyReplicas picks the replicas that should leave and join. One keeps up if it has all that was written by the last step,
// and has rewritten its log since the last full sync. Otherwise a member that cannot do so, as on a full disk, would hold up every write.
func (k *Keeper) classifyReplicas(ctx context.Context, r Roster, own state) (leaving, joining []string) {
	now, due, live := time.Now(), k.offset, k.live(r.Servers)
	if own.fullSyncs != k.fullSyncs {
		clear(k.isStoring)
	}
	k.offset, k.fullSyncs = own.offset, own.fullSyncs
	for _, node := range live {
		if acked, isOnline := own.acked[node]; !isOnline || acked < due {
			continue
		}
		isAwaited := slices.Contains(r.Awaited(), node)
		if !isAwaited || !k.isStoring[node] {
			found, err := k.servers.inspect(ctx, node, r)
			if k.isStoring[node] = err == nil && found.isLinked && !found.rewriting; !k.isStoring[node] {
				continue
			}
		}
		if k.lastInSync[node] = now; !isAwaited {
			joining = append(joining, node)
		}
	}
	for _, node := range r.replicas() {
		if !slices.Contains(live, node) || min(now.Sub(k.lastInSync[node]), now.Sub(k.heard)) > maxSilence {
			leaving = append(leaving, node)
		}
	}
	return leaving, joining
}
