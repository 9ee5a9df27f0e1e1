package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/era"
	"github.com/tierq/tierq/cluster/link"
)

// A hello is what a node tells any other that knows the cluster's secret, even while it is starting.
type hello struct {
	Cluster string `json:"cluster"`
	Bucket  string `json:"bucket"`
	Folder  string `json:"folder"` // lets a node find itself among the peers
	Era     int    `json:"era"`    // the last that it has served in; zero for an empty data folder
	Needs   int    `json:"needs"`  // see oldestPeer
	Claim   string `json:"claim"`  // its claim to an era, until it has founded that
}

// oldestPeer is the oldest directory.Format whose nodes this one works with. A release keeps working with the one before it.
const oldestPeer = 2

// A greeting is the outcome of asking one peer for its hello.
type greeting struct {
	hello
	url        string
	err        error
	isStranger bool // it answers, but can never be in one cluster with this node
}

type greetings []greeting

func (e *engines) greetPeers(ctx context.Context) greetings {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	all, _ := fanOut(len(e.Peers), func(i int) (greeting, error) { return e.greet(ctx, e.Peers[i]), nil })
	return all
}

func (e *engines) greet(ctx context.Context, url string) greeting {
	const maxHello = 4 << 10
	g := greeting{url: url}
	var conn net.Conn
	if conn, g.err = e.link.Dial(ctx, link.Address(url), link.Hello); g.err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		g.err = json.NewDecoder(io.LimitReader(conn, maxHello)).Decode(&g.hello)
	}
	for _, lasting := range []error{link.ErrOtherSecret, link.ErrNotANode} {
		if errors.Is(g.err, lasting) {
			g.isStranger, g.err = true, lasting
		}
	}
	if g.err == nil {
		g.err = g.mismatch(e.name, e.Bucket.String())
		g.isStranger = g.err != nil
	}
	return g
}

// mismatch says why the node can never be in one cluster with this one, if it cannot.
func (h hello) mismatch(cluster, bucket string) error {
	switch {
	case h.Needs > directory.Format:
		return fmt.Errorf("it runs a later release, whose peers must read cluster format %d: upgrade this node", h.Needs)
	case h.Cluster != cluster || h.Bucket != bucket:
		return fmt.Errorf("it belongs to another cluster, whose cluster-name is %q and whose cold-url is %s", h.Cluster, h.Bucket)
	}
	return nil
}

// most reports whether more than half of the peers match.
func (all greetings) most(matches func(greeting) bool) bool {
	return len(slices.DeleteFunc(slices.Clone(all), matches)) < (len(all)+1)/2
}

// haveLost reports whether the peers that may have the data of an era are too few for its etcd.
func (all greetings) haveLost(number int) bool {
	return !all.most(func(g greeting) bool { return g.err != nil || g.Era == number })
}

// areFounding reports whether one of the peers is still at work on founding the era.
func (all greetings) areFounding(e era.Era) bool {
	return slices.ContainsFunc(all, func(g greeting) bool { return g.Claim == e.Founder })
}

// refusal is an error if most peers are strangers. Where few are, the fault is more likely theirs.
func (all greetings) refusal() error {
	if all.most(func(g greeting) bool { return g.isStranger }) {
		return fmt.Errorf("the nodes in cluster-peers do not match this one's settings: %s", all)
	}
	return nil
}

func (all greetings) String() string {
	var parts []string
	for _, g := range all {
		switch {
		case g.isStranger:
			parts = append(parts, fmt.Sprintf("%s: %v", g.url, g.err))
		case g.err != nil:
			parts = append(parts, g.url+" does not answer")
		case g.Era == 0:
			parts = append(parts, g.url+" has no data")
		default:
			parts = append(parts, g.url+" has its data")
		}
	}
	return strings.Join(parts, "; ")
}
