package jobs

import (
	"cmp"
	"context"
	"slices"

	"github.com/tierq/tierq/broker/alias"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// Partition is a queue, or one partition of a queue, as PlanErasure sees it. Runner documents the methods.
type Partition interface {
	Recognize(ctx context.Context, ids []message.ID) ([]message.ID, error)
	PlanPart(ctx context.Context, seqs []message.Seq) (index.ErasurePart, error)
}

// PlanErasure checks a request to the queue that has these partitions, and works out what to erase. It ends no message.
// issuer finds the partition of any queue by its id, and returns nil if that has been deleted.
func PlanErasure(ctx context.Context, r EraseRequest, partitions []Partition, issuer func(message.QueueID) Partition) (index.Erasure, error) {
	e := index.Erasure{Group: r.Group, Prefix: r.Prefix}
	if err := r.check(); err != nil {
		return e, err
	}
	if r.Group != "" {
		for _, p := range partitions {
			part, err := p.PlanPart(ctx, nil)
			if err != nil {
				return e, err
			}
			e.Parts = append(e.Parts, part)
		}
		return e, nil
	}
	known, err := recognizeAll(ctx, r.IDs, partitions)
	if err != nil {
		return e, err
	}
	e.Parts = partsOf(known)
	for i, part := range e.Parts {
		if p := issuer(part.Queue); p != nil {
			if e.Parts[i], err = p.PlanPart(ctx, part.Seqs); err != nil {
				return e, err
			}
		}
	}
	return e, nil
}

// CheckErasable refuses an erasure that is asked of a subscription, since its topic stores the bytes.
func CheckErasable(ref message.QueueRef, settings queue.Settings) error {
	if topic := settings.Subscription.Topic; topic != "" {
		return fault.New(fault.Invalid, "%q is a subscription, so its messages are stored in the topic %q: erase them there",
			ref.ShortName(), topic)
	}
	return nil
}

func (r EraseRequest) check() error {
	if (len(r.IDs) == 0) == (r.Group == "") {
		return fault.New(fault.Invalid, "give either ids or a group")
	}
	if err := queue.CheckCount("the number of ids", len(r.IDs), 0, queue.MaxBatch); err != nil {
		return fault.New(fault.TooLarge, "%v", err)
	}
	return fault.Check(queue.CheckLabel("group", r.Group))
}

// recognizeAll refuses an id that no partition recognizes.
func recognizeAll(ctx context.Context, given []message.ID, partitions []Partition) (known []message.ID, err error) {
	ids := make([]message.ID, len(given))
	for i, id := range given {
		ids[i] = id.WithoutRedrives()
	}
	for _, p := range partitions {
		some, err := p.Recognize(ctx, ids)
		if err != nil {
			return nil, err
		}
		known = append(known, some...)
	}
	for i, id := range ids {
		if id == alias.OfCopies(id) || !slices.Contains(known, id) {
			return nil, neverHad(given[i])
		}
	}
	return known, nil
}

func neverHad(id message.ID) error {
	return fault.New(fault.NoMessage, "this queue never had a message %s; nothing was erased", id)
}

// partsOf groups ids by the queues that issued them.
func partsOf(ids []message.ID) (parts []index.ErasurePart) {
	ids = slices.SortedFunc(slices.Values(ids), func(a, b message.ID) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Seq, b.Seq))
	})
	for i, id := range slices.Compact(ids) {
		if i == 0 || id.Queue != parts[len(parts)-1].Queue {
			parts = append(parts, index.ErasurePart{Queue: id.Queue})
		}
		part := &parts[len(parts)-1]
		part.Seqs, part.Below = append(part.Seqs, id.Seq), id.Seq+1
	}
	return parts
}

// Recognize returns those ids that this queue issued, or that come from a queue from which it has had messages.
// If it stores a message under one of them that was first sent with another id, it adds that id.
func (r Runner) Recognize(ctx context.Context, ids []message.ID) (known []message.ID, err error) {
	own := r.q.Ref().ID
	if slices.ContainsFunc(ids, func(id message.ID) bool { return id.Queue != own }) {
		if err := r.m.config.Backfill.Finish(ctx, r.q); err != nil {
			return nil, err
		}
	}
	var arrivals []message.Seq // the messages that may have come from other queues
	err = r.q.Do(ctx, func(_ message.Time, state *queue.Queue) error {
		for _, id := range ids {
			isOwn := id.Queue == own && state.Issued(id.Seq)
			if isOwn || id.Queue != own && state.HasAliasesFrom(id.Queue) {
				known = append(known, id)
			}
			if isOwn && state.Keeps(id.Seq) && (state.HasAliases() || id.Seq < state.AliasedFrom()) {
				arrivals = append(arrivals, id.Seq)
			}
		}
		return nil
	})
	slices.Sort(arrivals)
	for reader := (scan.Reader{Queue: r.q}); err == nil && len(arrivals) > 0; arrivals = arrivals[1:] {
		var m *message.Message
		if m, _, err = reader.Read(ctx, arrivals); m != nil { // a damaged message is erased only by the id that was given
			known = append(known, m.SentID(own))
		}
	}
	return known, err
}

// PlanPart returns this queue's part of an erasure of ascending sequence numbers, or of a group if there are none.
// It refuses a number that the queue has not issued.
func (r Runner) PlanPart(ctx context.Context, seqs []message.Seq) (index.ErasurePart, error) {
	part := index.ErasurePart{Queue: r.q.Ref().ID, Seqs: seqs}
	err := r.q.Do(ctx, func(_ message.Time, state *queue.Queue) error {
		part.Below, part.NoDeadLetters = state.NextSeq(), state.Totals().DeadLettered == 0
		if len(seqs) == 0 {
			part.Aliased, part.Sources = state.AliasedFrom() <= 1, state.AliasSources()
			return nil
		}
		part.Aliased = state.AliasedFrom() <= seqs[0]
		for _, seq := range seqs {
			if !state.Issued(seq) {
				return neverHad(message.ID{Queue: part.Queue, Seq: seq})
			}
		}
		return nil
	})
	return part, err
}
