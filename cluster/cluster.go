// Package cluster makes many nodes act as one server. It keeps no queue state of its own: a queue is one or more partitions, each
// partition is an ordinary queue of a shard, and each shard is an ordinary broker on one node.
//
// Invariant: etcd says who should serve a shard, but only Redis says who can. A node takes a shard over in Redis before it reads
// any of it, and every commit and manifest of an earlier owner is refused from then on.
//
// On the node that a client calls, a handle (queue.go) turns the request into calls on partitions, and call.go carries each call to
// the shard's owner. On the owner, shard.go decides which shards to serve, and served.go runs them.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/robfig/cron/v3"
	"golang.org/x/time/rate"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/cluster/peer"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/hot/redisgroup"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/internal/relay"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
)

// startTimeout bounds a start's wait for etcd, Redis and the bucket.
const startTimeout = 30 * time.Second

// Config describes a node of a cluster.
type Config struct {
	Engines
	Node, URL string // an empty Node is named after the URL
	DataDir   string // for etcd
	Dir       string // for the local copies of shards
	Port      *link.Port

	Record     NodeRecord // as SaveRecord last stored it
	SaveRecord func(NodeRecord) error
	StartEtcd  func(context.Context, EtcdOptions) (OwnEtcd, error)
	EtcdBytes  int64
	Redis      redisproc.Options

	RebalanceEvery  time.Duration // the least time between two shards that this node gives away
	RebalanceWindow cron.Schedule // the minutes in which it may give shards away; nil means always

	// These are the settings of each shard. The cluster fills in the stores, and divides RocksBytes and the hot tier: see memory.go.
	Broker                    broker.Config
	Mover                     mover.Config
	RocksBytes, ArchiveMemory int64
	RocksFiles                int

	// All shards share these limits. A zero value means no limit.
	BucketReaders cold.ReaderLimit
	PeerBudget    *peer.Budget

	ScrubPace *rate.Limiter // see check.NewPace; nil: no scrub

	Health *health.Monitor
	Quotas func(tenant string) broker.Quota
	Now    func() time.Time
	Log    *slog.Logger
}

// Cluster is one node of a cluster. It serves some of the shards, and forwards calls on the others to their owners.
type Cluster struct {
	*engines
	broker.Names
	config         Config
	log            *slog.Logger
	own            atomic.Pointer[NodeRecord]
	etcd           OwnEtcd // nil unless the node runs a member
	keeper         *redisgroup.Keeper
	closers        []func() // of the services that other nodes connect to
	session        *directory.Session
	pulses         pulses
	keys           keys
	catalogCopy    catalogCopy
	cut            atomic.Pointer[cut] // the one that this node is reading, if any
	surveys        surveyState
	layouts        layouts
	accounts       sync.Map // of a broker.Account to *accounts
	rebalanceLimit *rate.Limiter
	rebalancing    sync.Mutex // held by the one handover that rebalancing allows at a time

	running   context.Context
	stop      context.CancelFunc
	failed    context.Context
	fail      context.CancelCauseFunc
	workers   sync.WaitGroup
	draining  chan struct{}
	drainOnce sync.Once

	mu     sync.RWMutex // guards the rest
	shards map[string]*shard
	peers  map[int64]*peer.Client // by lease
}

// Open starts the node's engines, and waits for as long as it takes to reach the cluster's. The node takes no part until Join.
func Open(ctx context.Context, config Config) (_ *Cluster, err error) {
	if config.DataDir == "" { // a start would otherwise delete "etcd" in the working directory
		return nil, errors.New("a node needs a data folder")
	}
	if config.Redis.Program, err = redisproc.FindReplicable(ctx, config.Redis.Program); err != nil {
		return nil, err
	}
	e, err := openEngines(ctx, config.Engines, config.Dir)
	if err != nil {
		return nil, err
	}
	config.PeerBudget = cmp.Or(config.PeerBudget, peer.NewBudget(math.MaxInt32))
	c := &Cluster{
		engines: e, config: config, log: config.Log, rebalanceLimit: rate.NewLimiter(rate.Every(config.RebalanceEvery), 1),
		draining: make(chan struct{}), shards: map[string]*shard{}, peers: map[int64]*peer.Client{}, pulses: pulses{others: map[int64]*pulse{}},
	}
	c.Names = broker.Names{Directory: c}
	c.running, c.stop = context.WithCancel(context.Background())
	c.failed, c.fail = context.WithCancelCause(context.Background())
	c.surveys.since, c.surveys.tenantFlows = c.Now(), map[string]broker.Flow{}
	if err = c.start(ctx); err == nil {
		err = os.RemoveAll(c.stagingDir())
	}
	if err == nil {
		err = c.startRedis(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, c.closeEngines())
	}
	c.session = c.dir.NewSession(directory.Member{Name: c.config.Node, URL: c.config.URL, Folder: c.own.Load().Folder}, c.refreshKeys)
	return c, nil
}

// Node is the node's name.
func (c *Cluster) Node() string { return c.config.Node }

