package mover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

const (
	// blockBytes is the size of a warm block before compression.
	blockBytes = 128 << 10
	// batchBytes is how many stored bytes one synced write moves.
	batchBytes = 4 << 20
)

// A demotion is the oldest hot blocks of one queue, chosen to move to warm.
type demotion struct {
	from   snapshot
	blocks []hot.Ref
	// urgent means that senders need the room. The blocks are then stored verbatim, in hot's fast encoding, and recompressed later.
	urgent bool
}

// demote carries out a plan as one move for each batch, so that small queues share a sync. The caller holds hotLock.
func (m *Mover) demote(ctx context.Context, plan []demotion) error {
	plan = slices.DeleteFunc(plan, func(d demotion) bool { return len(d.blocks) == 0 })
	batch, plan := cutBatch(plan)
	for fetched := m.fetchAhead(ctx, batch); len(batch) > 0; {
		next, rest := cutBatch(plan)
		mv := &move{kind: "demote"}
		mv.copy = func() error {
			data, err := fetched()
			if err != nil {
				return fmt.Errorf("read hot blocks: %w", err)
			}
			fetched = m.fetchAhead(ctx, next)
			mv.changes, err = m.copyToWarm(ctx, batch, data)
			return err
		}
		if err := m.runMove(ctx, mv); err != nil {
			for _, d := range slices.Concat(batch, next, rest) {
				d.from.queue.nextAgeDemotion = 0 // the retry need not wait
			}
			_, _ = fetched() // so that no read outlives the demotion
			return err
		}
		batch, plan = next, rest
	}
	return nil
}

// cutBatch takes up to batchBytes and refsPerCall blocks from the front of plan, splitting a demotion if it must.
func cutBatch(plan []demotion) (batch, rest []demotion) {
	room, refs := int64(batchBytes), refsPerCall
	for len(plan) > 0 && room > 0 && refs > 0 {
		d := &plan[0]
		n := refsCovering(d.blocks[:min(refs, len(d.blocks))], &room, 0)
		batch = append(batch, demotion{d.from, d.blocks[:n], d.urgent})
		refs -= n
		if d.blocks = d.blocks[n:]; len(d.blocks) == 0 {
			plan = plan[1:]
		}
	}
	return batch, plan
}

// fetchAhead starts to read a batch, so that Redis sends it while RocksDB writes the batch before. The function that it returns
// waits for the blocks.
func (m *Mover) fetchAhead(ctx context.Context, batch []demotion) func() ([][]byte, error) {
	var refs []hot.Ref
	for _, d := range batch {
		refs = append(refs, d.blocks...)
	}
	fetched := sync.OnceValues(func() ([][]byte, error) { return m.hot.Read(ctx, refs...) })
	if len(refs) > 0 {
		go fetched() //nolint:errcheck // The caller gets the error.
	}
	return fetched
}

// copyToWarm packs a batch's hot blocks, whose bytes are in data, into verified warm blocks. They are written by commit.
func (m *Mover) copyToWarm(ctx context.Context, batch []demotion, data [][]byte) (_ []*change, err error) {
	// Blocks that have finished since the plan was made may have left Redis. A fresh view keeps that from looking like damage.
	for i := range batch {
		batch[i].from = m.snapshot(batch[i].from.queue)
	}
	encoding := newEncoding()
	packers := make([]*packer, len(batch))
	for i, d := range batch {
		packers[i] = &packer{encoding: encoding, keys: m.db.Keyring(), queue: d.from.queue.id}
		if err = m.pack(ctx, packers[i], d, data); err != nil {
			break
		}
		data = data[len(d.blocks):]
	}
	if err = errors.Join(err, encoding.Wait()); err != nil {
		return nil, err
	}
	changes := make([]*change, len(batch))
	for i, d := range batch {
		changes[i] = &change{snapshot: d.from, add: packers[i].placements(), warmBelow: d.blocks[len(d.blocks)-1].Last() + 1}
	}
	return changes, nil
}

// pack feeds a packer with a queue's hot blocks. A damaged block is copied as it is, under a range that is marked as damaged.
func (m *Mover) pack(ctx context.Context, p *packer, d demotion, data [][]byte) error {
	defer p.flush()
	for i, ref := range d.blocks {
		r := index.Range{
			Queue: ref.Queue, Tier: message.Warm, First: ref.First, Last: ref.Last(), Count: int64(ref.Count),
			Bytes: int64(len(data[i])), Oldest: ref.SentAt, Newest: ref.SentAt,
		}
		if d.from.view.kept(r.First, r.Last) == 0 {
			continue
		}
		if d.urgent && !d.from.view.sparse(r) {
			if t, err := message.VerifyBlock(data[i]); err == nil && trailerMatches(ref, t) && (t.Sealed || !d.from.view.Encrypted) {
				p.addVerbatim(data[i], t, r.Last)
				continue
			}
		}
		block, err := m.decodeHot(ctx, ref, data[i])
		if damage, ok := errors.AsType[*message.DamageError](err); ok {
			r.Damage = m.reportDamage(damage)
			p.addPlaced(placement{r, data[i]})
			continue
		}
		if err != nil {
			return err
		}
		if block = d.from.view.survivors(block); !d.urgent {
			p.add(block)
		} else if err := p.addSurvivors(block); err != nil {
			return err
		}
	}
	return nil
}

func trailerMatches(ref hot.Ref, t message.Trailer) bool {
	return t.Queue == ref.Queue && t.First == ref.First && t.Count == ref.Count && t.SentAt == ref.SentAt
}
