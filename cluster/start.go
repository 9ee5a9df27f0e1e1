package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/era"
	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/relay"
)

const (
	startPoll = 100 * time.Millisecond
	// quietWait is how long a start may wait for its peers before the log says why.
	quietWait = 3 * time.Second
	etcdDir   = "etcd"
)

// EtcdOptions describe the member of etcd that a peer runs.
type EtcdOptions struct {
	Dir, Node, URL string
	Peers          []string
	Founds         bool              // it is the first member
	Token          string            // tells this era's etcd from any other
	Others         directory.Options // reaches the other members
	Quota          int64             // the most bytes that the database may have
	Port           *link.Port
	Keys           *link.Keys
	Log            *slog.Logger
}

// OwnEtcd is a running member of etcd. Package cluster/etcd implements it.
type OwnEtcd interface {
	Endpoint() string
	Stopped() <-chan struct{}
	Close() error
}

// NodeRecord is what a data folder remembers of its node and its cluster.
type NodeRecord struct {
	Cluster string `json:"cluster"`
	Bucket  string `json:"bucket"`
	Folder  string `json:"folder"` // random
	Node    string `json:"node,omitempty"`
	URL     string `json:"url,omitempty"`
	Era     int    `json:"era,omitempty"`     // that of the data in the folder
	Served  bool   `json:"served,omitempty"`  // the node has finished a start in that era
	Founder string `json:"founder,omitempty"` // its claim to an era, until it has founded that
}

var errNewEra = errors.New("the cluster has been recovered or upgraded since this node started: start the node again")

// start returns once the node has the cluster's directory. It waits for the peers for as long as that takes.
func (c *Cluster) start(ctx context.Context) error {
	if err := c.adoptFolder(); err != nil {
		return err
	}
	c.closers = append(c.closers, relay.Serve(c.config.Port.Listen(c.link, link.Hello), c.sayHello))
	for {
		watched, stop := context.WithCancelCause(ctx)
		var watcher sync.WaitGroup
		latest, err := c.awaitEra(watched)
		if err == nil {
			watcher.Go(func() { stop(c.watchStart(watched, latest)) })
			err = c.enterEra(watched, latest)
		}
		if err != nil {
			err = cmp.Or(context.Cause(watched), err)
		}
		stop(nil)
		if watcher.Wait(); !errors.Is(err, errNewEra) {
			return err
		}
		c.closeOwnEtcd()
	}
}

// adoptFolder refuses the data folder of another node or cluster, whose Redis may have the last copy of some writes.
func (c *Cluster) adoptFolder() error {
	r := c.config.Record
	switch {
	case r.Era == 0 && r.Founder == "":
		r = NodeRecord{Cluster: c.name, Bucket: c.Bucket.String(), Folder: rand.Text()}
	case r.Cluster != c.name || r.Bucket != c.Bucket.String():
		return fmt.Errorf("the data folder belongs to another cluster, whose cluster-name is %q and whose cold-url is %s: "+
			"set those, or give this node an empty folder", r.Cluster, r.Bucket)
	case c.config.Node != "" && r.Node != "" && c.config.Node != r.Node:
		return fmt.Errorf("the data folder belongs to the node %q: set cluster-node to that, or give this node an empty folder", r.Node)
	}
	c.own.Store(&r)
	return nil
}

func (c *Cluster) editRecord(edit func(*NodeRecord)) error {
	r := *c.own.Load()
	if edit(&r); r == *c.own.Load() {
		return nil
	}
	c.own.Store(&r)
	return c.config.SaveRecord(r)
}

func (c *Cluster) sayHello(_ context.Context, conn net.Conn) {
	r := c.own.Load()
	h := hello{Cluster: r.Cluster, Bucket: r.Bucket, Folder: r.Folder, Needs: oldestPeer, Claim: r.Founder}
	if r.Served {
		h.Era = r.Era
	}
	_ = json.NewEncoder(conn).Encode(h) // the caller sees a failure
}

