package driver

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tierq/tierq/bench/process"
	"github.com/tierq/tierq/internal/wire"
)

// shardsPerNode is what the manual advises for a cluster that outgrows its peers.
const shardsPerNode = 8

// tierqCluster is a cluster and its bucket, used through the Go client. Calls that are not traffic go to the first node.
type tierqCluster struct {
	*tierqServer
	balancer
	isPartitioned bool // the queue has a partition for each node
	script        string
	dir           string // that of the latest Start
	bucket        port
	nodes         []*tierqGo
}

func (d tierqCluster) newDriver(p Programs) (_ Driver, err error) {
	if d.tierqServer, err = newTierqServer(p); err == nil {
		d.script, err = locate(p.ClusterScript, "run the benchmark from the top of the repository")
	}
	return &d, err
}

func (d *tierqCluster) Start(ctx context.Context, group *process.Group, dir string) (err error) {
	count := cmp.Or(d.setup.Nodes, Replicas)
	if dir != d.dir { // a restart keeps the addresses, by which the nodes know each other
		if d.bucket, err = freeRun(bucketPorts + count); err != nil {
			return err
		}
		d.dir, d.port, d.balancer = dir, d.bucket+bucketPorts, balancer{}
		for i := range port(count) {
			d.ports = append(d.ports, d.port+i)
		}
	}
	coldURL, err := startBucket(ctx, group, d.script, dir, d.bucket)
	if err != nil {
		return err
	}
	servers, err := d.commands(coldURL)
	if err == nil {
		err = group.StartNodes(ctx, servers, func() error { return d.settled(ctx) })
	}
	if err != nil {
		return err
	}
	var settings wire.Settings
	if d.isPartitioned {
		settings.Partitions = &count
	}
	conn := d.connect()
	defer conn.Close()
	if err := conn.Create(ctx, settings); err != nil {
		return err
	}
	return group.Await(ctx, func() error { return d.settled(ctx) }) // a new queue can make shards move
}

func (d *tierqCluster) commands(coldURL string) (servers []*exec.Cmd, _ error) {
	var peers []string
	for _, p := range d.ports[:Replicas] {
		peers = append(peers, "http://"+p.address())
	}
	d.setup.RootToken = cmp.Or(d.setup.RootToken, rand.Text()+rand.Text())
	// Quick rebalancing only shortens the start: no shard moves once the clock runs.
	d.flags = []string{"--cluster-peers", strings.Join(peers, ","), "--cold-url", coldURL, "--rebalance-every", "10ms"}
	if len(d.ports) > Replicas {
		d.flags = append(d.flags, "--cluster-shards", strconv.Itoa(shardsPerNode*len(d.ports)))
	}
	d.nodes = nil
	for i, p := range d.ports {
		node, dir := *d.tierqServer, filepath.Join(d.dir, fmt.Sprint("node", i))
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		node.port = p
		server := node.command(dir)
		server.Env = append(server.Env, bucketVariables...)
		d.nodes, servers = append(d.nodes, &tierqGo{tierqServer: &node}), append(servers, server)
	}
	return servers, nil
}

// settled fails until every node has joined, every shard is where it belongs, and every write goes to as many servers as the peers' do.
func (d *tierqCluster) settled(ctx context.Context) error {
	conn := d.connect()
	defer conn.Close()
	var state wire.Cluster
	if err := conn.Call(ctx, http.MethodGet, "/v1/cluster", nil, &state); err != nil {
		return err
	}
	isSettled := len(state.Nodes) == len(d.ports) && state.MovesLeft == 0 && len(state.RedisGroups) == len(d.ports)/Replicas
	for _, node := range state.Nodes {
		isSettled = isSettled && node.Answering
	}
	for _, group := range state.RedisGroups {
		isSettled = isSettled && len(group.InSync) >= Replicas
	}
	if !isSettled {
		return fmt.Errorf("the cluster has not settled: %d moves are left; %+v; %+v", state.MovesLeft, state.Nodes, state.RedisGroups)
	}
	return nil
}

func (d *tierqCluster) Producer(ctx context.Context) (Producer, error) {
	return d.nodes[d.nextProducer()].Producer(ctx)
}

func (d *tierqCluster) Consumer(ctx context.Context, batch int) (Consumer, error) {
	return d.nodes[d.nextConsumer()].Consumer(ctx, batch)
}
