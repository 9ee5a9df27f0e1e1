package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/outbox"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

// shardHealth is what a node reports about a shard that it owns, or has failed to serve or copy.
type shardHealth struct {
	Serving bool
	Moving  int64
	Error   string
}

var healthOp = newNodeOp("health", func(_ context.Context, c *Cluster, _ none, _ broker.Memory) (map[string]shardHealth, error) {
	report := map[string]shardHealth{}
	for _, record := range c.dir.Shards() {
		if _, failure := c.shard(record.Name).state(); failure != nil {
			report[record.Name] = shardHealth{Error: failure.Error()}
		}
	}
	groupFailures := c.groupFailures()
	c.eachServed(func(v *servedShard) {
		redisDown := groupFailures[c.dir.Shard(v.shard).Group]
		report[v.shard] = shardHealth{
			Serving: v.broker.Ready() == nil && redisDown == "", Moving: outbox.Pending(v.broker), Error: cmp.Or(report[v.shard].Error, redisDown),
		}
	})
	return report, nil
})

// Status says which node owns each shard, and which node should.
func (c *Cluster) Status(ctx context.Context) wire.Cluster {
	reports, partitions, owned := askAll(ctx, c, healthOp, none{}), map[string]int{}, map[string]int{}
	for _, record := range c.dir.AllQueues() {
		for _, part := range record.Parts {
			partitions[part.Shard]++
		}
	}
	status := wire.Cluster{Held: !c.inWindow()}
	for _, record := range c.dir.Shards() {
		p := c.placeOf(record.Name)
		h := reports[p.owner.Node][record.Name]
		status.Shards = append(status.Shards, wire.Shard{
			Name: record.Name, Owner: p.owner.Node, Wanted: p.wanted.Name, RedisGroup: record.Group,
			Serving: h.Serving, Partitions: partitions[record.Name], Moving: h.Moving, Error: h.Error,
		})
		if owned[p.owner.Node]++; p.owner.Node != p.wanted.Name || !h.Serving {
			status.MovesLeft++
		}
	}
	drained := c.dir.Drained()
	for _, m := range c.dir.Members() {
		_, answering := reports[m.Name]
		status.Nodes = append(status.Nodes, wire.ClusterNode{
			Name: m.Name, URL: m.URL, Answering: answering, Draining: m.Leaving || slices.Contains(drained, m.Name), Shards: owned[m.Name],
		})
	}
	status.Nodes = append(status.Nodes, c.absentNodes()...)
	slices.SortStableFunc(status.Nodes, func(a, b wire.ClusterNode) int { return cmp.Compare(a.Name, b.Name) })
	if len(c.Etcd.Endpoints) == 0 {
		voters := c.dir.Voters(ctx)
		for i, node := range status.Nodes {
			status.Nodes[i].Etcd = slices.Contains(voters, node.Name)
		}
	}
	rosters, _ := c.dir.Rosters()
	for _, r := range rosters {
		status.RedisGroups = append(status.RedisGroups, wire.RedisGroup{Name: r.Name, Primary: r.Primary, Servers: r.Servers, InSync: r.Members})
	}
	for _, pin := range c.dir.Pins() {
		status.Pins = append(status.Pins, wire.Pin(pin))
	}
	return status
}

// absentNodes lists the nodes that are not members at the moment. One that was drained first is stopped on purpose, and not down.
func (c *Cluster) absentNodes() (nodes []wire.ClusterNode) {
	drained := c.dir.Drained()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(c.dir.Nodes(), drained...)))) {
		if planned := slices.Contains(drained, name); c.dir.Member(name).Lease == 0 {
			nodes = append(nodes, wire.ClusterNode{Name: name, Draining: planned, Down: !planned})
		}
	}
	return nodes
}

// Partitions gives the shard and the owner of each partition of a queue.
func (c *Cluster) Partitions(tenant, queue string) (partitions []wire.Partition) {
	if record := c.dir.Queue(tenant, queue); record != nil {
		for _, part := range record.Parts {
			partitions = append(partitions, wire.Partition{Shard: part.Shard, Owner: c.dir.Owner(part.Shard).Node})
		}
	}
	return partitions
}

func noSuchNode(name string) error {
	return fault.New(fault.Invalid, "the cluster has no live node named %.100q", name)
}

// SetDrained makes a node hand its shards over and take no more, even after a restart. With drained false, it undoes that.
func (c *Cluster) SetDrained(ctx context.Context, node string, drained bool) error {
	return c.changePlacement(ctx, func(change *directory.Change) error {
		already := c.dir.Drained()
		isSpare := func(m directory.Member) bool {
			return m.Name != node && !m.Leaving && !slices.Contains(already, m.Name)
		}
		switch {
		case c.dir.Member(node).Lease == 0 && !slices.Contains(already, node):
			return noSuchNode(node)
		case drained && !slices.ContainsFunc(c.dir.Members(), isSpare):
			return fault.New(fault.Conflict, "no other node could take the shards of %s", node)
		}
		change.SetDrained(node, drained)
		return nil
	})
}