// awaitEra returns the cluster's era once that has a founder. If it has none, this node stands as soon as most peers answer it.
func (c *Cluster) awaitEra(ctx context.Context) (era.Era, error) {
	for waiting := c.newWaitLog(); ; {
		peers := c.greetPeers(ctx)
		isPeer := c.findSelf(peers)
		latest, err := era.Latest(ctx, c.folder)
		if err = cmp.Or(err, peers.refusal()); err != nil {
			return latest, err
		}
		switch {
		case latest.Number < c.own.Load().Era:
			return latest, fmt.Errorf("%s no longer has this node's cluster: bring the bucket's objects back, or give the node an empty folder", c.Bucket)
		case latest.Founder == withdrawn:
			return latest, earlierRelease(c.folder)
		case latest.Founder != "":
			return latest, nil
		case isPeer && peers.most(func(g greeting) bool { return g.err == nil }):
			if err := c.claim(ctx, latest); err != nil {
				return latest, err
			}
			continue
		}
		if waiting("waiting for most of cluster-peers, to found the cluster", peers); !await.Pause(ctx, startPoll, nil) {
			return latest, ctx.Err()
		}
	}
}

// findSelf settles the node's URL, and reports whether it is among the peers. A peer goes by the URL that the others have for it.
func (c *Cluster) findSelf(peers greetings) bool {
	r := c.own.Load()
	for _, isSelf := range []func(greeting) bool{
		func(g greeting) bool { return g.url == r.URL },
		func(g greeting) bool { return link.Address(g.url) == link.Address(c.config.URL) },
		func(g greeting) bool { return g.Folder == r.Folder },
	} {
		if i := slices.IndexFunc(peers, isSelf); i >= 0 {
			c.config.URL = peers[i].url
			return true
		}
	}
	return false
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9.]+`)

// defaultName is the host of a node's URL, with the port unless that is the usual one.
func defaultName(nodeURL string) string {
	u, _ := url.Parse(nodeURL) // the settings have checked it
	return strings.Trim(notInName.ReplaceAllString(strings.TrimSuffix(u.Host, ":9324"), "-"), "-.")
}

func (c *Cluster) claim(ctx context.Context, latest era.Era) error {
	if latest.Number == 0 {
		if err := c.refuseEarlierRelease(ctx); err != nil {
			return err
		}
	}
	if err := c.editRecord(func(r *NodeRecord) { r.Founder = rand.Text() }); err != nil {
		return err
	}
	latest.Number, latest.Founder, latest.Upgrade = max(latest.Number, 1), c.own.Load().Founder, false
	return latest.Store(ctx, c.folder)
}

// refuseEarlierRelease keeps an empty cluster from being founded over the shards of one that had no eras.
func (c *Cluster) refuseEarlierRelease(ctx context.Context) error {
	for name, err := range c.folder.List(ctx, "") {
		folder, _, isNested := strings.Cut(name, "/")
		switch {
		case err != nil || folder == era.Folder:
			return err
		case isNested && folder != probesFolder:
			if latest, err := era.Latest(ctx, c.folder); err != nil || latest.Number > 0 { // another node has been quick
				return err
			}
			return earlierRelease(c.folder)
		}
	}
	return nil
}

// enterEra starts the node's member of etcd, if it has one, and opens the directory.
func (c *Cluster) enterEra(ctx context.Context, e era.Era) (err error) {
	was, dir := *c.own.Load(), filepath.Join(c.config.DataDir, etcdDir)
	c.config.Node = cmp.Or(c.config.Node, was.Node, defaultName(c.config.URL))
	isPeer, founds := slices.Contains(c.Peers, c.config.URL), e.Founder == was.Founder
	if was.Era != e.Number || was.URL != c.config.URL { // its member of etcd is of an earlier era, or is known by another address
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	_, absent := os.Stat(dir)
	hasLostEtcd := isPeer && len(c.Etcd.Endpoints) == 0 && absent != nil
	err = c.editRecord(func(r *NodeRecord) {
		r.Node, r.URL, r.Era, r.Served = c.config.Node, c.config.URL, e.Number, r.Served && r.Era == e.Number && !hasLostEtcd
	})
	options := c.etcdOfOthers(c.config.URL)
	if err == nil && isPeer && len(c.Etcd.Endpoints) == 0 {
		c.etcd, err = c.config.StartEtcd(ctx, EtcdOptions{
			Dir: dir, Node: c.config.Node, URL: c.config.URL, Peers: c.Peers, Founds: founds, Token: e.Founder, Others: options,
			Quota: c.config.EtcdBytes, Port: c.config.Port, Keys: c.link, Log: c.log,
		})
		if err == nil { // if its own member is out of touch, so is the node
			options.Endpoints, options.Dial = []string{c.etcd.Endpoint()}, nil
		}
	}
	if err != nil {
		return err
	}
	if founds {
		options.Seed = func(ctx context.Context) (map[string][]byte, error) { return c.seedOf(ctx, e) }
	}
	for err = directory.ErrUnreachable; errors.Is(err, directory.ErrUnreachable) && ctx.Err() == nil; {
		err = c.openDirectory(ctx, options, e.Number, c.log)
	}
	if err == nil {
		err = c.dir.SuspendKeys(ctx)
	}
	if err != nil {
		return err
	}
	return c.editRecord(func(r *NodeRecord) { r.Founder, r.Served = "", true })
}

// seedOf returns the first records of an era.
func (c *Cluster) seedOf(ctx context.Context, e era.Era) (map[string][]byte, error) {
	if e.Recovery != "" {
		return c.seedAfterLoss(ctx, e.Recovery)
	}
	if e.Number == 1 {
		return map[string][]byte{}, nil
	}
	snapshot, err := c.catalogs().Load(ctx)
	if err != nil {
		return nil, err
	}
	records := directory.Records(snapshot.Records)
	return records, records.ResetRosters()
}

// watchStart says why a start is taking long. It returns once the start cannot succeed in this era.
func (c *Cluster) watchStart(ctx context.Context, e era.Era) error {
	for waiting := c.newWaitLog(); await.Pause(ctx, time.Second, nil); {
		peers := c.greetPeers(ctx)
		if err := cmp.Or(peers.refusal(), c.checkEra(ctx, e.Number)); err != nil {
			return err
		}
		switch {
		case len(c.Etcd.Endpoints) > 0:
			waiting(`waiting for the cluster's records in cluster-etcd. If they are lost, run "tierq cluster recover"`, peers)
		case peers.areFounding(e):
			waiting("waiting for most of cluster-peers to join the new cluster", peers)
		case peers.haveLost(e.Number):
			waiting(`the bucket has this cluster, but most of cluster-peers lack their data. If that is lost, run "tierq cluster recover"`, peers)
		default:
			waiting("waiting for most of cluster-peers", peers)
		}
	}
	return nil
}

