package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/hot/redisconn"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/warm"
)

// LocalStore is the Store of this broker. The erasure that calls it may be another broker's job.
type LocalStore struct {
	config         Config
	clearedDeleted atomic.Pointer[deletionMark]

	mu     sync.Mutex // guards fences
	fences map[fenceKey]*fence
}

// A deletionMark says when the store was last cleared of deleted queues, any of which may have held an erased message.
// It is not stored, so the first erasure after a restart clears them again.
type deletionMark struct {
	job       string // the erasure that cleared them
	deletions int64  // the mover's count of deleted queues when that began
}

// ClearRequest asks a store to remove the bytes of an erasure's messages, which have all ended.
type ClearRequest struct {
	Job, Tenant string
	Home        message.QueueID // the job's own queue, whose store has had the group's name in the job's record
	Parts       []index.ErasurePart
	Failing     bool // the job will fail whatever happens here, so nothing is worth waiting for
}

// ClearResult is the outcome of a ClearRequest.
type ClearResult struct {
	Shortfall index.Shortfall
	Untouched bool // the store has never held the messages
}

// Name implements Store.
func (*LocalStore) Name() string { return "" }

// FlushOutboxes implements Store.
func (s *LocalStore) FlushOutboxes(ctx context.Context, tenant string) error {
	return s.config.Router.FlushOutboxes(ctx, tenant, "")
}

// Clear implements Store. It saves no progress: each part looks at what is stored, so a repeat costs only what is left.
func (s *LocalStore) Clear(ctx context.Context, request ClearRequest) (ClearResult, error) {
	if err := s.FlushOutboxes(ctx, request.Tenant); err != nil { // an outbox may still keep what its target has taken
		return ClearResult{}, err
	}
	// In this order, a queue that is deleted meanwhile is either in the scope or counted among the deletions.
	scope := s.scopeOf(request)
	if err := s.config.Journal.Empty(ctx); err != nil {
		return ClearResult{}, retryLater("the journal cannot be emptied yet", err)
	}
	last, now := s.clearedDeleted.Load(), &deletionMark{request.Job, s.config.Mover.Deletions()}
	withDeleted := last == nil || last.deletions != now.deletions || last.job == request.Job
	untouched := len(scope) == 0 && !withDeleted && !s.exists(request.Home)
	mayRemain, err := s.findLeftovers(ctx, request.Tenant)
	if err == nil && !untouched {
		var damage error
		if damage, err = s.eraseBytes(ctx, scope, withDeleted); err == nil && withDeleted {
			s.clearedDeleted.Store(now)
		}
		mayRemain = cmp.Or(mayRemain, damage)
	}
	shortfall, err := s.shortfallOf(ctx, request.Job, mayRemain, err)
	return ClearResult{shortfall, untouched}, err
}

// shortfallOf separates what fails an erasure, which it returns as a Shortfall, from what the erasure should retry.
func (s *LocalStore) shortfallOf(ctx context.Context, job string, mayRemain, err error) (index.Shortfall, error) {
	switch {
	case err == nil && mayRemain != nil:
		return index.Shortfall{Code: string(fault.Damaged), Cause: mayRemain.Error()}, nil
	case err == nil || ctx.Err() != nil:
		return index.Shortfall{}, err
	}
	for _, permanent := range []error{rocks.ErrCorrupt, rocks.ErrNoRoomToErase, rocks.ErrNotCompacted, redisconn.ErrNotRewritten} {
		if errors.Is(err, permanent) {
			s.config.Log.Error("an erasure has failed", "job", job, "error", err)
			return index.Shortfall{Code: string(fault.Unavailable), Cause: permanent.Error() + ", as the server's log explains"}, nil
		}
	}
	return index.Shortfall{}, retryLater("a store cannot be cleared yet", err)
}

