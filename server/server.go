// Package server assembles one running server from its parts: the data folder, the three tiers, the mover, the broker and the HTTP
// handler. It also runs the commands that work on a stopped data folder: check, repair, restore and import.
//
// Invariant: nothing touches the data folder without its lock, and parts stop in
// the reverse of the order in which they started, so none outlives what it uses.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/api/stream"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/metrics"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/mover/diskguard"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/recovery/backup"
	"github.com/tierq/tierq/recovery/check"
	"github.com/tierq/tierq/server/config"
)

// Config describes a node. All but DataDir have defaults.
type Config struct {
	DataDir      string
	Cluster      *cluster.Config // nil: a single node
	RedisURL     string          // empty: run a private Redis
	RedisTLS     *tls.Config     // for a rediss:// URL; see hot.Options
	RedisProgram string
	ColdURL      string // empty: archive in the data folder
	Memory       int64  // for this process and Redis together
	DiskReserve  int64  // see diskguard.Config
	ScrubRate    int64  // bytes a second; zero: no scrub
	MetricQueues int    // how many queues get Prometheus series of their own
	Version      string
	MeasureDisk  func(dir string) (diskguard.Usage, error)
	Tiers        message.TierPolicy // a zero HotBytes takes its share of Memory
	Defaults     queue.Settings     // of a new queue; start from queue.DefaultSettings
	Definitions  *Definitions       // nil: none; otherwise the caller must call ApplyDefinitions
	RootToken    string
	MasterKeys   string // see seal.Open
	Encrypt      bool   // every queue and topic
	Seeds        []auth.SecretKey
	Exposed      bool // the listener is not on loopback, so the server may not run without credentials
	Amazon       amazon.Config
	Now          func() time.Time
	Hook         func(mover.Step) error
	WrapPeers    func(http.Handler) http.Handler // lets a test stand between the nodes of a cluster
	Log          *slog.Logger

	TrustedProxies []netip.Prefix
}

// Node is a running server. The caller listens for connections and serves Handler on them.
type Node struct {
	Broker  *broker.Broker   // nil in a cluster
	Cluster *cluster.Cluster // nil on a single node
	Auth    *auth.Registry
	Backups *backup.Source // nil in a cluster
	Keyring *seal.Keyring
	Disk    *diskguard.Guard
	Health  *health.Monitor
	Metrics *metrics.Sampler
	Redis   *redisproc.Server // nil with an outside Redis
	Scrub   *check.Scrubber   // nil if it is turned off, and in a cluster

	Connections exchange.ConnectionLimit // for the listener
	Streams     *stream.Server           // the Go clients' connections, which an http.Server does not shut down

	config  Config
	memory  memoryBudget
	files   fileBudget
	meters  *metrics.Meters
	api     api.Config
	handler http.Handler

	defined   chan struct{} // closed once ApplyDefinitions has ended
	undefined bool          // it failed; set before defined is closed

	closers   []func() error // in the order in which the parts started
	closeOnce sync.Once
	closeErr  error
}

// Open starts a node and recovers its queues. The context bounds only the start.
func Open(ctx context.Context, c Config) (*Node, error) {
	n := newNode(c.withDefaults())
	n.Streams, n.meters, n.Health = stream.NewServer(), metrics.NewMeters(), health.New(n.config.Now)
	if err := n.start(ctx); err != nil {
		return nil, errors.Join(explainDenial(c.DataDir, err), n.Close())
	}
	n.closers = append(n.closers, n.closeStreams)
	return n, nil
}

func newNode(c Config) *Node {
	budget := c.memoryBudget()
	c.Tiers.HotBytes = cmp.Or(c.Tiers.HotBytes, budget.hot)
	return &Node{config: c, memory: budget}
}

// closeStreams ends the streams that the caller has not shut down. A call that outlasts the timeout fails when the broker closes.
func (n *Node) closeStreams() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = n.Streams.Shutdown(ctx)
	return nil
}

func (c Config) withDefaults() Config {
	c.Memory = cmp.Or(c.Memory, config.DefaultMemory)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Defaults.MaxMessageBytes == 0 { // never valid, so the settings were not given
		c.Defaults = queue.DefaultSettings()
	}
	c.Defaults.Encrypted, c.Amazon.AlwaysEncrypt = c.Encrypt, c.Encrypt
	return c
}

