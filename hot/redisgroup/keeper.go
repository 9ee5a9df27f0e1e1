package redisgroup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tierq/tierq/hot/redisconn"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/relay"
)

const (
	stepInterval = 200 * time.Millisecond
	stepTimeout  = 5 * time.Second
	// maxSilence is how long a replica may lag, or a primary fail to answer. An idle replica reports once a second.
	maxSilence = 2 * time.Second
)

// KeeperOptions describe a node's own server.
type KeeperOptions struct {
	Node    string
	Nodes   Nodes
	Least   int // how many copies a write needs while this server is the primary
	Process redisproc.Options
}

// A Keeper runs a node's Redis, and makes it do what the roster says. Only the primary's Keeper changes the members, and a Keeper
// proposes only its own server as the primary.
type Keeper struct {
	KeeperOptions
	Redis *redisproc.Server

	log       *slog.Logger
	servers   servers
	upstream  net.Listener // what Redis takes for its primary
	password  string       // keeps other programs on this machine from using upstream
	stopRelay func()
	stop      context.CancelFunc
	running   sync.WaitGroup

	// Only the goroutine of the steps uses these.
	run        string               // of the primary at the last step
	heard      time.Time            // when that run last answered, or was first named
	offset     int64                // of this server at the last step, while it leads
	lastInSync map[string]time.Time // when each of its replicas was last seen keeping up
	fullSyncs  string               // of this server at the last step, while it leads
	isStoring  map[string]bool      // the replicas that have been seen with a whole log since that count changed
}

// Keep starts the node's Redis, and looks after it until Close.
func Keep(ctx context.Context, o KeeperOptions) (k *Keeper, err error) {
	k = &Keeper{KeeperOptions: o, log: o.Process.Log, password: rand.Text(), heard: time.Now(), isStoring: map[string]bool{}}
	if k.upstream, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
		return nil, fmt.Errorf("listen for Redis: %w", err)
	}
	o.Process.Settings = k.replicaSettings()
	if k.Redis, err = redisproc.Start(ctx, o.Process); err != nil {
		return nil, errors.Join(err, k.upstream.Close())
	}
	k.servers.nodes = withOwnServer{o.Nodes, k}
	k.stopRelay = relay.Serve(k.upstream, k.joinToPrimary)
	ctx, k.stop = context.WithCancel(context.WithoutCancel(ctx))
	k.running.Go(func() { k.keep(ctx) })
	return k, nil
}

// withOwnServer lets a Keeper reach its own server before the node has begun to offer that.
type withOwnServer struct {
	Nodes
	k *Keeper
}

func (n withOwnServer) DialRedis(ctx context.Context, node string) (net.Conn, error) {
	if node == n.k.Node {
		return new(net.Dialer).DialContext(ctx, "unix", n.k.Redis.Socket())
	}
	return n.Nodes.DialRedis(ctx, node)
}

func (k *Keeper) replicaSettings() string {
	host, port, _ := net.SplitHostPort(k.upstream.Addr().String())
	const backlogShare = 16
	return fmt.Sprintf("replicaof %s %s\nmasterauth %q\nreplica-announce-ip %q\nrepl-diskless-sync-delay 0\nrepl-backlog-size %d\n"+
		"client-output-buffer-limit replica %d 0 0\n",
		host, port, k.password, k.Node, max(k.Process.Memory/backlogShare, 1<<20), k.Process.Memory/ReplicationShare)
}

// ReplicationShare divides a Redis's memory to give the most that it buffers for its replicas, which share one buffer.
const ReplicationShare = 4

// Close stops Redis.
func (k *Keeper) Close() error {
	k.stop()
	k.running.Wait()
	k.stopRelay()
	k.servers.close()
	return k.Redis.Close()
}

// roster returns that of the server's group. It is zero while the server is a spare.
func (k *Keeper) roster() (Roster, <-chan struct{}) {
	return findRoster(k.Nodes, func(r Roster) bool { return slices.Contains(r.Servers, k.Node) })
}

