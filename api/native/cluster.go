package native

import (
	"context"
	"net/http"
	"strings"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
)

// Cluster lets the operator inspect a cluster and control where its shards go.
type Cluster interface {
	Status(ctx context.Context) wire.Cluster
	SetDrained(ctx context.Context, node string, drained bool) error
	RemoveNode(ctx context.Context, node string) error
	SetPin(ctx context.Context, request wire.PinRequest) error
	CheckShard(ctx context.Context, shard string, mend bool) (wire.ShardCheck, error)
	Partitions(tenant, queue string) []wire.Partition
}

// inCluster is decoded for a handler that needs a cluster. It refuses the request on a single node.
func inCluster[R any](serve func(*call, *R) error) func(*call) error {
	return decoded(func(c *call, request *R) error {
		if c.Cluster == nil {
			return fault.New(fault.Conflict, "this server is a single node: the setting cluster-peers makes it part of a cluster")
		}
		return serve(c, request)
	})
}

func getCluster(c *call, _ *wire.Empty) error {
	return c.reply(http.StatusOK, new(c.Cluster.Status(c.Context())))
}

func drainNode(c *call, _ *wire.Empty) error {
	drained := c.Request.Method == http.MethodPut
	err := c.Cluster.SetDrained(c.Context(), c.param("node"), drained)
	return c.noContent(c.audited(strings.ToLower(c.Request.Method)+" drain", c.param("node"), err))
}

func removeNode(c *call, _ *wire.Empty) error {
	err := c.Cluster.RemoveNode(c.Context(), c.param("node"))
	return c.noContent(c.audited("remove node", c.param("node"), err))
}

func checkShard(c *call, request *wire.CheckRequest) error {
	report, err := c.Cluster.CheckShard(c.Context(), c.param("shard"), request.Mend)
	if err := c.audited("check shard", c.param("shard"), err); err != nil {
		return err
	}
	return c.reply(http.StatusOK, &report)
}

func setPin(c *call, request *wire.PinRequest) error {
	if _, err := c.Auth.Tenant(request.Tenant); err != nil && request.Node != "" {
		return err
	}
	err := c.Cluster.SetPin(c.Context(), *request)
	return c.noContent(c.audited("set pin", request.Tenant+"/"+request.Queue, err))
}
