// Package directory keeps a cluster's members, shards, owners, pins, queues and keys in etcd, and a view of them in memory.
//
// Invariant: the view is the state of etcd at some revision, and that revision only rises. Every change is planned on a view and
// applied only if nothing has changed since, so changes happen one after another.
package directory

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/seal"
)

const (
	// attemptTimeout is how long one member of etcd gets to answer before the next is asked.
	attemptTimeout = time.Second
	dialTimeout    = 3 * time.Second
	retryDelay     = 50 * time.Millisecond
)

// Options say which cluster to open.
type Options struct {
	Endpoints      []string
	User, Password string
	TLS            *tls.Config
	Cluster        string
	MasterKeys     string                                                      // see seal.Open
	Dial           func(ctx context.Context, address string) (net.Conn, error) // nil: as each endpoint's URL says

	// Initial gives the era that the records must have reached. Unless Seed is set, Open waits for that.
	Initial Identity
	// Seed is set on the one node that founds the era. It returns the era's first records as etcd stores them, by their keys below
	// the cluster's prefix. If they have no identity, Initial is the start of one.
	Seed func(ctx context.Context) (map[string][]byte, error)
	Log  *slog.Logger
}

// Directory is a connection to one cluster's records in etcd. It is safe for concurrent use.
type Directory struct {
	*View
	client   *clientv3.Client
	prefix   string
	identity Identity
	keys     *seal.Keyring
	log      *slog.Logger

	updating chan struct{} // held by Update, so that a node's own changes do not conflict
	stop     context.CancelFunc
	watcher  sync.WaitGroup

	mu        sync.Mutex // guards the rest
	endpoints []string
	switches  int                // how often the etcd member in use has changed
	endWatch  context.CancelFunc // cancels the watch on that member
}

// Connect returns a plain client of etcd.
func (o Options) Connect() (*clientv3.Client, error) {
	config := clientv3.Config{
		Endpoints: o.Endpoints, Username: o.User, Password: o.Password, TLS: o.TLS, DialTimeout: dialTimeout, Logger: zap.NewNop(),
	}
	if o.Dial != nil {
		config.DialOptions = []grpc.DialOption{grpc.WithContextDialer(o.Dial)}
	}
	return clientv3.New(config)
}

func newDirectory(o Options) (*Directory, error) {
	client, err := o.Connect()
	if err != nil {
		return nil, fmt.Errorf("connect to etcd: %w", err)
	}
	// Spreading calls over all members would make a third of them hang while one is cut off.
	client.SetEndpoints(o.Endpoints[0])
	return &Directory{
		View:   &View{changed: make(chan struct{}), placementChanged: make(chan struct{})}, // load fills it
		client: client, prefix: "/tierq/" + o.Cluster + "/", log: o.Log,
		updating: make(chan struct{}, 1), endpoints: o.Endpoints, endWatch: func() {},
	}, nil
}

// Open reads the cluster's records, and keeps the view up to date until Close.
func Open(ctx context.Context, o Options) (*Directory, error) {
	d, err := newDirectory(o)
	if err != nil {
		return nil, err
	}
	if err = d.loadIdentity(ctx, o); err == nil {
		d.keys, err = seal.Open(ctx, keyringStore{d}, o.MasterKeys)
	}
	if err == nil {
		err = d.load(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read the cluster from etcd: %w", err), d.client.Close())
	}
	watching, stop := context.WithCancel(context.Background())
	d.stop = stop
	d.watcher.Go(func() { d.keepWatching(watching) })
	return d, nil
}

// Identity returns the cluster's identity, which is the same on every node.
func (d *Directory) Identity() Identity { return d.identity }

// Close drops the connection.
func (d *Directory) Close() error {
	d.stop()
	d.watcher.Wait()
	return d.client.Close()
}

// attempt makes one call to etcd. If the call fails, later calls go to the next etcd member.
func (d *Directory) attempt(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	d.mu.Lock()
	switches := d.switches
	d.mu.Unlock()
	limited, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), limit)
	defer cancel()
	err := call(limited)
	if err != nil && ctx.Err() == nil && len(d.endpoints) > 1 {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.switches == switches {
			d.switches++
			d.client.SetEndpoints(d.endpoints[d.switches%len(d.endpoints)])
			d.endWatch()
		}
	}
	return err
}

// retry repeats a call that is safe to repeat, until it succeeds, or can never succeed, or ctx ends.
func (d *Directory) retry(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	for {
		err := d.attempt(ctx, limit, call)
		refusal, _ := errors.AsType[rpctypes.EtcdError](err)
		if err == nil || refusal.Code() == codes.InvalidArgument || refusal.Code() == codes.NotFound || !await.Pause(ctx, retryDelay, nil) {
			return err
		}
	}
}
