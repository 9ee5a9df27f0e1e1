package cluster

import (
	"context"
	"errors"

	"github.com/tierq/tierq/auth"
)

// AwaitRevision returns once this node's view of the directory has reached a revision.
func (c *Cluster) AwaitRevision(ctx context.Context, revision int64) error {
	return c.dir.AwaitRevision(ctx, revision)
}

// SavedUses returns the times of use that are in etcd.
func (c *Cluster) SavedUses() auth.Uses { return c.dir.Uses() }

// Grant changes whenever a shard is given to a node.
func (c *Cluster) Grant(shard string) int64 { return c.dir.Owner(shard).Grant }

// Scrub makes a pass over each shard that this node serves.
func (c *Cluster) Scrub(ctx context.Context) (err error) {
	c.eachServed(func(v *servedShard) { err = errors.Join(err, v.scrub.Pass(ctx)) })
	return err
}
