package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tierq/tierq/broker/alias"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

const (
	// queuesPerStep is how many queues one step of a sweep passes over, if none of them needs work.
	queuesPerStep = 32 << 10
	// idsPerLock is how many ids a sweep looks up each time that it locks a queue.
	idsPerLock = 64
)

// Selector is the messages that an erasure ends: those that have, once had, or are copies of an id in one of the parts.
type Selector struct {
	Group string // if set, only messages of this group match, and a part covers every id below its Below
	Parts []index.ErasurePart
}

func (s *Selector) has(id message.ID) bool {
	return slices.ContainsFunc(s.Parts, func(part index.ErasurePart) bool {
		if part.Queue != id.Queue || id.Seq >= part.Below {
			return false
		}
		_, listed := slices.BinarySearch(part.Seqs, id.Seq)
		return listed || s.Group != ""
	})
}

func (s *Selector) matches(holder message.QueueID, m *message.Message) bool {
	return (s.Group == "" || m.Group == s.Group) &&
		(slices.ContainsFunc(m.OwnIDs(holder), s.has) || slices.ContainsFunc(m.GetLineage().CopyOf, s.has))
}

// needsBackfill reports whether some of the messages may have been dead-lettered before tierq recorded aliases.
func needsBackfill(parts []index.ErasurePart) bool {
	return slices.ContainsFunc(parts, func(part index.ErasurePart) bool { return !part.Aliased && !part.NoDeadLetters })
}

// allAliased reports whether all the messages were sent after tierq began to record aliases.
func allAliased(parts []index.ErasurePart) bool {
	return !slices.ContainsFunc(parts, func(part index.ErasurePart) bool { return !part.Aliased })
}

// mayHold reports whether a queue issued the part's ids, or has had messages from the queue that did.
// That is never so of a subscription, which is swept along with its topic.
func mayHold(q Queue, part index.ErasurePart) (may bool) {
	q.Peek(func(state *queue.Queue) { may = part.Queue == q.Ref().ID || state.HasAliasesFrom(part.Queue) })
	return may
}

// SweepRequest asks a store for the next step of a sweep. It and the other requests and results cross the network by field name.
type SweepRequest struct {
	Selector
	Job            string
	Fence          string // identifies one pass over all the stores
	Tenant, Prefix string
	From           SweepCursor
}

// SweepCursor is how far a sweep has got.
type SweepCursor struct {
	After       string          // the name of the last queue that is finished
	Queue       message.QueueID // the queue in which the search for a group has begun
	Next, Below message.Seq     // the sequence numbers that are left to search in that queue
}

// SweepResult is what a step of a sweep, or a fence, has done.
type SweepResult struct {
	Stamp   string // changes whenever the store has to raise the fence again
	Ended   int
	Follow  []message.ID // the group's messages that were first sent to another queue, which the caller must end by id
	Unread  string       // describes a damaged message that may be among those to erase
	Outside bool         // a queue outside the prefix has a selected message
	Next    *SweepCursor // nil once the sweep is over
}

// Sweep implements Store.
func (s *LocalStore) Sweep(ctx context.Context, request SweepRequest) (SweepResult, error) {
	w := sweeper{SweepRequest: request, backfill: s.config.Backfill, journal: s.config.Journal}
	w.result.Stamp = s.raiseFence(request)
	passed := 0
	for q := range s.config.Catalog.OfTenant(w.Tenant, w.From.After) {
		worked, more, err := w.sweepQueue(ctx, q)
		if err != nil && !errors.Is(err, fault.ErrDeleted) {
			return w.result, err
		}
		if !more || err != nil {
			w.From = SweepCursor{After: q.Ref().Name}
		}
		if passed++; worked || passed == queuesPerStep {
			w.result.Next = &w.From
			break
		}
	}
	return w.result, nil
}

// A sweeper takes one step of a sweep.
type sweeper struct {
	SweepRequest
	backfill *alias.Backfill
	journal  *journal.Journal
	result   SweepResult
}

// sweepQueue reports whether it did any work, which ends the step, and whether the queue needs another step.
func (w *sweeper) sweepQueue(ctx context.Context, q Queue) (worked, more bool, err error) {
	if q.IsOutbox() { // its messages will meet the fence of their target
		return false, false, nil
	}
	if needsBackfill(w.Parts) {
		more, damaged, err := w.backfill.Step(ctx, q)
		if more || err != nil {
			return true, true, err
		}
		if damaged != 0 {
			w.noteDamaged(q, damaged)
		}
	}
	if !slices.ContainsFunc(w.Parts, func(part index.ErasurePart) bool { return mayHold(q, part) }) {
		return w.result.Unread != "", false, nil
	}
	if w.Group == "" {
		return true, false, w.endByIDs(ctx, q)
	}
	err = w.endByGroup(ctx, q)
	return true, w.From.Next < w.From.Below, err
}

