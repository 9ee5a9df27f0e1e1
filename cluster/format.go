package cluster

import (
	"context"

	"github.com/tierq/tierq/cluster/directory"
)

// requireFormat2 must precede the use of a feature that a node of format 1 would silently drop, unless a queue's record shows that
// use. It shuts such nodes out, or refuses while one is a member. feature is a plural for the error, such as "priorities".
func (c *Cluster) requireFormat2(ctx context.Context, feature string) error {
	if c.dir.HasFormat2() {
		return nil
	}
	_, err := c.update(ctx, func(change *directory.Change) error {
		change.RequireFormat2(feature)
		return nil
	})
	return err
}