// checkEra returns errNewEra if the bucket has a later era. A bucket that does not answer has none.
func (c *Cluster) checkEra(ctx context.Context, number int) error {
	ctx, cancel := context.WithTimeout(ctx, failoverWait)
	defer cancel()
	if latest, err := era.Latest(ctx, c.folder); err == nil && latest.Number > number {
		return errNewEra
	}
	return nil
}

// newWaitLog returns a function that logs each new reason to wait, once the wait has lasted.
func (c *Cluster) newWaitLog() func(why string, peers greetings) {
	start, last := time.Now(), ""
	return func(why string, peers greetings) {
		if text := why + peers.String(); time.Since(start) > quietWait && text != last {
			last = text
			c.log.Warn(why, "peers", peers.String())
		}
	}
}

func (c *Cluster) closeOwnEtcd() {
	if c.etcd == nil {
		return
	}
	if err := c.etcd.Close(); err != nil {
		c.log.Warn("could not stop etcd", "error", err)
	}
	c.etcd = nil
}

// watchEtcd stops the node if it can never again be in touch with etcd.
func (c *Cluster) watchEtcd() {
	var stopped <-chan struct{}
	if c.etcd != nil {
		stopped = c.etcd.Stopped()
	}
	const roundsPerLook = 5 // a node that is in touch looks too, since its etcd may be one that a recovery has given up
	for round := 1; await.Pause(c.running, time.Second, stopped); round++ {
		if await.Closed(stopped) {
			c.fail(errors.New("this node's member of etcd has stopped, or has been removed"))
			return
		}
		if (!c.session.Held() || round%roundsPerLook == 0) && c.checkEra(c.running, c.dir.Identity().Era) != nil {
			c.fail(errNewEra)
			return
		}
	}
}
