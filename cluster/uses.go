package cluster

import (
	"context"
	"maps"
	"slices"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/message"
)

// The times at which keys were last used have etcd keys of their own. As access records, each save would make every node reload,
// and could refuse another node's change of keys.

// ShareUses gives the other nodes the uses of keys that this one has yet to save. It must precede Join.
func (c *Cluster) ShareUses(recent func() auth.Uses) { c.keys.recentUses = recent }

var recentUsesOp = newNodeOp("uses", func(_ context.Context, c *Cluster, _ none, _ broker.Memory) (auth.Uses, error) {
	if c.keys.recentUses == nil {
		return auth.Uses{}, nil
	}
	uses := c.keys.recentUses()
	maps.DeleteFunc(uses, func(_ string, at message.Time) bool { return at == 0 })
	return uses, nil
})

// LoadUses has only the saved times of a node that does not answer.
func (s accessStore) LoadUses(ctx context.Context) (auth.Uses, error) {
	uses := auth.Uses{}
	for _, recent := range askAll(ctx, s.c, recentUsesOp, none{}) {
		uses.Merge(recent)
	}
	uses.Merge(s.c.dir.Uses())
	return uses, nil
}

func (s accessStore) SaveUses(ctx context.Context, uses auth.Uses) error {
	for ids := range slices.Chunk(slices.Collect(maps.Keys(uses.ChangesTo(s.c.dir.Uses()))), directory.MaxChanges) {
		_, err := s.c.update(ctx, func(change *directory.Change) error {
			changes := uses.ChangesTo(s.c.dir.Uses()) // again, since another node may have saved later times
			for _, id := range ids {
				if at, changed := changes[id]; changed {
					change.PutUse(id, at)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