// ListenForCalls returns the listener of the other nodes' calls, which go to Serve.
func (c *Cluster) ListenForCalls() net.Listener { return c.config.Port.Listen(c.link, link.Calls) }

// Failed ends, with its cause, if the node cannot go on until it is started again.
func (c *Cluster) Failed() context.Context { return c.failed }

// Join makes the node a member. reloadKeys is called whenever the records in AccessStore may have changed.
func (c *Cluster) Join(ctx context.Context, reloadKeys func() error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	c.keys.reload = reloadKeys
	c.closers = append(c.closers, relay.Serve(c.config.Port.Listen(c.link, link.Pulse), c.sendPulse))
	if err := c.session.Join(ctx); err != nil {
		return err
	}
	for _, watch := range []func(){c.watchPlacement, c.watchPulses, c.watchGroups, c.watchEtcd, c.watchCatalog} {
		c.workers.Go(watch)
	}
	return c.enlist(ctx, func(string) bool { return false })
}

// AwaitRedis gives the node's Redis some time to catch up, so that a node which is ready can stand in for the next that stops.
func (c *Cluster) AwaitRedis(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, failoverWait)
	defer cancel()
	c.keeper.AwaitInSync(ctx)
}

// watchPlacement starts a worker for each new shard, and closes the connections to nodes that have left.
func (c *Cluster) watchPlacement() {
	for {
		changed := c.dir.PlacementChanged()
		c.dropFormerPeers()
		c.shareJournal()
		c.closeAccounts()
		for _, record := range c.dir.Shards() {
			c.shard(record.Name)
		}
		select {
		case <-changed:
		case <-c.running.Done():
			return
		}
	}
}

// Leave hands this node's shards, and its part in its Redis group, to others. It goes on forwarding calls until Close.
func (c *Cluster) Leave(ctx context.Context) error {
	if err := c.CheckMembership(); err != nil {
		return err
	}
	announcing, cancel := context.WithTimeout(ctx, directory.LeaseTime/2)
	defer cancel()
	if err := c.session.Leave(announcing); err != nil {
		return err
	}
	for {
		changed, left := c.dir.PlacementChanged(), 0
		for _, record := range c.dir.Shards() {
			if p := c.placeOf(record.Name); p.mine && p.standby.Name != "" {
				left++
			}
		}
		if left == 0 {
			c.keeper.AwaitRelease(ctx)
			askAll(ctx, c, retirePeerOp, c.config.Node)
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("%d shards were not handed over: %w", left, ctx.Err())
		}
	}
}

// retirePeerOp makes a node finish its calls to the named node, which is about to close its port, and start no more.
var retirePeerOp = newNodeOp("part", func(_ context.Context, c *Cluster, node string, _ broker.Memory) (none, error) {
	if client := c.peer(node); client != nil && !c.session.Self().Leaving {
		client.Retire()
	}
	return none{}, nil
})

// Drain ends every long poll and export that came to this node, now and from now on.
func (c *Cluster) Drain() { c.drainOnce.Do(func() { close(c.draining) }) }

// Close stops the shards that are left, and then frees them for other nodes.
func (c *Cluster) Close() error {
	c.Drain()
	c.mu.Lock()
	c.stop() // under the lock, so that no worker starts after it
	c.mu.Unlock()
	c.workers.Wait()
	c.session.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range c.peers {
		client.Close()
	}
	return c.closeEngines()
}

func (c *Cluster) closeEngines() (err error) {
	for _, stop := range c.closers {
		stop()
	}
	if c.keeper != nil {
		err = c.keeper.Close()
	}
	defer c.closeOwnEtcd()
	return errors.Join(err, c.engines.Close())
}

var errOutOfTouch = unavailable("this node is out of touch with the cluster; nothing was changed", nil)

// CheckMembership returns an error unless this node holds its etcd lease, without which it may not serve.
func (c *Cluster) CheckMembership() error {
	if !c.session.Held() {
		return errOutOfTouch
	}
	return nil
}

// Secret proves that a call comes from a node of this cluster.
func (c *Cluster) Secret() string { return c.dir.Identity().Secret }

// Now is the time on this node.
func (c *Cluster) Now() message.Time { return message.TimeOf(c.config.Now()) }

func unavailable(detail string, cause error) error {
	return fault.Transient(fault.Unavailable, detail, cause)
}

// update changes the directory, and turns a failure of etcd into an error for the API's caller.
func (c *Cluster) update(ctx context.Context, plan func(*directory.Change) error) (revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, failoverWait)
	defer cancel()
	revision, err = c.dir.Update(ctx, plan)
	return revision, explainUpdate(err)
}

func explainUpdate(err error) error {
	switch {
	case errors.Is(err, directory.ErrUnreachable):
		err = unavailable("etcd is not answering; nothing was changed", err)
	case errors.Is(err, directory.ErrLacksMasterKey):
		err = fault.New(fault.Conflict, "%v", err)
	case errors.Is(err, directory.ErrUncertain):
		err = fault.Transient(fault.UnknownOutcome, directory.ErrUncertain.Error()+": repeat the call", err)
	}
	return err
}