// AwaitInSync returns once the server is a member of a group that confirms writes, or is a spare, or ctx ends.
func (k *Keeper) AwaitInSync(ctx context.Context) {
	k.awaitRoster(ctx, func(r Roster) bool {
		found, err := k.servers.inspect(ctx, k.Node, r)
		return err == nil && r.refusal() == nil && slices.Contains(r.Members, k.Node) && found.generation == r.Generation
	})
}

// AwaitRelease returns once the group of a node that is stopping no longer needs its server, or cannot do without it.
func (k *Keeper) AwaitRelease(ctx context.Context) {
	k.awaitRoster(ctx, func(r Roster) bool {
		return !slices.Contains(r.Awaited(), k.Node) && r.Floor == r.Generation || len(k.live(r.Servers)) < max(r.Least, 1)
	})
}

func (k *Keeper) awaitRoster(ctx context.Context, reached func(Roster) bool) {
	for r, changed := k.roster(); r.ID != "" && !reached(r) && await.Pause(ctx, retryDelay, changed); {
		r, changed = k.roster()
	}
}

// live picks the servers of the other nodes that are live.
func (k *Keeper) live(nodes []string) []string {
	return slices.DeleteFunc(without(nodes, k.Node), func(node string) bool { return !k.Nodes.IsLive(node) })
}

// keep takes a step whenever the cluster changes, and several times a second. It logs a failure once it has lasted.
func (k *Keeper) keep(ctx context.Context) {
	var logged string
	for working := time.Now(); ; {
		r, changed := k.roster()
		switch err := k.step(ctx, r); {
		case err == nil || errors.Is(err, ErrRosterChanged):
			logged, working = "", time.Now()
		case ctx.Err() == nil && err.Error() != logged && time.Since(working) > 2*maxSilence:
			logged = err.Error()
			k.log.Warn("the Redis group is not in order", "redis_group", r.Name, "cause", err)
		}
		if !await.Pause(ctx, stepInterval, changed) {
			return
		}
	}
}

func (k *Keeper) step(ctx context.Context, r Roster) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if r.Run != k.run {
		k.run, k.heard, k.offset, k.fullSyncs, k.lastInSync = r.Run, time.Now(), 0, "", map[string]time.Time{}
	}
	own, err := k.servers.inspect(ctx, k.Node, r)
	switch {
	case err != nil:
		return err
	case r.Primary == k.Node && r.Run == own.run:
		return k.lead(ctx, r, own)
	case own.isPrimary:
		host, port, _ := net.SplitHostPort(k.upstream.Addr().String())
		return k.servers.client(k.Node).Do(ctx, "REPLICAOF", host, port).Err()
	case r.ID == "":
		return k.dropFormerData(ctx)
	}
	return k.stand(ctx, r)
}

// dropFormerData empties a spare that another server has replaced, since no erasure would reach its files.
// It keeps data of a group that the cluster does not know, which may be the last copy.
func (k *Keeper) dropFormerData(ctx context.Context) error {
	client := k.servers.client(k.Node)
	rosters, _ := k.Nodes.Rosters()
	for _, r := range rosters {
		if r.Floor == 0 || slices.Contains(r.Servers, k.Node) || client.Exists(ctx, r.stampKey()).Val() == 0 {
			continue
		}
		_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.Do(ctx, "REPLICAOF", "NO", "ONE")
			return pipe.FlushAll(ctx).Err()
		})
		if err != nil {
			return err
		}
		return redisconn.RewriteFiles(ctx, client, true)
	}
	return nil
}

func (k *Keeper) swap(ctx context.Context, r Roster) error {
	err := k.Nodes.SwapRoster(ctx, r)
	if err == nil {
		k.log.Info("the Redis roster changed", "redis_group", r.Name, "primary", r.Primary, "members", r.Members, "joining", r.Joining)
	}
	return err
}
