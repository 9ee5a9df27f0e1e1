package cluster

import "context"

// AwaitRevision returns once this node's view of the directory has reached a revision.
func (c *Cluster) AwaitRevision(ctx context.Context, revision int64) error {
	return c.dir.AwaitRevision(ctx, revision)
}
