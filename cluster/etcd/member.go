// Package etcd runs a member of the cluster's etcd inside a node, and looks after it.
//
// The member listens only on Unix sockets in its folder, and other nodes reach it through package link. Only the command tierq
// imports this package, since etcd's server is slow to compile and to link.
//
// Invariant: a member that has no data joins as a new one, and without a vote until it has caught up. So a wiped disk cannot
// make etcd forget what a majority had stored.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/disk"
	"github.com/tierq/tierq/internal/relay"
)

const retryDelay = 100 * time.Millisecond

var errStopped = errors.New("the node's member of etcd has stopped, or has been removed from the cluster")

// Member is a running member of etcd.
type Member struct {
	cluster.EtcdOptions
	folder  *os.File // see relay.SocketIn
	etcd    *embed.Etcd
	id      uint64 // under which this run has asked to join
	fullFor int    // how many rounds of tending the present alarm has lasted

	stopRaft, stopClients func()
	stop                  context.CancelFunc
	tending               sync.WaitGroup
}

// Start returns once the member has a vote in an etcd that has a leader, however long that takes.
func Start(ctx context.Context, o cluster.EtcdOptions) (cluster.OwnEtcd, error) {
	m := &Member{EtcdOptions: o, stop: func() {}}
	if err := m.prepareFolder(); err != nil {
		return nil, fmt.Errorf("prepare %s: %w", o.Dir, err)
	}
	m.stopRaft = relay.ToSocket(o.Port.Listen(o.Keys, link.Raft), m.socket(link.Raft))
	m.stopClients = relay.ToSocket(o.Port.Listen(o.Keys, link.Etcd), m.socket(link.Etcd))
	if err := m.start(ctx); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	ctx, m.stop = context.WithCancel(context.WithoutCancel(ctx))
	m.tending.Go(func() { m.tend(ctx) })
	return m, nil
}

func (m *Member) prepareFolder() (err error) {
	if err := os.MkdirAll(m.Dir, 0o700); err != nil {
		return err
	}
	for name, data := range map[string][]byte{"node.pem": m.Keys.CertificatePEM, "node.key": m.Keys.KeyPEM, "trusted.pem": m.Keys.TrustedPEM} {
		if err := disk.WriteFile(filepath.Join(m.Dir, name), data); err != nil {
			return err
		}
	}
	if err := disk.SyncParent(m.Dir); err != nil {
		return err
	}
	m.folder, err = os.Open(m.Dir)
	return err
}

func (m *Member) socket(service link.Service) string {
	return relay.SocketIn(m.folder, string(service)+".sock")
}

// Endpoint is the member's address for a client in this process.
func (m *Member) Endpoint() string { return "unix:" + m.socket(link.Etcd) }

// Stopped is closed if the member stops by itself.
func (m *Member) Stopped() <-chan struct{} { return m.etcd.Server.StopNotify() }

func (m *Member) hasData() bool { return wal.Exist(datadir.ToWALDir(m.Dir)) }

func (m *Member) start(ctx context.Context) error {
	for {
		isNew := !m.hasData()
		err := m.launch(ctx, isNew)
		if err == nil {
			err = m.awaitVote(ctx)
		}
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case errors.Is(err, errStopped) && !isNew:
			m.Log.Warn("this node's member of etcd has been removed, so it joins as a new one")
			m.etcd.Close()
			if m.etcd, m.Founds = nil, false; os.RemoveAll(datadir.ToMemberDir(m.Dir)) != nil {
				return err
			}
		case m.etcd != nil || m.Founds:
			return err
		case !isNew:
			return fmt.Errorf("start etcd: %w. If the other nodes are well, delete %s and start again", err, m.Dir)
		default:
			m.Log.Debug("joining etcd again", "error", err)
		}
		await.Pause(ctx, retryDelay, nil)
	}
}

func (m *Member) launch(ctx context.Context, isNew bool) (err error) {
	config := m.config()
	if isNew && !m.Founds {
		config.ClusterState = embed.ClusterStateFlagExisting
		if config.InitialCluster, err = m.askToJoin(ctx); err != nil {
			return err
		}
	}
	m.etcd, err = embed.StartEtcd(config)
	return err
}

// peerURL is how the other members reach a node's member.
func peerURL(nodeURL string) url.URL { return url.URL{Scheme: "https", Host: link.Address(nodeURL)} }

func (m *Member) config() *embed.Config {
	c, own := embed.NewConfig(), peerURL(m.URL)
	c.Name, c.Dir, c.InitialCluster, c.InitialClusterToken = m.Node, m.Dir, m.Node+"="+own.String(), m.Token
	c.AdvertisePeerUrls, c.AdvertiseClientUrls = []url.URL{own}, []url.URL{own}
	c.ListenPeerUrls = []url.URL{{Scheme: "unix", Host: m.socket(link.Raft)}}
	c.ListenClientUrls = []url.URL{{Scheme: "unix", Path: m.socket(link.Etcd)}}
	c.PeerTLSInfo = transport.TLSInfo{
		CertFile: filepath.Join(m.Dir, "node.pem"), KeyFile: filepath.Join(m.Dir, "node.key"), TrustedCAFile: filepath.Join(m.Dir, "trusted.pem"),
		ServerName: link.Raft.ServerName(),
	}
	// The strict check makes each change of members wait five seconds. It guards a majority, which adding a member without a vote
	// or removing one that has lost its data cannot harm.
	c.StrictReconfigCheck, c.MaxLearners = false, len(m.Peers)+1
	c.QuotaBackendBytes, c.AutoCompactionMode, c.AutoCompactionRetention = m.Quota, embed.CompactorModePeriodic, "5m"
	c.SnapshotCount, c.SnapshotCatchUpEntries, c.MaxWalFiles = 1000, 500, 2 // the entries between snapshots stay in memory
	c.EnableGRPCGateway, c.ZapLoggerBuilder = false, embed.NewZapLoggerBuilder(m.logger())
	return c
}

// logger passes on as errors only what makes etcd end the process. It warns of every node that is away, as tierq does already.
func (m *Member) logger() *zap.Logger {
	core := func(as slog.Level, levels zap.LevelEnablerFunc) zapcore.Core {
		encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "msg", NameKey: "name"})
		return zapcore.NewCore(encoder, zapcore.AddSync(slog.NewLogLogger(m.Log.Handler(), as).Writer()), levels)
	}
	isVerbose := m.Log.Enabled(context.Background(), slog.LevelDebug)
	return zap.New(zapcore.NewTee(
		core(slog.LevelError, func(level zapcore.Level) bool { return level > zap.ErrorLevel }),
		core(slog.LevelDebug, func(level zapcore.Level) bool { return isVerbose && level >= zap.InfoLevel && level <= zap.ErrorLevel }),
	)).Named("etcd")
}

// Close stops the member. A leader first hands over to another.
func (m *Member) Close() error {
	m.stop()
	m.tending.Wait()
	m.stopClients() // etcd would wait for their watches to end
	if m.etcd != nil {
		_ = m.etcd.Server.TryTransferLeadershipOnShutdown() // it fails if no other member runs
	}
	m.stopRaft()
	if m.etcd != nil {
		m.etcd.Server.HardStop()
		m.etcd.Close()
	}
	return m.folder.Close()
}
