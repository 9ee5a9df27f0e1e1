package native

import (
	"cmp"
	"io"
	"strconv"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/internal/wire"
)

const (
	defaultBrowsePage = "50"
	// These are upper bounds on the encoded size of a page without its messages, and of the state that a look-up adds to a message.
	pageOverhead   = 256
	statusOverhead = 320 + 4*eventOverhead + 2*wire.MaxExpansion*broker.MaxReason
	// exportBytes is the budget that an export holds for its lines.
	exportBytes = 512 << 10
)

var orders = map[string]scan.Order{"": scan.NewestFirst, "newest": scan.NewestFirst, "oldest": scan.OldestFirst}

func browse[Q broker.Browser](c *call, q Q, _ *wire.Empty) error {
	want, err := c.readBrowse()
	if err != nil {
		return err
	}
	want.MaxBytes = wire.MaxBytes - pageOverhead - want.Limit*statusOverhead
	want.Cost, want.Memory = withStory(costWithin(c.codec, want.MaxBytes/want.Limit)), c.Exchange
	page, err := q.Browse(c.Context(), want)
	if err != nil {
		return err
	}
	if want.Searches() {
		c.auditAction("search", q)
	} else {
		c.auditAction("browse", q)
	}
	size := 0
	for _, found := range page.Messages {
		size += typicalSize(found.Message) + 2*len(found.LastError) + eventOverhead
	}
	shown := convert(page.Messages, func(found broker.Found) wire.Message { return c.showFound(q, found) })
	reply := &wire.MessagePage{Messages: shown, Cursor: page.Cursor}
	if want.Searches() {
		reply.Progress = new(wire.Progress(page.Progress))
	}
	return c.replyLarge(reply, min(size, wire.MaxBytes))
}

func (c *call) readBrowse() (want broker.BrowseRequest, err error) {
	var known bool
	if want.Order, known = orders[c.query.Get("order")]; !known {
		return want, invalid("order must be newest or oldest, not %.100q", c.query.Get("order"))
	}
	if want.Limit, err = c.limit(defaultBrowsePage); err != nil {
		return want, err
	}
	want.Cursor = c.query.Get("cursor")
	want.Filter, err = c.queryFilter()
	return want, err
}

// limit returns the page size that the query asks for.
func (c *call) limit(fallback string) (int, error) {
	limit, err := strconv.Atoi(cmp.Or(c.query.Get("limit"), fallback))
	if err != nil || limit < 1 || limit > wire.MaxItems {
		return 0, invalid("limit must be a whole number from 1 to %d", wire.MaxItems)
	}
	return limit, nil
}

func export[Q broker.Browser](c *call, q Q, _ *wire.Empty) error {
	filter, err := c.queryFilter()
	if err != nil {
		return err
	}
	if err := c.Reserve(exportBytes); err != nil {
		return err
	}
	c.auditAction("export", q) // first, since an export that breaks off has shown some messages
	out := &lazyStream{call: c}
	switch err := q.Export(c.Context(), filter, out); {
	case err == nil:
		_, err = out.Write(nil) // an empty export has not started its reply yet
		return err
	case out.started == nil:
		return err
	default:
		c.AbortStream(err)
		return nil
	}
}

// A lazyStream starts the reply at its first write, so that a failure before then gets its own HTTP status.
type lazyStream struct {
	call    *call
	started io.Writer
}

func (s *lazyStream) Write(lines []byte) (int, error) {
	if s.started == nil {
		s.started = s.call.Stream(wire.LinesType)
	}
	return s.started.Write(lines)
}
