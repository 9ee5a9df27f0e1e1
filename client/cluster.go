package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/tierq/tierq/internal/wire"
)

type (
	// Cluster has a cluster's Nodes, Shards and Pins, and how many MovesLeft it has.
	Cluster = wire.Cluster
	// ClusterNode is a node that has joined, and has not been removed since.
	ClusterNode = wire.ClusterNode
	// Shard is a group of partitions that moves as one, from its Owner to the node where it is Wanted.
	Shard = wire.Shard
	// RedisGroup is the nodes whose Redis servers hold the hot tier of some shards.
	RedisGroup = wire.RedisGroup
	// Pin keeps a Tenant's queues, or one Queue, on a Node.
	Pin = wire.Pin
	// PinRequest asks for a Pin. WithNeighbours lets other queues in the same shards move too.
	PinRequest = wire.PinRequest
	// Partition is the Shard and Owner of a part of a queue.
	Partition = wire.Partition
	// ShardCheck has the Findings of the check of a Shard.
	ShardCheck = wire.ShardCheck
)

const (
	drainsPath = "/v1/cluster/drains/"
	pinsPath   = "/v1/cluster/pins"
)

// Cluster says where every shard is. Like Drain and Pin it is for the operator, and a single node refuses it.
func (c *Client) Cluster(ctx context.Context) (cluster Cluster, err error) {
	return fetch[Cluster](ctx, c, http.MethodGet, "/v1/cluster", nil)
}

// Drain has a node hand its shards over and take no more, even after a restart. It does not wait for the moves.
func (c *Client) Drain(ctx context.Context, node string) error {
	return c.do(ctx, http.MethodPut, drainsPath+url.PathEscape(node), nil, nil)
}

// Undrain lets a node take shards again.
func (c *Client) Undrain(ctx context.Context, node string) error {
	return c.do(ctx, http.MethodDelete, drainsPath+url.PathEscape(node), nil, nil)
}

// RemoveNode says that a stopped node has been wiped, so that it is no longer listed, and erasures no longer count on it.
func (c *Client) RemoveNode(ctx context.Context, node string) error {
	return c.do(ctx, http.MethodDelete, "/v1/cluster/nodes/"+url.PathEscape(node), nil, nil)
}

// CheckShard reads all that the bucket has of a shard, and reports any damage. With mend, the shard's owner first replaces what it can.
func (c *Client) CheckShard(ctx context.Context, shard string, mend bool) (ShardCheck, error) {
	return fetch[ShardCheck](ctx, c, http.MethodPost, "/v1/cluster/shards/"+url.PathEscape(shard)+"/check", wire.CheckRequest{Mend: mend})
}

// Pin keeps a tenant or a queue on a node for as long as that node is live. It does not wait for the moves.
func (c *Client) Pin(ctx context.Context, request PinRequest) error {
	if request.Node == "" { // the server would remove the pin
		return errors.New("a pin needs a node")
	}
	return c.do(ctx, http.MethodPost, pinsPath, request, nil)
}

// Unpin removes a queue's pin or, for "", the tenant's, if there is one.
func (c *Client) Unpin(ctx context.Context, tenant, queue string) error {
	return c.do(ctx, http.MethodPost, pinsPath, PinRequest{Tenant: tenant, Queue: queue}, nil)
}
