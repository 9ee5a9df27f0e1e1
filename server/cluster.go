package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/cluster/peer"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/metrics"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/mover/diskguard"
)

const (
	shardsDir = "shards"
	// A node's memory is divided on the assumption that busyShards shards are busy at once.
	busyShards = 4
)

// joinCluster starts a node of a cluster. The data is in the cluster's stores, and the data folder holds only copies.
func (n *Node) joinCluster(ctx context.Context) (err error) {
	c := n.config
	if c.RootToken == "" {
		return errors.New(`a cluster needs root-token, the same on every node: try "openssl rand -hex 24"`)
	}
	if entries, _ := os.ReadDir(c.path(warmDir)); len(entries) > 0 {
		return fmt.Errorf("data folder %s is a single node's, and a cluster would not serve its queues: "+
			`copy them with "tierq cluster import", and give this node an empty folder`, c.DataDir)
	}
	if err := os.MkdirAll(c.path(shardsDir), 0o700); err != nil {
		return err
	}
	if err := n.openDiskGuard(tierFolders{message.Warm: c.path(shardsDir)}); err != nil {
		return err
	}
	n.every(diskPoll, func(context.Context) { n.Disk.Update(diskguard.Needs{}) })

	if n.Cluster, err = cluster.Open(ctx, n.clusterConfig()); err != nil {
		return err
	}
	n.Keyring, n.closers = n.Cluster.Keyring(), append(n.closers, n.Cluster.Close)
	if err := n.openAuth(n.Cluster.AccessStore()); err != nil {
		return err
	}
	n.Cluster.ShareUses(n.Auth.RecentUses)
	if err := n.Cluster.Join(ctx, n.Auth.Reload); err != nil {
		return err
	}
	probes, err := n.Cluster.WatchHealth()
	if err != nil {
		return err
	}
	n.closers = append(n.closers, func() error { probes.Close(); return nil })
	n.watchBucket(probes)
	keys, err := n.Cluster.OpenKeysFolder()
	if err != nil {
		return err
	}
	n.closers = append(n.closers, func() error { keys.Close(); return nil })
	n.followKeyring(n.Cluster.SealRecords, n.copyKeyringTo(keys))
	if err := n.encryptEverything(ctx, n.Cluster); err != nil {
		return err
	}
	n.startAPI(api.Config{Broker: n.Cluster, Cluster: n.Cluster, Backups: noBackups{}}, metrics.Config{
		Queues: n.Cluster, Tiers: n.Cluster, LastBackup: noBackups{}.Last, Node: c.Cluster.Node, Cluster: n.Cluster.Status,
	})
	return nil
}

// clusterConfig divides the node's budgets among its shards. There is no private Redis, so RocksDB gets its memory too.
func (n *Node) clusterConfig() cluster.Config {
	c := *n.config.Cluster
	c.Dir, c.Now, c.Log, c.Quotas = n.config.path(shardsDir), n.config.Now, n.config.Log, n.quotaOf
	c.RocksBytes, c.ArchiveMemory = (n.memory.rocks+n.memory.redis)/openShards, n.memory.sidecars/busyShards
	c.RocksFiles, c.BucketReaders, c.PeerBudget = n.files.rocks, cold.NewReaderLimit(n.files.archiveReaders), peer.NewBudget(n.files.peers)
	c.Broker, c.Mover, c.Health = n.brokerConfig(), n.moverConfig(), n.Health
	c.Etcd.MasterKeys = n.config.MasterKeys
	c.Mover.Load = new(mover.Load)
	c.Mover.Policy.HotBytes /= busyShards
	c.Mover.Policy.WarmBytes /= busyShards
	return c
}

// noBackups answers the backup API on a cluster, which takes none.
type noBackups struct{}

var errNoBackups = &fault.Error{Code: fault.Conflict, Detail: `a cluster takes no backup: "tierq export" copies a queue's messages`}

func (noBackups) Send(context.Context, wire.BackupRequest, func(string) io.Writer) error {
	return errNoBackups
}
func (noBackups) Last() time.Time          { return time.Time{} }
func (noBackups) Finished(time.Time) error { return errNoBackups }
