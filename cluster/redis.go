package cluster

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"time"

	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/hot/redisgroup"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/relay"
)

// replaceAfter is how long a node may be down before a spare takes its place in its Redis group.
const replaceAfter = 30 * time.Second

func groupName(i int) string { return "g" + strconv.Itoa(i) }

// startRedis starts the node's Redis, and offers it to the other nodes.
func (c *Cluster) startRedis(ctx context.Context) (err error) {
	c.keeper, err = redisgroup.Keep(ctx, redisgroup.KeeperOptions{
		Node: c.config.Node, Nodes: redisNodes{c.engines}, Least: min(len(c.Peers), 2), Process: c.config.Redis,
	})
	if err != nil {
		return err
	}
	c.ownRedis = func(node string) string {
		if node != c.config.Node {
			return ""
		}
		return c.keeper.Redis.Socket()
	}
	c.closers = append(c.closers, relay.ToSocket(c.config.Port.Listen(c.link, link.Redis), c.keeper.Redis.Socket()))
	return nil
}

// Redis is the node's own Redis.
func (c *Cluster) Redis() *redisproc.Server { return c.keeper.Redis }

// watchGroups gives the node's Redis a place in a group whenever one needs it.
func (c *Cluster) watchGroups() {
	lastLive := map[string]time.Time{}
	for changed := c.dir.PlacementChanged(); await.Pause(c.running, time.Second, changed); {
		changed = c.dir.PlacementChanged()
		for _, node := range c.dir.Nodes() {
			if c.dir.Member(node).Lease != 0 || lastLive[node].IsZero() {
				lastLive[node] = time.Now()
			}
		}
		_ = c.enlist(c.running, func(node string) bool { return time.Since(lastLive[node]) > replaceAfter }) // the next round tries again
	}
}

// enlist changes nothing if the node's Redis has a place, or no group needs it.
func (c *Cluster) enlist(ctx context.Context, isLongGone func(node string) bool) error {
	find := func() (redisgroup.Roster, bool) {
		var live []string
		for _, m := range c.dir.Members() {
			if !m.Leaving {
				live = append(live, m.Name)
			}
		}
		rosters, _ := c.dir.Rosters()
		return groupFor(c.config.Node, rosters, live, isLongGone)
	}
	if _, isNeeded := find(); !isNeeded {
		return nil
	}
	_, err := c.update(ctx, func(change *directory.Change) error {
		if r, isNeeded := find(); isNeeded {
			change.PutRoster(r)
		}
		return nil
	})
	return err
}

// groupFor returns a roster that has been changed to take a spare's Redis: one that is short of a server, or has one that is
// long gone and holds nothing that the others lack. Otherwise it starts a group, if that is the first or there are enough spares.
func groupFor(node string, rosters []redisgroup.Roster, live []string, isLongGone func(string) bool) (_ redisgroup.Roster, isNeeded bool) {
	spares := slices.DeleteFunc(slices.Clone(live), func(name string) bool {
		return slices.ContainsFunc(rosters, func(r redisgroup.Roster) bool { return slices.Contains(r.Servers, name) })
	})
	if !slices.Contains(spares, node) {
		return redisgroup.Roster{}, false
	}
	for _, r := range rosters {
		if len(r.Servers) < redisgroup.Size {
			r.Servers = append(slices.Clone(r.Servers), node)
			return r, true
		}
		needed := append(r.Awaited(), r.Expected...)
		if i := slices.IndexFunc(r.Servers, func(name string) bool { return isLongGone(name) && !slices.Contains(needed, name) }); i >= 0 {
			r.Servers = slices.Replace(slices.Clone(r.Servers), i, i+1, node)
			return r, true
		}
	}
	fresh := redisgroup.Roster{Name: groupName(len(rosters)), ID: rand.Text(), Servers: spares[:min(len(spares), redisgroup.Size)]}
	return fresh, len(rosters) == 0 || len(spares) >= redisgroup.Size
}