// RemoveNode records that a node which is down has had its disk wiped, so that it is no longer listed, erasures no longer
// wait for it, and it has no place in etcd or in a Redis group.
func (c *Cluster) RemoveNode(ctx context.Context, node string) error {
	isRemovable := func() error {
		switch {
		case c.dir.Member(node).Lease != 0:
			return fault.New(fault.Conflict, "node %s is live: stop it and wipe its data folder first", node)
		case !slices.Contains(c.dir.Nodes(), node) && !slices.Contains(c.dir.Drained(), node):
			return fault.New(fault.Invalid, "the cluster knows no node named %.100q", node)
		}
		return nil
	}
	if err := isRemovable(); err != nil {
		return err
	}
	if len(c.Etcd.Endpoints) == 0 { // first, so that the call can be repeated if this fails
		removing, cancel := context.WithTimeout(ctx, failoverWait)
		defer cancel()
		if err := c.dir.RemoveVoter(removing, node); err != nil {
			return explainUpdate(err)
		}
	}
	return c.changePlacement(ctx, func(change *directory.Change) error {
		rosters, _ := c.dir.Rosters()
		for _, r := range rosters {
			if i := slices.Index(r.Servers, node); i >= 0 { // its group's primary then drops it from the members
				r.Servers = slices.Delete(slices.Clone(r.Servers), i, i+1)
				change.PutRoster(r)
			}
		}
		change.RemoveNode(node)
		return isRemovable()
	})
}

// changePlacement makes a change that affects where shards belong. Once it returns, every node's Status reflects the change.
func (c *Cluster) changePlacement(ctx context.Context, plan func(*directory.Change) error) error {
	revision, err := c.update(ctx, plan)
	if err == nil {
		c.broadcast(changeNotice{Revision: revision})
	}
	return err
}

// SetPin keeps a tenant, or the queue and the topic of one name, on a node while that node is live.
// Those made under the pin get shards of their own.
func (c *Cluster) SetPin(ctx context.Context, r wire.PinRequest) error {
	if err := broker.CheckName("tenant", r.Tenant); err != nil {
		return err
	}
	if err := broker.CheckName("queue", r.Queue); err != nil && r.Queue != "" && broker.CheckTopicName(r.Queue) != nil {
		return err
	}
	return c.changePlacement(ctx, func(change *directory.Change) (err error) {
		pin := directory.Pin{Tenant: r.Tenant, Queue: r.Queue, Node: r.Node}
		switch {
		case r.Node == "":
			change.DeletePin(pin)
		case c.dir.Member(r.Node).Lease == 0:
			return noSuchNode(r.Node)
		default:
			if pin.Shards, err = c.shardsToPin(pin, r.WithNeighbours); err == nil {
				change.PutPin(pin)
			}
		}
		return err
	})
}

// shardsToPin lists the shards of the existing queues that a pin covers. A shard moves whole, so it refuses shards that also hold
// other queues, unless withNeighbours is set.
func (c *Cluster) shardsToPin(pin directory.Pin, withNeighbours bool) ([]string, error) {
	q, topic := c.dir.Queue(pin.Tenant, pin.Queue), c.dir.Queue(pin.Tenant, message.TopicName(pin.Queue))
	if q != nil && q.IsSubscription() && topic == nil {
		return nil, fault.New(fault.Invalid, "%q is a subscription, which stays with its topic: pin %q", pin.Queue, pinName(q))
	}
	own, neighbours := map[string]bool{}, map[string]int{}
	for _, record := range c.dir.AllQueues() {
		name := pinName(record)
		covered := record.Tenant == pin.Tenant && (name == pin.Queue || pin.Queue == "" && c.dir.Pin(record.Tenant, name).Node == "")
		for _, part := range record.Parts {
			if covered {
				own[part.Shard] = true
			} else {
				neighbours[part.Shard]++
			}
		}
	}
	shards, affected := slices.Sorted(maps.Keys(own)), 0
	for _, shard := range shards {
		affected += neighbours[shard]
	}
	for _, other := range c.dir.Pins() {
		same := other.Tenant == pin.Tenant && other.Queue == pin.Queue
		if !same && other.Node != pin.Node && slices.ContainsFunc(other.Shards, func(shard string) bool { return own[shard] }) {
			return nil, fault.New(fault.Conflict, "it shares a shard with %s/%s, which is pinned to %s: remove that pin first",
				other.Tenant, other.Queue, other.Node)
		}
	}
	if affected > 0 && !withNeighbours {
		return nil, fault.New(fault.Conflict, "%d partitions of other queues share its shards and would move too: "+
			"allow that with with_neighbours, or pin before creating the queue", affected)
	}
	return shards, nil
}
