package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/hot/redisgroup"
	"github.com/tierq/tierq/internal/health"
)

// probeEvery is the pause between probes. It is also their grace, so that a handover is not reported as a problem.
const probeEvery = 2 * time.Second

var findingsOp = newNodeOp("findings", func(_ context.Context, c *Cluster, _ none, _ broker.Memory) ([]health.Finding, error) {
	return c.config.Health.Local(), nil
})

// WatchHealth adds the cluster's checks to Config.Health. It returns the client of the bucket that the caller should probe,
// and later close.
func (c *Cluster) WatchHealth() (*bucket.Bucket, error) {
	m := c.config.Health
	m.Watch(c.membershipFindings)
	m.Probe(health.Probe{Find: c.shardFindings, Every: probeEvery, Grace: probeEvery})
	m.Probe(health.Probe{Find: c.othersFindings, Every: probeEvery})
	m.Probe(health.Probe{Find: c.groupFindings, Every: probeEvery, Timeout: journal.Timeout, Grace: probeEvery})
	m.Probe(health.Probe{Find: c.catalogFindings, Every: probeEvery, Grace: saveGrace})
	m.Probe(health.Probe{Find: c.redundancyFindings, Every: probeEvery, Grace: catchUpGrace})
	return c.openProbes()
}

// catchUpGrace keeps a node that starts or restarts from being reported while its Redis and its etcd catch up.
const catchUpGrace = 10 * time.Second

func (c *Cluster) redundancyFindings(ctx context.Context) []health.Finding {
	if !c.session.Held() {
		return nil
	}
	var voters []string
	if len(c.Etcd.Endpoints) == 0 {
		voters = c.dir.Voters(ctx)
	}
	rosters, _ := c.dir.Rosters()
	return shortfalls(rosters, voters, len(c.Peers))
}

// shortfalls reports the Redis groups, and the etcd, that would survive fewer failures than they should. A cluster with fewer
// peers than a group has places was made that small on purpose.
func shortfalls(rosters []redisgroup.Roster, voters []string, peers int) (found []health.Finding) {
	for _, r := range rosters {
		behind := slices.DeleteFunc(slices.Clone(r.Servers), func(node string) bool { return slices.Contains(r.Members, node) })
		inSync, wanted := len(r.Servers)-len(behind), max(len(r.Servers), min(peers, redisgroup.Size))
		if inSync < wanted {
			found = append(found, health.Found(health.RedisGroupShort, r.Name, "Redis group %s has %d of %d servers in sync, and lacks %s.",
				r.Name, inSync, wanted, cmp.Or(strings.Join(behind, ", "), "a further node")))
		}
	}
	if len(voters) > 0 && len(voters) < peers {
		found = append(found, health.Found(health.EtcdShort, "", "Only %d of the %d nodes in cluster-peers have a vote in etcd.", len(voters), peers))
	}
	return found
}

func (c *Cluster) groupFindings(ctx context.Context) []health.Finding {
	rosters, _ := c.dir.Rosters()
	found, _ := fanOut(len(rosters), func(i int) ([]health.Finding, error) {
		name := rosters[i].Name
		return health.Ping(health.RedisGroupDown, name, "Writes are not being confirmed", c.group(name).SyncBarrier)(ctx), nil
	})
	return slices.Concat(found...)
}

// groupFailures has the cause for each Redis group that this node finds down. A shard without calls would not notice.
func (c *Cluster) groupFailures() map[string]string {
	causes := map[string]string{}
	for _, f := range c.config.Health.Own() {
		if f.Code == health.RedisGroupDown {
			causes[f.Subject] = f.Cause
		}
	}
	return causes
}

func (c *Cluster) membershipFindings() (found []health.Finding) {
	if c.session.Self().Leaving {
		found = append(found, health.Found(health.Stopping, "", "Node %s is stopping.", c.config.Node))
	}
	if !c.session.Held() { // what it knows of the others is out of date
		return append(found, health.Found(health.OutOfTouch, "", "Node %s is out of touch with etcd, and refuses calls.", c.config.Node))
	}
	for _, node := range c.absentNodes() {
		if node.Down {
			found = append(found, health.Found(health.NodeDown, node.Name, "Node %s is down.", node.Name))
		}
	}
	return found
}

// shardFindings reports the shards that nobody serves, the members that do not answer, and this node's failing checkpoints and schedules.
func (c *Cluster) shardFindings(ctx context.Context) (found []health.Finding) {
	if !c.session.Held() {
		return nil
	}
	members, shards := c.dir.Members(), c.dir.Shards()
	reports := askAll(ctx, c, healthOp, none{})
	for _, record := range shards {
		if f, unserved := unservedFinding(record.Name, c.dir.Owner(record.Name), reports); unserved {
			found = append(found, f)
		}
	}
	for i := range found {
		found[i].Outage = len(found) == len(shards)
	}
	for _, m := range members {
		if _, answered := reports[m.Name]; !answered && c.dir.Member(m.Name) == m {
			found = append(found, health.Found(health.NodeDown, m.Name, "Node %s does not answer node %s.", m.Name, c.config.Node))
		}
	}
	c.eachServed(func(v *servedShard) {
		for _, f := range v.broker.Findings() {
			switch f.Code { // any other makes the shard unserved, and must not make the node unready
			case health.CheckpointsFailing:
				found = append(found, health.Found(f.Code, v.shard, "Shard %s: %s", v.shard, f.Cause))
			case health.ScheduleFailing:
				found = append(found, f)
			}
		}
	})
	return found
}

func unservedFinding(shard string, owner directory.Owner, reports map[string]map[string]shardHealth) (f health.Finding, unserved bool) {
	report, answered := reports[owner.Node]
	why := "its owner " + owner.Node + " is still opening it"
	switch h := report[shard]; {
	case h.Serving:
		return f, false
	case owner.Lease == 0:
		why = "it has no owner"
	case !answered:
		why = "its owner " + owner.Node + " does not answer"
	case h.Error != "":
		why = "its owner " + owner.Node + " says: " + strings.TrimSuffix(h.Error, ".")
	}
	return health.Found(health.ShardUnserved, shard, "Shard %s is not served: %s.", shard, why), true
}

// othersFindings collects what each of the other nodes has found about itself, so that any node gives the whole account.
func (c *Cluster) othersFindings(ctx context.Context) (found []health.Finding) {
	answers := askAll(ctx, c, findingsOp, none{})
	delete(answers, c.config.Node)
	for _, node := range slices.Sorted(maps.Keys(answers)) {
		for _, f := range answers[node] {
			f.Node = node
			found = append(found, f)
		}
	}
	return found
}
