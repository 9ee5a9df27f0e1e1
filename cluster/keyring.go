package cluster

import (
	"context"

	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/internal/seal"
)

// Keyring has the data keys of all shards.
func (c *Cluster) Keyring() *seal.Keyring { return c.dir.Keyring() }

// Folder is the cluster's own folder of the bucket, above those of its shards.
func (c *Cluster) Folder() *bucket.Bucket { return c.folder }

// RotateKeys is the keyring's Rotate. It returns once every node encrypts with the new data key.
func (c *Cluster) RotateKeys(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, failoverWait)
	defer cancel()
	if err := c.Keyring().Rotate(ctx); err != nil {
		return explainUpdate(err)
	}
	c.broadcast(changeNotice{Revision: c.dir.Revision()})
	return nil
}

// SealRecords encrypts the records in etcd that were stored before the keyring had a key.
func (c *Cluster) SealRecords(ctx context.Context) error { return c.dir.SealRecords(ctx) }
