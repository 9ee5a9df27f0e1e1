package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// A Source is a stopped store that has everything in RocksDB and its archive.
type Source struct {
	Queues, Keys int
	Messages     int64 // the number that are live or in history

	db      *rocks.DB
	archive cold.Objects
	meta    index.Meta
	catalog []directory.Queue // their parts have no shard yet
	access  auth.Records
	uses    auth.Uses
	bytes   int64 // the size of all blocks and segments
}

// ReadSource refuses a store that a cluster could not take over. seeds are the keys in the cluster's settings.
func ReadSource(db *rocks.DB, archive cold.Objects, seeds []auth.SecretKey) (s *Source, err error) {
	if s, err = ShardSource(db, archive); err != nil {
		return nil, err
	}
	state := index.NewState(db)
	if err := cmp.Or(state.Jobs(refuseRunning), s.readQueues(state), s.readAccess(seeds)); err != nil {
		return nil, err
	}
	return s, nil
}

// ShardSource returns a Source that can be copied, but has no catalog of its own to publish.
func ShardSource(db *rocks.DB, archive cold.Objects) (s *Source, err error) {
	s = &Source{db: db, archive: archive}
	if s.meta, err = index.NewState(db).Meta(); err != nil {
		return nil, err
	}
	layouts, err := index.NewRanges(db).Layouts()
	for _, layout := range layouts {
		s.bytes += layout.WarmBytes + layout.ColdBytes
	}
	return s, err
}

func refuseRunning(j index.Job) error {
	if j.State != index.JobRunning {
		return nil
	}
	return fmt.Errorf("job %s (%s of %s) is still running: start the single node, and wait for the job or cancel it", j.ID, j.Kind, queueOf(j))
}

func (s *Source) readQueues(state *index.State) error {
	err := state.Snapshots(func(snapshot index.Snapshot) error {
		ref := snapshot.Queue
		q, err := queue.Load(snapshot.State, state.Tables(ref.ID))
		if err != nil {
			return fmt.Errorf("queue %s: %w", ref, err)
		}
		settings := q.Settings()
		if settings.PartitionCount() > 1 { // a single node stores all partitions as one
			settings.Partitions = 0
		}
		record := directory.Queue{
			Tenant: ref.Tenant, Name: ref.Name, Settings: settings, Parts: []directory.Part{{ID: ref.ID}},
			CreatedAt: q.CreatedAt(), ModifiedAt: q.ModifiedAt(),
		}
		if record.IsSubscription() {
			record.TopicIDs = []message.QueueID{q.TopicID()}
		} else {
			s.Messages += q.Kept().Len()
		}
		s.Queues, s.catalog = s.Queues+1, append(s.catalog, record)
		return nil
	})
	slices.SortFunc(s.catalog, topicsFirst)
	return err
}

// topicsFirst puts each topic just before its subscriptions, which cannot exist without it.
func topicsFirst(a, b directory.Queue) int {
	return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.LogName(), b.LogName()), cmp.Compare(len(a.TopicIDs), len(b.TopicIDs)))
}

// readAccess loads the keys and tenants as a node would, because a record that a node refuses would stop the whole cluster.
func (s *Source) readAccess(seeds []auth.SecretKey) error {
	store := index.NewAccess(s.db)
	registry, err := auth.Open(auth.Config{Store: store, RootToken: auth.NewSecret()})
	if err != nil {
		return err
	}
	keys := registry.Keys("")
	for _, seed := range seeds {
		if slices.ContainsFunc(keys, func(k auth.Key) bool { return k.ID == seed.Key.ID }) {
			return fmt.Errorf("the cluster's settings already have a key with the id %s: revoke it on the single node", seed.Key.ID)
		}
	}
	s.Keys = len(keys)
	s.access, err = store.Load()
	s.uses = auth.TakeUses(s.access)
	delete(s.access, auth.FormatRecord) // the cluster has its own, which the import raises if it must
	return err
}

// metaFor returns the shard's meta record. Its commit number is zero, like that of the shard's empty Redis namespace. It keeps the
// source's receipt key, so that receipts stay valid.
func (s *Source) metaFor(a Attempt) index.Meta {
	return index.Meta{Format: index.Format, Store: a.Store, ReceiptKey: s.meta.ReceiptKey, At: s.meta.At, Claimed: true}
}

// eachFile runs work on every segment and sidecar, several at once.
func (s *Source) eachFile(ctx context.Context, work func(ctx context.Context, name string) error) error {
	return inParallel(ctx, func(ctx context.Context, start func(func() error)) error {
		return index.NewRanges(s.db).Segments(func(segment index.Range) error {
			for _, name := range cold.Files(segment.File) {
				start(func() error { return work(ctx, name) })
			}
			return ctx.Err()
		})
	})
}

// eachKey visits all of a family but the meta record, which an import replaces. visit must copy what it keeps.
func eachKey(ctx context.Context, db *rocks.DB, family rocks.Family, visit func(key, value []byte) error) (failure error) {
	const metaKey = "m"
	err := db.Scan(family, nil, nil, func(key, value []byte) bool {
		if failure = ctx.Err(); failure == nil && (family != rocks.Index || string(key) != metaKey) {
			failure = visit(key, value)
		}
		return failure == nil
	})
	return cmp.Or(err, failure)
}