func (n *Node) start(ctx context.Context) error {
	c := n.config
	if err := c.checkMemory(); err != nil {
		return err
	}
	if err := n.budgetFiles(); err != nil {
		return err
	}
	// A new folder has no keys. Refusing now, before openAuth would, avoids making a data folder for nothing.
	if _, err := os.Stat(c.path(markerName)); c.NeedsStoredKeys() && errors.Is(err, fs.ErrNotExist) {
		return auth.ErrNoCredential
	}
	unlock, err := lockFolder(c.DataDir)
	if err != nil {
		return err
	}
	n.closers = append(n.closers, unlock)
	if c.Cluster != nil {
		return n.joinCluster(ctx)
	}
	return n.startSingle(ctx)
}

// startAPI starts the metrics and the health checks, and builds the HTTP handler. The caller fills in the fields that differ between a single
// node and a node of a cluster, and startAPI fills in the rest.
func (n *Node) startAPI(a api.Config, m metrics.Config) {
	c := n.config
	m.Disk, m.State, m.Meters, m.Tenants = n.Disk, n.memory.state, n.meters, n.Auth.TenantNames
	m.Version, m.Memory, m.MetricQueues, m.Health = c.Version, c.Memory, c.MetricQueues, n.Health
	n.Metrics = metrics.New(m)
	n.runUntilClosed(n.Metrics.Run)
	n.startHealth()
	n.runUntilClosed(n.saveKeyUses)
	a.Refusals = n.startRefusalLog()

	a.Auth, a.Metrics, a.Health, a.Observer, a.Streams = n.Auth, n.Metrics, n.Health, n.meters.Served, n.Streams
	a.Amazon, a.RequestBytes, a.MaxBody, a.Log = c.Amazon, n.memory.requests, MaxRequest(c.clientMemory()), c.Log
	a.TrustedProxies = c.TrustedProxies
	a.Encryption = n.Encryption()
	n.api, n.handler = a, n.afterDefinitions(api.New(a))
}

// moverConfig has the mover's settings that a single node and a cluster's shards share. The caller adds the stores.
func (n *Node) moverConfig() mover.Config {
	return mover.Config{Policy: n.config.Tiers, Now: n.config.Now, Hook: n.config.Hook, FreeSpace: n.Disk.FreeSpace}
}

// brokerConfig has the broker's settings that a single node and a cluster's shards share. The caller adds the stores.
func (n *Node) brokerConfig() broker.Config {
	return broker.Config{
		Defaults: n.config.Defaults, Memory: n.memory.state, Admit: n.Disk.Admit, Committed: n.meters.Committed, Now: n.config.Now,
	}
}

// runUntilClosed runs work in a goroutine. Close cancels its context and waits for it.
func (n *Node) runUntilClosed(work func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	var working sync.WaitGroup
	working.Go(func() { work(ctx) })
	n.closers = append(n.closers, func() error {
		stop()
		working.Wait()
		return nil
	})
}

// Handler serves the HTTP API.
func (n *Node) Handler() http.Handler { return n.handler }

// Failed is closed when the node cannot go on: after a storage fault, or in a cluster once it has no way back to etcd. Err says why.
func (n *Node) Failed() <-chan struct{} {
	if n.Cluster != nil {
		return n.Cluster.Failed().Done()
	}
	return n.Broker.Failed()
}

// Err is the cause of Failed.
func (n *Node) Err() error {
	if n.Cluster != nil {
		return context.Cause(n.Cluster.Failed())
	}
	return fmt.Errorf("storage failed: %w", n.Broker.Err())
}

// Drain prepares the node to stop while it still serves requests: it hands over any shards and ends long polls.
func (n *Node) Drain() error {
	const leaveTime = 20 * time.Second
	if n.Cluster == nil {
		n.Broker.Drain()
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTime)
	defer cancel()
	defer n.Cluster.Drain()
	return n.Cluster.Leave(ctx)
}

// Close stops every part, even if one fails. It may be called again.
func (n *Node) Close() error {
	n.closeOnce.Do(func() {
		for _, stop := range slices.Backward(n.closers) {
			n.closeErr = errors.Join(n.closeErr, stop())
		}
	})
	return n.closeErr
}