// scopeOf returns the sequence numbers to clear in each queue that has, or once had, messages from the erasure's queues.
// Nothing records the number of an ended message that was found by its group or came from another queue, so the scope
// is often the whole queue.
func (s *LocalStore) scopeOf(request ClearRequest) map[message.QueueID]*message.Set {
	var origins []message.QueueID
	for _, part := range request.Parts {
		origins = append(append(origins, part.Queue), part.Sources...)
	}
	scope := map[message.QueueID]*message.Set{}
	for q := range s.config.Catalog.OfTenant(request.Tenant, "") {
		q.Peek(func(state *queue.Queue) {
			if seqs := scopeIn(q.Ref().ID, state, request.Parts, origins); !seqs.Empty() {
				scope[q.Ref().ID] = seqs
			}
		})
	}
	return scope
}

func scopeIn(id message.QueueID, state *queue.Queue, parts []index.ErasurePart, origins []message.QueueID) *message.Set {
	seqs := new(message.Set)
	i := slices.IndexFunc(parts, func(part index.ErasurePart) bool { return part.Queue == id })
	switch listed := i >= 0 && len(parts[i].Seqs) > 0; {
	case slices.ContainsFunc(origins, state.HasAliasesFrom) || !listed && slices.Contains(origins, id):
		seqs.AddRange(1, state.NextSeq())
	case listed:
		for _, seq := range parts[i].Seqs {
			seqs.Add(seq)
		}
	}
	// A dead letter from before tierq recorded aliases has left no trace of either queue in the other.
	if state.AliasedFrom() > 1 && (needsBackfill(parts) || !allAliased(parts) && state.Totals().DeadLettered > 0) {
		seqs.AddRange(1, state.AliasedFrom()-1)
	}
	return seqs
}

func (s *LocalStore) exists(id message.QueueID) bool { return s.config.Catalog.ByID(id) != nil }

func (s *LocalStore) isTopic(id message.QueueID) bool {
	q := s.config.Catalog.ByID(id)
	return q != nil && q.Ref().Kind() == message.KindTopic
}

// eraseBytes carries on past data that it cannot clear, and reports the first of that as mayRemain.
func (s *LocalStore) eraseBytes(ctx context.Context, scope map[message.QueueID]*message.Set, withDeleted bool) (mayRemain, err error) {
	// The error texts of a topic's nacks are in the tables of its subscriptions, and nothing lists those that are deleted.
	spans, allTables := []rocks.Span{index.JobsSpan(), index.SnapshotsSpan()}, withDeleted || slices.ContainsFunc(slices.Collect(maps.Keys(scope)), s.isTopic)
	if allTables {
		spans = append(spans, index.AllTablesSpan())
	}
	if withDeleted {
		if err := s.config.Mover.EraseDeletedQueues(ctx); err != nil {
			return nil, err
		}
		spans = append(spans, warm.SpanExcept(s.exists))
	}
	for id, seqs := range scope {
		if err := s.config.Mover.Erase(ctx, id, seqs); errors.Is(err, mover.ErrMayRemain) {
			mayRemain = cmp.Or(mayRemain, err)
		} else if err != nil {
			return nil, err
		}
		s.config.EvictCache(id)
		if spans = append(spans, warm.SpanFrom(id, seqs.Min())); !allTables {
			spans = append(spans, index.TablesSpan(id))
		}
	}
	return mayRemain, errors.Join(s.config.DB.EraseDeleted(ctx, spans...), s.config.Hot.EraseDeleted(ctx))
}

// findLeftovers looks for set-aside data that belongs to no queue, and so cannot be erased. All that a repair has set
// aside counts, since those files and keys mix the messages of every queue.
func (s *LocalStore) findLeftovers(ctx context.Context, tenant string) (mayRemain, err error) {
	if err := s.config.Mover.FindSetAsideOfDeleted(ctx, tenant, s.exists); errors.Is(err, mover.ErrMayRemain) {
		return err, nil
	} else if err != nil {
		return nil, err
	}
	for _, dir := range s.config.AsideDirs {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if len(entries) > 0 {
			name := filepath.Join(filepath.Base(dir), entries[0].Name())
			return fmt.Errorf("%w: the data folder, or its cold/, has %q", mover.ErrMayRemain, name), nil
		}
	}
	key, err := s.config.Hot.FindSetAside(ctx)
	if key != "" {
		mayRemain = fmt.Errorf("%w: Redis has the key %q", mover.ErrMayRemain, key)
	}
	return mayRemain, err
}
