package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/recovery/backup"
)

// restoreScratch is the folder, in the data folder, where a cluster's shards wait to be merged.
const restoreScratch = "restore.tmp"

func (r *restoration) shardDir(name string) string {
	return filepath.Join(r.DataDir, restoreScratch, shardsDir, name)
}

func (r *restoration) readCatalog(ctx context.Context) error {
	var sealed bytes.Buffer
	file, _ := r.from.Catalog()
	if err := r.from.CopyTo(ctx, &sealed, file); err != nil {
		return err
	}
	data, err := r.keys.Reveal(sealed.Bytes())
	if err == nil {
		r.catalog, err = cluster.ReadCatalog(data)
	}
	return err
}

func (r *restoration) withRocks(dir string, work func(*rocks.DB) error) error {
	db, err := rocks.Open(filepath.Join(dir, warmDir), rocks.Options{Keyring: r.keys})
	if err != nil {
		return err
	}
	return errors.Join(work(db), db.Close())
}

// merge makes a single node's RocksDB of a cluster's shards.
func (r *restoration) merge(ctx context.Context) error {
	scratch := filepath.Join(r.DataDir, restoreScratch)
	err := r.withRocks(r.DataDir, func(db *rocks.DB) error {
		merger := r.catalog.NewMerger(db)
		for _, name := range r.catalog.Shards {
			err := r.withRocks(r.shardDir(name), func(shard *rocks.DB) error { return merger.Add(ctx, shard) })
			if err = errors.Join(err, os.RemoveAll(r.shardDir(name))); err != nil {
				return fmt.Errorf("shard %s: %w", name, err)
			}
		}
		if err := errors.Join(merger.Finish(), os.MkdirAll(filepath.Join(scratch, hotDir), 0o700)); err != nil {
			return err
		}
		// The messages that leave the outboxes get numbers, which the cluster may have issued since.
		if _, err := broker.Rewind(db, broker.RewindOptions{Now: r.Now}); err != nil {
			return err
		}
		c := Config{DataDir: scratch, RedisProgram: r.RedisProgram, Now: func() time.Time { return r.from.At }}.withDefaults()
		emptied, err := c.runBroker(ctx, db, r.objects, broker.OpenIdle, func(b *broker.Broker) (err error) {
			r.done.Splits, err = merger.Settle(ctx, b)
			return err
		})
		if err == nil && !emptied {
			return errors.New("the merged queues were still changing")
		}
		return err
	})
	return errors.Join(err, os.RemoveAll(scratch))
}

// RestoreCluster puts the backup in from into a new cluster, which must be running. It works in a temporary folder in c.DataDir.
func RestoreCluster(ctx context.Context, c ImportConfig, from string, paused bool) (done Restored, err error) {
	c.Config, c.Into = c.withDefaults(), c.withSecrets(c.Into)
	reader, err := backup.Open(ctx, from)
	if err != nil {
		return done, err
	}
	defer reader.Close()
	work, err := os.MkdirTemp(c.DataDir, "tierq-restore-")
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	into, err := cluster.OpenImporter(ctx, cluster.ImportConfig{
		Engines: c.Into, Scratch: work, Memory: splitMemory(c.Memory).rocks, Progress: c.Progress, Log: c.Log,
	})
	if err != nil {
		return done, err
	}
	defer into.Close()
	if err := into.RequireNew(ctx); err != nil {
		return done, err
	}
	c.DataDir = filepath.Join(work, "store")
	m := clusterRestore{importRun{ImportConfig: c, into: into}, reader, RestoreConfig{
		DataDir: c.DataDir, MasterKeys: c.MasterKeys, Paused: paused, Now: c.Now(), Progress: c.Progress, Checking: c.Checking,
	}}
	if _, isCluster := reader.Catalog(); isCluster {
		return m.restoreShards(ctx)
	}
	return m.restoreSingle(ctx)
}

// A clusterRestore restores one store at a time into a folder, and copies it to the cluster as an import does.
type clusterRestore struct {
	importRun
	from    *backup.Reader
	staging RestoreConfig
}

// refuseDamage is a step of a restoration.
func (r *restoration) refuseDamage(context.Context) error {
	if err := r.done.Report.Err(); err != nil {
		return fmt.Errorf("the backup came with damage, so %w\nRestore another, or restore this one into a single node, repair that, and import it", err)
	}
	return nil
}

func (m clusterRestore) restoreSingle(ctx context.Context) (Restored, error) {
	r := newRestoration(m.staging, m.from)
	done, err := r.run(ctx, r.copyKeys, r.copyFiles, r.rewind, r.verify, r.refuseDamage, r.finish)
	if done.TokenFile = ""; err == nil {
		m.restoring = true
		_, err = Import(ctx, m.ImportConfig)
	}
	return done, err
}

func (m clusterRestore) restoreShards(ctx context.Context) (done Restored, err error) {
	r := newRestoration(m.staging, m.from)
	if done, err = r.run(ctx, r.copyKeys, r.readCatalog); err != nil {
		return done, err
	}
	if m.staging.Paused {
		r.catalog.Pause()
	}
	if done.SuspendedKeys, err = r.catalog.SuspendKeys(); err != nil {
		return done, err
	}
	attempts := m.into.PlanRestore(r.catalog)
	for i, a := range attempts {
		messages, err := m.restoreShard(ctx, r.catalog, a)
		if done.Report.Messages += messages; err != nil {
			for _, begun := range attempts[:i+1] {
				err = errors.Join(err, m.discard(ctx, begun))
			}
			return done, fmt.Errorf("shard %s: %w", a.Shard, err)
		}
	}
	if err := m.into.PublishRestore(ctx, r.catalog, attempts); err != nil {
		return done, fmt.Errorf("publish the copies: %w\nRestore into another new cluster", err)
	}
	done.Queues = r.catalog.Logs()
	return done, nil
}

func (m clusterRestore) restoreShard(ctx context.Context, catalog *cluster.Catalog, a cluster.Attempt) (messages int64, err error) {
	if err := os.RemoveAll(m.DataDir); err != nil {
		return 0, err
	}
	r := newRestoration(m.staging, m.from.Shard(a.Shard))
	prepare := func(context.Context) error {
		return r.withRocks(r.DataDir, func(db *rocks.DB) error {
			if err := catalog.Fit(db, a.Shard); err != nil {
				return err
			}
			_, err := broker.Rewind(db, broker.RewindOptions{Now: r.Now, Pause: r.Paused})
			return err
		})
	}
	upload := func(ctx context.Context) error {
		return r.withRocks(r.DataDir, func(db *rocks.DB) error {
			source, err := cluster.ShardSource(db, r.objects)
			if err == nil {
				_, err = m.copyAndVerify(ctx, a, source)
			}
			return err
		})
	}
	done, err := r.run(ctx, r.copyKeys, r.copyFiles, prepare, r.verify, r.refuseDamage, upload)
	return done.Report.Messages, err
}
