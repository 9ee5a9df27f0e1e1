package cluster

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/recovery/backup"
)

// Backups is the server's side of a backup of the whole cluster.
type Backups struct{ c *Cluster }

// Backups returns the cluster's counterpart of a backup.Source.
func (c *Cluster) Backups() Backups { return Backups{c} }

// Send streams a backup to the writer that start returns.
func (b Backups) Send(ctx context.Context, request wire.BackupRequest, start func(contentType string) io.Writer) error {
	c := b.c
	store := fmt.Sprint(c.identity(), "-", c.dir.Identity().Era)
	if err := backup.CheckStore(request, store); err != nil {
		return err
	}
	err := c.withCut(ctx, c.dir.Catalog().Shards, func(ctx context.Context, k *cut) error {
		if !k.hasAll() {
			return fault.New(fault.Conflict, "a shard got its first queue as the backup began: run it again")
		}
		shards := func(visit func(backup.Shard) error) error {
			for _, name := range k.catalog.Shards {
				if err := k.stage(ctx, name, func(s backup.Shard, _ string) error { return visit(s) }); err != nil {
					return err
				}
			}
			return nil
		}
		whole := backup.Cluster{Instant: broker.Instant{Store: store, At: k.at}, Catalog: stored.Encode(k.catalog), Keyring: c.Keyring(), Shards: shards}
		return whole.Send(ctx, request, start)
	})
	if err != nil {
		c.log.Warn("a backup did not finish", "error", err)
	}
	return err
}

// Last is the instant of the newest backup that its receiver confirmed to any node, or zero.
func (b Backups) Last() time.Time {
	if at := b.c.dir.LastBackup(); at != 0 {
		return at.UTC()
	}
	return time.Time{}
}

// Finished records that the receiver has safely stored the backup taken at the given instant.
func (b Backups) Finished(at time.Time) error {
	revision, err := b.c.update(b.c.running, func(change *directory.Change) error {
		change.PutLastBackup(message.TimeOf(at))
		return nil
	})
	if err == nil {
		b.c.broadcast(changeNotice{Revision: revision})
		b.c.log.Info("a backup is finished", "instant", at.UTC())
	}
	return err
}
