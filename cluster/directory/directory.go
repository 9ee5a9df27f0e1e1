// Package directory keeps a cluster's members, shards, owners, pins, queues and keys in etcd, and a view of them in memory.
//
// Invariant: the view is the state of etcd at some revision, and that revision only rises. Every change is planned on a view and
// applied only if nothing has changed since, so changes happen one after another.
package directory

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

const (
	// attemptTimeout is how long one member of etcd gets to answer before the next is asked.
	attemptTimeout = time.Second
	// writeTimeout is longer, since a write waits for disks and cannot simply be repeated.
	writeTimeout = 3 * time.Second
	retryDelay   = 50 * time.Millisecond
)

// Options say which cluster to open.
type Options struct {
	Endpoints      []string
	User, Password string
	TLS            *tls.Config
	Cluster        string
	MasterKeys     string   // see seal.Open
	Initial        Identity // gives Shards and Bucket to a new cluster; ignored if the cluster exists
	Log            *slog.Logger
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

// Open creates the cluster if it is new, reads its records, and keeps the view up to date until Close.
func Open(ctx context.Context, o Options) (*Directory, error) {
	client, err := clientv3.New(clientv3.Config{
		Endpoints: o.Endpoints, Username: o.User, Password: o.Password, TLS: o.TLS, DialTimeout: writeTimeout, Logger: zap.NewNop(),
	})
	if err != nil {
		return nil, fmt.Errorf("connect to etcd: %w", err)
	}
	// Spreading calls over all members would make a third of them hang while one is cut off.
	client.SetEndpoints(o.Endpoints[0])
	d := &Directory{
		View:   &View{changed: make(chan struct{}), placementChanged: make(chan struct{})}, // load fills it
		client: client, prefix: "/tierq/" + o.Cluster + "/", log: o.Log,
		updating: make(chan struct{}, 1), endpoints: o.Endpoints, endWatch: func() {},
	}
	if err = d.loadIdentity(ctx, o.Initial); err == nil {
		d.keys, err = seal.Open(ctx, keyringStore{d}, o.MasterKeys)
	}
	if err == nil {
		err = d.load(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read the cluster from etcd: %w", err), client.Close())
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

// loadIdentity reads the cluster's identity, and first stores initial if there is none.
func (d *Directory) loadIdentity(ctx context.Context, initial Identity) error {
	initial.Format, initial.Secret = Format, rand.Text()+rand.Text()
	key := d.prefix + identityKey
	var data []byte
	err := d.retry(ctx, writeTimeout, func(ctx context.Context) error {
		reply, err := d.client.Txn(ctx).If(clientv3.Compare(clientv3.Version(key), "=", 0)).
			Then(clientv3.OpPut(key, string(stored.Encode(initial))), clientv3.OpGet(key)).Else(clientv3.OpGet(key)).Commit()
		if err == nil {
			data = reply.Responses[len(reply.Responses)-1].GetResponseRange().Kvs[0].Value
		}
		return err
	})
	if err != nil {
		return err
	}
	if d.identity, err = stored.Decode[Identity](data); d.identity.Format > Format {
		return fmt.Errorf("cluster format %d: %w", d.identity.Format, message.ErrNewerFormat)
	}
	return err
}

// attempt makes one call to etcd. If the call fails, later calls go to the next etcd member.
func (d *Directory) attempt(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	d.mu.Lock()
	switches := d.switches
	d.mu.Unlock()
	limited, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), limit)
	defer cancel()
	err := call(limited)
	if err != nil && ctx.Err() == nil {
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

// retry repeats a call that is safe to repeat, until it succeeds or ctx ends.
func (d *Directory) retry(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	for {
		if err := d.attempt(ctx, limit, call); err == nil || !await.Pause(ctx, retryDelay, nil) {
			return err
		}
	}
}
