package redisgroup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tierq/tierq/hot/redisconn"
	"github.com/tierq/tierq/internal/await"
)

const (
	// patience is how long a call is repeated while the group changes. It outlasts a failover.
	patience   = 4 * time.Second
	retryDelay = 20 * time.Millisecond
)

// Group is a client of one group, on any node. It is safe for concurrent use.
type Group struct {
	name    string
	nodes   Nodes
	servers servers

	running context.Context
	stop    context.CancelFunc
	watcher sync.WaitGroup

	mu      sync.Mutex // guards the rest
	current primary
	changed <-chan struct{} // closed once current may be out of date
}

// Open returns the client of a group, which need not exist yet. It connects on demand.
func Open(name string, nodes Nodes) *Group {
	g := &Group{name: name, nodes: nodes, servers: servers{nodes: nodes}}
	g.running, g.stop = context.WithCancel(context.Background())
	g.watcher.Go(func() { // so that a new primary interrupts the calls that still wait for the former one
		for _, changed := g.primary(); await.Pause(g.running, time.Hour, changed); {
			_, changed = g.primary()
		}
	})
	return g
}

// Close drops the connections.
func (g *Group) Close() {
	g.stop()
	g.watcher.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	_ = g.current.client.Close()
	g.servers.close()
}

// primary returns the primary of the latest roster, and a channel that is closed when that may have changed.
func (g *Group) primary() (primary, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if old := g.current; old.client == nil || await.Closed(g.changed) && g.running.Err() == nil {
		g.current.Roster, g.changed = findRoster(g.nodes, func(r Roster) bool { return r.Name == g.name })
		if old.client == nil || old.Run != g.current.Run {
			g.current.client, g.current.servers = newClient(g.nodes, g.current.Primary, g.current.Run), &g.servers
		}
		if stale := old.client; stale != nil && stale != g.current.client {
			go stale.Close() // the interrupted calls report the failure; closing may wait for a node that is cut off
		}
	}
	return g.current, g.changed
}

// persist repeats a call, under each new roster, until a primary has answered it. Every command of the hot tier may be sent again.
func (g *Group) persist(ctx context.Context, call func(primary) error) error {
	for start := time.Now(); ; {
		p, changed := g.primary()
		err := p.refusal()
		if err == nil {
			if err = call(p); err == nil || isAnswer(err) {
				return err
			} else if !errors.As(err, new(lagError)) {
				err = p.explain(err)
			}
		}
		if time.Since(start) > patience || g.running.Err() != nil || !await.Pause(ctx, retryDelay, changed) {
			return fmt.Errorf("the Redis group %s: %w", g.name, err)
		}
	}
}

// isAnswer reports whether Redis has refused the command itself, rather than been in no state to run it.
func isAnswer(err error) bool {
	isOfState := func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) }
	return errors.As(err, new(redis.Error)) && !slices.ContainsFunc([]string{"READONLY", "LOADING", "UNBLOCKED", "WAIT", "EXECABORT"}, isOfState)
}

// Read sends commands to the primary.
func (g *Group) Read(ctx context.Context, queue func(redis.Pipeliner)) error {
	return g.persist(ctx, func(p primary) error { return p.read(ctx, queue) })
}

// Write sends commands to the primary, and returns once every server in the roster has fsynced them.
func (g *Group) Write(ctx context.Context, queue func(redis.Pipeliner) *redis.Cmd) (any, error) {
	var reply *redis.Cmd
	err := g.persist(ctx, func(p primary) (err error) {
		reply, err = p.write(ctx, queue)
		return err
	})
	if err != nil {
		return nil, err
	}
	return reply.Val(), nil
}

// SyncBarrier returns once every server in the roster has fsynced all earlier writes.
func (g *Group) SyncBarrier(ctx context.Context) error {
	_, err := g.Write(ctx, ping)
	return err
}

// Primary returns the client of the primary, or the reason why there is none.
func (g *Group) Primary() (*redis.Client, error) {
	p, _ := g.primary()
	return p.client, p.refusal()
}

// RewriteFiles rewrites the files of every server whose node is live. An erasure reports the other nodes itself.
func (g *Group) RewriteFiles(ctx context.Context) error {
	p, _ := g.primary()
	for _, node := range p.Servers {
		switch {
		case !g.nodes.IsLive(node):
		case !slices.Contains(p.Awaited(), node):
			return fmt.Errorf("the Redis of %s has yet to catch up", node)
		default:
			client := newClient(g.nodes, node, "")
			if err := errors.Join(redisconn.RewriteFiles(ctx, client, true), client.Close()); err != nil {
				return fmt.Errorf("the Redis of %s: %w", node, err)
			}
		}
	}
	return nil
}
