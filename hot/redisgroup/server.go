package redisgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tierq/tierq/hot/redisconn"
)

const (
	probeTimeout = 700 * time.Millisecond // for a question to one server
	poolSize     = 512                    // connections are made on demand, and each waiting write holds one
)

var errRestarted = errors.New("its Redis has restarted")

// newClient returns a client of a node's Redis. If run is not empty, it connects only to that run of Redis.
func newClient(nodes Nodes, node, run string) *redis.Client {
	options := &redis.Options{
		Addr: node, PoolSize: poolSize,
		Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) { return nodes.DialRedis(ctx, node) },
	}
	if run != "" {
		options.OnConnect = func(ctx context.Context, conn *redis.Conn) error {
			info := conn.InfoMap(ctx, "server", "cluster")
			if info.Err() != nil || info.Item("Server", "run_id") != run {
				return cmp.Or(info.Err(), errRestarted)
			}
			return redisconn.CheckSettings(ctx, conn, info, redisconn.OldestReplicated)
		}
	}
	return redis.NewClient(redisconn.Tune(options))
}

// servers keeps a client of each server that has been asked something.
type servers struct {
	nodes   Nodes
	clients sync.Map // of a node's name to *redis.Client
}

func (s *servers) client(node string) *redis.Client {
	known, ok := s.clients.Load(node)
	if !ok {
		fresh := newClient(s.nodes, node, "")
		if known, ok = s.clients.LoadOrStore(node, fresh); ok {
			_ = fresh.Close()
		}
	}
	client, _ := known.(*redis.Client)
	return client
}

// forget drops a client. After many failed dials, go-redis would try again only once a second.
func (s *servers) forget(node string) {
	if known, ok := s.clients.LoadAndDelete(node); ok {
		client, _ := known.(*redis.Client)
		_ = client.Close()
	}
}

func (s *servers) close() {
	for node := range s.clients.Range {
		s.forget(node.(string))
	}
}

// A stamp says how recent a server's data is.
type stamp struct{ generation, writes int64 }

func (s stamp) compare(other stamp) int {
	return cmp.Or(cmp.Compare(s.generation, other.generation), cmp.Compare(s.writes, other.writes))
}

// state describes a server at one moment.
type state struct {
	replication
	stamp
	run       string
	rewriting bool   // after a full sync, a server fsyncs nothing until it has rewritten its append-only file
	isLinked  bool   // it is a replica that has finished copying its primary
	fullSyncs string // how many it has begun to serve
}

func (s *servers) inspect(ctx context.Context, node string, r Roster) (found state, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	pipe := s.client(node).Pipeline()
	info, fields := pipe.InfoMap(ctx, "server", "persistence", "stats", "replication"), pipe.HGetAll(ctx, r.stampKey())
	if _, err := pipe.Exec(ctx); err != nil {
		if !errors.As(err, new(redis.Error)) && !errors.Is(err, redis.ErrClosed) {
			s.forget(node)
		}
		return found, fmt.Errorf("the Redis of %s: %w", node, err)
	}
	found = state{replication: replicationOf(info), run: info.Item("Server", "run_id"), rewriting: redisconn.IsRewriting(info)}
	found.isLinked, found.fullSyncs = info.Item("Replication", "master_link_status") == "up", info.Item("Stats", "sync_full")
	found.generation, _ = strconv.ParseInt(fields.Val()["generation"], 10, 64) // absent is 0
	found.writes, _ = strconv.ParseInt(fields.Val()["writes"], 10, 64)
	return found, nil
}

// replication is what a server reports in INFO replication.
type replication struct {
	isPrimary bool
	offset    int64            // of the replication stream
	acked     map[string]int64 // the offset that each online replica has acknowledged, by its node
}

func replicationOf(info *redis.InfoCmd) replication {
	section := info.Val()["Replication"]
	r := replication{isPrimary: section["role"] == "master", acked: map[string]int64{}}
	r.offset, _ = strconv.ParseInt(section["master_repl_offset"], 10, 64) // every version of Redis has this field
	for i := range len(section) {
		fields := map[string]string{}
		line, listed := section["slave"+strconv.Itoa(i)]
		if !listed {
			break
		}
		for field := range strings.SplitSeq(line, ",") {
			name, value, _ := strings.Cut(field, "=")
			fields[name] = value
		}
		// A replica announces its node's name as its address. One that has reconnected may be listed twice.
		if offset, err := strconv.ParseInt(fields["offset"], 10, 64); err == nil && fields["state"] == "online" {
			r.acked[fields["ip"]] = max(r.acked[fields["ip"]], offset)
		}
	}
	return r
}
