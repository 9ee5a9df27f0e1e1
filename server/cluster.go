package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/cluster/peer"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/internal/disk"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/metrics"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/recovery/check"
)

const (
	shardsDir = "shards"
	// A node's warm tier and its cache of sidecars are divided on the assumption that busyShards shards are busy at once.
	busyShards = 4
)

// joinCluster starts a node of a cluster.
func (n *Node) joinCluster(ctx context.Context) (err error) {
	c := n.config
	if c.RootToken == "" {
		return errors.New(`a cluster needs root-token, the same on every node: try "openssl rand -hex 24"`)
	}
	if entries, _ := os.ReadDir(c.path(warmDir)); len(entries) > 0 {
		return fmt.Errorf("data folder %s is a single node's, and a cluster would not serve its queues: "+
			`copy them with "tierq cluster import", and give this node an empty folder`, c.DataDir)
	}
	if err := errors.Join(os.MkdirAll(c.path(hotDir), 0o700), os.MkdirAll(c.path(shardsDir), 0o700), disk.SyncFolders(c.DataDir)); err != nil {
		return err
	}
	if err := n.openDiskGuard(tierFolders{message.Hot: c.path(hotDir), message.Warm: c.path(shardsDir)}); err != nil {
		return err
	}
	rewritten := n.guardDisk(func() bool { return false }) // a shard opens its own RocksDB again

	config := n.clusterConfig()
	if config.Record, err = readNodeRecord(c.DataDir); err != nil {
		return err
	}
	if n.Cluster, err = cluster.Open(ctx, config); err != nil {
		return err
	}
	n.Redis = n.Cluster.Redis()
	n.servePeers()
	n.Keyring, n.closers = n.Cluster.Keyring(), append(n.closers, n.Cluster.Close)
	if err := n.openAuth(n.Cluster.AccessStore()); err != nil {
		return err
	}
	redisLog := hot.OpenLog(n.Redis.Socket())
	n.closers = append(n.closers, redisLog.Close)
	n.tendLog(redisLog, rewritten)
	n.Cluster.ShareUses(n.Auth.RecentUses)
	if err := n.Cluster.Join(ctx, n.Auth.Reload); err != nil {
		return err
	}
	n.Cluster.AwaitRedis(ctx)
	probes, err := n.Cluster.WatchHealth()
	if err != nil {
		return err
	}
	n.closers = append(n.closers, func() error { probes.Close(); return nil })
	n.watchBucket(probes)
	n.followKeyring(n.Cluster.SealRecords, n.copyKeyringTo(n.Cluster.Folder()))
	if err := n.encryptEverything(ctx, n.Cluster); err != nil {
		return err
	}
	backups := n.Cluster.Backups()
	figures := metrics.Config{Queues: n.Cluster, Tiers: n.Cluster, LastBackup: backups.Last, Node: n.Cluster.Node(), Cluster: n.Cluster.Status}
	if config.ScrubPace != nil {
		figures.Scrub = n.Cluster.ScrubStatus
	}
	n.startAPI(api.Config{Broker: n.Cluster, Cluster: n.Cluster, Backups: backups}, figures)
	return nil
}

// servePeers answers the other nodes' calls until the cluster has closed, which ends those in progress.
func (n *Node) servePeers() {
	handler := api.NewPeers(api.Config{Cluster: n.Cluster, RequestBytes: n.memory.requests, Log: n.config.Log})
	if n.config.WrapPeers != nil {
		handler = n.config.WrapPeers(handler)
	}
	server := &http.Server{Handler: handler, IdleTimeout: 2 * time.Minute, ErrorLog: slog.NewLogLogger(n.config.Log.Handler(), slog.LevelDebug)}
	listener := n.Cluster.ListenForCalls()
	go server.Serve(listener) //nolint:errcheck // it ends only when it is closed
	n.closers = append(n.closers, server.Close)
}

func readNodeRecord(dataDir string) (cluster.NodeRecord, error) {
	r, found, err := readRecord[nodeRecord](dataDir, nodeName)
	if err == nil && found && r.Folder == "" {
		err = fmt.Errorf("%s is damaged: if the other nodes are well, empty the data folder", filepath.Join(dataDir, nodeName))
	}
	return r.NodeRecord, err
}

// withSecrets fills in what a cluster's engines take from the server's other settings.
func (c Config) withSecrets(e cluster.Engines) cluster.Engines {
	if e.Etcd.MasterKeys = c.MasterKeys; len(e.Secrets) == 0 && c.RootToken != "" {
		e.Secrets = []string{c.RootToken}
	}
	return e
}

// clusterConfig divides the node's budgets among its shards.
func (n *Node) clusterConfig() cluster.Config {
	c := *n.config.Cluster
	c.Dir, c.Now, c.Log, c.Quotas = n.config.path(shardsDir), n.config.Now, n.config.Log, n.quotaOf
	c.RocksBytes, c.ArchiveMemory = n.memory.rocks, n.memory.sidecars/busyShards
	peers := min(n.files.peers, 2*n.Connections.Persistent) // half of them are for long polls
	c.RocksFiles, c.BucketReaders, c.PeerBudget = n.files.rocks, cold.NewReaderLimit(n.files.archiveReaders), peer.NewBudget(peers)
	c.Broker, c.Mover, c.Health = n.brokerConfig(), n.moverConfig(), n.Health
	c.Engines, c.DataDir, c.EtcdBytes = n.config.withSecrets(c.Engines), n.config.DataDir, n.memory.etcd
	c.Redis = redisproc.Options{Dir: n.config.path(hotDir), Program: n.config.RedisProgram, Memory: n.memory.redis, Log: n.config.Log}
	c.SaveRecord = func(r cluster.NodeRecord) error {
		return writeRecord(c.DataDir, nodeName, "the node's place in its cluster", nodeRecord{recordFormat, r})
	}
	if n.config.ScrubRate != 0 {
		c.ScrubPace = check.NewPace(n.config.ScrubRate)
	}
	c.Mover.Load = new(mover.Load)
	c.Mover.Policy.WarmBytes /= busyShards
	return c
}
