package broker

import (
	"bytes"
	"cmp"
	"context"
	"math"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// BrowseRequest asks for one page of a queue's kept messages.
type BrowseRequest struct {
	scan.Filter
	Order    scan.Order
	Limit    int
	Cursor   string                     // from the previous page
	MaxBytes int                        // bounds the sum of Cost; zero: no bound
	Cost     func(*message.Message) int `cbor:"-"` // nil: Size
	Memory   Memory                     `cbor:"-"` // nil: unlimited
}

// Page is some of a queue's messages. It may be short, or even empty, and still have a Cursor.
type Page struct {
	Messages []Found
	Cursor   string // empty on the last page

	// These two are set only if the filter Searches.
	Progress scan.Progress
	NextAt   message.Time // the send time of the next message to look at, so that partitions can be merged while some find nothing
}

// Browse lists messages from every tier. It changes nothing. A message that
// cannot be read is listed as damaged, with only its sequence number and send time.
func (q *Queue) Browse(ctx context.Context, r BrowseRequest) (Page, error) {
	cursor, err := scan.ParseCursor(r.Cursor, q.ref.ID, r.Order)
	if err := cmp.Or(r.Check(), fault.Check(queue.CheckCount("limit", r.Limit, 1, MaxBatch), err)); err != nil {
		return Page{}, err
	}
	selected, horizon, err := r.Resolve(ctx, access{q})
	if err != nil {
		return Page{}, err
	}
	p := pager{
		q: q, selected: selected.After(cursor), reader: scan.Reader{Queue: access{q}, Horizon: horizon},
		room: budget{bytes: cmp.Or(r.MaxBytes, math.MaxInt), cost: r.Cost, memory: allowance{memory: r.Memory}},
	}
	hits, err := p.selected.SearchAndInspect(ctx, access{q}, horizon, r.Order, r.Limit, func(state *queue.Queue, seq message.Seq) {
		status, _ := state.Status(seq)
		p.statuses = append(p.statuses, status)
	})
	if p.seqs = hits.Seqs; err == nil {
		err = p.fill(ctx)
	}
	if err != nil {
		return Page{}, err
	}
	if p.damage != nil {
		q.b.log.Error("browsing has met damaged messages", "queue", q.ref.String(), "error", p.damage)
	}
	page, rest := Page{Messages: p.found}, hits.Rest
	if p.covered < len(p.seqs) {
		cursor.Last.Seq = p.seqs[p.covered-1]
		rest = selected.After(cursor)
	}
	if !rest.Ended() {
		page.Cursor = rest.Cursor(q.ref.ID, r.Order).String()
	}
	if r.Searches() {
		err = q.noteProgress(ctx, &page, selected, rest, r.Order)
	}
	return page, err
}

// noteProgress says in a search's page how much of the whole range is behind it, and what comes next.
func (q *Queue) noteProgress(ctx context.Context, page *Page, whole, rest scan.Range, order scan.Order) (err error) {
	if page.Progress, err = whole.Progress(ctx, access{q}, rest); err != nil {
		return err
	}
	next, err := rest.Unindexed().Select(ctx, access{q}, order, 1, func(state *queue.Queue, seq message.Seq) { page.NextAt = state.SentAt(seq) })
	if len(next) == 0 {
		page.Cursor = ""
	}
	return err
}

// A pager reads the messages that were selected for a page, as far as there is room.
type pager struct {
	q        *Queue
	selected scan.Range
	reader   scan.Reader
	room     budget
	seqs     []message.Seq
	statuses []queue.Status

	covered int // how many of seqs have been listed or passed over
	found   []Found
	damage  damage
}

// fill reads messages until the page is full. It covers at least one sequence number, so that the cursor advances.
func (p *pager) fill(ctx context.Context) error {
	for p.covered < len(p.seqs) {
		m, damage, err := p.reader.Read(ctx, p.seqs[p.covered:])
		status := p.statuses[p.covered]
		switch {
		case err != nil:
			return err
		case damage != nil:
			m, status.State, p.damage = &message.Message{Seq: p.seqs[p.covered]}, queue.Damaged, damage
			access{p.q}.Peek(func(state *queue.Queue) { m.SentAt = state.SentAt(m.Seq) })
		case !p.selected.Matches(m):
			p.covered++
			continue
		}
		if !p.room.memory.take(m) {
			if len(p.found) > 0 {
				return nil
			}
			p.reader.Release() // or every call that waits for memory would pin its blocks
			if err := p.room.memory.await(replySize(m)); err != nil {
				return err
			}
			continue
		}
		if !p.room.spend(m) && len(p.found) > 0 {
			return nil
		}
		own := *m
		own.Body = bytes.Clone(m.Body) // or each message would pin its block
		found := p.q.describe(&own, status)
		found.Unread = damage != nil
		p.found = append(p.found, found)
		p.covered++
	}
	return nil
}
