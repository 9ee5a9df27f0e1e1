package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/loss"
	"github.com/tierq/tierq/cluster/mirror"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
)

var errLostMirror = errors.New("neither Redis nor the bucket has its manifest: bring back the bucket's objects")

// leadAfterLoss is the mirror's Lead for a shard whose loss the operator has accepted. It keeps what Redis has if that continues the
// bucket's last checkpoint, and otherwise goes back to that checkpoint. Even Redis may lack the last commits, so the numbers of
// messages and receipts jump in both cases. The shard's mark is cleared last, and every step can be repeated.
func (l *localCopy) leadAfterLoss(ctx context.Context, record directory.Shard) (*rocks.DB, error) {
	saved, err := mirror.LoadSaved(ctx, l.objects)
	if err != nil {
		return nil, err
	}
	keepsHot, err := continuesIn(ctx, saved, l.hot)
	switch {
	case err != nil || keepsHot:
	case saved.Number == 0 && record.Started:
		err = errLostMirror
	default:
		err = l.hot.Restart(ctx, saved.Number, saved.Data)
	}
	if err != nil {
		return nil, err
	}
	db, err := l.mirror.Lead(ctx)
	if err != nil {
		return nil, err
	}
	state, keepsHot, err := l.loadRemains(ctx, db, keepsHot)
	if err != nil {
		return nil, err
	}
	report, err := matchCatalog(state, l.c.dir.View, l.shard, keepsHot)
	if report.Recovery = record.Recovery; err == nil {
		err = report.Save(ctx, l.c.folder, "shard-"+l.shard)
	}
	if err == nil {
		err = state.Save()
	}
	if err == nil {
		_, err = broker.Rewind(db, broker.RewindOptions{Now: l.c.config.Now(), Store: record.Store, KeepHot: keepsHot})
	}
	if err != nil {
		return nil, err
	}
	l.c.log.Warn(`recovered a shard: "tierq cluster recover" shows what was lost`, "shard", l.shard, "kept_hot", keepsHot)
	return db, l.c.editShard(ctx, l.shard, func(s *directory.Shard) {
		if s.Recovery == record.Recovery {
			s.Recovery, s.Seen = "", 0
		}
	})
}

// continuesIn reports whether Redis has the bucket's last manifest, or a later one.
func continuesIn(ctx context.Context, saved mirror.Saved, store *hot.Store) (bool, error) {
	manifest, err := store.Manifest(ctx)
	if err != nil {
		return false, err
	}
	return saved.LeadsTo(manifest)
}

// loadRemains reads the checkpoint, and the journal too if it may and can. If not, it leaves Redis without a journal.
// The mover later drops the hot blocks that no queue keeps.
func (l *localCopy) loadRemains(ctx context.Context, db *rocks.DB, mayKeepHot bool) (_ *broker.Stopped, keepsHot bool, _ error) {
	state, err := broker.LoadStopped(db)
	if err != nil || !mayKeepHot {
		return state, false, err
	}
	if err = journal.CheckStores(ctx, l.hot, db); err == nil {
		err = state.ApplyJournal(ctx, l.hot)
	}
	// The journal needs an unknown key if that was made after the copy of the catalog.
	if !errors.Is(err, journal.ErrOutOfStep) && !errors.Is(err, hot.ErrDamaged) && !errors.Is(err, seal.ErrKey) {
		return state, true, err
	}
	l.c.log.Warn("giving up a shard's hot tail", "shard", l.shard, "cause", err)
	if err := l.hot.DropJournal(ctx); err != nil {
		return nil, false, err
	}
	return l.loadRemains(ctx, db, false)
}

// matchCatalog gives a shard's state, in memory, just the partitions that the catalog has, and says what each has lost.
// A partition that is missing may have given out ids, so it must be there when the numbers jump.
func matchCatalog(state *broker.Stopped, catalog *directory.View, shard string, keepsHot bool) (report loss.Report, err error) {
	checkpointAt, known := state.Meta().At, map[message.QueueID]*directory.Queue{}
	for _, record := range catalog.AllQueues() {
		part := slices.IndexFunc(record.Parts, func(p directory.Part) bool { return p.Shard == shard })
		if part < 0 {
			continue
		}
		if known[record.Parts[part].ID] = record; !record.IsSubscription() {
			state.Create(record.PartRef(part), partitionSettings(record, part), record.CreatedAt)
		}
	}
	dropped := state.DropPartitions(func(id message.QueueID) bool { return known[id] == nil })
	tails, err := state.HotTails()
	if err != nil {
		return report, fmt.Errorf("read the last checkpoint: %w", err)
	}
	var all []loss.Queue
	for _, tail := range tails {
		from := checkpointAt
		if record := known[tail.Queue.ID]; record != nil && from == 0 { // the shard has no checkpoint
			from = record.CreatedAt
		}
		q := lossOf(tail, from)
		if q.KeptHot = keepsHot; !keepsHot && tail.Oldest != 0 {
			q.SendsFrom, q.Missing = min(from, tail.Oldest).UTC(), tail.Unfinished
		}
		all = append(all, q)
	}
	deleted := catalog.Tombstones(shard)
	for _, tail := range dropped {
		if q := lossOf(tail, checkpointAt); !slices.Contains(deleted, directory.Part{ID: tail.Queue.ID, Shard: shard}) {
			q.Dropped, q.Missing = true, tail.Unfinished
			all = append(all, q)
		}
	}
	report.Add(loss.Report{Queues: all})
	return report, nil
}

func lossOf(tail broker.Tail, from message.Time) loss.Queue {
	q := loss.Queue{Tenant: tail.Queue.Tenant, Name: tail.Queue.ShortName(), Kind: "queue", SendsFrom: from.UTC(), AcksFrom: from.UTC()}
	if tail.IsOutbox {
		q.Kind = "outbox"
	} else if tail.Queue.Kind() == message.KindTopic {
		q.Kind = "topic"
	}
	return q
}
