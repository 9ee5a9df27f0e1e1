package cluster

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/message"
)

// A queue's cursor is its partitions' cursors, joined. A partition that has no more pages has the cursor finished,
// which in a search is followed by how many messages the partition had to look through.
const cursorSeparator, finished = ".", "~"

// findOp is browseOp under a name that a node refuses if it would ignore a search's part of the filter.
var browseOp, findOp = newShardOp("browse", repeatable, browsePartition), newShardOp("find", repeatable, browsePartition)

func browsePartition(ctx context.Context, v shardCall, r broker.BrowseRequest) (broker.Page, error) {
	r.Memory = cmp.Or(v.memory, r.Memory)
	return v.queue.Browse(ctx, r)
}

// Browse merges a page of each partition, by time of sending.
func (h handle) Browse(ctx context.Context, r broker.BrowseRequest) (broker.Page, error) {
	cursors := make([]string, h.parts())
	if r.Cursor != "" {
		if cursors = strings.Split(r.Cursor, cursorSeparator); len(cursors) != h.parts() || allFinished(cursors) {
			return broker.Page{}, fault.New(fault.Invalid, "cursor is not one that a page of this queue gave")
		}
	}
	pages, err := fanOut(h.parts(), func(i int) (broker.Page, error) {
		if text, ok := strings.CutPrefix(cursors[i], finished); ok {
			total, _ := strconv.ParseInt(text, 10, 48) // it is only shown
			return broker.Page{Progress: scan.Progress{Scanned: total, Total: total}}, nil
		}
		own := r
		own.Cursor, own.MaxBytes = cursors[i], r.MaxBytes/h.parts()
		if h.parts() > 1 {
			own.Memory = nil // a Memory is not safe for concurrent use
		}
		if r.Searches() {
			return findOp.call(ctx, h.c, h.part(i), own)
		}
		return browseOp.call(ctx, h.c, h.part(i), own)
	})
	if err != nil {
		return broker.Page{}, err
	}
	return h.merge(pages, r), nil
}

func allFinished(cursors []string) bool {
	return !slices.ContainsFunc(cursors, func(cursor string) bool { return !strings.HasPrefix(cursor, finished) })
}

func (h handle) merge(pages []broker.Page, r broker.BrowseRequest) (merged broker.Page) {
	for room := cmp.Or(r.MaxBytes, math.MaxInt); len(merged.Messages) < r.Limit; {
		next := nextOf(pages, r.Order)
		if next == nil {
			break
		}
		if r.Cost != nil {
			room -= r.Cost(next.Messages[0].Message)
		}
		if room < 0 && len(merged.Messages) > 0 {
			break
		}
		merged.Messages, next.Messages = append(merged.Messages, next.Messages[0]), next.Messages[1:]
	}
	cursors := make([]string, len(pages))
	for i, page := range pages {
		if cursors[i] = cmp.Or(page.Cursor, finished); len(page.Messages) > 0 {
			cursors[i] = scan.CursorAt(r.Order, message.ID{Queue: h.record.Parts[i].ID, Seq: page.Messages[0].ID.Seq}).String()
		} else if page.Cursor == "" && r.Searches() {
			cursors[i] += strconv.FormatInt(page.Progress.Total, 10)
		}
		merged.Progress.Scanned += max(0, page.Progress.Scanned-int64(len(page.Messages)))
		merged.Progress.Total += page.Progress.Total
	}
	if !allFinished(cursors) {
		merged.Cursor = strings.Join(cursors, cursorSeparator)
	}
	return merged
}

// nextOf returns the page whose first message comes next, or nil if the next message may be on a page not yet read.
func nextOf(pages []broker.Page, order scan.Order) (next *broker.Page) {
	before := func(a, b message.Time) bool {
		return order == scan.NewestFirst && a > b || order != scan.NewestFirst && a < b
	}
	for i := range pages {
		if page := &pages[i]; len(page.Messages) > 0 && (next == nil || before(page.Messages[0].Message.SentAt, next.Messages[0].Message.SentAt)) {
			next = page
		}
	}
	mayComeFirst := func(p broker.Page) bool {
		return len(p.Messages) == 0 && p.Cursor != "" && (p.NextAt == 0 || before(p.NextAt, next.Messages[0].Message.SentAt))
	}
	if next == nil || slices.ContainsFunc(pages, mayComeFirst) {
		return nil
	}
	return next
}

// Export reads pages with Browse, so that it survives a handover and no reply between nodes has to be a stream.
func (h handle) Export(ctx context.Context, f scan.Filter, w io.Writer) error {
	const pageBytes = 1 << 20
	newest, err := h.newest(ctx, f)
	if err != nil || newest == nil {
		return err
	}
	f.To = newest.SentAt + 1
	r := broker.BrowseRequest{Filter: f, Order: scan.OldestFirst, Limit: broker.MaxBatch, MaxBytes: pageBytes}
	return jobs.WriteExport(w, h.c.draining, func(out *jobs.ExportWriter) error {
		for more := true; more; more = r.Cursor != "" {
			page, err := h.Browse(ctx, r)
			if err == nil {
				err = h.exportPage(out, page)
			}
			if err == nil && page.Cursor != "" && f.Searches() {
				err = out.Flush()
			}
			if err != nil {
				return err
			}
			r.Cursor = page.Cursor
		}
		return nil
	})
}

func (h handle) exportPage(out *jobs.ExportWriter, page broker.Page) error {
	ref := h.Ref()
	ref.Name = ref.ShortName()
	for _, found := range page.Messages {
		if found.Unread {
			return jobs.ExportDamaged(found.ID)
		}
		ref.ID = found.ID.Queue
		if err := out.Add(ref, found.Message, found.State, found.DueAt); err != nil {
			return err
		}
	}
	return nil
}

// newest returns the last message that f selects, whatever its content, or nil.
func (h handle) newest(ctx context.Context, f scan.Filter) (*message.Message, error) {
	f.Contains, f.Attributes = "", nil
	for r := (broker.BrowseRequest{Filter: f, Order: scan.NewestFirst, Limit: 1}); ; {
		page, err := h.Browse(ctx, r)
		if len(page.Messages) > 0 {
			return page.Messages[0].Message, nil
		}
		if r.Cursor = page.Cursor; r.Cursor == "" {
			return nil, err
		}
	}
}
