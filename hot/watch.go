package hot

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tierq/tierq/message"
)

const (
	watchEvery    = 200 * time.Millisecond
	probeTimeout  = 700 * time.Millisecond // for a question to one server or Sentinel
	stragglerWait = 50 * time.Millisecond  // so that a frozen Sentinel slows nothing down
	lookTimeout   = 5 * time.Second
	// lagPatience is how long a replica may lag. An idle one reports once a second.
	lagPatience = 2 * time.Second
)

// A watcher finds the primary and keeps the roster. Every node runs one; the
// RosterStore settles their races.
type watcher struct {
	*Group
	last   replication          // the primary at the previous look
	keptUp map[string]time.Time // when each of its replicas last kept up
}

// awaitUsable waits for a confirmed write under a roster that is not changing.
func (w *watcher) awaitUsable(ctx context.Context) error {
	for start := time.Now(); ; {
		err := w.look(ctx)
		if err == nil {
			err = errors.Join(w.checkReplicas(ctx), w.vouch(ctx))
		}
		patience := openPatience
		switch {
		case errors.Is(err, errNoReplica):
			patience = replicaPatience
		case err == nil || isUnsafe(err) || redis.IsAuthError(err) || errors.Is(err, message.ErrNewerFormat):
			return err
		}
		if time.Since(start) > patience {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(err, context.Cause(ctx))
		case <-time.After(watchEvery):
		}
	}
}

// checkReplicas reports unsafe settings even on the replicas that lag.
func (w *watcher) checkReplicas(ctx context.Context) error {
	for address := range w.last.acked {
		if _, err := w.inspect(ctx, address, roster{}); isUnsafe(err) {
			return err
		}
	}
	return nil
}

func isUnsafe(err error) bool {
	return errors.As(err, new(*UnsafeError))
}

// look brings the roster and the view up to date. If it cannot, the view stays:
// every call checks for itself that its view still holds.
func (w *watcher) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	for {
		if err := w.step(ctx); !errors.Is(err, errRosterMoved) || ctx.Err() != nil {
			return err
		}
	}
}

// step changes the roster at most once, and then gives errRosterMoved.
func (w *watcher) step(ctx context.Context) error {
	said, err := w.sentinels.ask(ctx, stragglerWait)
	if err != nil {
		return err
	}
	r, err := w.loadRoster(ctx)
	if err != nil {
		return err
	}
	primary, err := w.inspect(ctx, said.primary, r)
	if isUnsafe(err) {
		return w.refuse(err)
	}
	switch {
	case err != nil:
		return err
	case !primary.isPrimary:
		return w.refuse(fmt.Errorf("the server at %s, which Sentinel names as the primary, is a replica", said.primary))
	case r.Generation == 0 && len(primary.acked) == 0:
		return w.refuse(errNoReplica)
	case r.Generation == 0:
		r.ID, r.Generation, r.Members = rand.Text(), 1, []string{said.primary}
		return w.change(ctx, r)
	case !slices.Contains(r.Members, said.primary):
		return w.disown(ctx, r, said.primary, primary.replication)
	case primary.stamp < r.Floor:
		return w.refuse(errEmptied(said.primary))
	}
	if primary.history != w.last.history || primary.stamp > r.Generation {
		// The roster may have changed since it was loaded, and left this server out.
		if again, err := w.loadRoster(ctx); err != nil {
			return err
		} else if again.version != r.version {
			return errRosterMoved
		}
		if primary.stamp > r.Generation {
			return w.refuse(&UnsafeError{Reason: "its roster is older than its data, as after a restore of etcd"})
		}
		w.last, w.keptUp = replication{history: primary.history}, map[string]time.Time{}
	}
	v := &view{address: said.primary, client: w.server(said.primary), history: primary.history, roster: r}
	v.replicas = slices.DeleteFunc(r.awaited(), func(server string) bool { return server == v.address })
	w.publish(v)
	return w.tend(ctx, v, primary.replication)
}

func (w *watcher) refuse(why error) error {
	w.publish(&view{refusal: why})
	return why
}

func (w *watcher) change(ctx context.Context, r roster) error {
	if err := w.saveRoster(ctx, r); err != nil {
		return err
	}
	return errRosterMoved
}

// tend lets replicas leave and join the roster of a trusted primary.
func (w *watcher) tend(ctx context.Context, v *view, primary replication) error {
	r := v.roster
	leaving, joining, unsafe := w.sort(ctx, v, primary)
	if len(leaving) == len(v.replicas) && len(joining) == 0 {
		// Nothing can be confirmed, so those that are away lose nothing by staying.
		return cmp.Or[error](unsafe, errNoReplica)
	}
	if len(leaving) > 0 {
		// A replica also goes missing when Sentinel promotes it, and then it must stay.
		if said, err := w.sentinels.ask(ctx, probeTimeout); err != nil || !said.steady || said.primary != v.address {
			return errors.Join(err, fmt.Errorf("%v cannot leave the roster until most Sentinels are sure of the primary", leaving))
		}
	}
	switch {
	case len(leaving)+len(joining) > 0:
		r.remove(leaving)
		r.Generation, r.Joining = r.Generation+1, append(r.Joining, joining...)
		return w.change(ctx, r)
	case r.Floor < r.Generation:
		// Writes before this one reach the joining servers with it. Those after it
		// meet the new stamp, so no node confirms them under an older roster.
		if err := v.vouch(ctx); err != nil {
			return err
		}
		r.Floor, r.Members, r.Joining = r.Generation, r.awaited(), nil
		return w.change(ctx, r)
	}
	return unsafe
}

// sort picks the replicas that should leave and join, and reports those with unsafe settings.
func (w *watcher) sort(ctx context.Context, v *view, primary replication) (leaving, joining []string, unsafe error) {
	now, due := time.Now(), w.last.offset
	w.last = primary
	for _, address := range slices.Sorted(maps.Keys(primary.acked)) {
		awaited := slices.Contains(v.replicas, address)
		if primary.acked[address] < due {
			if awaited && w.keptUp[address].IsZero() {
				w.keptUp[address] = now
			}
			continue
		}
		w.keptUp[address] = now
		replica, err := w.inspect(ctx, address, v.roster)
		if isUnsafe(err) {
			unsafe = errors.Join(unsafe, err)
			delete(w.keptUp, address)
		} else if err == nil && !awaited && !replica.rewriting {
			joining = append(joining, address)
		}
	}
	for _, address := range v.replicas {
		if now.Sub(w.keptUp[address]) > lagPatience {
			leaving = append(leaving, address)
		}
	}
	return leaving, joining, unsafe
}

// disown refuses a primary that is not a member, and takes out the members that have
// copied it, since they have then lost whatever it lacks.
func (w *watcher) disown(ctx context.Context, r roster, address string, primary replication) error {
	why := w.refuse(&UnsafeError{Reason: fmt.Sprintf("Sentinel names %s as the primary, but it was out of sync and may lack "+
		"confirmed writes; the servers known to hold them all are %v", address, r.Members)})
	var spoilt []string
	for _, member := range r.Members {
		if _, follows := primary.acked[member]; !follows {
			continue
		}
		// A deposed primary may still list replicas that have left it.
		if server, err := w.inspect(ctx, member, r); err == nil && server.history == primary.history {
			spoilt = append(spoilt, member)
		}
	}
	if len(spoilt) == 0 {
		return why
	}
	r.remove(spoilt)
	r.Generation++
	return w.change(ctx, r)
}
