package redisgroup

import (
	"bufio"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/relay"
)

// latecomerWait is how long the choice of a first primary waits for servers that may have more recent data.
const latecomerWait = 10 * time.Second

// stand is the step of a replica. It makes the server the primary if there is none, and no other server is fitter.
func (k *Keeper) stand(ctx context.Context, r Roster) error {
	candidates := r.Members
	if r.Floor == 0 {
		candidates = r.Servers
	}
	isGone, isSilent := k.watchPrimary(ctx, r)
	if !isGone || !slices.Contains(candidates, k.Node) || !k.Nodes.IsLive(k.Node) {
		return nil
	}
	var best stamp
	answered := []string{k.Node}
	for _, node := range k.live(candidates) {
		if isSilent && node == r.Primary {
			continue
		}
		if other, err := k.servers.inspect(ctx, node, r); err == nil {
			if answered = append(answered, node); other.compare(best) > 0 {
				best = other.stamp
			}
		}
	}
	own, err := k.servers.inspect(ctx, k.Node, r) // last, so that a replica that keeps up with a busy primary is not behind
	switch {
	case err != nil:
		return err
	case own.generation < r.Floor:
		return r.explain(errors.New("it is gone, and this node's Redis has lost its data"))
	case own.compare(best) < 0, len(r.missing(answered...)) > 0,
		r.Floor == 0 && len(answered) < len(candidates) && time.Since(k.heard) < latecomerWait:
		return nil
	case r.Floor == 0:
		r.Members, r.Generation = []string{k.Node}, max(r.Generation, own.generation)
	case own.generation > r.Generation: // lead reports that, if the roster is not merely late
		return nil
	case isSilent && len(r.Members) > r.Least:
		r.Members = without(r.Members, r.Primary)
	}
	r.Primary, r.Run, r.Joining, r.Least = k.Node, own.run, nil, max(r.Least, k.Least)
	r.Generation++
	return k.swap(ctx, r)
}

// watchPrimary reports whether the group needs a new primary, and whether that is because the present one does not answer.
func (k *Keeper) watchPrimary(ctx context.Context, r Roster) (isGone, isSilent bool) {
	if !k.Nodes.IsLive(r.Primary) || !slices.Contains(r.Servers, r.Primary) {
		return true, false
	}
	found, err := k.servers.inspect(ctx, r.Primary, r)
	if err != nil {
		isSilent = time.Since(k.heard) > maxSilence
		return isSilent, isSilent
	}
	if found.run == r.Run {
		k.heard = time.Now()
	}
	return found.run != r.Run, false
}

// joinToPrimary joins a connection of this node's Redis to the primary, for as long as the roster names that. It holds the
// connection while there is none, since Redis would try again only a second later. It answers nothing meanwhile, since a Redis
// that has had one reply blocks until the next.
func (k *Keeper) joinToPrimary(ctx context.Context, replica net.Conn) {
	for start := time.Now(); time.Since(start) < stepTimeout; {
		r, changed := k.roster()
		if r.Primary != "" && r.Primary != k.Node {
			following, stop := k.whileLeading(ctx, r)
			upstream, err := k.dialPrimary(following, r)
			if err == nil && k.isOwnRedis(replica) {
				relay.Join(following, replica, upstream)
			}
			if stop(); err == nil {
				_ = upstream.Close()
				return
			}
		}
		if !await.Pause(ctx, retryDelay, changed) {
			return
		}
	}
}

// whileLeading returns a context that ends when the primary of r is no longer this server's.
func (k *Keeper) whileLeading(ctx context.Context, r Roster) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for now, changed := k.roster(); now.Run == r.Run && await.Pause(ctx, time.Hour, changed); {
			now, changed = k.roster()
		}
	}()
	return ctx, cancel
}

// isOwnRedis answers a replica's login in place of the primary, and checks the password. A PING may come first.
func (k *Keeper) isOwnRedis(conn net.Conn) bool {
	const ping = "*1\r\n$4\r\nPING\r\n"
	login := fmt.Appendf(nil, "*2\r\n$4\r\nAUTH\r\n$%d\r\n%s\r\n", len(k.password), k.password)
	got := make([]byte, len(login))
	_ = conn.SetDeadline(time.Now().Add(stepTimeout)) // a failure here or in a write shows in the next read
	n, _ := io.ReadFull(conn, got[:len(ping)])
	if string(got[:n]) == ping {
		_, _ = io.WriteString(conn, "+PONG\r\n")
		n = 0
	}
	if _, err := io.ReadFull(conn, got[n:]); err != nil || subtle.ConstantTimeCompare(got, login) != 1 {
		return false
	}
	_, _ = io.WriteString(conn, "+OK\r\n")
	return conn.SetDeadline(time.Time{}) == nil
}

// dialPrimary returns a connection that has itself shown that it leads to the roster's run of Redis.
func (k *Keeper) dialPrimary(ctx context.Context, r Roster) (net.Conn, error) {
	conn, err := k.Nodes.DialRedis(ctx, r.Primary)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, maxSilence)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, _ = io.WriteString(conn, "INFO server replication\r\nPING\r\n") // a failure shows in the read
	missing := []string{"run_id:" + r.Run, "role:master", "+PONG"}
	for lines := bufio.NewScanner(conn); slices.Contains(missing, "+PONG") && lines.Scan(); {
		missing = without(missing, lines.Text())
	}
	if len(missing) > 0 {
		return nil, errors.Join(errDeposed, conn.Close())
	}
	return conn, nil
}