func (w *sweeper) endByIDs(ctx context.Context, q Queue) error {
	for _, part := range w.Parts {
		if !mayHold(q, part) {
			continue
		}
		for some := range slices.Chunk(part.Seqs, idsPerLock) {
			err := w.end(ctx, q, func(state *queue.Queue) (found []message.Seq) {
				if part.Queue == q.Ref().ID {
					found = slices.Clone(some)
				}
				for _, seq := range some {
					id := message.ID{Queue: part.Queue, Seq: seq}
					found = append(append(found, state.FindAlias(id)...), state.FindAlias(alias.OfCopies(id))...)
				}
				return found
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// endByGroup ends the group's next messages. It has to read them, since the index knows a group only by its hash.
func (w *sweeper) endByGroup(ctx context.Context, q Queue) error {
	var candidates []message.Seq
	own, cursor := q.Ref().ID, &w.From
	err := q.Do(ctx, func(_ message.Time, state *queue.Queue) error {
		if cursor.Queue != own {
			cursor.Queue, cursor.Next, cursor.Below = own, 0, state.NextSeq()
		}
		candidates, cursor.Next = scan.Range{Next: cursor.Next, Below: cursor.Below, Group: w.Group}.Step(state)
		return nil
	})
	if err != nil {
		return err
	}
	messages, damage, err := q.Read(ctx, candidates)
	if err != nil {
		return err
	}
	if len(messages) < len(candidates) {
		cursor.Next = candidates[len(messages)]
	}
	if damage != nil {
		w.noteDamaged(q, cursor.Next)
		cursor.Next = max(cursor.Next, damage.Last) + 1
	}
	var found []message.Seq
	for _, m := range messages {
		switch {
		case m == nil || !w.matches(own, m):
		case w.has(m.SentID(own)) || slices.ContainsFunc(m.GetLineage().CopyOf, w.has):
			found = append(found, m.Seq)
		default:
			w.result.Follow = append(w.result.Follow, m.SentID(own), message.ID{Queue: own, Seq: m.Seq})
		}
	}
	return w.end(ctx, q, func(*queue.Queue) []message.Seq { return found })
}

// end removes the messages that find returns from a queue, or from a topic and its subscriptions. A message counts once,
// however many of those had it.
//
// A topic stops listing the messages first. So a subscription is either made too late to get them, or early enough to be swept.
func (w *sweeper) end(ctx context.Context, q Queue, find func(*queue.Queue) []message.Seq) error {
	var stored []message.Seq
	var ended message.Set
	defer func() { w.result.Ended += int(ended.Len()) }()
	err := q.Do(ctx, func(_ message.Time, state *queue.Queue) error {
		stored = find(state)
		slices.Sort(stored)
		stored = slices.DeleteFunc(slices.Compact(stored), func(seq message.Seq) bool { return !state.Keeps(seq) })
		listed := slices.DeleteFunc(slices.Clone(stored), func(seq message.Seq) bool { return !state.Lists(seq) })
		if w.tally(q, listed, &ended); w.mayChange(q) {
			state.Remove(listed)
		}
		return nil
	})
	subscriptions := q.Subscriptions()
	if err != nil || len(stored) == 0 || len(subscriptions) == 0 {
		return err
	}
	for _, s := range subscriptions {
		had, err := s.Withdraw(ctx, stored, !w.mayChange(s))
		if err != nil && !errors.Is(err, fault.ErrDeleted) {
			return err
		}
		w.tally(s, had, &ended)
	}
	return w.journal.Flush(ctx)
}

func (w *sweeper) mayChange(q Queue) bool { return strings.HasPrefix(q.Ref().Name, w.Prefix) }

// tally adds the selected messages that a queue had to ended, or notes that the queue is outside the prefix.
func (w *sweeper) tally(q Queue, had []message.Seq, ended *message.Set) {
	if !w.mayChange(q) {
		w.result.Outside = w.result.Outside || len(had) > 0
		return
	}
	for _, seq := range had {
		ended.Add(seq)
	}
}

func (w *sweeper) noteDamaged(q Queue, seq message.Seq) {
	w.result.Unread = fmt.Sprintf("message %s is damaged, so it is not known whether to erase it", message.ID{Queue: q.Ref().ID, Seq: seq})
}
