package cluster

import "cmp"

// A node's Redis holds the hot tier and the journal of every shard of its group, whichever nodes serve them. So each owner keeps to
// its part of what one Redis may hold, on the assumption that all nodes have the same memory.

// hotShare is a shard's part of the hot tier of its Redis group.
func (c *Cluster) hotShare(shard string) int64 {
	return c.config.Mover.Policy.HotBytes / int64(cmp.Or(c.layout().groups[c.dir.Shard(shard).Group].shards, 1))
}

// shareJournal limits this node's journals to their part of the Redis group that the most nodes write to.
func (c *Cluster) shareJournal() {
	writers := 1
	for _, group := range c.layout().groups {
		if group.writers[c.config.Node] {
			writers = max(writers, len(group.writers))
		}
	}
	if account := c.config.Broker.Memory; account != nil {
		account.ShareJournal(writers)
	}
}

// rocksShare is one copy's part of the node's memory for RocksDB. An open database cannot shrink, so this allows for the shards that
// are not yet in use, and for the loss of a node. A node has as many copies on standby as it serves.
func (c *Cluster) rocksShare() int64 {
	shards := max(c.dir.Identity().Shards, len(c.dir.Shards()))
	return c.config.RocksBytes / int64(max(OpenShards, min(shards, 2*shards/max(len(c.dir.Nodes())-1, 1))))
}

// OpenShards is the least number of shards that a node allows for having open: eight that it owns, and eight on standby.
const OpenShards = 16
