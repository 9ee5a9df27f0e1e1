package server

import (
	"fmt"
	"syscall"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/hot/redisconn"
)

const (
	// otherFiles covers the listener, the locks, RocksDB's logs and compactions, moves, backups and the scrub.
	otherFiles = 96
	// shardFiles is how many files a shard has open apart from RocksDB's tables: its connections to Redis and the bucket.
	shardFiles = 12

	minConnections      = 32
	maxSpareConnections = 128
)

// fileBudget divides the limit of open files. Storage takes its part first, and connections get the rest.
type fileBudget struct {
	rocks          int // for each RocksDB
	archiveReaders int
	peers          int // connections to the other nodes of a cluster
	connections    int // from clients and other nodes
}

func splitFiles(limit int, clustered bool) fileBudget {
	b := fileBudget{rocks: min(max(limit/8, 20), 256), archiveReaders: min(max(limit/16, 16), 1024)}
	rest := limit - otherFiles - redisconn.PoolSize - b.archiveReaders
	if !clustered {
		b.connections = rest - b.rocks
		return b
	}
	b.rocks = min(max(limit/4/cluster.OpenShards, 20), 256)
	b.peers = (rest - cluster.OpenShards*(b.rocks+shardFiles)) / 2
	b.connections = b.peers
	return b
}

// filesFor returns the lowest limit of open files that allows the given number of connections.
func filesFor(connections int, clustered bool) (limit int) {
	for limit = connections; splitFiles(limit, clustered).connections < connections; {
		limit++
	}
	return limit
}

// budgetFiles sets n.files and n.Connections from the soft limit of open files, which Go has already raised to the hard one.
func (n *Node) budgetFiles() error {
	const plenty = 1 << 30 // the limit may be infinite
	c := n.config
	var rlimit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &rlimit); err != nil {
		return fmt.Errorf("read the limit of open files: %w", err)
	}
	limit, clustered := int(min(rlimit.Cur, plenty)), c.Cluster != nil
	n.files = splitFiles(limit, clustered)
	n.Connections = exchange.ConnectionLimit{Persistent: MaxConnections(c.clientMemory()), Spare: maxSpareConnections, Cause: "memory"}
	wanted := n.Connections.Persistent + n.Connections.Spare
	switch allowed := n.files.connections; {
	case allowed < minConnections:
		return fmt.Errorf("the limit of open files is %d, and tierq needs at least %d: raise it with ulimit -n, or LimitNOFILE under systemd",
			limit, filesFor(minConnections, clustered))
	case allowed < wanted:
		spare := min(maxSpareConnections, allowed/4)
		if allowed-spare < n.Connections.Persistent {
			n.Connections.Persistent, n.Connections.Cause = allowed-spare, "limit of open files"
		}
		n.Connections.Spare = spare
		c.Log.Warn("the limit of open files allows fewer connections than the memory does",
			"limit", limit, "connections", n.Connections.Persistent, "raise_it_to", filesFor(wanted, clustered))
	}
	return nil
}
