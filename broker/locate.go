package broker

import (
	"context"
	"errors"
	"iter"

	"github.com/tierq/tierq/broker/alias"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/message"
)

// At calls use with the queue that has a message now, and the id under which that queue stores it. It looks
// beyond q only for an id that q issued, and only in queues whose names start with prefix.
func At(ctx context.Context, q Handle, id message.ID, prefix string, use func(Handle, message.ID) error) error {
	// A search misses a message that moves behind it, so one miss proves nothing.
	const searches = 3
	err := use(q, id.WithoutRedrives())
	for i := 0; i < searches && fault.CodeOf(err) == fault.NoMessage; i++ {
		var holder Handle
		var stored message.ID
		if holder, stored, err = q.Locate(ctx, id.WithoutRedrives(), prefix); err == nil {
			err = use(holder, stored)
		}
	}
	if fault.CodeOf(err) == fault.NoMessage {
		return NoSuchMessage(id)
	}
	return err
}

// Search asks for the message that has an id as an alias.
type Search struct {
	ID             message.ID
	Tenant, Prefix string
	// OldDeadLetters names a queue in which the message may be a dead letter that has no alias yet.
	OldDeadLetters string
}

// Location is where a message is stored. The zero value is nowhere.
type Location struct {
	Queue string
	ID    message.ID
}

// Locate is one search of At, for a message that q does not store under that id.
func (q *Queue) Locate(ctx context.Context, id message.ID, prefix string) (Handle, message.ID, error) {
	at, further, err := q.SearchOwn(ctx, id, prefix)
	if err == nil && further != nil {
		at, err = q.b.Search(ctx, *further)
	}
	if err != nil {
		return nil, id, err
	}
	if holder := q.b.catalog.find(q.ref.Tenant, at.Queue); holder != nil && holder.LogID() == at.ID.Queue {
		return holder, at.ID, nil
	}
	return nil, id, NoSuchMessage(id)
}

// SearchOwn looks for an id among the queue's aliases. If it is not there but the queue issued it, it says how to search the other queues.
// A subscription issues no ids, and so never searches further: it could find another subscription's dead letter.
func (q *Queue) SearchOwn(ctx context.Context, id message.ID, prefix string) (at Location, further *Search, err error) {
	if id.Queue != q.LogID() {
		if err := q.b.backfill.Finish(ctx, access{q}); err != nil {
			return at, nil, err
		}
	}
	err = q.do(ctx, func(message.Time, *journal.Change) error {
		if at = q.aliased(id); at == (Location{}) && id.Queue == q.ref.ID && q.state.Issued(id.Seq) {
			further = &Search{ID: id, Tenant: q.ref.Tenant, Prefix: prefix}
			if id.Seq < q.state.AliasedFrom() && q.state.Totals().DeadLettered > 0 {
				further.OldDeadLetters = q.state.Settings().DeadLetter.Queue
			}
		}
		return nil
	})
	return at, further, err
}

// aliased finds the message that has id as an alias. The queue must be locked.
func (q *Queue) aliased(id message.ID) Location {
	if id != alias.OfCopies(id) {
		if seqs := q.state.FindAlias(id); len(seqs) > 0 {
			return Location{q.ref.Name, message.ID{Queue: q.LogID(), Seq: seqs[0]}}
		}
	}
	return Location{}
}

// Search looks through a tenant's queues. It has a message that is in an outbox sent on, so that the next search finds it.
func (b *Broker) Search(ctx context.Context, s Search) (at Location, err error) {
	for q := range b.queuesOf(s.Tenant, s.Prefix, "") {
		if q.ref.Name == s.OldDeadLetters {
			err = q.b.backfill.Finish(ctx, access{q})
		}
		if err == nil && q.topic == nil && q.hasAliasesFrom(s.ID.Queue) {
			err = q.do(ctx, func(message.Time, *journal.Change) error {
				at = q.aliased(s.ID)
				return nil
			})
		}
		switch {
		case errors.Is(err, fault.ErrDeleted):
			err = nil
		case err == nil && at != (Location{}) && q.outbox != nil:
			if err := b.router.Forward(ctx, q.outbox); err != nil {
				return Location{}, fault.Transient(fault.Unavailable, "the message is on its way to another queue: try again", err)
			}
			return Location{}, nil
		case err != nil || at != (Location{}):
			return at, err
		}
	}
	return at, nil
}

func (q *Queue) hasAliasesFrom(source message.QueueID) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.state.HasAliasesFrom(source)
}

// queuesOf yields a tenant's queues and outboxes by name, a page of the catalog at a time.
func (b *Broker) queuesOf(tenant, prefix, after string) iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		for more := true; more; {
			page := b.Queues(tenant, prefix, after, MaxBatch)
			for _, q := range page {
				if after = q.ref.Name; !yield(q) {
					return
				}
			}
			more = len(page) == MaxBatch
		}
	}
}
