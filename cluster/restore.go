package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// A Catalog is that of a backup which is being restored.
type Catalog struct {
	directory.Catalog
	names map[message.QueueID]string // the stored name of each partition after the restore
}

// ReadCatalog decodes the catalog of a backup.
func ReadCatalog(data []byte) (*Catalog, error) {
	c := &Catalog{names: map[message.QueueID]string{}}
	err := stored.DecodeInto(data, &c.Catalog)
	if c.Format > directory.Format {
		err = fmt.Errorf("format %d: %w", c.Format, message.ErrNewerFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("read the backup's catalog: %w", err)
	}
	slices.SortFunc(c.Queues, topicsFirst)
	for _, record := range c.Queues {
		for _, part := range record.Parts {
			c.names[part.ID] = record.Name
		}
	}
	return c, nil
}

// fit gives the partitions in a stopped shard their names, and drops those that the shard had yet to delete.
func (c *Catalog) fit(db *rocks.DB, nameOfOutbox func(message.QueueRef) string) error {
	state := index.NewState(db)
	meta, err := state.Meta()
	if err != nil {
		return err
	}
	var cp index.Checkpoint
	err = state.Snapshots(func(s index.Snapshot) error {
		name := c.names[s.Queue.ID]
		if strings.Contains(s.Queue.Name, broker.OutboxMark) {
			name = nameOfOutbox(s.Queue)
		}
		if name == "" {
			cp.DeleteQueue(s.Queue.ID)
		} else if name != s.Queue.Name {
			s.Queue.Name = name
			cp.PutQueue(s, state.Tables(s.Queue.ID))
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = state.Jobs(func(j index.Job) error {
		if j.State == jobs.Running && c.names[j.QueueID] == "" {
			cp.PutJob(jobs.Ended(j, meta.At, errors.New("its queue has been deleted")))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return state.Write(&cp, meta)
}

// Fit makes a stopped shard have the partitions that the catalog gives it, so that a rewind moves the numbers of all of them on.
func (c *Catalog) Fit(db *rocks.DB, shard string) error {
	if err := c.fit(db, func(ref message.QueueRef) string { return ref.Name }); err != nil {
		return err
	}
	state, err := broker.LoadStopped(db)
	if err != nil {
		return err
	}
	for _, record := range c.Queues {
		if i := slices.IndexFunc(record.Parts, func(p directory.Part) bool { return p.Shard == shard }); i >= 0 && !record.IsSubscription() {
			state.Create(record.PartRef(i), partitionSettings(&record, i), record.CreatedAt)
		}
	}
	return state.Save()
}

// Logs counts the queues and topics.
func (c *Catalog) Logs() (n int) {
	for _, record := range c.Queues {
		if !record.IsSubscription() {
			n++
		}
	}
	return n
}

// Pause pauses what a rewind does. A shard would otherwise take the settings from the catalog, and go on.
func (c *Catalog) Pause() {
	for i := range c.Queues {
		if c.Queues[i].Ref().Kind() == message.KindQueue {
			c.Queues[i].Settings.Paused = true
		}
	}
}

// SuspendKeys is auth.Suspend for the catalog's keys.
func (c *Catalog) SuspendKeys() (int, error) {
	return auth.Suspend(recordsStore(c.Access))
}

type recordsStore auth.Records

func (s recordsStore) Load() (auth.Records, error) { return maps.Clone(s), nil }

func (s recordsStore) Write(changes auth.Records) error {
	for name, value := range changes {
		if s[name] = value; value == nil {
			delete(s, name)
		}
	}
	return nil
}

var errNotNew = errors.New("the cluster has had queues: a restore goes only into a new cluster, which no client or definitions file has used")

// PlanRestore names a copy for each shard of a catalog. Each keeps its name, so the cluster must have none.
func (im *Importer) PlanRestore(c *Catalog) (attempts []Attempt) {
	for _, record := range im.newShards(c.Shards...) {
		attempts = append(attempts, im.attemptAt(record))
	}
	return attempts
}

// RequireNew refuses a cluster that has a shard.
func (im *Importer) RequireNew(ctx context.Context) error {
	return im.edit(ctx, func(*directory.Change) error { return im.requireNew() })
}

func (im *Importer) requireNew() error {
	if len(im.dir.Shards()) > 0 {
		return errNotNew
	}
	return nil
}

// PublishRestore has the cluster serve the verified copies. The shards come last, so none is served before all its targets exist.
func (im *Importer) PublishRestore(ctx context.Context, c *Catalog, attempts []Attempt) error {
	delete(c.Access, auth.FormatRecord) // the cluster has its own
	all := im.accessAdditions(c.Access, c.Uses, true)
	for _, pin := range c.Pins {
		all = append(all, addition{stored.Encode(pin), func(change *directory.Change, _ auth.Records) error {
			change.PutPin(pin)
			return nil
		}})
	}
	for _, record := range c.Queues {
		all = append(all, addition{stored.Encode(record), func(change *directory.Change, _ auth.Records) error {
			change.PutQueue(&record)
			return im.requireNew()
		}})
	}
	for _, a := range attempts {
		all = append(all, im.shardAddition(a))
	}
	return im.publish(ctx, all)
}
